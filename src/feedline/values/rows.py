"""The rows of a batch: counting, picking, splitting, joining and adding them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline._native.padding import join_small
from feedline.errors import SpecError
from feedline.values import nest
from feedline.values.arrays import Array, concatenated_ranges, filled, integers
from feedline.values.batching import Column, common_rank, concatenate, map_columns
from feedline.values.nest import CONTAINERS, Nest, Path, format_path
from feedline.values.objects import as_numpy, is_foreign_array
from feedline.values.ragged import RaggedTensor
from feedline.values.sparse import SparseTensor
from feedline.values.spec_types import ArraySpec, RaggedTensorSpec, TensorSpec


def num_rows(batch: Nest) -> int:
    """The size of the first dimension, on which all leaves must agree."""
    if type(batch) is np.ndarray and batch.ndim:
        return len(batch)
    counts: dict[int, Path] = {}
    _count_rows(batch, (), counts)
    if not counts:
        raise ValueError("an element with no leaves has no rows")
    if len(counts) > 1:
        sizes = " but ".join(f"{format_path(path)} has {n}" for n, path in list(counts.items())[:2])
        raise ValueError(f"all leaves need the same number of rows, and {sizes}")
    return next(iter(counts))


def _count_rows(value: Nest, path: Path, counts: dict[int, Path]) -> None:
    if type(value) is np.ndarray and value.ndim:
        counts.setdefault(len(value), path)
    elif isinstance(value, CONTAINERS):
        value = nest.opened(value)
        for key in nest.keys(value):
            leaf = value[key]
            is_counted = type(leaf) is np.ndarray and leaf.ndim and len(leaf) in counts
            if not is_counted:
                _count_rows(leaf, (*path, key), counts)
    elif isinstance(value, (np.ndarray, RaggedTensor, SparseTensor)) and value.ndim:
        counts.setdefault(value.shape[0] or 0, path)
    elif isinstance(value, list) or (is_foreign_array(value) and value.ndim):
        counts.setdefault(len(value), path)
    else:
        raise ValueError(
            f"{format_path(path)} is a single {type(value).__name__}, which has no rows; "
            "every leaf needs at least one dimension"
        )


def take_rows(batch: Nest, indices: Any) -> Nest:
    """The rows at `indices`, in new arrays."""
    rows = integers(indices, "indices")

    def take(leaf: Any) -> Any:
        leaf = as_numpy(leaf)
        if isinstance(leaf, np.ndarray):
            # `take` is quicker, but first copies the whole of an array that has gaps.
            return leaf.take(rows, axis=0) if leaf.flags.c_contiguous else leaf[rows]
        if isinstance(leaf, list):
            return np.fromiter((leaf[row] for row in rows), object, len(rows))
        return _take_sparse(leaf, rows) if isinstance(leaf, SparseTensor) else leaf[rows]

    return nest.map_structure(take, batch)


def in_row_order(leaf: SparseTensor) -> tuple[Array, Array]:
    owners = leaf.indices[:, 0]
    if (owners[1:] >= owners[:-1]).all():
        return leaf.indices, leaf.values
    order = np.argsort(owners, kind="stable")
    return leaf.indices[order], leaf.values[order]


def _take_sparse(leaf: SparseTensor, rows: Array) -> SparseTensor:
    count = leaf.shape[0]
    if len(rows) and not -count <= rows.min() <= rows.max() < count:
        raise IndexError(f"a row is out of range for {count} rows")
    rows = np.where(rows < 0, rows + count, rows)
    indices, values = in_row_order(leaf)
    starts, stops = np.searchsorted(indices[:, 0], [rows, rows + 1])
    entries = concatenated_ranges(starts, stops - starts)
    indices = indices[entries]
    indices[:, 0] = np.repeat(np.arange(len(rows)), stops - starts)
    return SparseTensor(indices, values[entries], _with_rows(leaf, len(rows)))


def _with_rows(leaf: SparseTensor, count: int) -> Array:
    return np.array([count, *leaf.shape[1:]], np.int64)


def slice_rows(batch: Nest, start: int, stop: int | None) -> Nest:
    """The rows from `start` up to `stop`. Dense and ragged values are views of the batch."""

    def cut(leaf: Any) -> Any:
        if isinstance(leaf, SparseTensor):
            return _take_sparse(leaf, np.arange(*slice(start, stop).indices(leaf.shape[0])))
        return leaf[start:stop]

    return nest.map_structure(cut, batch)


def unstack(batch: Nest, start: int = 0, stop: int | None = None) -> list[Nest]:
    """The rows from `start` up to `stop` as elements, whose arrays are views of the batch."""
    rows = range(num_rows(batch))[start:stop]
    return _unstack(batch, rows.start, rows.start + len(rows))


def _unstack(value: Nest, start: int, stop: int) -> list[Nest]:
    if isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind == "O":
        return value[start:stop].tolist()  # type: ignore[no-any-return]
    if isinstance(value, SparseTensor):
        indices, values = in_row_order(value)
        splits = np.searchsorted(indices[:, 0], np.arange(start, stop + 1)).tolist()
        return [
            SparseTensor(indices[span, 1:], values[span], value.dense_shape[1:].copy())
            for span in map(slice, splits, splits[1:])
        ]
    if not isinstance(value, CONTAINERS):
        return list(value[start:stop])
    columns = [_unstack(child, start, stop) for child in nest.children(value)]
    rows = zip(*columns, strict=True) if columns else [()] * (stop - start)
    if type(value) is tuple:
        return list(rows)
    if type(value) is dict:
        elements: list[Nest] = [{} for _ in range(start, stop)]
        for key, column in zip(value, columns, strict=True):
            for element, leaf in zip(elements, column, strict=True):
                element[key] = leaf
        return elements
    return [nest.rebuild(value, row, is_same_element=False) for row in rows]


def concat_rows(batches: Sequence[Nest]) -> Nest:
    """The rows of all `batches` as one batch, in new arrays."""
    return map_columns(_concat_column, batches)


def _concat_column(path: Path, column: Column, kinds: set[type]) -> Any:
    if (whole := join_small(tuple(column))) is not None:
        return whole
    for leaf in column:
        _count_rows(leaf, path, {})
    if list in kinds:
        column = [np.fromiter(leaf, object) if type(leaf) is list else leaf for leaf in column]
    if SparseTensor not in kinds:
        return concatenate(path, list(map(as_numpy, column)))
    if len(kinds) > 1:
        raise SpecError(f"cannot batch {format_path(path)}: it is sparse in only some elements")
    common_rank(path, column)
    shapes = np.array([leaf.dense_shape for leaf in column], np.int64)
    counts = shapes[:, 0]
    indices = np.concatenate([leaf.indices for leaf in column], dtype=np.int64)
    indices[:, 0] += np.repeat(counts.cumsum() - counts, [len(leaf.values) for leaf in column])
    dense_shape = shapes.max(axis=0)
    dense_shape[0] = counts.sum()
    return SparseTensor(indices, concatenate(path, [leaf.values for leaf in column]), dense_shape)


def pad_rows(batch: Nest, size: int) -> Nest:
    """`batch` in new arrays, brought to `size` rows by zeros, empty strings and empty rows."""
    missing = size - num_rows(batch)
    if missing < 0:
        raise ValueError(f"a batch of {size - missing} rows cannot be padded to {size}")
    return concat_rows([batch, nest.map_structure(lambda leaf: _blank(leaf, missing), batch)])


def _blank(leaf: Any, count: int) -> Any:
    if isinstance(leaf, SparseTensor):
        return SparseTensor(leaf.indices[:0], leaf.values[:0], _with_rows(leaf, count))
    if isinstance(leaf, RaggedTensor):
        width = leaf.uniform_row_length or 0
        splits = np.arange(count + 1, dtype=leaf.row_splits.dtype) * width
        return RaggedTensor(_blank(leaf.values, count * width), splits, leaf.uniform_row_length)
    if isinstance(leaf, list):
        return [None] * count
    return filled([count, *leaf.shape[1:]], leaf.dtype)


def unbatch_spec(spec: Nest) -> Nest:
    """The type of the rows of a batch of type `spec`."""
    return nest.map_with_paths(_row_spec, spec)


def _row_spec(path: Path, spec: Any) -> ArraySpec:
    if not isinstance(spec, ArraySpec) or spec.shape == ():
        raise SpecError(f"{format_path(path)} is {spec!r}, which has no rows")
    shape = None if spec.shape is None else spec.shape[1:]
    if not isinstance(spec, RaggedTensorSpec):
        return spec.with_shape(shape)
    if spec.ragged_rank <= 1:
        row = TensorSpec(shape, spec.dtype)
        row.is_ragged_row = spec.ragged_rank == 1
        return row
    return RaggedTensorSpec(shape, spec.dtype, spec.ragged_rank - 1, spec.row_splits_dtype)
