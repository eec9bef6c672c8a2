"""Ops that read or change a tensor's shape, and leave its values in order."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.tf.arrays.rules import as_flat, by_axis, dense, per_row, rows_from, uneven_shapes
from feedline.tf.core import dtypes
from feedline.tf.core.api import api
from feedline.tf.core.blocks import Shared, as_stacked, first_of
from feedline.tf.core.conversion import as_integers, convert_to_tensor, static
from feedline.tf.core.op import UNKNOWN, Op, known_sizes
from feedline.tf.core.shapes import TensorShape, as_sizes, axis_in, broadcast, merged, size_of
from feedline.tf.core.value import Value
from feedline.values.columns import RAGGED_ROW, Columns, RaggedColumn
from feedline.values.spec_types import Shape, fits


def static_axes(axis: Any) -> tuple[int, ...]:
    """An argument that names one axis or several."""
    axis = static(axis, "axis")
    return tuple(map(operator.index, axis if isinstance(axis, list) else [axis]))


def static_axis(axis: Any) -> int:
    if len(axes := static_axes(axis)) != 1:
        raise ValueError(f"one axis is needed, not {list(axes)}")
    return axes[0]


def shapes_of_rows(rows: Any, count: int) -> Any:
    """The shape of each row, `Shared` if they have one, and a list if their ranks differ."""
    if type(rows) is Columns and rows.model == RAGGED_ROW:
        rows = rows.parts[0]
    if type(rows) is RaggedColumn:
        shapes = np.tile(rows.values.shape, (count, 1))
        shapes[:, 0] = rows.lengths
    elif type(rows) is list:
        listed = [getattr(row, "shape", ()) for row in rows]
        if len(set(map(len, listed))) > 1:
            return [np.array(each, np.int64) for each in listed]
        shapes = np.array(listed, np.int64)
    else:
        whole = as_stacked(rows, count) if type(rows) in (np.ndarray, Shared) else None
        return Shared(np.array(() if whole is None else whole.shape[1:], np.int64))
    return Shared(shapes[0]) if (shapes == shapes[0]).all() else shapes


def _measuring(name: str, kernel: Any, of_shapes: Any, shape: Any) -> Op:
    """An op that tells something of a shape. `of_shapes` tells it of those along the last axis."""

    def rule(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
        shapes = shapes_of_rows(inputs[0], count)
        if type(shapes) is Shared:
            return Shared(of_shapes(shapes.data))
        return None if type(shapes) is list else of_shapes(shapes)

    return Op(name, kernel, shape=shape, dtype=lambda x, dtype: dtype, batch=rule)


_SHAPE = _measuring("shape", lambda x, dtype: x.shape, lambda s: s, lambda x, dtype: [x.shape.rank])
_SIZE = _measuring("size", lambda x, dtype: x.size, lambda s: s.prod(-1), lambda x, dtype: ())


@api
def shape(input: Any, out_type: Any = None) -> Any:
    tensor, dtype = convert_to_tensor(input), dtypes.as_dtype(out_type or dtypes.int32)
    if tensor.shape.is_fully_defined():
        return convert_to_tensor(tensor.shape, dtype)
    result = _SHAPE(tensor, dtype=dtype)
    if tensor.shape:
        result.known = np.array([UNKNOWN if n is None else n for n in tensor.dims], dtype.storage)
    return result


@api
def shape_n(input: Any, out_type: Any = dtypes.int32) -> Any:
    return [shape(each, out_type) for each in input]


@api
def size(input: Any, out_type: Any = None) -> Any:
    tensor, dtype = convert_to_tensor(input), dtypes.as_dtype(out_type or dtypes.int32)
    known = tensor.shape.num_elements()
    return _SIZE(tensor, dtype=dtype) if known is None else convert_to_tensor(known, dtype)


@api
def rank(input: Any) -> Any:
    return size(shape(input))


def _reshaped(tensor: Value, shape: Value) -> Any:
    sizes, total = known_sizes(shape), size_of(tensor.spec.shape)
    rest = size_of(tuple(size for size in sizes if size != -1))
    if total is None or not rest:
        return [None if size == -1 else size for size in sizes]
    if total % rest if -1 in sizes else total != rest:
        raise ValueError(f"{total} values cannot have the shape {list(sizes)}")
    return [total // rest if size == -1 else size for size in sizes]


def _reshape(x: Any, shape: Any) -> Any:
    sizes = shape.ravel().tolist()
    if min(sizes, default=0) < -1 or shape.ndim > 1:
        raise ValueError(f"{shape.tolist()} is not a shape")
    if not x.size and 0 in sizes and sizes.count(-1) == 1:
        # TensorFlow leaves the zeros out on both sides to find the missing size.
        have, want = (math.prod(n for n in each if n > 0) for each in (x.shape, sizes))
        sizes[sizes.index(-1)] = have // want
    return x.reshape(sizes)


def _reshape_uneven(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    flat, shapes = as_flat(inputs[0], count), per_row(inputs[1], count, 1)
    if flat is None or shapes is None or ((shapes == -1).sum(1) > 1).any():
        return None
    values, splits = flat
    totals = np.diff(splits) * math.prod(values.shape[1:])
    given = np.abs(shapes.prod(1))
    if (shapes == -1).any():
        if not given.all():
            return None
        shapes = np.where(shapes == -1, (totals // given)[:, None], shapes)
    if (found := uneven_shapes(shapes)) is None or (shapes.prod(1) != totals).any():
        return None
    lengths, rest = found
    return rows_from(values.reshape(lengths.sum(), *rest), lengths)


_RESHAPE = Op(
    "reshape",
    _reshape,
    shape=_reshaped,
    batch=first_of(
        dense(lambda x, shape: x.reshape(len(x), *_reshape(x[0, ...], shape).shape), 1),
        _reshape_uneven,
    ),
    moves=1,
)


@api
def reshape(tensor: Any, shape: Any) -> Any:
    return _RESHAPE(convert_to_tensor(tensor), as_integers(shape, "shape"))


def with_axis(sizes: Sequence[int | None], axis: int, size: int | None) -> tuple[Any, ...]:
    """The sizes with one more, which is at `axis` in the result."""
    axis = axis_in(axis, len(sizes) + 1)
    return (*sizes[:axis], size, *sizes[axis:])


_EXPAND_DIMS = Op(
    "expand_dims",
    lambda x, axis: x.reshape(with_axis(x.shape, axis, 1)),
    shape=lambda x, axis: with_axis(x.dims, axis, 1),
    batch=by_axis(new_axes=1),
    moves=1,
)


@api
def expand_dims(input: Any, axis: Any) -> Any:
    return _EXPAND_DIMS(convert_to_tensor(input), axis=static_axis(axis))


def _squeezed(sizes: Sequence[int | None], axis: tuple[int, ...] | None) -> Any:
    if axis is None:
        return None if None in sizes else [size for size in sizes if size != 1]
    axes = {axis_in(each, len(sizes)) for each in axis}
    if any(sizes[each] not in (1, None) for each in axes):
        raise ValueError(f"the shape {tuple(sizes)} is not 1 along {list(axis)}")
    return [size for place, size in enumerate(sizes) if place not in axes]


_SQUEEZE = Op(
    "squeeze",
    lambda x, axis: x.reshape(_squeezed(x.shape, axis)),
    shape=lambda x, axis: _squeezed(x.dims, axis),
    batch=first_of(
        dense(lambda x, axis: x.reshape(len(x), *_squeezed(x.shape[1:], axis)), 1), by_axis()
    ),
    moves=1,
)


@api
def squeeze(input: Any, axis: Any = None) -> Any:
    axes = () if axis is None else static_axes(axis)
    return _SQUEEZE(convert_to_tensor(input), axis=axes or None)


def _ensure(x: Any, shape: Shape) -> Any:
    if not fits(x.shape, shape):
        raise ValueError(f"a tensor of shape {x.shape} is not compatible with {shape}")
    return x


def _ensure_rows(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    shapes, wanted = per_row(shapes_of_rows(inputs[0], count), count, 1), attributes["shape"]
    if shapes is None or shapes.shape[1] != len(wanted):
        return None
    axes = [axis for axis, size in enumerate(wanted) if size is not None]
    return inputs[0] if (shapes[:, axes] == [wanted[axis] for axis in axes]).all() else None


_ENSURE_SHAPE = Op(
    "ensure_shape", _ensure, shape=lambda x, shape: merged(x.spec.shape, shape), batch=_ensure_rows
)


@api
def ensure_shape(x: Any, shape: Any) -> Any:
    x, sizes = convert_to_tensor(x), as_sizes(shape)
    return x if fits(x.spec.shape, sizes, strict=True) else _ENSURE_SHAPE(x, shape=sizes)


def broadcast_static_shape(shape_x: Any, shape_y: Any) -> TensorShape:
    x, y = as_sizes(shape_x), as_sizes(shape_y)
    return TensorShape(None if x is None or y is None else broadcast(x, y))


_BROADCAST_ARGS = Op(
    "broadcast_dynamic_shape",
    lambda x, y: np.broadcast_shapes(x.tolist(), y.tolist()),
    shape=lambda x, y: [None if None in (sizes := x.dims + y.dims) else max(sizes)],
)


@api
def broadcast_dynamic_shape(shape_x: Any, shape_y: Any) -> Any:
    return _BROADCAST_ARGS(as_integers(shape_x, "shape_x"), as_integers(shape_y, "shape_y"))
