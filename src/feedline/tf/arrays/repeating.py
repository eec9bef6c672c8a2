"""Ops that repeat a tensor's values."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.tf.arrays.creating import given_shape
from feedline.tf.arrays.joining import resized
from feedline.tf.arrays.rules import (
    as_flat,
    as_spans,
    by_axis,
    dense,
    per_row,
    places_in_rows,
    rows_from,
    uneven_shapes,
)
from feedline.tf.arrays.shaping import reshape, static_axis
from feedline.tf.core.api import api
from feedline.tf.core.blocks import as_stacked, first_of
from feedline.tf.core.conversion import as_integers, convert_to_tensor, of_one_type
from feedline.tf.core.op import Op
from feedline.tf.core.shapes import axis_in
from feedline.tf.core.value import Value
from feedline.values.arrays import Array


def _tile(x: Any, multiples: Any) -> Any:
    if multiples.shape != (x.ndim,):
        raise ValueError(f"a tensor of rank {x.ndim} needs as many multiples, not {multiples}")
    return np.tile(x, multiples.tolist())


def _tiled_shape(x: Value, multiples: Value) -> Any:
    if not multiples.shape.is_fully_defined():
        return [None] * len(x.dims)
    counts = given_shape(multiples)
    sizes = x.dims if x.shape else (None,) * len(counts)
    return [None if a is None or b is None else a * b for a, b in zip(sizes, counts, strict=True)]


def _tile_uneven(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    spans, found = as_spans(inputs[0], count), uneven_shapes(per_row(inputs[1], count, 1))
    if spans is None or found is None:
        return None
    times, rest = found
    lengths = spans.lengths * times
    places = places_in_rows(lengths) % np.repeat(spans.lengths, lengths)
    values = spans.values[places + np.repeat(spans.starts, lengths)]
    return rows_from(_tile(values, np.array([1, *rest])), lengths)


_TILE = Op(
    "tile",
    _tile,
    shape=_tiled_shape,
    batch=first_of(dense(lambda x, times: _tile(x, np.insert(times, 0, 1)), 1), _tile_uneven),
    moves=1,
)


@api
def tile(input: Any, multiples: Any) -> Any:
    return _TILE(convert_to_tensor(input), as_integers(multiples, "multiples"))


def _broadcast_rows(x: Array, sizes: list[int]) -> Array:
    """Each row of `x`, broadcast to these sizes."""
    if (missing := len(sizes) + 1 - x.ndim) < 0:
        raise ValueError(f"the shape {x.shape[1:]} cannot be broadcast to {sizes}")
    return np.broadcast_to(x[(slice(None), *[None] * missing)], [len(x), *sizes])


def _broadcast_uneven(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    if (found := uneven_shapes(per_row(inputs[1], count, 1))) is None:
        return None
    lengths, rest = found
    whole = as_stacked(inputs[0], count)
    if whole is not None and whole.ndim == len(rest) + 2 and whole.shape[1] == 1:
        whole = whole[:, 0]
    if whole is not None and whole.ndim <= len(rest) + 1:
        return rows_from(_broadcast_rows(np.repeat(whole, lengths, 0), rest), lengths)
    flat = as_flat(inputs[0], count)
    if flat is None or flat[0].ndim != len(rest) + 1 or (np.diff(flat[1]) != lengths).any():
        return None
    return rows_from(_broadcast_rows(flat[0], rest), lengths)


def _broadcast_shape(x: Value, shape: Value) -> Any:
    sizes = list(given_shape(shape))
    for axis, size in enumerate(reversed(x.spec.shape or ()), 1):
        if axis > len(sizes) or (size not in (None, 1) and sizes[-axis] not in (None, size)):
            raise ValueError(f"the shape {x.shape} cannot be broadcast to {sizes}")
        sizes[-axis] = sizes[-axis] if size in (None, 1) else size
    return sizes


_BROADCAST_TO = Op(
    "broadcast_to",
    lambda x, shape: np.broadcast_to(x, shape.tolist()),
    shape=_broadcast_shape,
    batch=first_of(
        dense(lambda x, shape: _broadcast_rows(x, shape.ravel().tolist()), 1), _broadcast_uneven
    ),
    moves=1,
)


@api
def broadcast_to(input: Any, shape: Any) -> Any:
    return _BROADCAST_TO(convert_to_tensor(input), as_integers(shape, "shape"))


def _repeated_shape(x: Value, repeats: Value, axis: int) -> Any:
    size, counts = x.dims[axis_in(axis, len(x.dims))], repeats.data
    if counts is not None and counts.size != 1:
        return resized(x.dims, axis, max(int(counts.sum()), 0))
    is_known = counts is not None and size is not None
    return resized(x.dims, axis, max(size * counts.item(), 0) if is_known else None)


def _repeat_uneven(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    if (flat := as_flat(inputs[0], count)) is None or axis_in(attributes["axis"], flat[0].ndim):
        return None
    values, splits = flat
    times = as_stacked(inputs[1], count)
    if times is not None and times.ndim < 3 and times.size == count:
        counts = np.repeat(times.ravel(), np.diff(splits))
    elif (each := as_flat(inputs[1], count)) is not None and np.array_equal(each[1], splits):
        counts = each[0]
    else:
        return None
    totals = np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])
    return rows_from(kernel(values, counts, axis=0), np.diff(totals[splits]))


_REPEAT = Op(
    "repeat",
    lambda x, repeats, axis: np.repeat(x, repeats.astype(np.intp), axis),
    shape=_repeated_shape,
    batch=first_of(by_axis(), _repeat_uneven),
    moves=1,
)


@api
def repeat(input: Any, repeats: Any, axis: Any = None) -> Any:
    tensor = convert_to_tensor(input)
    if axis is None or tensor.shape.rank == 0:
        tensor = reshape(tensor, [-1])
    axis = 0 if axis is None else static_axis(axis)
    return _REPEAT(tensor, as_integers(repeats, "repeats"), axis=axis)


def _grid_axes(count: int, indexing: str) -> list[int]:
    """For each input, the axis of the results that it runs along."""
    return [1, 0, *range(2, count)] if indexing == "xy" and count > 1 else list(range(count))


def _meshgrid_specs(*values: Value, indexing: str) -> Any:
    shape = [values[axis].shape.num_elements() for axis in _grid_axes(len(values), indexing)]
    return (values[0].spec.with_shape(shape),) * len(values)


_MESHGRID = Op("meshgrid", np.meshgrid, spec=_meshgrid_specs)


@api
def meshgrid(*args: Any, indexing: str = "xy") -> Any:
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing must be 'xy' or 'ij', not {indexing!r}")
    return list(_MESHGRID(*of_one_type(*args), indexing=indexing)) if args else []
