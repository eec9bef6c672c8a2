"""Strings from their parts."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline._native import strings as native
from feedline.strings.arrays import broadcast, join_rows, packed, public
from feedline.values.arrays import Array, as_bytes, axis_number, bytes_array, filled, integers
from feedline.values.packed_strings import PackedStrings
from feedline.values.placeholders import maker_of
from feedline.values.ragged import RaggedTensor
from feedline.values.specs import TensorSpec


@public
def join(inputs: Sequence[Any], separator: bytes | str = b"") -> Any:
    """Joins the arrays of `inputs` place by place, broadcasting them."""
    if not (parts := list(map(packed, inputs))):
        raise ValueError("join needs at least one input")
    shapes = {part.shape for part in parts}
    shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
    if maker := next(filter(None, map(maker_of, inputs)), None):
        return maker.make(TensorSpec(shape, bytes))
    texts = tuple((part if part.size == 1 else broadcast(part, shape)).texts for part in parts)
    return PackedStrings(native.join(texts, math.prod(shape), as_bytes(separator)), shape)


@public
def reduce_join(
    inputs: Any,
    axis: int | Sequence[int] | None = None,
    keepdims: bool = False,
    separator: bytes | str = b"",
) -> Any:
    """Joins along `axis`, or along all. A ragged value takes None or its last axis."""

    def joiner(values: Any, splits: Array) -> native.Texts:
        return native.join_rows(packed(values).texts, splits, as_bytes(separator))

    if isinstance(inputs, RaggedTensor):
        last = isinstance(axis, int) and axis_number(axis, inputs.ndim) == inputs.ndim - 1
        if keepdims or not (last or axis is None):
            raise ValueError("A ragged value is joined whole or along its last axis, not keepdims")
        if last:
            return join_rows(joiner, inputs)
        inputs = inputs.flat_values
    strings = packed(inputs)
    # Of the axes listed, the first varies fastest.
    every = range(strings.ndim)
    given = every if axis is None else np.ravel(axis)[::-1]
    axes = tuple(axis_number(each, strings.ndim) for each in given)
    kept = [each for each in every if each not in axes]
    sizes = [strings.shape[each] for each in kept]
    shape = tuple(1 if each in axes else strings.shape[each] for each in every)
    count = math.prod(strings.shape[each] for each in axes)
    if [*kept, *axes] != list(every):
        strings = strings.take(strings.places().transpose(*kept, *axes))
    joined = join_rows(joiner, strings.reshape(*sizes, count))
    return joined.reshape(shape) if keepdims else joined


def unsorted_segment_join(
    inputs: Any, segment_ids: Any, num_segments: int, separator: bytes | str = b""
) -> Any:
    """Joins the entries that have the same id, in order. One axis of segments replaces the ids'."""
    strings, ids = np.asarray(packed(inputs)), integers(segment_ids, "segment_ids")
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
