"""Running a stage's work ahead of its reader, on the pool, with results in order."""

import resource
import time
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

from feedline.machine.blas import with_one_blas_thread
from feedline.pipeline.chunk import Chunk, Piece, Snapshot
from feedline.pipeline.context import Run
from feedline.pipeline.cursor import Cursor
from feedline.pipeline.meter import Meter
from feedline.pipeline.options import AUTOTUNE
from feedline.pipeline.pool import Lanes, Task
from feedline.values.elements import nbytes

T = TypeVar("T")

_TASK_SECONDS = 2e-3
_TASK_BYTES = 4 << 20
_MAX_TASK_SIZE = 4096
_CHEAP_SECONDS = 40e-6
"""Below this cost per call, passing the GIL between threads costs more than they gain."""
_PROBES = 2
_TASKS_PER_THREAD = 8


def width(run: Run, parallel_calls: int | None) -> int:
    """How many calls a stage runs at once, before anything is known of their cost."""
    wanted = run.cores if parallel_calls == AUTOTUNE else parallel_calls or 1
    return min(wanted, run.max_parallelism)


def _beside_others(work: Callable[[Any], T], argument: Any) -> Callable[[], T]:
    return partial(with_one_blas_thread, partial(work, argument))


def _times_blocked() -> int:
    """How often this thread gave up its core. Losing it to another process does not count."""
    return resource.getrusage(getattr(resource, "RUSAGE_THREAD", resource.RUSAGE_SELF)).ru_nvcsw


class Pace:
    """Learns what a function costs, to size its tasks and to tell whether threads would pay."""

    def __init__(
        self,
        run: Run,
        parallel_calls: int | None,
        meter: Meter | None = None,
        max_size: int = _MAX_TASK_SIZE,
    ) -> None:
        self.size = 1
        """The calls to put in one task."""
        self.element_bytes = 1.0
        self.widest = 1
        self._run = run
        self._meter = meter if parallel_calls else None
        self._max_size = max_size
        self._is_automatic = parallel_calls == AUTOTUNE
        self._is_sequential = parallel_calls is None
        self._allowed = width(run, parallel_calls)
        self._probes = _PROBES if self._is_automatic else 0
        self._lone_calls = 0
        self._unweighed = 0
        self._seconds = -1.0

    def costs_less_than(self, seconds: float) -> bool:
        return 0 <= self._seconds < seconds

    def _tasks_in_budget(self) -> int:
        return int(self._run.buffer_bytes * self._run.cores / (self.element_bytes * self.size))

    def width(self) -> int:
        """How many tasks to run at once; 1 means to work on the reader's thread."""
        if self._probes or self.costs_less_than(_CHEAP_SECONDS):
            return 1
        tasks = self._allowed
        if self._is_automatic:
            tasks = min(tasks, max(2, self._tasks_in_budget()))
        self.widest = max(self.widest, tasks)
        return tasks

    def depth(self, width: int) -> int:
        """How many tasks to have in hand, so that the threads go on while the reader is busy."""
        if self._seconds < 0:
            return width
        return max(width, min(_TASKS_PER_THREAD * width, self._tasks_in_budget()))

    def is_settled(self) -> bool:
        """Whether a lone call can go untimed. A cheap function is still timed now and then."""
        self._lone_calls += 1
        is_cheap = not self._probes and self.costs_less_than(_CHEAP_SECONDS)
        return self._is_sequential or (is_cheap and self._lone_calls % 16 > 0)

    def measure(self, work: Callable[[Chunk], T], chunk: Chunk, calls: int) -> T:
        """Runs `work`, which makes that many calls of the function."""
        probing = self._probes > 0
        cpu_start, blocked = (time.thread_time(), _times_blocked()) if probing else (0.0, 0)
        start = time.perf_counter()
        result = work(chunk)
        seconds = time.perf_counter() - start
        if probing:
            self._probes -= 1
            mostly_waits = seconds > 5e-4 and time.thread_time() - cpu_start < seconds / 4
            if mostly_waits and not self._probes and _times_blocked() > blocked:
                self._allowed = min(max(self._allowed, 8), self._run.max_parallelism)
            self._seconds = -1.0  # A first call pays for imports and caches.
        self.record(calls, seconds)
        if self._meter is not None:
            self._meter.work_seconds += seconds
            self._meter.add_span(start, seconds)
        return result

    def record(self, calls: int, seconds: float) -> None:
        each = seconds / calls
        self._seconds = each if self._seconds < 0 else (3 * self._seconds + each) / 4
        by_time = _TASK_SECONDS / max(self._seconds, 1e-9)
        by_bytes = _TASK_BYTES / self.element_bytes
        self.size = max(1, int(min(by_time, by_bytes, 4 * self.size, self._max_size)))

    def weigh(self, *elements: Any) -> None:
        """Notes the size of an element. While sizes are steady, most calls are skipped."""
        self._unweighed -= 1
        if self._unweighed <= 0:
            size = max(sum(map(nbytes, elements)), 1.0)
            is_steady = 0.9 < size / self.element_bytes < 1.1 and size < _TASK_BYTES / 4
            self._unweighed = 8 if is_steady else 1
            self.element_bytes = max(size, 0.9 * self.element_bytes)


class Job(NamedTuple):
    before: Snapshot
    read: Piece
    task: Task[Any] | None


class Jobs:
    """Chunks of an input that are being worked on. For the state, they have not been read yet."""

    def __init__(self, source: Cursor[Any], pace: Pace) -> None:
        self.source = source
        self.pace = pace
        self.lanes = Lanes(1)
        self.pending: deque[Job] = deque()

    def fill(self, read: Callable[[], Chunk], work: Callable[[Chunk], Any]) -> None:
        """Starts jobs, if threads pay, until there are enough or the input ends or raises."""
        width = self.pace.width()
        if width == 1:
            return
        self.lanes.width = width
        pending, depth = self.pending, self.pace.depth(width)
        while len(pending) < depth and (not pending or pending[-1].task is not None):
            if len(pending) > width and pending[0].task and pending[0].task.is_done():
                return  # The threads have work, and the reader should not wait for more.
            before = self.source.mark()
            try:
                chunk = read()
            except Exception as error:
                pending.append(Job(before, error, None))
                return
            if not chunk.values:
                return
            task = self.source.run.submit(_beside_others(work, chunk), self.lanes)
            pending.append(Job(before, chunk, task))

    def finish_first(self) -> tuple[Snapshot, Any]:
        """The first job's result. If its work raises, all jobs go back to the input, unread."""
        before, read, task = self.pending[0]
        if task is None:
            self.pending.popleft()
            raise read  # type: ignore[misc]
        try:
            result = task.result()
        except Exception:
            pieces = [job.read for job in self.pending]
            self.cancel()
            self.source.unread(pieces)
            raise
        self.pending.popleft()
        return before, result

    def position(self) -> Snapshot:
        return self.pending[0].before if self.pending else self.source.snapshot()

    def cancel(self) -> None:
        while self.pending:
            if task := self.pending.pop().task:
                task.cancel()


def map_in_slices(
    run: Run, count: int, work: Callable[[list[Any]], T], values: list[Any]
) -> Sequence[T]:
    """The results of `work` on up to `count` even slices of the values, run at once."""
    step = -(-len(values) // count)
    if step >= len(values):
        return [work(values)]
    slices = [values[start : start + step] for start in range(0, len(values), step)]
    tasks = [run.submit(_beside_others(work, part)) for part in slices]
    try:
        return [task.result() for task in tasks]
    finally:
        for task in tasks:
            task.cancel()
