"""A bound on the open readers and decoded row groups that containers keep between reads."""

import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from feedline.io.records.containers import Container

V = TypeVar("V")


class RecentlyUsed(Generic[V]):
    """Bounds what all containers of the process keep. A value also goes when its owner does."""

    def __init__(self, capacity: int, weigh: Callable[[V], int]) -> None:
        self._capacity = capacity
        self._weigh = weigh
        self._weights: OrderedDict[tuple[weakref.ref[Container], Hashable], int] = OrderedDict()
        self._after_fork()
        os.register_at_fork(after_in_child=self._after_fork)

    def get(self, owner: Container, key: Hashable, make: Callable[[], V]) -> V:
        value: V | None = owner.kept.get(key)
        if value is None:
            value = make()
        entry, weight = (weakref.ref(owner), key), self._weigh(value)
        with self._lock:
            self._total += weight - self._weights.pop(entry, 0)
            self._weights[entry] = weight
            owner.kept[key] = value
            while self._total > self._capacity and len(self._weights) > 1:
                self._total -= self._drop_oldest()
        return value

    def _drop_oldest(self) -> int:
        (reference, key), weight = self._weights.popitem(last=False)
        if owner := reference():
            owner.kept.pop(key, None)
        return weight

    def _after_fork(self) -> None:
        while self._weights:
            self._drop_oldest()
        self._total = 0
        self._lock = threading.Lock()
