"""Ops that turn a few numbers into a regular pattern: one-hot rows, masks and grids."""

from typing import Any

import numpy as np

from feedline.tf.arrays.creating import full, range_, scalar
from feedline.tf.arrays.joining import concat
from feedline.tf.arrays.repeating import broadcast_to
from feedline.tf.arrays.rules import by_axis
from feedline.tf.arrays.shaping import expand_dims, static_axis, with_axis
from feedline.tf.core import dtypes
from feedline.tf.core.api import api
from feedline.tf.core.conversion import as_integers, convert_to_tensor, of_one_type, require_kind
from feedline.tf.core.dtypes import as_dtype
from feedline.tf.core.op import Op
from feedline.tf.core.shapes import broadcast
from feedline.tf.core.value import Value, value_of
from feedline.tf.math.casting import cast


def _count(value: Value) -> int | None:
    """For a shape rule: a size that is given as a scalar."""
    return None if value.data is None else max(value.data.item(), 0)


def _one_hot(indices: Any, depth: Any, on: Any, off: Any, axis: int) -> Any:
    if depth.ndim or on.ndim or off.ndim:
        raise ValueError("depth, on_value and off_value must be scalars")
    places, size = indices.ravel().astype(np.intp), int(depth)
    result = full((len(places), size), off)
    (rows,) = ((places >= 0) & (places < size)).nonzero()
    result[rows, places[rows]] = on
    result = result.reshape(*indices.shape, size)
    return result if axis in (-1, indices.ndim) else np.moveaxis(result, -1, axis)


_ONE_HOT = Op(
    "one_hot",
    _one_hot,
    shape=lambda indices, depth, on, off, axis: with_axis(indices.dims, axis, _count(depth)),
    dtype=lambda indices, depth, on, off, axis: on.dtype,
    batch=by_axis(new_axes=1),
)


@api
def one_hot(
    indices: Any,
    depth: Any,
    on_value: Any = None,
    off_value: Any = None,
    axis: Any = None,
    dtype: Any = None,
) -> Any:
    given = [convert_to_tensor(x, dtype_hint=dtype) for x in (on_value, off_value) if x is not None]
    dtype = as_dtype(dtype or (given[0].dtype if given else dtypes.float32))
    if any(each.dtype is not dtype for each in given):
        raise TypeError(f"on_value and off_value must both be {dtype.name}")
    if dtype is dtypes.string and len(given) < 2:
        raise TypeError("strings need both on_value and off_value")
    on = value_of(scalar(1, dtype)) if on_value is None else given[0]
    off = value_of(scalar(0, dtype)) if off_value is None else given[-1]
    if (axis := -1 if axis is None else static_axis(axis)) < -1:
        raise ValueError(f"axis must be -1 or more, not {axis}")
    return _ONE_HOT(
        as_integers(indices, "indices"), as_integers(depth, "depth"), on, off, axis=axis
    )


_LONGEST = Op("longest", lambda lengths: lengths.max(initial=0), shape=lambda lengths: ())


@api
def sequence_mask(lengths: Any, maxlen: Any = None, dtype: Any = dtypes.bool) -> Any:
    lengths = convert_to_tensor(lengths)
    places = range_(_LONGEST(lengths) if maxlen is None else maxlen)
    ends = lengths if lengths.shape.rank == 0 else expand_dims(lengths, -1)
    return cast(places < cast(ends, places.dtype), dtype or dtypes.bool)


@api
def eye(
    num_rows: Any, num_columns: Any = None, batch_shape: Any = None, dtype: Any = dtypes.float32
) -> Any:
    rows = cast(as_integers(num_rows, "num_rows"), dtypes.int32)
    columns = (
        rows if num_columns is None else cast(as_integers(num_columns, "num_columns"), "int32")
    )
    matrix = one_hot(range_(rows), columns, dtype=dtype)
    if batch_shape is None:
        return matrix
    batch = cast(as_integers(batch_shape, "batch_shape"), dtypes.int32)
    return broadcast_to(matrix, concat([batch, [rows, columns]], 0))


def _linspace(start: Any, stop: Any, num: Any, axis: int) -> Any:
    if (count := int(num.item())) < 0:
        raise ValueError(f"num must not be negative, but is {count}")
    start, stop = (each[None] for each in np.broadcast_arrays(start, stop))
    delta = (stop - start) / np.array([max(count - 1, 1)], start.dtype)
    steps = np.arange(1, count - 1).astype(start.dtype).reshape(-1, *[1] * (start.ndim - 1))
    return np.moveaxis(np.concatenate([start, start + delta * steps, stop])[:count], 0, axis)


_LINSPACE = Op(
    "linspace",
    _linspace,
    shape=lambda a, b, num, axis: with_axis(broadcast(a.dims, b.dims), axis, _count(num)),
)


@api
def linspace(start: Any, stop: Any, num: Any, name: Any = None, axis: Any = 0) -> Any:
    require_kind(start := convert_to_tensor(start), "iufc", "linspace")
    ends = [start, convert_to_tensor(stop, start.dtype)]
    if start.dtype.is_integer:
        ends = [cast(each, dtypes.float64 if start.dtype.size > 2 else "float32") for each in ends]
    return _LINSPACE(*ends, as_integers(num, "num"), axis=static_axis(axis))


def _unravel(indices: Any, dims: Any) -> Any:
    if indices.ndim > 1 or dims.ndim != 1:
        raise ValueError("the indices must be a scalar or a vector, and dims a vector")
    return np.stack(np.unravel_index(indices, dims.tolist()))


_UNRAVEL = Op("unravel_index", _unravel, shape=lambda indices, dims: (*dims.dims, *indices.dims))


@api
def unravel_index(indices: Any, dims: Any) -> Any:
    indices, dims = of_one_type(indices, dims)
    return _UNRAVEL(as_integers(indices, "indices"), dims)
