"""Many rows at once, in a form that can be cut, gathered and joined without touching each row.

A column is a list of any objects, `PackedRecords`, an `AddressList`, an array whose first axis is
the rows, a `RaggedColumn`, or `Columns` of those. All have a length and can be sliced. Rows that do
not fit a denser form fall back to a list, so no function here changes what a row is.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline._native import shuffle as kernels
from feedline._native.padding import copy_ranges, join_small, split_small, take_small
from feedline._native.records import PackedRecords
from feedline._native.shuffle import AddressList
from feedline.values import nest
from feedline.values.arrays import Array, concatenated_ranges, copy_of_array, splits_from_lengths
from feedline.values.elements import (
    IMMUTABLE,
    RaggedRow,
    copied,
    holds_objects,
    is_crop,
    nbytes,
    shared,
)
from feedline.values.nest import Nest
from feedline.values.objects import as_numpy
from feedline.values.ragged import RaggedTensor
from feedline.values.rows import in_row_order, unstack
from feedline.values.sparse import SparseTensor

Column = Any
Indices = NDArray[np.int64]

SPARSE, RAGGED_ROW = "sparse", "ragged row"
"""Models of `Columns` whose parts make one leaf: a `SparseTensor`, or a row of a ragged value."""

_LARGE_ROW_BYTES = 2048
"""A buffer holds larger rows as objects, which it moves without copying."""
_PLAIN_ARRAYS = (np.ndarray, np.memmap, RaggedRow)
_NATIVE_LISTS = (PackedRecords, AddressList)
_SCALARS = IMMUTABLE - {bytes}


class RaggedColumn:
    """Row `i` is `values[starts[i]:stops[i]]`. Rows in use are never written to."""

    __slots__ = ("starts", "stops", "used", "values")

    def __init__(self, values: Array, starts: Indices, stops: Indices) -> None:
        self.values, self.starts, self.stops = values, starts, stops
        self.used = len(values)
        """A shuffle buffer appends to its values from here on."""

    @classmethod
    def of_splits(cls, values: Array, splits: Array) -> "RaggedColumn":
        splits = splits.astype(np.int64, copy=False)
        return cls(values, splits[:-1].copy(), splits[1:].copy())  # A shuffle writes to both.

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: Any) -> "RaggedColumn":
        return RaggedColumn(self.values, self.starts[rows], self.stops[rows])

    @property
    def lengths(self) -> Indices:
        return self.stops - self.starts

    @property
    def nbytes(self) -> int:
        return nbytes(self.values) * int(self.lengths.sum()) // max(len(self.values), 1)

    def copy_to(self, target: Array, places: Indices) -> None:
        """Copies each row to where `places` says, in a contiguous array."""
        lengths, values = self.lengths, self.values
        if values.dtype.hasobject or not values.flags.c_contiguous:
            sources = concatenated_ranges(self.starts, lengths)
            target[concatenated_ranges(places, lengths)] = values[sources]
        else:
            copy_ranges(values, np.ascontiguousarray(self.starts), lengths, target, places)

    def laid_out(self, places: Indices, count: int, fill: Any) -> Array:
        """`count` values with each row at its place, in order. It may be a view of these."""
        is_full = self.lengths.sum() == count
        if is_full and (self.starts - places == self.starts[0]).all():
            return self.values[self.starts[0] : self.stops[-1]]
        values = self.empty_values(count)
        if not is_full:
            values[...] = fill
        self.copy_to(values, places)
        return values

    def empty_values(self, count: int) -> Array:
        return np.empty((count, *self.values.shape[1:]), self.values.dtype)

    def packed(self) -> tuple[Array, Indices]:
        """The rows end to end in a new array, and where they split."""
        splits = splits_from_lengths(self.lengths)
        values = self.empty_values(splits[-1])
        self.copy_to(values, splits[:-1])
        return values, splits


class Columns:
    """Rows that are containers like `model`, as one column for each of their entries."""

    __slots__ = ("length", "model", "parts")

    def __init__(self, model: Any, parts: list[Column], length: int) -> None:
        self.model, self.parts, self.length = model, parts, length

    @classmethod
    def like(cls, container: Nest, parts: list[Column], length: int) -> "Columns":
        return cls(nest.rebuild(container, [None] * len(parts), False), parts, length)

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[Any]:
        return iter(rows(self))

    def __getitem__(self, span: Any) -> Any:
        if type(span) is not slice:
            return rows(take(self, as_indices([range(self.length)[span]])))[0]
        length = len(range(self.length)[span])
        return Columns(self.model, [part[span] for part in self.parts], length)

    def mapped(self, function: Callable[[Column], Column]) -> "Columns":
        return Columns(self.model, list(map(function, self.parts)), self.length)

    @property
    def nbytes(self) -> int:
        return sum([part.nbytes if _is_numbers(part) else nbytes(part) for part in self.parts])


def _is_numbers(column: Column) -> bool:
    return type(column) is np.ndarray and not column.dtype.hasobject


def is_container(column: Column) -> bool:
    return type(column) is Columns and type(column.model) is not str


def holds_only_arrays(column: Column) -> bool:
    if is_container(column):
        return all(map(holds_only_arrays, column.parts))
    return type(column) is np.ndarray


def stacked_by(size: int, column: Column) -> Column:
    """For a column that `holds_only_arrays`: its batches of `size` rows, as the rows of another."""
    count = len(column) // size
    if type(column) is Columns:
        return Columns(column.model, [stacked_by(size, part) for part in column.parts], count)
    return column.reshape(count, size, *column.shape[1:])


def together(*parts: Column) -> Column:
    """The rows of equally long columns, as tuples."""
    if all(type(part) is list for part in parts):
        return list(zip(*parts, strict=True))
    return Columns((None,) * len(parts), list(parts), len(parts[0]))


def apart(column: Column) -> list[Column]:
    """The inverse of `together`."""
    if type(column) is Columns:
        return column.parts
    return [list(part) for part in zip(*column, strict=True)]


def _form(column: Column) -> Any:
    """Equal for columns that can be joined as they are."""
    kind = type(column)
    if kind is np.ndarray:
        return kind, column.dtype, column.shape[1:]
    if kind is Columns:
        model = column.model
        return type(model), model if type(model) is str else _exact_keys(nest.opened(model))
    return (kind, column.values.dtype, column.values.shape[1:]) if kind is RaggedColumn else kind


def _exact_keys(container: Any) -> Any:
    """1, 1.0 and True are equal as keys, but a row must get back the one that it had."""
    keys = tuple(nest.keys(container))
    return keys if _has_plain_keys(container) else repr(keys)


def _has_plain_keys(container: Any) -> bool:
    return not isinstance(container, dict) or {str}.issuperset(map(type, container))


def _as_lists(parts: Sequence[Column]) -> list[Column]:
    """The one form that holds any rows."""
    kind = next((kind for kind in map(type, parts) if kind in _NATIVE_LISTS), None)
    return [part if type(part) is kind else (kind or list)(rows(part)) for part in parts]


def _in_form_of(model: Column, column: Column) -> Column:
    """The same rows in the model's form if they fit it. A few stray lists then cost nothing."""
    kind = type(model)
    if _form(column) == _form(model) or kind is list or {kind, type(column)} & {*_NATIVE_LISTS}:
        return column
    found = rows(column, copies=False)
    if kind is RaggedColumn and all(type(row) is np.ndarray and row.ndim for row in found):
        if {(row.dtype, row.shape[1:]) for row in found} == {_form(model)[1:]}:
            splits = splits_from_lengths(as_indices(list(map(len, found))))
            return RaggedColumn.of_splits(np.concatenate(found), splits)
    elif (
        kind is np.ndarray
        and model.dtype.hasobject
        and set(map(type, found)) <= {bytes, type(None)}
    ):
        return np.array(found, object)
    elif _form(dense := from_rows(found)) == _form(model):
        return dense
    return column


