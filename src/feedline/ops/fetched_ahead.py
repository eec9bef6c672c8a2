"""Remote records that are on their way before anyone has asked for them."""

import threading
from collections.abc import Callable
from functools import partial

from feedline.io.files.threads import Task

GROUP_RECORDS = 8
"""These share a task, which makes their requests at once."""


class FetchedAhead:
    def __init__(self) -> None:
        self.record_bytes = 0
        """The size of the largest record of late."""
        self._tasks: dict[int, tuple[Task[list[bytes]], int]] = {}
        self._lock = threading.Lock()

    def start(
        self, read: Callable[[list[int]], list[bytes]], numbers: list[int], most: int
    ) -> None:
        """Keeps `most` records at most, since a guess at what is needed may have been wrong."""
        with self._lock:
            numbers = [number for number in dict.fromkeys(numbers) if number not in self._tasks]
            for first in range(0, len(numbers), GROUP_RECORDS):
                group = numbers[first : first + GROUP_RECORDS]
                task = Task(partial(read, group))
                self._tasks.update({number: (task, place) for place, number in enumerate(group)})
            while len(self._tasks) > most:
                del self._tasks[next(iter(self._tasks))]

    def take(self, read: Callable[[list[int]], list[bytes]], numbers: list[int]) -> list[bytes]:
        """What failed ahead of its time is read again, so that each error is its own record's."""
        with self._lock:
            coming = {n: self._tasks.pop(n) for n in numbers if n in self._tasks}
        others = [number for number in numbers if number not in coming]
        found = dict(zip(others, read(others) if others else (), strict=True))
        for number, (task, place) in coming.items():
            try:
                found[number] = task.result()[place]
            except Exception:
                found[number] = read([number])[0]
        self.record_bytes = max(self.record_bytes * 7 // 8, *map(len, found.values()), 1)
        return [found[number] for number in numbers]

    def close(self) -> None:
        self._tasks.clear()
