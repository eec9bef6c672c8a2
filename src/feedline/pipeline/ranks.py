"""The rank of this process, from a framework that is running or from its launcher."""

import os
import sys

Ranks = tuple[int, int]
"""A rank and the world size."""

_LAUNCHERS = (
    ("HOROVOD_RANK", "HOROVOD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("FLUX_TASK_RANK", "FLUX_JOB_SIZE"),
)
_FIRST_SPECIAL_SLURM_STEP = 0xFFFFFFF0
"""From here on, the numbers stand for a batch script or an interactive shell."""


def _process_group() -> Ranks | None:
    torch = sys.modules.get("torch.distributed")
    if torch is None or not (torch.is_available() and torch.is_initialized()):
        return None
    return torch.get_rank(), torch.get_world_size()


def _jax_group() -> Ranks | None:
    jax = sys.modules.get("jax")
    if jax is None or not jax.distributed.is_initialized():
        return None
    return jax.process_index(), jax.process_count()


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
    # A batch script has SLURM_PROCID and SLURM_NTASKS too, but is one process. srun makes a step.
    step = variables.get("SLURM_STEP_ID") or variables.get("SLURM_STEPID")
    tasks = variables.get("SLURM_STEP_NUM_TASKS") or variables.get("SLURM_NTASKS")
    if step and tasks and 0 <= int(step) < _FIRST_SPECIAL_SLURM_STEP:
        return int(variables.get("SLURM_PROCID", 0)), int(tasks)
    return None


def running_ranks() -> Ranks:
    """No framework is imported to find them."""
    if group := framework_ranks():
        return group
    if "WORLD_SIZE" not in os.environ:
        if launched := _launched_ranks():
            return launched
        if jax := sys.modules.get("jax"):
            return jax.process_index(), jax.process_count()
    rank, world_size = torch_ranks()
    if world_size > 1 and "RANK" not in os.environ:
        if (launched := _launched_ranks()) and launched[1] == world_size:
            return launched
        raise RuntimeError(
            f"WORLD_SIZE is {world_size} but RANK is not set, so distribute cannot tell its rank: "
            "build the pipeline after init_process_group, or pass rank= and world_size="
        )
    return rank, world_size
