"""Running work on the pool, in tasks whose results are taken in order."""

import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from feedline.engine import pool
from feedline.engine.context import Run
from feedline.engine.options import AUTOTUNE
from feedline.machine.blas import with_one_blas_thread
from feedline.values import columns
from feedline.values.columns import Column

T = TypeVar("T")

_TASK_SECONDS = 2e-3
_TASK_BYTES = 4 << 20
_MOST_ROWS = 4096
_WORTH_A_THREAD_SECONDS = 200e-6


def width_of(run: Run, parallel_calls: int | None) -> int:
    """How many calls a node runs at once, before anything is known of their cost."""
    wanted = run.cores if parallel_calls == AUTOTUNE else parallel_calls or 1
    return min(wanted, run.max_parallelism)


def start_task(run: Run, work: Callable[[], T], limit: pool.Limit | None = None) -> pool.Task[T]:
    return run.submit(partial(with_one_blas_thread, work), limit)


def in_slices(
    run: Run, count: int, work: Callable[[Column], T], values: Column, is_asked_for: bool
) -> list[T]:
    """The results of `work` on up to `count` even slices of the rows, run at once.

    Unless a user asked for the threads, a first few rows show whether they would pay.
    """
    if not is_asked_for:
        start = time.perf_counter()
        first = work(values[: (tried := len(values) // 16 + 1)])
        is_costly = (time.perf_counter() - start) * len(
            values
        ) > tried * _WORTH_A_THREAD_SECONDS * 8
        return [first, *in_slices(run, count if is_costly else 1, work, values[tried:], True)]
    size = -(-len(values) // count)
    if size >= len(values):
        return [work(values)] if size else []
    starts = range(0, len(values), size)
    tasks = [start_task(run, partial(work, values[start : start + size])) for start in starts]
    try:
        return [task.result() for task in tasks]
    finally:
        for task in tasks:
            task.cancel()


class Pace:
    """Learns what a row costs in time and memory, to say how many go into one task or read."""

    def __init__(self, most: int = _MOST_ROWS, task_seconds: float = _TASK_SECONDS) -> None:
        self.size = 1
        self.row_seconds = -1.0
        self.element_bytes = 1.0
        self._most, self._task_seconds = most, task_seconds
        self._unweighed = 0

    def costs_less_than(self, seconds: float) -> bool:
        return 0 <= self.row_seconds < seconds

    def record(self, rows: int, seconds: float) -> None:
        each, earlier = seconds / rows, self.row_seconds
        self.row_seconds = each if earlier < 0 else (3 * earlier + each) / 4
        by_time = self._task_seconds / max(min(self.row_seconds, 2 * each), 1e-9)
        by_bytes = _TASK_BYTES / self.element_bytes
        self.size = max(1, int(min(by_time, by_bytes, 4 * max(self.size, rows), self._most)))

    def weigh(self, *values: Column) -> None:
        """Notes the size of a row. While sizes are steady, most calls are skipped."""
        self._unweighed -= 1
        if self._unweighed <= 0:
            size = max(sum(columns.row_bytes(each) for each in values if len(each)), 1.0)
            is_steady = 0.9 < size / self.element_bytes < 1.1 and size < _TASK_BYTES
            self._unweighed = 8 if is_steady else 1
            self.element_bytes = max(size, 0.9 * self.element_bytes)
