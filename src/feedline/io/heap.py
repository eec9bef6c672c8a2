"""Gives the system back the memory that freed records leave in glibc's heaps.

glibc keeps a heap for each thread, and reuses a heap's holes only for that thread. Records
wait long in shuffle buffers, and reading moves between the pool's threads. Left alone, each of
those heaps would grow to the size of the buffer and stay so.
"""

import functools
import os
import sys
import time
from collections.abc import Callable

from feedline.values.elements import nbytes

_BYTES_BETWEEN_LOOKS = 8 << 20
_LEAST_GROWTH = 32 << 20
_REST_FACTOR = 15
"""A trim is followed by this many times its own duration without one."""


class Trimmer:
    """Trims only while the process grows. Threads may race on it: at worst, it trims twice."""

    def __init__(self) -> None:
        self._unseen = 0
        self._least_resident = sys.maxsize
        self._rests_until = 0.0

    def allocated_records(self, records: list[bytes]) -> None:
        if records:  # One stands for all, which is close enough to decide when to look.
            self.allocated(getattr(records, "nbytes", None) or nbytes(records[:1]) * len(records))

    def allocated(self, size: int) -> None:
        self._unseen += size
        if self._unseen < _BYTES_BETWEEN_LOOKS or (trim := malloc_trim()) is None:
            return
        self._unseen = 0
        resident, start = _resident_bytes(), time.monotonic()
        least = self._least_resident = min(self._least_resident, resident)
        if resident - least > max(_LEAST_GROWTH, least // 8) and start >= self._rests_until:
            cpu_start = time.thread_time()
            trim(0)
            self._rests_until = start + _REST_FACTOR * (time.thread_time() - cpu_start)
            self._least_resident = _resident_bytes()


@functools.cache
def malloc_trim() -> Callable[[int], int] | None:
    """None without glibc, or without a way to tell the size of the process."""
    import ctypes

    can_measure = os.path.exists("/proc/self/statm")
    return getattr(ctypes.CDLL(None), "malloc_trim", None) if can_measure else None


def _resident_bytes() -> int:
    with open("/proc/self/statm", "rb") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")


trimmer = Trimmer()
