"""Overlaps waits for the network, and native work on large pieces of a file.

Each task gets a thread, which costs little beside those. Unlike a pool, that cannot deadlock when
tasks nest, or be inherited half-alive by a fork.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from functools import partial
from typing import Generic, TypeVar

from feedline.machine.affinity import daemon_thread
from feedline.machine.cores import cores

T = TypeVar("T")
R = TypeVar("R")

_MOST_AHEAD = 16


class Task(Generic[R]):
    """A call that runs in the background."""

    def __init__(self, function: Callable[[], R], holds_up_exit: bool = False) -> None:
        """A thread that leaves a library's native code as Python exits can abort the process."""
        self._error: BaseException | None = None
        self._thread = daemon_thread("feedline-io", partial(self._run, function))
        self._thread.daemon = not holds_up_exit
        self._thread.start()

    def _run(self, function: Callable[[], R]) -> None:
        try:
            self._value = function()
        except BaseException as error:
            self._error = error

    def result(self) -> R:
        """Waits for the call, and returns what it returned or raises what it raised."""
        self._thread.join()
        if self._error is not None:
            raise self._error
        return self._value


def concurrently(function: Callable[[T], R], items: Sequence[T], workers: int = 16) -> list[R]:
    """Maps `function` over `items`. Of several failures, the earliest item's is raised."""
    if len(items) < 2 or workers < 2:
        return [function(item) for item in items]
    results: dict[int, R] = {}
    errors: dict[int, BaseException] = {}
    waiting = list(enumerate(items))[::-1]

    def work() -> None:
        while not errors:
            try:
                place, item = waiting.pop()
            except IndexError:
                return
            try:
                results[place] = function(item)
            except BaseException as error:
                errors[place] = error

    try:
        for task in [Task(work) for _ in range(min(workers, len(items)))]:
            task.result()
    finally:
        waiting.clear()
    if errors:
        raise errors[min(errors)]
    return [results[place] for place in range(len(items))]


def map_ahead(function: Callable[[T], R], items: Iterable[T]) -> Generator[R, None, None]:
    """As `map`, errors included, but with a call under way for each core. Calls must be short."""
    width, remaining = min(cores(), _MOST_AHEAD), iter(items)
    if width == 1:
        yield from map(function, remaining)
        return
    tasks: deque[Task[R]] = deque()
    while True:
        try:
            item = next(remaining)
        except Exception as error:
            while tasks:
                yield tasks.popleft().result()
            if isinstance(error, StopIteration):
                return
            raise
        done = [tasks.popleft().result()] if len(tasks) == width else []
        tasks.append(Task(partial(function, item), holds_up_exit=True))
        yield from done
