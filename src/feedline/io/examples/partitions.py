"""Cuts the lists of a batch into the rows that each record's partition keys describe.

A "list" here is one record's values, or one step's. `splits` says where each begins and ends.
"""

from typing import Any

import numpy as np

from feedline import limits
from feedline.io.examples.features import (
    KeyedPartition,
    RowLengths,
    RowSplits,
    RowStarts,
    ValueRowIds,
)
from feedline.values.arrays import Array, splits_from_lengths
from feedline.values.ragged import RaggedTensor

_MOST_VALUES_SHOWN = 12


class BadList(Exception):
    """Arguments: which list, and what is wrong with it."""


def cut_uniformly(values: Any, splits: Array, length: int, dtype: Any) -> tuple[Any, Array]:
    """Returns rows of `length`, and where each list's rows begin and end."""
    if (splits % length).any():
        first = int((splits % length).nonzero()[0][0]) - 1
        count = splits[first + 1] - splits[first]
        expected = f"a multiple of {length} items for UniformRowLength({length})"
        raise BadList(first, f"expected {expected}, found {count}")
    if isinstance(values, RaggedTensor):
        rows = narrowed(np.arange(0, splits[-1] + 1, length), dtype)
        return RaggedTensor(values, rows, length), splits // length
    return values.reshape(len(values) // length, length, *values.shape[1:]), splits // length


def cut(
    values: Any, splits: Array, partition: KeyedPartition, bounds: tuple[Array, Array], dtype: Any
) -> tuple[RaggedTensor, Array]:
    """The same for a partition whose own values and splits are `bounds`."""
    numbers, number_splits = bounds
    found = _row_splits(partition, numbers, number_splits, splits)
    if found is not None:
        return RaggedTensor(values, narrowed(found[0], dtype)), found[1]

    # Halving finds the first list that fails, as a prefix fails just when one of its lists does.
    good, bad = 0, len(splits) - 1
    while bad - good > 1:
        middle = (good + bad) // 2
        prefix = numbers[: number_splits[middle]], number_splits[: middle + 1], splits[: middle + 1]
        good, bad = (good, middle) if _row_splits(partition, *prefix) is None else (middle, bad)
    own = numbers[number_splits[good] : number_splits[bad]]
    shown = np.array2string(own, separator=", ", threshold=_MOST_VALUES_SHOWN)
    raise BadList(
        good,
        f"expected {type(partition).__name__} {partition.key!r} to divide exactly "
        f"{splits[bad] - splits[good]} items into rows, found {shown}",
    )


def narrowed(splits: Array, dtype: Any) -> Array:
    """Ascending splits in the dtype that the feature asks for."""
    if dtype is np.int32 and splits[-1] >= 2**31:
        raise ValueError(f"{splits[-1]} values are too many for int32; set row_splits_dtype.")
    return splits.astype(dtype, copy=False)


def _row_splits(
    partition: KeyedPartition, numbers: Array, number_splits: Array, splits: Array
) -> tuple[Array, Array] | None:
    """The splits of the items into rows and of the rows into lists; None if they do not fit."""
    if isinstance(partition, ValueRowIds):
        return _from_row_ids(numbers, number_splits, splits)
    total = splits[-1]
    # As unsigned, negative numbers are too large as well. What passes cannot overflow a sum.
    if numbers.view(np.uint64).max(initial=0) > total:
        return None
    if isinstance(partition, RowLengths):
        rows = splits_from_lengths(numbers)
    else:
        counts = number_splits[1:] - number_splits[:-1]
        if isinstance(partition, RowSplits):
            firsts = number_splits[:-1][counts > 0]
            if numbers[firsts].any():
                return None
            numbers, counts = np.delete(numbers, firsts), np.maximum(counts - 1, 0)
            number_splits = splits_from_lengths(counts)
        places = numbers + np.repeat(splits[:-1], counts)
        ends = (places, [total]) if isinstance(partition, RowStarts) else ([0], places)
        rows = np.concatenate(ends)
        if (rows[1:] < rows[:-1]).any():
            return None
    return None if (rows[number_splits] != splits).any() else (rows, number_splits)


def _from_row_ids(ids: Array, id_splits: Array, splits: Array) -> tuple[Array, Array] | None:
    if (id_splits != splits).any() or ids.min(initial=0) < 0:
        return None
    counts = splits[1:] - splits[:-1]
    last_ids = np.full(len(counts), -1)
    last_ids[counts > 0] = ids[splits[1:][counts > 0] - 1]
    if (ids > np.repeat(last_ids, counts)).any():
        return None
    too_many = np.cumsum(last_ids + 1.0) * 8 > limits.max_padded_bytes
    if too_many.any():
        first = int(too_many.argmax())
        raise BadList(
            first, f"row id {last_ids[first]} makes more rows than limits.max_padded_bytes allows"
        )
    list_splits = splits_from_lengths(last_ids + 1)
    rows = ids + np.repeat(list_splits[:-1], counts)
    if (rows[1:] < rows[:-1]).any():
        return None
    return splits_from_lengths(np.bincount(rows)), list_splits
