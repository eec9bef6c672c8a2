"""Ops that move, pick or add the entries of sparse tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.tf.core import dtypes
from feedline.tf.core.api import api
from feedline.tf.core.blocks import as_uneven
from feedline.tf.core.conversion import DTypeError, as_integers, convert_to_tensor, static
from feedline.tf.core.op import Op
from feedline.tf.core.shapes import axis_in, common, merged, size_of
from feedline.tf.core.value import Value
from feedline.tf.math.casting import cast
from feedline.tf.sparse.columns import part_of
from feedline.tf.sparse.tensor import as_sparse, sizes_in
from feedline.values import sparse_arrays
from feedline.values.spec_types import TensorSpec


def _same_spec(x: Value, *_: Value) -> Any:
    return x.spec


def _op(name: str, kernel: Any, shape: Any) -> Op:
    def spec(x: Value, *others: Value, **attributes: Any) -> Any:
        return x.spec.with_shape(shape(x, *others, **attributes))

    return Op(f"sparse_{name}", kernel, spec=spec)


def _reshaped(x: Value, shape: Value) -> Any:
    sizes: Any = sizes_in(shape)
    if sizes is None:
        return None
    if None not in sizes and (total := size_of(x.spec.shape)) is not None:
        return sparse_arrays.filled_in(sizes, total)
    return [None if size == -1 else size for size in sizes]


def _concatenated(*parts: Value, axis: int, widens: bool) -> Any:
    shapes = [part.shape.as_list() for part in parts]
    lengths = [shape.pop(axis) for shape in shapes]
    others: Any = tuple(shapes[0])
    for shape in shapes:
        others = (common if widens else merged)(others, tuple(shape))
    return (*others[:axis], None if None in lengths else sum(lengths), *others[axis:])


def _split_specs(x: Value, count: int, axis: int) -> list[Any]:
    total = x.dims[axis]
    sizes = [None if total is None else len(range(n, total, count)) for n in range(count)]
    return [x.spec.with_shape((*x.dims[:axis], size, *x.dims[axis + 1 :])) for size in sizes]


def _unknown_sizes(x: Value, *_: Value) -> Any:
    return x.spec.shape and [None] * len(x.dims)


def _reordered_in_block(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    """Parsed rows are in order already, so that is the case worth a rule."""
    if (flat := as_uneven(part_of(inputs[0], "indices"))) is None or flat[0].shape[1] != 1:
        return None
    indices, splits = flat
    falls = np.flatnonzero(np.diff(indices[:, 0]) < 0) + 1
    return inputs[0] if (splits[splits.searchsorted(falls)] == falls).all() else None


_REORDER = Op("sparse_reorder", sparse_arrays.reorder, spec=_same_spec, batch=_reordered_in_block)
_RETAIN = Op("sparse_retain", sparse_arrays.retain, spec=_same_spec)
_SPLIT = Op("sparse_split", sparse_arrays.split, spec=_split_specs)
_FILL_EMPTY_ROWS = Op(
    "sparse_fill_empty_rows",
    sparse_arrays.fill_empty_rows,
    spec=lambda x, default: (x.spec, TensorSpec([x.shape[0]], np.bool_)),
)
_RESHAPE = _op("reshape", sparse_arrays.reshape, _reshaped)
_SLICE = _op("slice", sparse_arrays.crop, _unknown_sizes)
_CONCAT = _op("concat", lambda *parts, **how: sparse_arrays.concat(parts, **how), _concatenated)
_EXPAND_DIMS = _op(
    "expand_dims", sparse_arrays.expand_dims, lambda x, axis: (*x.dims[:axis], 1, *x.dims[axis:])
)
_TRANSPOSE = _op(
    "transpose", sparse_arrays.transpose, lambda x, order: [x.shape[axis] for axis in order]
)
_RESET_SHAPE = _op(
    "reset_shape",
    sparse_arrays.reset_shape,
    lambda x, shape=None: _unknown_sizes(x) if shape is None else sizes_in(shape),
)


def as_sizes_tensor(value: Any, role: str) -> Any:
    sizes = cast(as_integers(value, role), dtypes.int64)
    sizes.shape.assert_has_rank(1)
    return sizes


@api
def reorder(sp_input: Any) -> Any:
    return _REORDER(as_sparse(sp_input))


def retain(sp_input: Any, to_retain: Any) -> Any:
    return _RETAIN(as_sparse(sp_input), convert_to_tensor(to_retain, dtypes.bool))


@api
def reshape(sp_input: Any, shape: Any) -> Any:
    return _RESHAPE(as_sparse(sp_input), as_sizes_tensor(shape, "shape"))


def reset_shape(sp_input: Any, new_shape: Any = None) -> Any:
    shapes = [] if new_shape is None else [as_sizes_tensor(new_shape, "new_shape")]
    return _RESET_SHAPE(as_sparse(sp_input), *shapes)


@api
def expand_dims(sp_input: Any, axis: Any = None) -> Any:
    x = as_sparse(sp_input)
    axis = -1 if axis is None else static(axis, "axis")
    return _EXPAND_DIMS(x, axis=axis_in(axis, len(x.dims) + 1))


@api
def transpose(sp_input: Any, perm: Any = None) -> Any:
    x = as_sparse(sp_input)
    order = range(len(x.dims))[::-1] if perm is None else static(perm, "perm")
    return _TRANSPOSE(x, order=[axis_in(axis, len(order)) for axis in order])


@api
def concat(axis: Any, sp_inputs: Sequence[Any], expand_nonconcat_dims: bool = False) -> Any:
    if not (parts := list(map(as_sparse, sp_inputs))):
        raise ValueError("there is nothing to join")
    if len({part.dtype for part in parts}) > 1:
        raise DTypeError("the values must have one type: use tf.cast")
    if len(parts) == 1:
        return parts[0]
    axis = axis_in(static(axis, "axis"), len(parts[0].dims))
    return _CONCAT(*parts, axis=axis, widens=bool(expand_nonconcat_dims))


@api
def slice(sp_input: Any, start: Any, size: Any) -> Any:
    start, size = as_sizes_tensor(start, "start"), as_sizes_tensor(size, "size")
    return _SLICE(as_sparse(sp_input), start, size)


@api
def split(sp_input: Any = None, num_split: Any = None, axis: Any = None) -> list[Any]:
    x = as_sparse(sp_input)
    axis = axis_in(static(axis, "axis"), len(x.dims))
    return list(_SPLIT(x, count=static(num_split, "num_split"), axis=axis))


@api
def fill_empty_rows(sp_input: Any, default_value: Any) -> Any:
    x = as_sparse(sp_input)
    return _FILL_EMPTY_ROWS(x, convert_to_tensor(default_value, x.dtype))
