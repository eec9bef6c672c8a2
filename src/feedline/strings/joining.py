"""Strings from their parts."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.strings.arrays import as_strings, join_rows
from feedline.values.arrays import as_bytes, axis_number, bytes_array, filled, integers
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
            return join_rows(joiner, inputs.with_flat_values(as_strings(inputs.flat_values)))
        inputs = inputs.flat_values
    strings = as_strings(inputs)
    # Of the axes listed, the first varies fastest.
    every = range(strings.ndim)
    given = every if axis is None else np.ravel(axis)[::-1]
    axes = tuple(axis_number(each, strings.ndim) for each in given)
    moved = strings.transpose(*(kept for kept in every if kept not in axes), *axes)
    count = math.prod(strings.shape[each] for each in axes)
    joined = join_rows(joiner, moved.reshape(*moved.shape[: moved.ndim - len(axes)], count))
    return np.expand_dims(np.asarray(joined, object), axes)[()] if keepdims else joined


def unsorted_segment_join(
    inputs: Any, segment_ids: Any, num_segments: int, separator: bytes | str = b""
) -> Any:
    """Joins the entries that have the same id, in order. One axis of segments replaces the ids'."""
    strings, ids = as_strings(inputs), integers(segment_ids, "segment_ids")
    if strings.shape[: ids.ndim] != ids.shape:
        raise ValueError(f"The shape {strings.shape} does not start with the ids' {ids.shape}")
    if ((ids < 0) | (ids >= num_segments)).any():
        raise ValueError(f"segment_ids must be from 0 to {num_segments - 1}")
    joined = filled([num_segments, *strings.shape[ids.ndim :]], np.dtype(object))
    width = math.prod(joined.shape[1:])
    places, between = joined.reshape(num_segments, width), as_bytes(separator)
    for segment, row in zip(ids.flat, strings.reshape(ids.size, width).tolist(), strict=True):
        # As in TensorFlow, no separator follows the empty strings that start a segment.
        pairs = zip(places[segment], row, strict=True)
        places[segment] = bytes_array([old + between + new if old else new for old, new in pairs])
    return joined
