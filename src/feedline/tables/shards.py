"""Which process holds which key. A table in one process is the case of a single shard."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from feedline._native import tables as native
from feedline.tables.keys import Int64s, Keys, pack

T = TypeVar("T")

_PARTITION_BITS = 12
PARTITIONS = 2**_PARTITION_BITS
"""The top bits of a key's hash are its partition. Each shard holds a run of partitions."""


def partitions_of(keys: Keys) -> Int64s:
    hashes = np.empty(len(keys), np.uint64)
    native.hash_keys(pack(keys), hashes)
    return (hashes >> (64 - _PARTITION_BITS)).astype(np.int64)


def owners(partitions: Int64s, shard_count: int) -> Int64s:
    return np.asarray(partitions * shard_count // PARTITIONS, np.int64)


class Route:
    """Carries values between the callers of one operation and the owners of its keys."""

    def __init__(self, keys: Keys) -> None:
        self.keys = keys
        """The keys that this shard owns, from all callers, in order of rank and then of place."""

    def to_owners(self, values: NDArray[Any]) -> NDArray[Any]:
        """Takes a value for each of the caller's keys; returns one for each of `self.keys`."""
        return values

    def to_callers(self, values: NDArray[Any]) -> NDArray[Any]:
        """The reverse of `to_owners`."""
        return values


class Shards:
    """The processes that hold a table. Every one must make the same calls in the same order."""

    rank = 0
    count = 1

    def route(self, keys: Keys) -> Route:
        return Route(keys)

    def gather(self, value: T) -> list[T]:
        """Returns every process's `value`, by rank."""
        return [value]

    def together(self, action: Callable[[], T]) -> T:
        """Returns `action()`. If it fails in any process, it fails in all."""
        return action()

    def holds(self, partitions: Int64s) -> NDArray[np.bool_]:
        held: NDArray[np.bool_] = owners(partitions, self.count) == self.rank
        return held
