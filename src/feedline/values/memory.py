"""Large arrays, such as images and batches of them, in memory that is used again."""

import math
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from feedline._native import memory as native
from feedline.values.arrays import Array

LARGE_BYTES = 128 << 10
"""Below this, malloc reuses memory by itself."""


class _Offers(threading.local):
    lend: Callable[[int], Array | None] | None = None
    """While a thread makes a row of a batch, it gives that row's bytes if their number fits."""


offers = _Offers()


def is_large(array: Array) -> bool:
    return array.nbytes >= LARGE_BYTES and not array.dtype.hasobject


def recycled_empty(shape: tuple[int, ...], dtype: np.dtype[Any], may_vary: bool = False) -> Array:
    """Like `np.empty`, in the memory of an array that nothing refers to any more, if one fits.

    Sizes that `may_vary`, as those of decoded files do, would seldom fit, and so are not kept.
    """
    size = math.prod(shape) * dtype.itemsize
    if size < LARGE_BYTES or dtype.hasobject:
        return np.empty(shape, dtype)
    lent = offers.lend(size) if offers.lend else None
    if lent is None and may_vary:
        return np.empty(shape, dtype)
    return np.ndarray(shape, dtype, native.recycled_bytes(size) if lent is None else lent)


def recycled_copy(array: Array) -> Array:
    copy = recycled_empty(array.shape, array.dtype)
    copy[...] = array
    return copy
