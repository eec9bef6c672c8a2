"""Arrays for pixels that are about to be written."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline._native import image as native

# Below this malloc reuses memory by itself, and above it NumPy asks for huge pages.
_RECYCLED_SIZES = range(2**17, 2**25)


def empty_pixels(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Like `np.empty`, in the memory of an array that nothing refers to any more, if one fits."""
    size = math.prod(shape) * dtype.itemsize
    if size in _RECYCLED_SIZES and not dtype.hasobject:
        return np.ndarray(shape, dtype, native.recycled_bytes(size))
    return np.empty(shape, dtype)