def take(column: Column, indices: Indices) -> Column:
    kind = type(column)
    if kind is np.ndarray:
        if (taken := take_small(column, indices)) is not None:
            return taken
        return column.take(indices, 0) if column.flags.c_contiguous else column[indices]
    if kind is Columns:
        return Columns(column.model, [take(part, indices) for part in column.parts], len(indices))
    if kind is RaggedColumn:
        return column[indices]
    return kernels.take(column, indices) if kind is list else column.take(indices)


def concat(parts: Sequence[Column]) -> Column:
    """The rows of all the parts, in a new column."""
    first = parts[0]
    if type(first) is np.ndarray and (whole := join_small(tuple(parts))) is not None:
        return whole
    if type(first) is np.ndarray and set(map(type, parts)) == {np.ndarray}:
        with suppress(TypeError, ValueError):  # NumPy is quicker to tell that they are unlike.
            return np.concatenate(parts, dtype=first.dtype, casting="no")
    if len(set(map(_form, parts))) > 1:
        first = max(parts, key=lambda part: (type(part) is RaggedColumn, type(part) is not list))
        parts = [_in_form_of(first, part) for part in parts]
        return concat(_as_lists(parts) if len(set(map(_form, parts))) > 1 else parts)
    if type(first) is Columns:
        joined = [concat(each) for each in zip(*[part.parts for part in parts], strict=True)]
        return Columns(first.model, joined, sum(map(len, parts)))
    if type(first) is RaggedColumn:
        splits = splits_from_lengths(np.concatenate([part.lengths for part in parts]))
        values, start = first.empty_values(splits[-1]), 0
        for part in parts:
            part.copy_to(values, splits[start : start + len(part)])
            start += len(part)
        return RaggedColumn.of_splits(values, splits)
    entries = first[:]
    for part in parts[1:]:
        entries.extend(part)
    return entries


