"""Large arrays, such as images and batches of them, in memory that is used again."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline._native import memory as native
from feedline.values.arrays import Array

_LEAST_RECYCLED_BYTES = 128 << 10
"""Below this, malloc reuses memory by itself."""
_LARGE_BATCH_BYTES = 1 << 20


def recycled_empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Like `np.empty`, in the memory of an array that nothing refers to any more, if one fits."""
    size = math.prod(shape) * dtype.itemsize
    if size >= _LEAST_RECYCLED_BYTES and not dtype.hasobject:
        return np.ndarray(shape, dtype, native.recycled_bytes(size))
    return np.empty(shape, dtype)


def stacked(rows: Sequence[Array], dtype: np.dtype[Any]) -> Array:
    """Arrays of one shape, as the rows of a new one."""
    if len(rows) * rows[0].nbytes < _LARGE_BATCH_BYTES:
        return np.array(rows, dtype)
    batch = recycled_empty((len(rows), *rows[0].shape), dtype)
    if not native.copy_rows(tuple(rows), batch):
        batch[...] = rows
    return batch
