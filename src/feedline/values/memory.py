"""Large arrays, such as images and batches of them, in memory that is used again."""

import math
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from feedline._native import memory as native
from feedline.values.arrays import Array

T = TypeVar("T")


class _Offers(threading.local):
    lend: Callable[[int], Array | None] | None = None
    """While a thread makes a row of a batch, it gives that row's bytes if their number fits."""


offers = _Offers()


def is_large(array: Array) -> bool:
    return array.nbytes >= native.LEAST_POOLED and not array.dtype.hasobject


def recycled_empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Like `np.empty`, in the memory of an array that nothing refers to any more, if one fits."""
    size = math.prod(shape) * dtype.itemsize
    if size < native.LEAST_POOLED or dtype.hasobject:
        return np.empty(shape, dtype)
    lent = offers.lend(size) if offers.lend else None
    return np.ndarray(shape, dtype, native.recycled_bytes(size) if lent is None else lent)


def recycling(function: Callable[..., T], *arguments: Any) -> T:
    """Calls the function with all of NumPy's large new arrays in such memory."""
    earlier = native.set_allocator(native.ALLOCATOR)
    try:
        return function(*arguments)
    finally:
        native.set_allocator(earlier)
