"""The processors of the job, though OpenMP may have bound the calling thread to one of them."""

import ctypes
import functools
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from feedline.machine.libraries import loaded_libraries

BINDING_VARIABLES = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY")


def job_cpus() -> set[int]:
    if not hasattr(os, "sched_getaffinity"):
        return set(range(os.cpu_count() or 1))
    return os.sched_getaffinity(0) | bound_away()


def bound_away() -> frozenset[int]:
    is_binding = any(name in os.environ for name in BINDING_VARIABLES)
    return _openmp_places(len(sys.modules)) if is_binding else frozenset()


@functools.lru_cache(1)
def _openmp_places(modules: int) -> frozenset[int]:
    """They are what the job had before it was bound. A new module may bring another runtime."""
    found: set[int] = set()
    for library in loaded_libraries("libgomp|libiomp|libomp").values():
        for place in range(getattr(library, "omp_get_num_places", int)()):
            cpus = (ctypes.c_int * library.omp_get_place_num_procs(place))()
            library.omp_get_place_proc_ids(place, cpus)
            found.update(cpus)
    return frozenset(found)


def unbind(process: int = 0) -> None:
    """Lets the calling thread, or a child, run on all processors of the job."""
    if bound_away():
        with suppress(AttributeError, OSError):
            os.sched_setaffinity(process, job_cpus())


def daemon_thread(name: str, work: Callable[[], object]) -> threading.Thread:
    """Not yet started. Unlike others, it does not inherit its starter's binding."""

    def run() -> None:
        unbind()
        work()

    return threading.Thread(target=run, name=name, daemon=True)
