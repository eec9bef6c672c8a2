"""Approximate counts of the keys that have no row yet."""

import numpy as np

from feedline._native import tables as native
from feedline.tables.keys import Int64s, Keys, pack
from feedline.tables.settings import BLOOM_COUNTERS_PER_KEY
from feedline.tables.shards import PARTITIONS

BLOCK_BYTES = 64


class BloomFilter:
    """Blocks of one-byte counters, of which a key uses one.

    No block spans two partitions, so the estimates are the same however a table is sharded.
    """

    def __init__(self, capacity: int) -> None:
        counters = capacity * BLOOM_COUNTERS_PER_KEY
        self.blocks_per_partition = -(-counters // (BLOCK_BYTES * PARTITIONS))
        self.counters = np.zeros((self.blocks_per_partition * PARTITIONS, BLOCK_BYTES), np.uint8)
        self.changed = np.zeros(len(self.counters), np.bool_)

    def count(self, keys: Keys) -> Int64s:
        """Counts `keys`, then returns for each an estimate that is never too low, up to 255."""
        estimates = np.empty(len(keys), np.int64)
        native.bloom_count(pack(keys), self.counters, self.changed, estimates)
        return estimates

    def blocks(self, only_changed: bool) -> Int64s:
        """The numbers of the blocks that are in use, or that changed since the last save."""
        return np.flatnonzero(self.changed if only_changed else self.counters.any(axis=1))
