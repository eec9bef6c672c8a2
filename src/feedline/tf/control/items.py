"""A tensor as the items along its first axis, and such items as a tensor again."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from feedline.tf.core.blocks import (
    LARGE_ROW_BYTES,
    Shared,
    as_stacked,
    as_uneven,
    rows_of,
    uneven,
)
from feedline.tf.core.op import conformed, storage_of
from feedline.tf.core.shapes import merged
from feedline.tf.core.value import Value, value_of
from feedline.tf.errors import InvalidArgumentError
from feedline.values import batching
from feedline.values.arrays import Array, splits_from_lengths, storage_dtype
from feedline.values.ragged import RaggedTensor
from feedline.values.rows import unstack
from feedline.values.sparse import SparseTensor
from feedline.values.spec_types import RaggedTensorSpec, SparseTensorSpec, TensorSpec


def static_count(values: Sequence[Value]) -> int | None:
    if not values or any(each.spec.shape == () for each in values):
        raise ValueError("elems must be tensors of one or more dimensions")
    length: Any = None
    for each in values:
        length = merged(length, (each.shape[0],))
    return length[0]  # type: ignore[no-any-return]


def count_of(tensors: Sequence[Any]) -> int:
    if len(counts := {int(each.shape[0]) for each in tensors}) > 1:
        raise ValueError(f"elems must have one length, but have {sorted(counts)}")
    return counts.pop()


def item_spec(spec: Any) -> Any:
    shape = None if spec.shape is None else spec.shape[1:]
    if type(spec) is not RaggedTensorSpec:
        return spec.with_shape(shape)
    if spec.ragged_rank == 1:
        return TensorSpec(shape, spec.dtype)
    return RaggedTensorSpec(shape, spec.dtype, spec.ragged_rank - 1, spec.row_splits_dtype)


def stacked_spec(spec: Any, count: int | None) -> Any:
    """Items whose spec is ragged, even with no ragged dimension, may differ in length."""
    if type(spec) is not RaggedTensorSpec:
        return spec.with_shape(None if spec.shape is None else (count, *spec.shape))
    shape = None if spec.shape is None else (count, None, *spec.shape[1:])
    return RaggedTensorSpec(shape, spec.dtype, spec.ragged_rank + 1, spec.row_splits_dtype)


def column(data: Any) -> Any:
    """The items as the rows of a block. Large ones stay apart, so that ops take one at a time."""
    if type(data) is np.ndarray:
        return list(data) if data.nbytes >= LARGE_ROW_BYTES * len(data) else data
    if isinstance(data, RaggedTensor) and data.ragged_rank == 1:
        return uneven(data.flat_values, data.row_splits)
    return unstack(data)


def rows(tensors: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
    """The items of equally long tensors, side by side."""
    count = count_of(tensors)
    return zip(*[rows_of(column(each), count) if count else [] for each in tensors], strict=True)


def eager(values: Sequence[Value]) -> Iterator[list[Any]]:
    specs = [item_spec(each.spec) for each in values]
    return (list(map(value_of, row, specs)) for row in rows([each.data for each in values]))


def blank(spec: Any) -> Any:
    """Zeros of this spec, with 0 for each unknown size."""
    shape = (0,) if spec.shape is None else spec.shape
    sizes, dtype = [size or 0 for size in shape], storage_dtype(spec.dtype)
    if type(spec) is SparseTensorSpec:
        return SparseTensor(np.zeros((0, len(sizes)), np.int64), np.zeros(0, dtype), sizes)
    if type(spec) is not RaggedTensorSpec:
        return np.full(sizes, b"" if dtype.hasobject else 0, dtype)
    result: Any = np.zeros((0, *sizes[spec.ragged_rank + 1 :]), dtype)
    for count in [0] * (spec.ragged_rank - 1) + [sizes[0]]:
        result = RaggedTensor(result, np.zeros(count + 1, spec.row_splits_dtype))
    return result


def stack(items: Any, count: int, spec: Any) -> Any:
    """A tensor of this spec, from a column of its items."""
    if not count:
        return blank(spec)
    if type(spec) is TensorSpec and (whole := as_stacked(items, count)) is not None:
        return whole
    found = rows_of(items, count)
    if type(spec) is RaggedTensorSpec:
        splits = splits_from_lengths(list(map(len, found)), spec.row_splits_dtype)
        return RaggedTensor(batching.concatenate((), found), splits)
    if type(spec) is SparseTensorSpec:
        return batching.stack(found)
    if len(shapes := dict.fromkeys(each.shape for each in found)) > 1:
        raise ValueError(f"the results cannot be stacked, since their shapes are {list(shapes)}")
    return np.stack(found)


def eager_stack(items: list[Any], spec: Any) -> Any:
    try:
        return value_of(conformed(stack(items, len(items), spec), storage_of(spec)), spec)
    except ValueError as error:
        raise InvalidArgumentError(str(error)) from None


def laid_out(inputs: Sequence[Any], count: int) -> tuple[list[Array], Array] | None:
    """The items of all the rows end to end, and where rows split. None if a row has none."""
    flat = [as_uneven(as_stacked(each, count) if type(each) is Shared else each) for each in inputs]
    pairs = [pair for pair in flat if pair is not None]
    if len(pairs) < len(flat) or not all(np.array_equal(s, pairs[0][1]) for _, s in pairs):
        return None
    splits = pairs[0][1]
    return ([values for values, _ in pairs], splits) if np.diff(splits).all() else None


def by_row(values: Array, splits: Array) -> Any:
    """The inverse of `laid_out`, for one tensor."""
    lengths = np.diff(splits)
    if (lengths == lengths[0]).all():
        return values.reshape(len(lengths), lengths[0], *values.shape[1:])
    return uneven(values, splits)
