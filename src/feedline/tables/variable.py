"""A tensor that grows along its first dimension without moving its rows."""

import math
import operator
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from feedline._native import tables as native
from feedline.tables.background import Worker
from feedline.tables.checks import whole_number
from feedline.tables.generator import TensorGenerator

_CACHE_LINE = 64


class TensibleVariable:
    """Rows held in segments of `shape`, which `generator` supplies as the variable grows.

    Reading and writing rows is safe while other threads resize.
    """

    def __init__(self, generator: TensorGenerator, shape: Sequence[int], dtype: DTypeLike) -> None:
        if not isinstance(generator, TensorGenerator):
            raise TypeError(f"generator must be a TensorGenerator, not {type(generator).__name__}")
        self._generator = generator
        self._shape = tuple(whole_number("each dimension of shape", n, 1) for n in shape)
        self._dtype = np.dtype(dtype)
        if not self._shape:
            raise ValueError("shape needs a first dimension: the number of rows in a segment")
        if self._dtype.hasobject or not self._dtype.itemsize:
            raise TypeError(f"dtype must have a fixed size and hold no objects, not {self._dtype}")
        self._lock = threading.Lock()
        self.clear()

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one segment."""
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the values."""
        return self._dtype

    @property
    def size(self) -> int:
        """The number of rows: a multiple of `segment_size`."""
        return len(self.native)

    @property
    def segment_size(self) -> int:
        """The number of rows in a segment."""
        return self._shape[0]

    @property
    def slice_size(self) -> int:
        """The number of bytes in a row."""
        return math.prod(self._shape[1:]) * self._dtype.itemsize

    def __repr__(self) -> str:
        return f"<TensibleVariable of {self.size} rows in {self._dtype} segments of {self._shape}>"

    def resize(self, size: int, *, initialize: bool = True) -> None:
        """Grows to at least `size` rows, by whole segments. On an error nothing is added.

        With `initialize=False` the generator is not asked: the new rows are zeros, which take no
        memory until they are written. Fill them with `scatter` and `pad`.
        """
        size = whole_number("size", size)
        if size <= self.size:
            return
        with self._lock:
            count = self._segments_for(size - self.size)
            added = self._take(count) if initialize else [self._blank() for _ in range(count)]
            # Readers go by the native size, so the list must be ready first.
            self._segments[self.size // self.segment_size :] = added
            self.native.extend([_as_bytes(segment) for segment in added])

    def resize_async(self, size: int, *, initialize: bool = True) -> Future[None]:
        """Runs `resize` in the background. The future holds its error, if any."""
        return Worker().submit(lambda: self.resize(size, initialize=initialize))

    def pad(self, start: int) -> None:
        """Fills the rows from `start` to the end with fresh values from the generator."""
        with self._lock:
            first, offset = divmod(whole_number("start", start, most=self.size), self.segment_size)
            tail = self._segments[first:]
            for segment, fresh in zip(tail, self._take(len(tail)), strict=True):
                segment[offset:] = fresh[offset:]
                offset = 0

    def get_slice(self, index: int) -> NDArray[Any]:
        """Returns row `index` as a writable view, which stays valid as the variable grows."""
        segment, offset = divmod(self._checked(index), self.segment_size)
        return self._segments[segment][offset, ...]

    def gather(self, ids: ArrayLike) -> NDArray[Any]:
        """Returns a copy of the rows `ids`, of shape `ids.shape + shape[1:]`."""
        rows = _row_numbers(ids)
        values = np.empty(rows.shape + self._shape[1:], self._dtype)
        self.native.gather(rows.ravel(), _as_bytes(values))
        return values

    def scatter(self, ids: ArrayLike, values: ArrayLike) -> None:
        """Writes `values`, which broadcast, to the rows `ids`. The last of equal ids wins.

        Nothing is written if an id is out of range.
        """
        rows = _row_numbers(ids)
        converted = np.empty(rows.shape + self._shape[1:], self._dtype)
        converted[...] = values
        self.native.scatter(rows.ravel(), _as_bytes(converted))

    def clear_ids(self, ids: ArrayLike) -> None:
        """Gives the rows `ids` fresh values from the generator."""
        rows = _row_numbers(ids).ravel()
        if not rows.size:
            return
        with self._lock:
            self._checked(rows.min())
            self._checked(rows.max())
            fresh = np.concatenate(self._take(self._segments_for(rows.size)))
            self.scatter(rows, fresh[: rows.size])

    def clear(self) -> None:
        """Drops every row. Views taken earlier keep their values but leave the variable."""
        with self._lock:
            self.native = native.Segments(self.segment_size, self.slice_size)
            self._segments: list[NDArray[Any]] = []

    def _checked(self, index: SupportsIndex) -> int:
        row = operator.index(index)
        if not 0 <= row < self.size:
            raise IndexError(f"row {row} is out of range for a variable of {self.size} rows")
        return row

    def _segments_for(self, rows: int) -> int:
        return max(0, -(-rows // self.segment_size))

    def _take(self, count: int) -> list[NDArray[Any]]:
        return self._generator.take(count, self._shape, self._dtype)

    def _blank(self) -> NDArray[Any]:
        # Aligned, so that a row touches as few cache lines as it can.
        size = self.segment_size * self.slice_size
        memory = np.zeros(size + _CACHE_LINE, np.uint8)
        start = -memory.ctypes.data % _CACHE_LINE
        return memory[start : start + size].view(self._dtype).reshape(self._shape)


def _as_bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    return array.reshape(-1).view(np.uint8)


def _row_numbers(ids: ArrayLike) -> NDArray[np.int64]:
    rows = np.asarray(ids)
    if rows.size and rows.dtype.kind not in "iu":
        raise TypeError(f"ids must be integers, not {rows.dtype}")
    return rows.astype(np.int64, copy=False)
