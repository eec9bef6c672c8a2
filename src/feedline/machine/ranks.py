"""The rank of this process, from a framework that is running or from its launcher."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from feedline.machine.cores import is_slurm_task

Ranks = tuple[int, int]
"""A rank and the world size."""

_LAUNCHERS = (
    ("HOROVOD_RANK", "HOROVOD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("FLUX_TASK_RANK", "FLUX_JOB_SIZE"),
)

_split_alone = False


def _process_group() -> Ranks | None:
    torch = sys.modules.get("torch.distributed")
    if torch is None or not (torch.is_available() and torch.is_initialized()):
        return None
    return torch.get_rank(), torch.get_world_size()


def _jax_group() -> Ranks | None:
    """It starts no backend, which would claim the accelerators and bar `jax.distributed`."""
    jax, bridge = sys.modules.get("jax"), sys.modules.get("jax._src.xla_bridge")
    if jax is None or bridge is None:
        return None
    if bridge._backends and jax.process_count() > 1:
        return jax.process_index(), jax.process_count()
    state = sys.modules["jax._src.distributed"].global_state
    if state.client is None:
        return None
    return _tpu_ranks() or (state.process_id, state.num_processes)


def _tpu_ranks() -> Ranks | None:
    """Only the backend knows the hosts of a TPU pod, which need no `jax.distributed`."""
    cloud = sys.modules.get("jax._src.cloud_tpu_init")
    if not getattr(cloud, "running_in_cloud_tpu_vm", False):
        return None
    return sys.modules["jax"].process_index(), sys.modules["jax"].process_count()


def jax_ranks() -> Ranks:
    """For a split by JAX's processes, which `refuse_early_split` checks when it is read."""
    global _split_alone
    found = _jax_group() or _tpu_ranks()
    _split_alone = found is None
    return found or (0, 1)


def refuse_early_split() -> None:
    if _split_alone and (_jax_group() or (0, 1))[1] > 1:
        raise RuntimeError(
            "split_for_jax_process was called before jax.distributed.initialize, so every process "
            "would read the whole split: call it afterwards"
        )


def framework_ranks() -> Ranks | None:
    return _process_group() or _jax_group()


def torch_ranks() -> Ranks:
    """The process group's rank and size, or before it exists those that torchrun has set."""
    launched = os.environ.get("RANK", 0), os.environ.get("WORLD_SIZE", 1)
    return _process_group() or (int(launched[0]), int(launched[1]))


def _launched_ranks() -> Ranks | None:
    variables = os.environ
    for rank, size in _LAUNCHERS:
        if rank in variables and size in variables:
            return int(variables[rank]), int(variables[size])
    tasks = variables.get("SLURM_STEP_NUM_TASKS") or variables.get("SLURM_NTASKS")
    if tasks and is_slurm_task():
        return int(variables.get("SLURM_PROCID", 0)), int(tasks)
    return None


def running_ranks() -> Ranks:
    """No framework is imported to find them."""
    if group := framework_ranks():
        return group
    if "WORLD_SIZE" not in os.environ and (launched := _launched_ranks() or _tpu_ranks()):
        return launched
    rank, world_size = torch_ranks()
    if world_size > 1 and "RANK" not in os.environ:
        if (launched := _launched_ranks()) and launched[1] == world_size:
            return launched
        if os.environ.get("NODE_RANK") == "0" and "LOCAL_RANK" in os.environ:
            return int(os.environ["LOCAL_RANK"]), world_size  # As Lightning starts its ranks.
        raise RuntimeError(
            f"WORLD_SIZE is {world_size} but RANK is not set, so distribute cannot tell its rank: "
            "build the pipeline after init_process_group, or pass rank= and world_size="
        )
    return rank, world_size


_is_for_worker = ContextVar("is_for_worker", default=False)
is_for_worker = _is_for_worker.get


@contextmanager
def for_worker() -> Iterator[None]:
    """What is pickled meanwhile keeps this process's rank."""
    token = _is_for_worker.set(True)
    try:
        yield
    finally:
        _is_for_worker.reset(token)
