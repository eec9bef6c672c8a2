"""Which process holds which key. A table in one process is the case of a single shard."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from feedline.tables.keys import Int64s, Keys, hashes_of

T = TypeVar("T")

_PARTITION_BITS = 12
PARTITIONS = 2**_PARTITION_BITS
"""The top bits of a key's hash are its partition. Each shard holds a run of partitions."""


def partitions_of(keys: Keys) -> Int64s:
    return (hashes_of(keys) >> np.uint64(64 - _PARTITION_BITS)).astype(np.int64)


def owners(partitions: Int64s, shard_count: int) -> Int64s:
    return np.asarray(partitions * shard_count // PARTITIONS, np.int64)


Arrays = Sequence[NDArray[Any]]


class Route:
    """Carries values between the callers of one operation and the owners of its keys.

    Each sequence has an array for each of some tables.
    """

    def __init__(self, keys: Arrays, values: Arrays) -> None:
        self.keys = keys
        """The keys that this shard owns, from all callers, in order of rank and then of place."""
        self.values = values
        """What the callers sent along with each of those keys, if anything."""

    def to_callers(self, values: Arrays) -> Arrays:
        """Takes a value for each of `self.keys`; returns one for each of the caller's keys."""
        return values


class Shards:
    """The processes that hold a table. Every one must make the same calls in the same order."""

    rank = 0
    count = 1

    def route(self, keys: Arrays, values: Arrays = (), to_rank: int | None = None) -> Route:
        """Sends keys and their values to their owners, or all to one rank."""
        return Route(keys, values)

    def is_like(self, other: "Shards") -> bool:
        """Whether they are the same processes."""
        return type(other) is type(self)

    def sources(self, count: int) -> list[int]:
        """Those of `count` shards that have keys of this one."""
        partitions = np.arange(PARTITIONS)
        return [int(rank) for rank in np.unique(owners(partitions[self.holds(partitions)], count))]

    def gather(self, value: T) -> list[T]:
        """Returns every process's `value`, by rank."""
        return [value]

    def together(self, action: Callable[[], T]) -> T:
        """Returns `action()`. If it fails in any process, it fails in all."""
        return action()

    def holds(self, partitions: Int64s) -> NDArray[np.bool_]:
        held: NDArray[np.bool_] = owners(partitions, self.count) == self.rank
        return held
