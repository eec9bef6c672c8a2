"""Counters that drivers keep for `Iterator.stats`."""

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


class Meter:
    """What one node has done, over all the drivers that it has had in a run."""

    def __init__(self) -> None:
        self.driver: Any = None
        self.read_seconds = 0.0
        """Time that readers spent in the node and those upstream."""
        self.work_seconds = 0.0
        """Time in the node's own work, summed over threads, where that was timed apart."""
        self.finish_seconds = 0.0
        """Time that its reader spent on the work that was pending on its rows."""
        self.worked: int | None = None
        """For a node that leaves its work pending, the rows for which that was done."""
        self.skipped_errors = 0
        self.spans: deque[tuple[int, float, float]] = deque(maxlen=4096)
        """The thread, start and duration of the latest timed calls."""
        self.parallelism = 1
        self._elements = 0
        self._buffer_use: tuple[int, int] | None = None

    def attach(self, driver: Any) -> None:
        self._elements, self._buffer_use = self._totals()
        self.driver = driver

    def _totals(self) -> tuple[int, tuple[int, int] | None]:
        driver = self.driver
        if driver is None:
            return self._elements, self._buffer_use
        return self._elements + driver.delivered, driver.step.buffer_use()

    def reading(self) -> tuple[int, tuple[int, int] | None]:
        """The elements given, and those that are buffered out of how many."""
        elements, buffer_use = self._totals()
        return elements if self.worked is None else self.worked, buffer_use

    def add_span(self, start: float, seconds: float) -> None:
        self.spans.append((threading.get_ident(), start, seconds))

    def timed(self, work: Callable[[Any], T], threads: int) -> Callable[[Any], T]:
        """`work` on some rows, counted as the node's own."""
        self.parallelism = max(self.parallelism, threads)

        def run(rows: Any) -> T:
            start = time.perf_counter()
            result = work(rows)
            seconds = time.perf_counter() - start
            self.work_seconds += seconds
            if self.worked is not None:
                count = len(rows)
                self.worked += count
            self.add_span(start, seconds)
            return result

        return run


def meter_of(meters: dict[Any, Meter] | None, key: Any) -> Meter | None:
    return None if meters is None else meters.get(key) or meters.setdefault(key, Meter())
