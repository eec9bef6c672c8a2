"""Ops that join, repeat and split ragged tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.tf.core import dtypes
from feedline.tf.core.api import api
from feedline.tf.core.conversion import DTypeError, as_integers, as_value, static
from feedline.tf.core.op import Op, known_sizes
from feedline.tf.core.shapes import axis_in, merged
from feedline.tf.core.value import Value
from feedline.tf.ragged.specs import (
    depth_of,
    made_ragged,
    op_with_spec,
    spec_like,
    spec_with,
    splits_type,
)
from feedline.values import ragged_arrays
from feedline.values.arrays import splits_from_lengths
from feedline.values.ragged import RaggedTensor


def _join(*parts: Any, axis: int, depth: int, is_stack: bool) -> Any:
    rows = [ragged_arrays.expand_dims(part, axis) if is_stack else part for part in parts]
    return ragged_arrays.concat([ragged_arrays.with_ragged_rank(x, depth) for x in rows], axis)


def _squeeze(x: Any, axes: Sequence[int]) -> Any:
    for axis in reversed(axes):
        x = ragged_arrays.squeeze(x, axis)
    return x


def _split(x: RaggedTensor, sizes: Any, axis: int, count: int) -> list[Any]:
    if (total := x.shape[axis]) is None:
        raise ValueError("a ragged dimension cannot be split")
    lengths = sizes if sizes.ndim else np.full(count, total // count)
    if (lengths == -1).sum() == 1:
        lengths = np.where(lengths == -1, total - 1 - lengths.sum(), lengths)
    if lengths.sum() != total or (lengths < 0).any():
        raise ValueError(f"a dimension of {total} cannot be split by {sizes.tolist()}")
    ends = splits_from_lengths(lengths).tolist()
    return [x[(*[slice(None)] * axis, slice(*ends[n : n + 2]))] for n in range(count)]


def _split_specs(x: Value, sizes: Value, axis: int, count: int) -> list[Any]:
    total = x.dims[axis]
    even = None if total is None else total // count
    lengths = known_sizes(sizes) if sizes.dims else [even] * count
    shapes = [(*x.dims[:axis], None if n == -1 else n, *x.dims[axis + 1 :]) for n in lengths]
    return [spec_like(x, shape) for shape in shapes]


def _partitions(x: Any, ids: Any, count: Any) -> RaggedTensor:
    if not ids.ndim:
        x, ids = ragged_arrays.expand_dims(x, 0), ids[None]
    while ids.ndim > 1:
        x, ids = (each.values for each in ragged_arrays.shared_rows([x, ids]))
    if len(ids) != len(x):
        raise ValueError(f"there are {len(x)} rows, but {len(ids)} partitions")
    order = np.argsort(ids, kind="stable")
    return RaggedTensor.from_value_rowids(x[order], ids[order], count)


_JOIN = op_with_spec("ragged_join", _join)
_TILE = op_with_spec("ragged_tile", lambda x, times: ragged_arrays.tile(x, times.tolist()))
_SQUEEZE = op_with_spec("ragged_squeeze", _squeeze)
_SPLIT = Op("ragged_split", _split, spec=_split_specs)
_PARTITIONS = op_with_spec("ragged_stack_dynamic_partitions", _partitions)


def _joined_depth(depth: int, rank: int, axis: int, is_stack: bool) -> int:
    """Dense parts stay dense only where the axis is among their last."""
    if not depth and axis >= rank - 1:
        return int(is_stack and (rank, axis) == (1, 0))
    if axis < 2:
        return max(depth, 1) + is_stack
    return 1 + _joined_depth(max(depth - 1, 0), rank - 1, axis - 1, is_stack)


def _joined(values: Any, axis: Any, is_stack: bool) -> Any:
    values = values if isinstance(values, list | tuple) else [values]
    hint = next((each.dtype for each in values if isinstance(each, Value)), None)
    if not (parts := [as_value(each, dtype_hint=hint) for each in values]):
        raise ValueError("there is nothing to join")
    if len({part.dtype for part in parts}) > 1:
        raise DTypeError("the values must have one type: use tf.cast")
    if len(parts) == 1 and not is_stack:
        return parts[0]
    rank = len(max(parts, key=lambda part: bool(part.shape)).dims)
    axis = axis_in(static(axis, "axis"), rank + is_stack)
    depth = _joined_depth(max(map(depth_of, parts)), rank, axis, is_stack)
    shapes = [part.shape.with_rank(rank).as_list() for part in parts]
    lengths = [1 if is_stack else shape.pop(axis) for shape in shapes]
    others: Any = None
    for shape in shapes:
        others = merged(others, tuple(made_ragged(shape, min(axis, 1), depth - (axis <= depth))))
    shape = [*others[:axis], None if None in lengths else sum(lengths), *others[axis:]]
    # TensorFlow takes the lengths of vectors from tf.shape, which gives int32.
    splits = dtypes.int32 if rank == 1 else splits_type(*parts)
    spec = spec_with(made_ragged(shape, 1, depth), parts[0].dtype, depth, splits)
    return _JOIN(*parts, axis=axis, depth=depth, is_stack=is_stack, spec=spec)


def concat(values: Any, axis: Any) -> Any:
    return _joined(values, axis, False)


@api
def stack(values: Any, axis: Any = 0) -> Any:
    return _joined(values, axis, True)


@api
def stack_dynamic_partitions(data: Any, partitions: Any, num_partitions: Any) -> Any:
    x, ids = as_value(data), as_value(partitions)
    count, rank = as_integers(num_partitions, "num_partitions"), len(ids.dims)
    shape = [known_sizes(count)[0], None, *x.dims[rank:]]
    splits = splits_type(x, ids) if depth_of(x) or depth_of(ids) or not rank else ids.dtype
    spec = spec_with(shape, x.dtype, 1 + max(depth_of(x) - rank + 1, 0), splits)
    return _PARTITIONS(x, ids, count, spec=spec)


def tile(input: Any, multiples: Any) -> Any:
    multiples = as_integers(multiples, "multiples")
    pairs = zip(input.dims, known_sizes(multiples), strict=True)
    shape = [None if size is None or times is None else size * times for size, times in pairs]
    return _TILE(input, multiples, spec=spec_like(input, made_ragged(shape, 1, depth_of(input))))


def squeeze(input: Any, axis: Any = None) -> Any:
    if axis is None:
        raise ValueError("a ragged tensor can only be squeezed along a given axis")
    axes = sorted({axis_in(each, len(input.dims)) for each in np.ravel(static(axis, "axis"))})
    shape = [size for n, size in enumerate(input.dims) if n not in axes]
    depth = depth_of(input) - sum(n <= depth_of(input) for n in axes)
    return _SQUEEZE(input, axes=tuple(axes), spec=spec_like(input, shape, depth))


def split(value: Any, num_or_size_splits: Any, axis: Any = 0, num: Any = None) -> list[Any]:
    sizes = as_integers(num_or_size_splits, "num_or_size_splits")
    count = len(sizes) if sizes.dims else static(sizes, "the number of parts")
    if count < 1 or num not in (None, count):
        raise ValueError(f"a tensor cannot be split in {count} parts here")
    axis = axis_in(static(axis, "axis"), len(value.dims))
    return list(_SPLIT(value, sizes, axis=axis, count=count))
