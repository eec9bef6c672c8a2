"""Kernels and batch rules that fold values along axes.

A float sum depends on its order, and `ufunc.reduce` picks the order by the layout in memory.
`ufunc.reduceat` does not, so with it a row gives the same bits alone as in any block.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline.tf.core.blocks import as_stacked, as_uneven, uneven
from feedline.tf.core.shapes import axis_in
from feedline.values.arrays import Array

_FEW = 4
"""So few values, such as a pixel's channels, are folded fastest one at a time."""
_MOST_PADDING = 16
"""How many times larger than their values rows may become by padding."""


def is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "fV"  # The kind of bfloat16 is V.


def widened(x: Any) -> Any:
    """16-bit floats as float32, in which they are worked on."""
    return x.astype(np.float32) if x.itemsize == 2 and is_float(x.dtype) else x


def lowest(dtype: np.dtype[Any]) -> Any:
    return np.iinfo(dtype).min if dtype.kind in "iu" else dtype.kind != "b" and -np.inf


def highest(dtype: np.dtype[Any]) -> Any:
    return np.iinfo(dtype).max if dtype.kind in "iu" else dtype.kind == "b" or np.inf


def truncated_quotient(x: Any, y: Any) -> Any:
    return (x - np.fmod(x, y)) // y


class Fold(NamedTuple):
    ufunc: np.ufunc
    of_nothing: Callable[[np.dtype[Any]], Any]
    is_mean: bool = False

    def _operands(self, x: Array) -> Any:
        is_integer_mean = self.is_mean and x.dtype.kind in "iu"
        return x.astype(x.dtype.kind + "8", copy=False) if is_integer_mean else widened(x)

    def _finished(self, totals: Any, counts: Any) -> Any:
        if not self.is_mean:
            return totals
        counts = np.asarray(counts, totals.dtype)
        if totals.dtype.kind in "iu":
            return truncated_quotient(totals, np.maximum(counts, np.ones_like(counts)))
        return totals / counts

    def along(self, x: Array, axes: Sequence[int], keepdims: bool, first: int = 0) -> Any:
        """`axes` are in order, and counted from the start. `first` is a row's first axis."""
        shape = folded_shape(x.shape, axes, keepdims)
        if not axes:
            return x
        x, length = self._operands(x), math.prod([x.shape[axis] for axis in axes])
        if not x.size:
            return self._finished(np.full(shape, self.of_nothing(x.dtype), x.dtype), length)
        lanes = _gathered(x, axes).reshape(math.prod(x.shape[: axes[0]]), length, -1)
        is_exact = x.dtype.kind in "biu" or self.ufunc in (np.minimum, np.maximum)
        # Only a row's first axis may be uneven, and so must be folded just as in `segments`.
        if length <= _FEW and (is_exact or first not in axes):
            totals = functools.reduce(self.ufunc, lanes.swapaxes(0, 1))
        elif is_exact and lanes.shape[2] > length:
            totals = self.ufunc.reduce(lanes, 1, x.dtype)
        else:
            totals = self.ufunc.reduceat(lanes, [0], 1, x.dtype)
        return self._finished(totals, length).reshape(shape)

    def segments(self, x: Array, splits: Array) -> Any:
        """Each run of the first axis, from one split to the next. The last split is its end."""
        x, lengths = self._operands(x), np.diff(splits)
        totals = np.full((len(lengths), *x.shape[1:]), self.of_nothing(x.dtype), x.dtype)
        if x.size:
            totals[lengths > 0] = self.ufunc.reduceat(x, splits[:-1][lengths > 0], 0, x.dtype)
        return self._finished(totals, lengths.reshape(-1, *[1] * (x.ndim - 1)))

    def kernel(self, x: Array, axis: Any, keepdims: bool) -> Any:
        return self.along(x, axes_in(axis, x.ndim), keepdims)

    def batch(self, kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
        axis, keepdims = attributes["axis"], attributes["keepdims"]
        if (whole := as_stacked(inputs[0], count)) is not None:
            return self.along(whole, [n + 1 for n in axes_in(axis, whole.ndim - 1)], keepdims, 1)
        if (flat := as_uneven(inputs[0])) is None:
            return None
        values, splits = flat
        if 0 not in (axes := axes_in(axis, values.ndim)):
            return uneven(self.along(values, axes, keepdims), splits)
        shape = folded_shape(values.shape, axes, keepdims)
        width = math.prod([values.shape[n] for n in axes[1:]])
        lanes = _gathered(values, axes).reshape(len(values) * width, math.prod(shape))
        return self.segments(lanes, splits * width).reshape(count, *shape)


SUM = Fold(np.add, lambda dtype: 0)
MEAN = Fold(np.add, lambda dtype: 0, is_mean=True)
PROD = Fold(np.multiply, lambda dtype: 1)
MIN = Fold(np.minimum, highest)
MAX = Fold(np.maximum, lowest)
ANY = Fold(np.logical_or, lowest)
ALL = Fold(np.logical_and, highest)


def axes_in(axis: Sequence[int] | None, rank: int) -> list[int]:
    """In order, and counted from the start. None is all of them."""
    axes = sorted(range(rank) if axis is None else [axis_in(each, rank) for each in axis])
    if len(set(axes)) < len(axes):
        raise ValueError(f"the axes {axis} name a dimension twice")
    return axes


def folded_shape(shape: Sequence[Any], axes: Sequence[int], keepdims: bool) -> list[Any]:
    return [1 if n in axes else size for n, size in enumerate(shape) if keepdims or n not in axes]


def _gathered(x: Array, axes: Sequence[int]) -> Array:
    """With the other axes moved up behind the first of them."""
    later = [n for n in range(axes[0], x.ndim) if n not in axes]
    return x.transpose(*range(axes[0]), *axes, *later)


def padded(values: Array, splits: Array, fill: Any) -> tuple[Array, Array] | None:
    """Uneven rows as one array, and where their values are in it. None if it would be wasteful."""
    lengths = np.diff(splits)
    if (longest := lengths.max()) * len(lengths) > _MOST_PADDING * len(values):
        return None
    is_value = np.arange(longest) < lengths[:, None]
    whole = np.full((*is_value.shape, *values.shape[1:]), fill, values.dtype)
    whole[is_value] = values
    return whole, is_value
