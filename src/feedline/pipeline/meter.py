"""Counters that cursors keep for `Iterator.stats`."""

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Protocol, TypeVar

T = TypeVar("T")
R = TypeVar("R")


class Metered(Protocol):
    delivered: int

    def parallelism(self) -> int: ...

    def buffer_use(self) -> tuple[int, int] | None: ...


class Meter:
    """What one stage has done, over all the cursors that it has had in a run."""

    def __init__(self) -> None:
        self.cursor: Metered | None = None
        self.read_seconds = 0.0
        """Time that readers spent in the stage and those before it."""
        self.work_seconds = 0.0
        """Time in the stage's own function, summed over threads, if it may run in parallel."""
        self.skipped_errors = 0
        self.spans: deque[tuple[int, float, float]] = deque(maxlen=4096)
        """The thread, start and duration of the latest timed calls."""
        self._elements = 0
        self._parallelism = 1
        self._buffer_use: tuple[int, int] | None = None

    def attach(self, cursor: Metered | None) -> None:
        self._elements, self._parallelism, self._buffer_use = self.reading()
        self.cursor = cursor

    def reading(self) -> tuple[int, int, tuple[int, int] | None]:
        """Elements delivered, calls run at once, and elements buffered out of how many."""
        cursor = self.cursor
        if cursor is None:
            return self._elements, self._parallelism, self._buffer_use
        parallelism = max(self._parallelism, cursor.parallelism())
        return self._elements + cursor.delivered, parallelism, cursor.buffer_use()

    def add_span(self, start: float, seconds: float) -> None:
        self.spans.append((threading.get_ident(), start, seconds))

    def timed(self, work: Callable[[T], R]) -> Callable[[T], R]:
        """`work`, with its calls counted as time in the stage's own function."""

        def run(argument: T) -> R:
            start = time.perf_counter()
            result = work(argument)
            seconds = time.perf_counter() - start
            self.work_seconds += seconds
            self.add_span(start, seconds)
            return result

        return run

    def add_step(self, elements: int, parallelism: int, seconds: float) -> None:
        """For a stage that has no cursor, because a later one applies it."""
        self._elements += elements
        self._parallelism = max(self._parallelism, parallelism)
        self.read_seconds += seconds
