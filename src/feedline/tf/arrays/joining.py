"""Ops that join tensors, and that take them apart."""

import operator
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from feedline.tf.arrays.rules import as_spans, by_axis, rows_from
from feedline.tf.arrays.shaping import expand_dims, static_axis
from feedline.tf.core.api import api
from feedline.tf.core.blocks import Shared, first_of
from feedline.tf.core.conversion import STACK, as_integers, convert_to_tensor, of_one_type, static
from feedline.tf.core.op import Op, known_sizes
from feedline.tf.core.shapes import axis_in, merged
from feedline.tf.core.value import Value
from feedline.values.arrays import splits_from_lengths
from feedline.values.spec_types import Shape


def resized(shape: Shape, axis: int, *sizes: int | None) -> Any:
    """The shape with these sizes, which may be none, in place of the one at `axis`."""
    if shape is None:
        return None
    axis = axis_in(axis, len(shape))
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def _concatenated(*values: Value, axis: int) -> Any:
    shape = None
    for value in values:
        shape = merged(shape, resized(value.spec.shape, axis, None))
    sizes = [value.shape[axis] for value in values]
    return shape if None in sizes else resized(shape, axis, sum(sizes))


def _concat_uneven(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    parts: list[Any] = [as_spans(each, count) for each in inputs]
    if None in parts or len({part.values.shape[1:] for part in parts}) > 1:
        return None
    if axis_in(attributes["axis"], parts[0].values.ndim):
        return None
    lengths: Any = sum(part.lengths for part in parts)
    splits = splits_from_lengths(lengths)
    values, places = parts[0].empty_values(splits[-1]), splits[:-1]
    for part in parts:
        part.copy_to(values, places)
        places = places + part.lengths
    return rows_from(values, lengths)


def _concat_rows(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    # Along the first axis, one rule serves rows of any lengths, and copies them only once.
    is_dense = all(type(each) in (np.ndarray, Shared) for each in inputs)
    rules = (_ALONG_AXIS,) if is_dense else (_concat_uneven, _ALONG_AXIS)
    return first_of(*rules)(kernel, count, inputs, attributes)


_ALONG_AXIS = by_axis(None)
_CONCAT = Op(
    "concat",
    lambda *arrays, axis: np.concatenate(arrays, axis),
    shape=_concatenated,
    batch=_concat_rows,
    moves=-1,
)


@api
def concat(values: Any, axis: Any) -> Any:
    values = values if isinstance(values, list | tuple) else [values]
    if not values:
        raise ValueError("concat needs at least one tensor")
    tensors = of_one_type(*values)
    return tensors[0] if len(tensors) == 1 else _CONCAT(*tensors, axis=static_axis(axis))


@api
def stack(values: Any, axis: Any = 0) -> Any:
    if not (axis := static_axis(axis)):
        return convert_to_tensor(values)
    tensors = of_one_type(*values)
    if all(each.shape.is_fully_defined() for each in tensors):
        return STACK(*tensors, axis=axis)
    return concat([expand_dims(each, axis) for each in tensors], axis)  # It takes uneven rows.


@api
def parallel_stack(values: Any) -> Any:
    return stack(values)


def _unstack(x: Any, num: int, axis: int) -> Any:
    before = (slice(None),) * axis_in(axis, x.ndim)
    if x.shape[axis] != num:
        raise ValueError(f"a tensor of shape {x.shape} does not have {num} parts along {axis}")
    return [x[(*before, place, ...)] for place in range(num)]


_UNSTACK = Op(
    "unstack",
    _unstack,
    spec=lambda x, num, axis: (x.spec.with_shape(resized(x.spec.shape, axis)),) * num,
    batch=by_axis(),
    moves=1,
)


@api
def unstack(value: Any, num: Any = None, axis: Any = 0) -> Any:
    tensor, axis = convert_to_tensor(value), static_axis(axis)
    size = tensor.dims[axis_in(axis, len(tensor.dims))] if tensor.shape else None
    num = size if num is None else static(num, "num")
    if num is None or size not in (None, num):
        raise ValueError(f"the shape {tensor.shape} cannot be unstacked with num={num}")
    return list(_UNSTACK(tensor, num=num, axis=axis))


def _part_sizes(total: int | None, sizes: Sequence[Any] | None, num: int) -> Sequence[Any]:
    if sizes is None:
        if total is not None and total % num:
            raise ValueError(f"a size of {total} cannot be split evenly in {num}")
        return [None if total is None else total // num] * num
    if total is None or None in sizes:
        return [None if size == -1 else size for size in sizes]
    found = [total - sum(sizes) - 1 if size == -1 else size for size in sizes]
    if sum(found) != total or min(found) < 0 or len(sizes) != num or sizes.count(-1) > 1:
        raise ValueError(f"a size of {total} cannot be split into {list(sizes)}")
    return found


def _split(x: Any, sizes: Any = None, *, num: int, axis: int) -> Any:
    before = (slice(None),) * axis_in(axis, x.ndim)
    lengths = _part_sizes(x.shape[axis], None if sizes is None else sizes.tolist(), num)
    return [x[(*before, slice(*span))] for span in pairwise(accumulate(lengths, initial=0))]


def _split_specs(x: Value, sizes: Value | None = None, *, num: int, axis: int) -> Any:
    given: Any = None
    if sizes is not None:
        is_known = sizes.data is not None or sizes.known is not None
        given = known_sizes(sizes) if is_known else [None] * num
    total = x.dims[axis_in(axis, len(x.dims))] if x.shape else None
    lengths = _part_sizes(total, given, num)
    return tuple(x.spec.with_shape(resized(x.spec.shape, axis, size)) for size in lengths)


_SPLIT = Op("split", _split, spec=_split_specs, batch=by_axis(), moves=1)


@api
def split(value: Any, num_or_size_splits: Any, axis: Any = 0, num: Any = None) -> Any:
    tensor, axis = convert_to_tensor(value), static_axis(axis)
    if isinstance(num_or_size_splits, int | np.integer):
        if (num := operator.index(num_or_size_splits)) < 1:
            raise ValueError(f"a tensor cannot be split in {num}")
        return list(_SPLIT(tensor, num=num, axis=axis))
    sizes = as_integers(num_or_size_splits, "num_or_size_splits")
    if sizes.shape.rank not in (1, None):
        raise ValueError("num_or_size_splits must be a Python integer or a list of sizes")
    if (num := sizes.shape[0] if num is None else num) is None:
        raise ValueError("the number of sizes is unknown: give it as num")
    return list(_SPLIT(tensor, sizes, num=num, axis=axis))
