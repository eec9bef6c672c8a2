"""`AUTOTUNE`: how many tasks to run at once, found by measuring the rows that they finish."""

import math
import resource
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from feedline.engine.context import Run
from feedline.engine.options import AUTOTUNE
from feedline.engine.tasks import width_of

T = TypeVar("T")

_FIRST_CALLS = 2
_TRIAL_SECONDS = 0.03
_MOST_PER_CORE = 4
"""Where other processes want the cores too, more threads get more of them."""
_FIRST_REST, _LONGEST_REST = 6, 96
"""Between trials, in lengths of a trial."""
_CLEAR_GAIN = 1.06
_BLOCKS_PER_TASK = 2
_CALM_SECONDS = 200e-6
"""Passing the GIL on once in this long costs a few per cent."""


def _usage() -> tuple[float, int]:
    """This thread's processor time, and how often it gave up its core of its own accord."""
    whose = getattr(resource, "RUSAGE_THREAD", resource.RUSAGE_SELF)
    return time.thread_time(), resource.getrusage(whose).ru_nvcsw


class _Window:
    """The tasks that were started at one width."""

    def __init__(self, width: int, least_seconds: float) -> None:
        self.width, self.least_seconds = width, least_seconds
        self.rows = self.tasks = self.running = 0
        self._made = time.monotonic(), time.process_time()
        self.began = self.latest = self.busy_seconds = 0.0
        # Of its first tasks, since asking the kernel for these slows a busy machine.
        self.cpu_seconds = self.sampled_seconds = self.surplus_blocks = 0.0

    def note(self, change: int) -> None:
        now = time.monotonic()
        self.busy_seconds += (now - self.latest) * (self.running > 0)
        self.began, self.latest, self.running = self.began or now, now, self.running + change

    def is_over(self) -> bool:
        return self.busy_seconds >= self.least_seconds and self.tasks >= 3 * self.width

    def cores_of_process(self) -> float:
        return (time.process_time() - self._made[1]) / (time.monotonic() - self._made[0])

    def is_smooth(self, least_cores: float) -> bool:
        """Whether the threads kept that many cores busy, and seldom waited for the GIL."""
        is_calm = self.surplus_blocks <= self.cpu_seconds / _CALM_SECONDS
        return is_calm and self.cpu_seconds >= least_cores * self.sampled_seconds

    def gains_over(self, other: "_Window") -> tuple[float, float]:
        """In rows a second: while tasks ran, and by the clock, which the reader's pace decides."""
        rows = self.rows / other.rows
        by_clock = (other.latest - other.began) / (self.latest - self.began)
        return rows * other.busy_seconds / self.busy_seconds, rows * by_clock


class Tuner:
    """Keeps the best width so far, and now and then tries half or twice that.

    Threads that queue for the GIL finish fewer rows than one alone, which no timing of a single
    call shows. A width of 1 means the reader's own thread.
    """

    def __init__(self, run: Run, is_library_work: bool = False) -> None:
        self._run, self._lock = run, threading.Lock()
        self._usual = width_of(run, AUTOTUNE)
        self._most = width_of(run, self._usual * (1 if run.has_cpu_budget else _MOST_PER_CORE))
        self._first_calls, self._is_library_work = _FIRST_CALLS, is_library_work
        self.window = _Window(1, math.inf)
        self._best: _Window | None = None
        """During a trial, the latest window at the best width."""
        self._goes_up: bool | None = None
        self._rest = _FIRST_REST

    def measure(self, window: _Window | None, work: Callable[[], T], rows: int) -> T:
        """Runs a task that was started in `window`, or with none is too cheap for any thread."""
        if self._first_calls:
            return self._first_call(work)
        if window is None:
            return work()
        with self._lock:
            window.note(+1)
        before = _usage() if window.busy_seconds < _TRIAL_SECONDS else None
        try:
            return work()
        finally:
            after = before and _usage()
            with self._lock:
                window.note(-1)
                if before and after:
                    window.cpu_seconds += after[0] - before[0]
                    window.surplus_blocks += after[1] - before[1] - _BLOCKS_PER_TASK
                    window.sampled_seconds = window.busy_seconds
                window.rows, window.tasks = window.rows + rows, window.tasks + 1
                if window is self.window and window.is_over():
                    self.window = self._after(window)

    def _first_call(self, work: Callable[[], T]) -> T:
        """The first pays for imports and caches. The last shows whether the work mostly waits."""
        start, before = time.perf_counter(), _usage()
        result = work()
        seconds, after = time.perf_counter() - start, _usage()
        self._first_calls -= 1
        if not self._first_calls:
            if seconds > max(5e-4, 4 * (after[0] - before[0])) and after[1] > before[1]:
                self._usual = self._most = self._run.max_parallelism
            self.window = _Window(self._usual, _TRIAL_SECONDS)
        return result

    def _after(self, window: _Window) -> _Window:
        best, self._best = self._best, None
        # The reader's own work may be what keeps the tasks from having every core.
        has_all = window.cores_of_process() >= 0.8 * window.width
        least_cores = (
            0.6 if self._is_library_work else max(1.1, 0.75 * window.width * (not has_all))
        )
        if best is None and window.width == self._usual and window.is_smooth(least_cores):
            return _Window(window.width, _FIRST_REST * _TRIAL_SECONDS)  # No other can be faster.
        if best is None:
            if self._goes_up is None:  # More than one core's worth, but not all: others want them.
                self._goes_up = window.is_smooth(1.1)
            self._goes_up = window.width == 1 or (self._goes_up and window.width < self._most)
            width = min(2 * window.width, self._most) if self._goes_up else window.width // 2
            self._best = window if width != window.width else None
            return _Window(width, _TRIAL_SECONDS)
        busy, by_clock = window.gains_over(best)
        if window.width > max(self._usual, best.width):
            is_better = min(busy, by_clock) > _CLEAR_GAIN  # The cores may be the trainer's own.
        elif self._goes_up:
            is_better = busy > _CLEAR_GAIN or (by_clock > _CLEAR_GAIN and busy > 1 / _CLEAR_GAIN)
        else:
            is_better = min(busy, by_clock) > 1 / _CLEAR_GAIN  # In a tie, fewer threads win.
        self._goes_up = self._goes_up == is_better
        self._rest = _FIRST_REST if is_better else min(3 * self._rest, _LONGEST_REST)
        rest = self._rest * max(window.busy_seconds, _TRIAL_SECONDS)
        return _Window((window if is_better else best).width, rest)
