"""This process's share of the cores, in a container and beside the other ranks of its machine."""

import functools
import math
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress

from feedline.machine.affinity import job_cpus

_OWN_CGROUPS, _CGROUPS = "/proc/self/cgroup", "/sys/fs/cgroup"
_LOCAL_SIZES = (
    *("LOCAL_WORLD_SIZE", "HOROVOD_LOCAL_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"),
    *("MV2_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"),
)
_FIRST_SPECIAL_SLURM_STEP = 0xFFFFFFF0
"""From here on, the numbers stand for a batch script or an interactive shell."""


def cores() -> int:
    own, tasks = len(job_cpus()), _slurm_tasks()
    ranks = _number(*_LOCAL_SIZES) or (tasks if is_slurm_task() else None) or 1
    # A rank may be bound to its share already, so what is divided is what its launcher has.
    launcher = os.getppid() if _number("LOCAL_WORLD_SIZE") else 1
    shared = [max(own, _cpus_of(launcher)) if ranks > 1 else own, *_quotas()]
    if each := _number("SLURM_CPUS_PER_TASK"):
        shared.append(each * (tasks or ranks))
    elif on_node := _number("SLURM_CPUS_ON_NODE"):
        shared.append(on_node)
    share = min(own, min(shared) // ranks, _number("PYTHON_CPU_COUNT") or own)
    return max(share // _loader_workers(), 1)


def is_slurm_task() -> bool:
    """A batch script has a task's variables too, but is one process. `srun` makes a step."""
    step = os.environ.get("SLURM_STEP_ID") or os.environ.get("SLURM_STEPID") or ""
    return step.isdecimal() and int(step) < _FIRST_SPECIAL_SLURM_STEP


def _number(*variables: str) -> int | None:
    """The first that is set to a positive number."""
    values = (os.environ.get(name, "") for name in variables)
    return next((int(value) for value in values if value.isdecimal() and int(value)), None)


def _slurm_tasks() -> int | None:
    """On this node, from a list such as `8(x2),4`."""
    variables = os.environ
    text = variables.get("SLURM_STEP_TASKS_PER_NODE") or variables.get("SLURM_TASKS_PER_NODE", "")
    node = _number("SLURM_NODEID") or 0
    for tasks, nodes in re.findall(r"(\d+)(?:\(x(\d+)\))?", text):
        if (node := node - int(nodes or 1)) < 0:
            return int(tasks)
    return _number("SLURM_NTASKS_PER_NODE")


def _cpus_of(process: int) -> int:
    with suppress(AttributeError, OSError):
        return len(os.sched_getaffinity(process))
    return os.cpu_count() or 1


def _loader_workers() -> int:
    data = sys.modules.get("torch.utils.data")
    worker = getattr(data, "get_worker_info", lambda: None)()
    return 1 if worker is None else int(worker.num_workers)


@functools.cache
def _quotas() -> list[int]:
    """In cores, of this process's control group and of those above it."""
    found = []
    for folder in _cgroup_folders():
        version_1 = _read(f"{folder}/cpu.cfs_quota_us") + _read(f"{folder}/cpu.cfs_period_us")
        if limit := re.match(r"(\d+)\s+([1-9]\d*)", _read(f"{folder}/cpu.max") or version_1):
            found.append(math.ceil(int(limit[1]) / int(limit[2])))
    return found


def _cgroup_folders() -> Iterator[str]:
    """A container may see its own group as the root, under a path that is the host's."""
    for controllers, path in re.findall(r"(?m)^\d+:([^:]*):(.*)$", _read(_OWN_CGROUPS)):
        if not controllers or "cpu" in controllers.split(","):
            parts = ["cpu" if controllers else "", *filter(None, path.split("/"))]
            for depth in range(len(parts)):
                yield os.path.join(_CGROUPS, *parts[: depth + 1])


def _read(path: str) -> str:
    with suppress(OSError), open(path, errors="surrogateescape") as file:
        return file.read()
    return ""
