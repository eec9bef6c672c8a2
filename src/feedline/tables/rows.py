"""Growing rows of floats, which may be kept in 16 bits and are read and written as float32."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from feedline._native import tables as native
from feedline.tables.generator import TensorGenerator
from feedline.tables.variable import TensibleVariable

Floats = NDArray[np.float32]

STORED_AS: dict[str, np.dtype[Any]] = {
    "float32": np.dtype(np.float32),
    "float16": np.dtype(np.float16),
    "bfloat16": np.dtype(np.uint16),  # NumPy has no such type.
}


def widened(stored: NDArray[Any], precision: str) -> Floats:
    if precision == "float32":
        return stored
    values = np.empty(stored.shape, np.float32)
    native.widen(native.Precision[precision], stored.ravel().view(np.uint8), values.ravel())
    return values


class Rows(TensibleVariable):
    def __init__(self, dim: int, precision: str, segment_bytes: int) -> None:
        self.precision, dtype = precision, STORED_AS[precision]
        # A power of two, so that a row's segment is found with a shift.
        shape = (2 ** math.ceil(math.log2(segment_bytes / (dtype.itemsize * dim))), dim)
        super().__init__(TensorGenerator(lambda: np.zeros(shape, dtype)), shape, dtype)

    def gather_as_stored(self, ids: ArrayLike) -> NDArray[Any]:
        return super().gather(ids)

    def gather(self, ids: ArrayLike) -> Floats:
        return widened(super().gather(ids), self.precision)

    def scatter(self, ids: ArrayLike, values: ArrayLike) -> None:
        if self.precision != "float32":
            wide = np.ascontiguousarray(values, np.float32)
            values = np.empty(wide.shape, self.dtype)
            stored = values.ravel().view(np.uint8)
            native.narrow(native.Precision[self.precision], wide.ravel(), stored)
        super().scatter(ids, values)


def over_array(rows: NDArray[Any], precision: str = "float32") -> native.Table:
    """A table for the kernels whose keys are the numbers of these contiguous rows."""
    segments = native.Segments(max(len(rows), 1), rows.shape[1] * rows.itemsize)
    if len(rows):
        segments.extend([rows.reshape(-1).view(np.uint8)])
    return native.Table(None, segments, native.Precision[precision], [], [], 0, 0.0)
