"""Overlaps waits for the network.

Each task gets a daemon thread, which costs little beside a request. Unlike a pool, that cannot
deadlock when tasks nest, hold up an exit, or be inherited half-alive by a fork.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Generic, TypeVar

from feedline.machine.affinity import daemon_thread

T = TypeVar("T")
R = TypeVar("R")


class Task(Generic[R]):
    """A call that runs in the background."""

    def __init__(self, function: Callable[[], R]) -> None:
        self._error: BaseException | None = None
        self._thread = daemon_thread("feedline-io", partial(self._run, function))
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
