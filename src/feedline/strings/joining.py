"""Strings from their parts."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from feedline.strings.arrays import as_strings
from feedline.values.arrays import Array, as_bytes, axis_number, bytes_array, integers
from feedline.values.placeholders import maker_of
from feedline.values.ragged import RaggedTensor
from feedline.values.specs import TensorSpec


def join(inputs: Sequence[Any], separator: bytes | str = b"") -> Any:
    """Joins the arrays of `inputs` place by place, broadcasting them."""
    arrays = np.broadcast_arrays(*map(as_strings, inputs))
    if not arrays:
        raise ValueError("join needs at least one input")
    for array in arrays:
        if maker := maker_of(array):
            return maker.make(TensorSpec(array.shape, bytes))
    places = zip(*(array.ravel().tolist() for array in arrays), strict=True)
    return bytes_array(list(map(as_bytes(separator).join, places))).reshape(arrays[0].shape)[()]


def reduce_join(
    inputs: Any,
    axis: int | Sequence[int] | None = None,
    keepdims: bool = False,
    separator: bytes | str = b"",
) -> Any:
    """Joins along `axis`, or along all. A ragged value takes None or its last axis."""
    joiner = as_bytes(separator).join
    if isinstance(inputs, RaggedTensor):
        last = isinstance(axis, int) and axis_number(axis, inputs.ndim) == inputs.ndim - 1
        if keepdims or not (last or axis is None):
            raise ValueError("A ragged value is joined whole or along its last axis, not keepdims")
        if last:
            return _join_rows(joiner, inputs.with_flat_values(as_strings(inputs.flat_values)))
        inputs = inputs.flat_values
    strings = as_strings(inputs)
    # Of the axes listed, the first varies fastest.
    every = range(strings.ndim)
    given = every if axis is None else np.ravel(axis)[::-1]
    axes = tuple(axis_number(each, strings.ndim) for each in given)
    moved = strings.transpose(*(kept for kept in every if kept not in axes), *axes)
    count = math.prod(strings.shape[each] for each in axes)
    joined = _join_rows(joiner, moved.reshape(*moved.shape[: moved.ndim - len(axes)], count))
    return np.expand_dims(np.asarray(joined, object), axes)[()] if keepdims else joined


def unicode_encode(input: Any, output_encoding: str, errors: str = "replace") -> Any:
    """Joins the code points along the last axis. `errors` is "replace", "ignore" or "strict"."""
    ragged = isinstance(input, RaggedTensor)
    points = integers(input.flat_values if ragged else input, "input", np.int64)
    if not points.ndim:
        raise ValueError("input must have an axis of code points")

    def encode(row: list[int]) -> bytes:
        units = np.array(row, np.int64).clip(-1, 0x110000).astype("<i4").tobytes()
        return units.decode("utf-32-le", errors).encode(output_encoding)

    return _join_rows(encode, input.with_flat_values(points) if ragged else points)


def _join_rows(join_row: Callable[[list[Any]], bytes], value: Array | RaggedTensor) -> Any:
    """`value` without its last axis."""
    if not isinstance(value, RaggedTensor):
        shape = value.shape[:-1]
        rows = value.reshape(math.prod(shape), value.shape[-1]).tolist()
    elif isinstance(value.values, RaggedTensor) or value.values.ndim > 1:
        return value.with_values(_join_rows(join_row, value.values))
    else:
        shape, items = (len(value),), value.values.tolist()
        rows = [items[start:end] for start, end in pairwise(value.row_splits.tolist())]
    return bytes_array(list(map(join_row, rows))).reshape(shape)[()]
