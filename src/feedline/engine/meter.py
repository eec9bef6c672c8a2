"""Counters that drivers keep for `Iterator.stats`."""

import functools
import operator
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")


class Reading(NamedTuple):
    read_seconds: float
    finish_seconds: float
    work_seconds: float
    skipped_errors: int
    elements: int
    counts_work: bool
    """Whether `elements` are those whose pending work was done, and not those passed on."""
    buffer_use: tuple[int, int] | None
    chosen: Counter[int]
    passes: dict[int | None, int]

    def joined(self, other: "Reading") -> "Reading":
        return Reading(
            *map(operator.add, self[:5], other[:5]),
            self.counts_work or other.counts_work,
            _summed([use for use in (self.buffer_use, other.buffer_use) if use]),
            self.chosen + other.chosen,
            self.passes | other.passes,
        )  # type: ignore[call-arg]

    def without_repeats(self) -> "Reading":
        """For a worker that reads the same elements as another, and works on different ones."""
        elements = self.elements * self.counts_work
        return self._replace(skipped_errors=0, elements=elements, buffer_use=None, chosen=Counter())


def _summed(uses: list[tuple[int, int]]) -> tuple[int, int] | None:
    return (sum(use[0] for use in uses), sum(use[1] for use in uses)) if uses else None


class Meter:
    """What one node has done, over all the drivers that it has had in a run."""

    def __init__(self) -> None:
        self.drivers: dict[int | None, Any] = {}
        """The latest of each lane."""
        self.reports: dict[Any, Reading] = {}
        """The latest of each worker process."""
        self.chosen: Counter[int] = Counter()
        """For a mixture, the elements that each branch gave."""
        self.passes: dict[int | None, int] = {}
        """For `repeat`, those that each lane has completed."""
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

    def attach(self, lane: int | None, driver: Any) -> None:
        if (earlier := self.drivers.get(lane)) is not None:
            self._elements += earlier.delivered
        self.drivers[lane] = driver

    def detach(self) -> None:
        (self._elements, self._buffer_use), self.drivers = self._totals(), {}

    def _totals(self) -> tuple[int, tuple[int, int] | None]:
        drivers = list(self.drivers.values())
        uses = [use for driver in drivers if (use := driver.step.buffer_use())]
        elements = self._elements + sum(driver.delivered for driver in drivers)
        return elements, _summed(uses) or self._buffer_use

    def reading(self) -> "Reading":
        """With what the workers have reported."""
        elements, buffer_use = self._totals()
        own = Reading(
            self.read_seconds,
            self.finish_seconds,
            self.work_seconds,
            self.skipped_errors,
            elements if self.worked is None else self.worked,
            self.worked is not None,
            buffer_use,
            self.chosen.copy(),
            self.passes.copy(),
        )
        return functools.reduce(Reading.joined, list(self.reports.values()), own)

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
