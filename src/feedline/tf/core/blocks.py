"""How an op runs on many rows at once.

In a block, each value is `Shared` by all the rows, or else one of the engine's columns: an array
whose first axis is the rows, a `RaggedColumn` of rows that differ in length, records, or a list.
For an op that `packs_strings`, any of those arrays may be `PackedStrings`.
A batch rule is called as `rule(kernel, count, inputs, attributes)`. It returns such a value, or a
tuple of them, or None to have the op run row by row. Its results equal the kernel's to the bit.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline._native.records import PackedRecords
from feedline.values import collating, columns
from feedline.values.arrays import Array, bytes_array, splits_from_lengths
from feedline.values.columns import RAGGED_ROW, Column, Columns, RaggedColumn
from feedline.values.elements import shared
from feedline.values.packed_strings import PackedStrings

Kernel = Callable[..., Any]
BatchRule = Callable[[Kernel, int, Sequence[Any], Mapping[str, Any]], Any]

LARGE_ROW_BYTES = 1 << 16
"""From here on, a call for each row costs less than copying the rows together."""


class Shared(NamedTuple):
    """A value that is the same for every row of the block."""

    data: Any


def as_data(leaf: Any) -> Any:
    """A leaf of an element as kernels take it, which for a scalar is a 0-d array."""
    kind = type(leaf)
    if kind is np.ndarray:
        return leaf
    if kind is bytes:
        array = np.empty((), object)
        array[()] = leaf
        return array
    return np.asarray(leaf) if isinstance(leaf, np.ndarray | np.generic) else leaf


def as_leaf(data: Any) -> Any:
    return data[()] if type(data) is np.ndarray and not data.ndim else data


def rows_of(value: Any, count: int) -> list[Any]:
    """Each row, as kernels take it."""
    if type(value) is Shared:
        return [value.data] * count
    if type(value) is np.ndarray and value.ndim == 1:
        return [value[row, ...] for row in range(count)]
    if type(value) is PackedStrings:
        return [value[row : row + 1].reshape(value.shape[1:]) for row in range(count)]
    flat: Any = value.values if type(value) is RaggedColumn else None
    if type(flat) is PackedStrings:
        return [flat[a:b] for a, b in zip(value.starts, value.stops, strict=True)]
    return list(map(as_data, columns.rows(value, copies=False)))


def _has_scalars_among_arrays(rows: list[Any]) -> bool:
    """As there may be where the rank is unknown."""
    kinds = set(map(type, rows))
    return len(kinds) > 1 and not all(issubclass(kind, np.ndarray) for kind in kinds)


def as_stacked(value: Any, count: int) -> Array | None:
    """The rows along the first axis of one array, or None if they are unlike or large."""
    kind = type(value)
    if kind is np.ndarray or kind is PackedStrings:
        return value  # type: ignore[no-any-return]
    if kind is Shared:
        is_dense = type(value.data) in (np.ndarray, PackedStrings)
        return np.broadcast_to(value.data, (count, *value.data.shape)) if is_dense else None
    if kind is PackedRecords:
        return bytes_array(value.to_list())
    if kind is Columns:
        return as_stacked(value.parts[0], count) if value.model == RAGGED_ROW else None
    if kind is RaggedColumn and type(value.values) is PackedStrings:
        flat: Any = value.values
        lengths = value.lengths
        is_even = (lengths == lengths[0]).all()
        return flat.reshape(count, int(lengths[0]), *flat.shape[1:]) if is_even else None
    if kind is RaggedColumn:
        return collating.stack_whole((), value)  # type: ignore[no-any-return]
    first = value[0]
    if _has_scalars_among_arrays(value):
        return None
    if type(first) is bytes:
        return bytes_array(value)
    if isinstance(first, np.generic):
        return np.fromiter(value, first.dtype, count)
    if isinstance(first, np.ndarray) and first.nbytes < LARGE_ROW_BYTES:
        return np.stack(value) if len({row.shape for row in value}) == 1 else None
    return None


def as_uneven(value: Any) -> tuple[Array, Array] | None:
    """Rows that differ at most in length, laid end to end, and where they split. Else None."""
    if type(value) is Columns and value.model == RAGGED_ROW:
        value = value.parts[0]
    if type(value) is RaggedColumn:
        splits = splits_from_lengths(value.lengths)
        return value.laid_out(splits[:-1], splits[-1], None), splits
    if type(value) in (np.ndarray, PackedStrings) and value.ndim > 1:
        count, length, *rest = value.shape
        return value.reshape(count * length, *rest), np.arange(count + 1) * length
    if type(value) is not list or not isinstance(value[0], np.ndarray) or not value[0].ndim:
        return None
    if value[0].nbytes >= LARGE_ROW_BYTES or _has_scalars_among_arrays(value):
        return None
    if len({row.shape[1:] for row in value}) > 1:
        return None
    return np.concatenate(value), splits_from_lengths(list(map(len, value)))


def uneven(values: Array, splits: Array) -> Column:
    """The inverse of `as_uneven`."""
    return RaggedColumn.of_splits(values, splits)


def taken(value: Any, places: Array) -> Any:
    """Some of the rows."""
    return value if type(value) is Shared else columns.take(value, places)


def as_column(value: Any, count: int) -> Column:
    """The rows as the engine carries them. Shared data become read-only, so that it copies them."""
    if type(value) is not Shared:
        return value
    whole = as_stacked(value, count)
    return [shared(value.data)] * count if whole is None else whole


def stacked(function: Kernel | None = None, varying: int | None = None) -> BatchRule:
    """The batch rule that calls `function` as it would the kernel, on rows of one shape.

    The first `varying` inputs, by default all, get a leading axis of rows. The others, such as a
    shape, must be the same in all rows, and come as they are. Without a function it calls the
    kernel itself, which suits one that works on its trailing axes.
    """

    def rule(kernel: Kernel, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
        leading = inputs[:varying]
        fixed = inputs[len(leading) :]
        if any(type(each) is not Shared for each in fixed):
            return None
        arrays = [as_stacked(each, count) for each in leading]
        if any(each is None for each in arrays):
            return None
        return (function or kernel)(*arrays, *[each.data for each in fixed], **attributes)

    return rule


def elementwise(kernel: Kernel, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    """The batch rule of a kernel that broadcasts its inputs, and treats each value by itself."""
    if all(type(each) not in (RaggedColumn, Columns) for each in inputs):
        arrays = [x.data[None] if type(x) is Shared else as_stacked(x, count) for x in inputs]
        if all(each is not None for each in arrays):
            return kernel(*_aligned(arrays), **attributes)
    return _on_flat_values(kernel, count, inputs, attributes)


def _aligned(arrays: Sequence[Any]) -> list[Array]:
    """Of one rank, with their first axes still first."""
    rank = max([array.ndim for array in arrays])
    return [a if a.ndim == rank else a[(slice(None), *[None] * (rank - a.ndim))] for a in arrays]


def _on_flat_values(kernel: Kernel, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    flat = [as_uneven(each) for each in inputs]
    found = [each for each in flat if each is not None]
    if not found:
        return None
    model, splits = found[0]
    arrays = []
    for value, pair in zip(inputs, flat, strict=True):
        if pair is not None:
            if pair[0].ndim != model.ndim or not np.array_equal(pair[1], splits):
                return None
            arrays.append(pair[0])
        elif type(value) is Shared and value.data.ndim < model.ndim:
            arrays.append(value.data[None])
        elif (scalars := as_stacked(value, count)) is not None and scalars.ndim == 1:
            arrays.append(np.repeat(scalars, np.diff(splits)))
        else:
            return None
    return uneven(kernel(*_aligned(arrays), **attributes), splits)


def first_of(*rules: BatchRule) -> BatchRule:
    """The batch rule that tries several in turn."""

    def rule(*arguments: Any) -> Any:
        return next((found for each in rules if (found := each(*arguments)) is not None), None)

    return rule
