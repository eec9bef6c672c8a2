"""The parts that the array ops' batch rules share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.tf.core.blocks import BatchRule, Kernel, Shared, as_stacked, as_uneven, stacked
from feedline.tf.core.shapes import axis_in
from feedline.values.arrays import Array, concatenated_ranges, splits_from_lengths
from feedline.values.columns import RAGGED_ROW, Column, Columns, RaggedColumn


def as_spans(value: Any, count: int) -> RaggedColumn | None:
    """Rows that differ at most in length, as ranges of one array. A shared one is not copied."""
    if type(value) is Columns and value.model == RAGGED_ROW:
        value = value.parts[0]
    if type(value) is RaggedColumn:
        return value
    if type(value) is Shared:
        if not value.data.ndim:
            return None
        return RaggedColumn(value.data, np.zeros(count, np.int64), np.full(count, len(value.data)))
    flat = as_uneven(value)
    return None if flat is None else RaggedColumn.of_splits(*flat)


def as_flat(value: Any, count: int) -> tuple[Array, Array] | None:
    """Like `as_uneven`, but it repeats a shared value."""
    return as_uneven(as_spans(value, count) if type(value) is Shared else value)


def is_even(numbers: Array) -> bool:
    return bool((numbers == numbers[0]).all())


def rows_from(values: Array, lengths: Array) -> Column:
    """The rows that lie end to end in `values`, as one array if they are equally long."""
    if is_even(lengths):
        return values.reshape(len(lengths), lengths[0], *values.shape[1:])
    return RaggedColumn.of_splits(values, splits_from_lengths(lengths))


def places_in_rows(lengths: Array) -> Array:
    """For each value of rows that lie end to end, its place in its row."""
    return concatenated_ranges(0, lengths)


def per_row(value: Any, count: int, rank: int) -> Array | None:
    """An argument of this rank, such as a size or a shape, as int64 with a leading axis of rows."""
    whole = as_stacked(value, count)
    return None if whole is None or whole.ndim != rank + 1 else whole.astype(np.int64)


def uneven_shapes(shapes: Array | None) -> tuple[Array, list[int]] | None:
    """The rows' lengths and their other sizes, if only the lengths differ and none is negative."""
    if shapes is None or not shapes.size or shapes.min() < 0 or not is_even(shapes[:, 1:]):
        return None
    return shapes[:, 0], shapes[0, 1:].tolist()


def shared_if_alike(value: Any, count: int) -> Any:
    """An argument that the rows have computed, as `Shared` if they all agree."""
    whole = None if type(value) is Shared else as_stacked(value, count)
    is_alike = whole is not None and whole.dtype.kind in "biu" and is_even(whole)
    return Shared(whole[0, ...]) if whole is not None and is_alike else value


def dense(function: Kernel, varying: int) -> BatchRule:
    """Like `stacked`, but the other inputs need only be equal in all rows."""
    inner = stacked(function, varying)

    def rule(kernel: Kernel, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
        fixed = [shared_if_alike(each, count) for each in inputs[varying:]]
        return inner(kernel, count, [*inputs[:varying], *fixed], attributes)

    return rule


def by_axis(varying: int | None = 1, new_axes: int = 0) -> BatchRule:
    """The batch rule of a kernel that works along `axis`, one or several, and leaves the others be.

    Rows may differ in length if their first axis is not among those. `varying` is as in `stacked`,
    and `new_axes` is 1 if `axis` counts in a result that has one more than the input.
    """

    def rule(kernel: Kernel, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
        leading, axis = inputs[:varying], attributes["axis"]
        others = [shared_if_alike(each, count) for each in inputs[len(leading) :]]
        if axis is None or any(type(each) is not Shared for each in others):
            return None
        fixed, is_one = [each.data for each in others], type(axis) is int
        axes = [axis] if is_one else axis
        arrays: list[Any] = [as_stacked(each, count) for each in leading]
        if all(each is not None for each in arrays):
            axes = [axis_in(each, arrays[0].ndim - 1 + new_axes) + 1 for each in axes]
            moved = axes[0] if is_one else tuple(axes)
            return kernel(*arrays, *fixed, **{**attributes, "axis": moved})
        flat: list[Any] = [as_flat(each, count) for each in leading]
        if any(each is None or not np.array_equal(each[1], flat[0][1]) for each in flat):
            return None
        values, splits = flat[0]
        if 0 in [axis_in(each, values.ndim + new_axes) for each in axes]:
            return None
        results = kernel(*[each[0] for each in flat], *fixed, **attributes)
        if isinstance(results, np.ndarray):
            return RaggedColumn.of_splits(results, splits)
        return [RaggedColumn.of_splits(each, splits) for each in results]

    return rule


def require_within(indices: Any, size: Any) -> None:
    """`size` is a number, or an array that broadcasts with the indices."""
    if type(size) is int and (not indices.size or 0 <= indices.min() <= indices.max() < size):
        return
    if (is_outside := (indices < 0) | (indices >= size)).any():
        index, limit = (
            np.broadcast_to(x, is_outside.shape)[is_outside][0] for x in (indices, size)
        )
        raise ValueError(f"the index {index} is not in [0, {limit})")