def rows(column: Column, copies: bool = True) -> list[Any]:
    """The rows as objects. Unless `copies` is false, none keeps the others' memory alive."""
    kind = type(column)
    if kind is list:
        return column  # type: ignore[no-any-return]
    if kind is np.ndarray:
        if column.ndim == 1:
            return column.tolist() if column.dtype.hasobject else list(column)
        return (split_small(column) or [row.copy() for row in column]) if copies else list(column)
    if kind is RaggedColumn:
        values, spans = column.values, map(slice, column.starts.tolist(), column.stops.tolist())
        return [values[span].copy() for span in spans] if copies else [values[s] for s in spans]
    if kind is PackedRecords:
        return column.to_list()  # type: ignore[no-any-return]
    if kind is AddressList:
        return list(column)
    model, parts = column.model, [rows(part, copies) for part in column.parts]
    if type(model) is str:
        if model == SPARSE:
            return list(map(SparseTensor, *parts))
        return [row.view(RaggedRow) for row in parts[0]]
    if type(model) is dict:
        # Copying a dict that has the keys spares growing each one.
        dicts = [model.copy() for _ in range(len(column))]
        for key, part in zip(model, parts, strict=True):
            for row, value in zip(dicts, part, strict=True):
                row[key] = value
        return dicts
    entries = list(zip(*parts, strict=True)) if parts else [()] * len(column)
    return entries if type(model) is tuple else [nest.rebuild(model, e, False) for e in entries]


def from_batch(batch: Nest, count: int) -> Column:
    """The `count` rows of a batch. Arrays stay views of it."""
    batch = as_numpy(batch)
    if type(batch) in _PLAIN_ARRAYS and batch.dtype.isnative and not holds_objects(batch):
        return np.asarray(batch)
    if nest.is_nested(batch):
        parts = [from_batch(child, count) for child in nest.children(batch)]
        return Columns.like(batch, parts, count)
    if isinstance(batch, RaggedTensor) and batch.ragged_rank == 1:
        return Columns(
            RAGGED_ROW, [RaggedColumn.of_splits(batch.flat_values, batch.row_splits)], count
        )
    if isinstance(batch, SparseTensor):
        indices, values = in_row_order(batch)
        splits = np.searchsorted(indices[:, 0], np.arange(count + 1))
        ragged = [RaggedColumn.of_splits(each, splits) for each in (indices[:, 1:].copy(), values)]
        return Columns(SPARSE, [*ragged, np.tile(batch.dense_shape[1:], (count, 1))], count)
    return list(map(copied, unstack(batch)))


