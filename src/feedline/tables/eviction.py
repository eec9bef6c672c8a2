"""Choosing the keys to evict. The choice depends on keys and their use, never on row numbers."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.tables.keys import Int64s, KeyIndex, Keys
from feedline.tables.shards import Shards

_Column = Callable[[Int64s], NDArray[Any]]


def below(index: KeyIndex, first_kept_clock: int, min_count: int) -> Keys:
    """The keys last seen before `first_kept_clock`, or seen fewer than `min_count` times."""
    chosen = [np.empty(0, np.int64)]
    for rows in index.row_chunks():
        stale = index.last_seen(rows) < first_kept_clock
        chosen.append(rows[stale | (index.counts(rows) < min_count)])
    return index.keys(np.concatenate(chosen))


def over_cap(index: KeyIndex, shards: Shards, max_size: int, by: str) -> Keys:
    """The keys, of all shards, that must go to leave `max_size`."""
    excess = sum(shards.gather(len(index))) - max_size
    if excess <= 0:
        return index.keys(np.empty(0, np.int64))
    usage = [index.last_seen, index.counts] if by == "age" else [index.counts, index.last_seen]
    columns: list[_Column] = [*usage, index.keys]
    rows = _lowest(index.rows(), columns, excess)
    offers = shards.gather([column(rows) for column in columns])
    merged = [np.concatenate(parts) for parts in zip(*offers, strict=True)]
    keys: Keys = merged[-1]
    return keys[_lowest(np.arange(len(keys)), [values.__getitem__ for values in merged], excess)]


def _lowest(rows: Int64s, columns: Sequence[_Column], count: int) -> Int64s:
    """The `count` rows that sort first by `columns`, found without sorting."""
    chosen = []
    for column in columns:
        if count >= len(rows):
            break
        values = column(rows)
        limit = np.partition(values, count - 1)[count - 1 : count]
        chosen.append(rows[values < limit])
        count -= len(chosen[-1])
        rows = rows[values == limit]
    return np.concatenate([*chosen, rows[:count]])
