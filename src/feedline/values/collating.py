"""Making a batch of a column of elements, without going row by row where its form allows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from feedline._native.padding import copy_read_only
from feedline._native.records import PackedRecords
from feedline.values import batching, columns, nest
from feedline.values.arrays import as_dtype, copy_of_array, splits_from_lengths
from feedline.values.batching import map_columns, ragged_depth, stack_column, stack_ragged_column
from feedline.values.columns import RAGGED_ROW, Column, Columns, Indices, RaggedColumn
from feedline.values.elements import RaggedRow
from feedline.values.nest import Nest, Path
from feedline.values.ragged import RaggedTensor
from feedline.values.sparse import SparseTensor

Whole = Callable[[Path, Column], Any]
"""Makes one leaf of a batch from a column that is no list, or gives None if it cannot."""


def collate(column: Column, by_rows: Callable[..., Any], whole: Whole, path: Path = ()) -> Nest:
    """`by_rows` is as `map_columns` takes it, and decides all that `whole` leaves, errors too."""
    if columns.is_container(column):
        pairs = zip(nest.keys(nest.opened(column.model)), column.parts, strict=True)
        parts = [collate(part, by_rows, whole, (*path, key)) for key, part in pairs]
        return nest.rebuild(column.model, parts, is_same_element=False)
    if type(column) is not list and (batch := whole(path, column)) is not None:
        return batch
    return map_columns(by_rows, columns.rows(column, copies=False), path)


def stack(column: Column) -> Nest:
    """The batch that `Dataset.batch` makes. It takes over arrays that nothing else shares."""
    if type(column) is list:
        return batching.stack(column)
    if type(column) is np.ndarray:
        return stack_whole((), column)
    if type(column) is PackedRecords:
        return batching.stack(column.to_list())
    is_flat = type(column) is Columns and set(map(type, column.parts)) == {np.ndarray}
    if is_flat and type(column.model) is not str:  # The commonest, and often wide.
        parts = copy_read_only(column.parts)
        parts = [p if p.base is None and p.flags.carray else stack_whole((), p) for p in parts]
        return nest.rebuild(column.model, parts, is_same_element=False)
    return collate(column, stack_column, stack_whole)


def stack_whole(path: Path, column: Column) -> Any:
    kind = type(column)
    if kind is np.ndarray:
        if not column.flags.carray:
            return copy_of_array(column)
        base = column.base
        is_own = base is None or type(base) is not np.ndarray or base.nbytes == column.nbytes
        # A parser's columns may be the rows of one matrix.
        is_own = is_own or base.shape[1:] == column.shape
        return column if is_own else copy_of_array(column)
    if kind is RaggedColumn:
        lengths = column.lengths
        shape = len(column), lengths[0], *column.values.shape[1:]
        return column.packed()[0].reshape(shape) if (lengths == lengths[0]).all() else None
    if kind is not Columns or not all(type(part) is not list for part in column.parts):
        return None
    if column.model == RAGGED_ROW:
        return RaggedTensor(*column.parts[0].packed())
    places, values, shapes = column.parts
    indices = np.empty((int(values.lengths.sum()), shapes.shape[1] + 1), np.int64)
    indices[:, 0] = np.repeat(np.arange(len(column)), values.lengths)
    indices[:, 1:] = places.packed()[0]
    return SparseTensor(indices, values.packed()[0], np.array([len(column), *shapes.max(axis=0)]))


def ragged_vectors(column: Column) -> RaggedColumn | None:
    """The column as plain vectors of any lengths, if that is what it holds."""
    if type(column) is Columns and column.model == RAGGED_ROW:
        column = column.parts[0]
    return column if type(column) is RaggedColumn and column.values.ndim == 1 else None


def ragged_stack(column: Column, row_splits_dtype: Any = np.int64, declared: Nest = None) -> Nest:
    """Like `stack`, but every dimension of every array becomes ragged.

    The result's type thus never depends on which elements meet in a batch. Given the elements'
    `declared` type, dimensions after the last unknown one stay dense, as in tf.data.
    """
    dtype = as_dtype(row_splits_dtype)
    specs = {} if declared is None else dict(nest.flatten_with_paths(declared))

    def whole(path: Path, leaf: Column) -> Any:
        vectors, rank = ragged_vectors(leaf), getattr(leaf, "ndim", 2) - 1
        depth = ragged_depth(specs.get(path), rank)
        if vectors is not None and depth:
            return RaggedTensor(vectors.packed()[0], splits_from_lengths(vectors.lengths, dtype))
        return stack_whole(path, leaf) if type(leaf) is np.ndarray and not depth else None

    return collate(column, partial(stack_ragged_column, dtype, specs), whole)


def alike_rows(column: Column) -> list[Indices] | None:
    """The places of the rows of each structure, type and shape. None if all are alike."""
    groups: dict[Any, list[int]] = {}
    for place, outline in enumerate(zip(*_outlines(column), strict=True)):
        groups.setdefault(outline, []).append(place)
    return list(map(columns.as_indices, groups.values())) if len(groups) > 1 else None


def _outlines(column: Column) -> list[list[Any]]:
    """For each part in which rows differ, what tells them apart."""
    if type(column) is np.ndarray and column.dtype.hasobject and column.ndim == 1:
        column = column.tolist()
    if type(column) is list:
        if set(map(type, column)) == {bytes}:
            return []
        return [list(map(_outline, column))]
    if type(column) is RaggedColumn:
        return [column.lengths.tolist()]
    if type(column) is not Columns or column.model == columns.RAGGED_ROW:
        return []
    if column.model == columns.SPARSE:
        return [[tuple(shape) for shape in columns.rows(column.parts[2], copies=False)]]
    return [each for part in column.parts for each in _outlines(part)]


def _outline(value: Nest) -> Any:
    if nest.is_nested(value):
        return type(value), *nest.keys(nest.opened(value)), *map(_outline, nest.children(value))
    shape = tuple(getattr(value, "shape", ()))
    is_ragged = type(value) in (RaggedRow, RaggedTensor)
    return type(value), str(getattr(value, "dtype", "")), shape[is_ragged:]