def from_rows(column: Column, small_bytes: int = _LARGE_ROW_BYTES) -> Column:
    """The same rows, with those parts as arrays that are small and alike in all of them."""
    if type(column) is not list or len(kinds := set(map(type, column))) != 1:
        return column
    kind, first = kinds.pop(), column[0]
    if kind in _SCALARS:
        return np.fromiter(column, first.dtype, len(column))
    if kind is np.ndarray:
        is_plain = first.ndim and not first.dtype.hasobject
        is_small = is_plain and first.nbytes <= small_bytes
        if is_small and len({(row.dtype, row.shape) for row in column}) == 1:
            return np.array(column, first.dtype)
    elif kind in (dict, tuple) and first:
        outline: Any = len if kind is tuple else tuple if _has_plain_keys(first) else _exact_keys
        if len(set(map(outline, column))) > 1:
            return column
        parts = [
            from_rows([*map(itemgetter(key), column)], small_bytes) for key in nest.keys(first)
        ]
        return Columns.like(first, parts, len(column))
    return column


def for_keeping(column: Column) -> Column:
    """The rows in memory that a buffer may write to, and that keeps nothing else alive."""
    kind = type(column)
    if kind in (np.ndarray, RaggedColumn) and column.nbytes > _LARGE_ROW_BYTES * len(column):
        return rows(column)
    if kind is np.ndarray:
        return column if column.base is None and column.flags.carray else copy_of_array(column)
    if kind is Columns:
        return column.mapped(for_keeping)
    if kind is RaggedColumn:
        return RaggedColumn.of_splits(*column.packed())
    if kind is list and column and (is_crop(column[0]) or is_crop(column[-1])):
        return [copied(row) if is_crop(row) else row for row in column]
    return column


def read_only(column: Column) -> Column:
    """For rows that are handed out more than once: as `shared`, for each of them."""
    kind = type(column)
    if kind is list:
        return list(map(shared, column))
    if kind is Columns:
        return column.mapped(read_only)
    if kind is RaggedColumn:
        return RaggedColumn(shared(column.values), column.starts, column.stops)
    return shared(column) if kind is np.ndarray else column


def exchange(places: Indices, held: Column, passing: Column) -> tuple[Column, Column]:
    """Swaps each passing row, in turn, with the held one at its place, if there is one.

    Both come from `for_keeping`, and are returned since their form may have to change.
    """
    if _form(held) != _form(passing) and _form(held) != _form(
        passing := _in_form_of(held, passing)
    ):
        held, passing = _as_lists([held, passing])
    if type(held) is np.ndarray:
        kernels.exchange_rows(places, held, passing)
    elif type(held) is Columns:
        for number, parts in enumerate(zip(held.parts, passing.parts, strict=True)):
            held.parts[number], passing.parts[number] = exchange(places, *parts)
    elif type(held) is RaggedColumn:
        passing = _appended(held, passing)
        kernels.exchange_rows(places, held.starts, passing.starts)
        kernels.exchange_rows(places, held.stops, passing.stops)
    else:
        kernels.exchange(places, held, passing)
    return held, passing


def _appended(held: RaggedColumn, more: RaggedColumn) -> RaggedColumn:
    """The rows of `more`, after the values of `held`. When those are full, the rows in use move."""
    if held.used + len(more.values) > len(held.values):
        splits = splits_from_lengths(held.lengths)
        values = held.empty_values(splits[-1] * 3 // 2 + len(more.values))
        held.copy_to(values, splits[:-1])
        held.values, held.used = values, int(splits[-1])
        held.starts, held.stops = splits[:-1], splits[1:].copy()
    start, held.used = held.used, held.used + len(more.values)
    held.values[start : held.used] = more.values
    return RaggedColumn(held.values, more.starts + start, more.stops + start)


def row_bytes(column: Column) -> int:
    """Roughly the memory that one row takes."""
    return nbytes(column[0]) if type(column) is list else nbytes(column) // len(column)


def arranged(layout: Nest, parts: Any, count: int) -> Column:
    """Rows like `layout`, each of whose leaves is the key in `parts` of the column for it."""
    if not nest.is_nested(layout):
        return parts[layout]
    children = [arranged(child, parts, count) for child in nest.children(layout)]
    return (
        together(*children)
        if type(layout) is tuple and layout
        else Columns.like(layout, children, count)
    )


def as_indices(numbers: Sequence[int]) -> Indices:
    if type(numbers) is range:
        return np.arange(numbers.start, numbers.stop, numbers.step)
    return np.fromiter(numbers, np.int64, len(numbers))


def are_records(column: Column) -> bool:
    """Whether the rows are single strings, as the first tells."""
    return (
        type(column) is not Columns
        and type(column) is not RaggedColumn
        and type(column[0]) is bytes
    )
