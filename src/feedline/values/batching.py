"""Stacking elements into batches, and the types of the results."""

import math
from collections.abc import Callable, Sequence
from operator import attrgetter, itemgetter
from typing import Any

import numpy as np

from feedline._native import padding as native
from feedline.errors import SpecError
from feedline.values import nest
from feedline.values.arrays import (
    Array,
    bytes_array,
    concatenated_ranges,
    dtype_name,
    dtype_of,
    is_untyped,
    splits_from_lengths,
    to_array,
)
from feedline.values.batch_memory import stacked
from feedline.values.elements import PLAIN_LEAVES, RaggedRow, normalize
from feedline.values.nest import CONTAINERS, Nest, Path, format_path
from feedline.values.objects import as_numpy, is_foreign_array
from feedline.values.ragged import RaggedTensor
from feedline.values.sparse import SparseTensor
from feedline.values.spec_types import (
    ArraySpec,
    RaggedTensorSpec,
    SparseTensorSpec,
    TensorSpec,
    as_shape,
)

Column = Sequence[Any]
"""One leaf of each element."""

_SCALAR_DTYPES = {np.dtype(code).type: np.dtype(code) for code in "?bhilqBHILQefdgFDG"}
_NARROW_TUPLE = 8
_get_dtype = attrgetter("dtype")
_get_rank = attrgetter("ndim")
_get_shape = attrgetter("shape")


def map_columns(
    function: Callable[[Path, Column, set[type]], Any], elements: Column, path: Path = ()
) -> Nest:
    """A nest of `function(path, column, its types)`, for elements of one structure."""
    if not len(elements):
        raise ValueError("a batch needs at least one element")
    first, kinds = elements[0], set(map(type, elements))
    if len(kinds) > 1 and any(issubclass(kind, CONTAINERS) for kind in kinds):
        _check_structures(elements, path)
    if type(first) in PLAIN_LEAVES or not isinstance(first, CONTAINERS):
        return function(path, elements, kinds)
    model = first
    if kinds - {dict, tuple}:
        elements = list(map(nest.opened, elements))
        first = elements[0]
    if len(set(map(len, elements))) > 1 or kinds - {dict, tuple}:
        _check_structures(elements, path)
    # Worth an iterator for each element only if the tuples are wide, as the rows of a table are.
    is_wide = isinstance(first, tuple) and len(first) > _NARROW_TUPLE
    columns = zip(*elements, strict=True) if is_wide else None
    children = []
    for key in nest.keys(first):
        try:
            column = list(next(columns)) if columns else list(map(itemgetter(key), elements))
        except KeyError:
            _check_structures(elements, path)
            raise
        children.append(map_columns(function, column, (*path, key)))
    return nest.rebuild(model, children, is_same_element=False)


def _check_structures(elements: Column, path: Path) -> None:
    for element in elements:
        nest.check_same_level(elements[0], element, path)


def common_dtype(path: Path, arrays: Column) -> np.dtype[Any]:
    """The one dtype of `arrays`. One that came from an empty list goes along with the rest."""
    dtypes = set(map(_get_dtype, arrays))
    if len(dtypes) > 1:
        dtypes = {array.dtype for array in arrays if not is_untyped(array)}
    if len(dtypes) > 1:
        names = sorted({dtype_name(dtype_of(a)) for a in arrays if not is_untyped(a)})
        raise SpecError(
            f"cannot batch {format_path(path)}: it is {' and '.join(names)} in different "
            "elements; convert it to one dtype first"
        )
    return dtypes.pop()  # type: ignore[no-any-return]


def dense_arrays(path: Path, column: Column, kinds: set[type]) -> Column:
    """A column of dense leaves as arrays, in which a string or other object has no dimensions."""
    if kinds == {np.ndarray} and column[0].dtype.kind not in "SUT":
        return column
    if RaggedTensor in kinds or SparseTensor in kinds:
        raise SpecError(
            f"cannot batch {format_path(path)} as a dense array: it is ragged or sparse; "
            "convert it with to_tensor() or to_dense() first"
        )
    return [
        to_array(leaf) if isinstance(leaf, np.ndarray | np.generic) else _boxed(leaf)
        for leaf in map(as_numpy, map(normalize, column))
    ]


def _boxed(leaf: Any) -> Array:
    return bytes_array([leaf]).reshape(())


def common_rank(path: Path, column: Column) -> int:
    ranks = set(map(_get_rank, column))
    if len(ranks) > 1:
        raise ValueError(
            f"cannot batch {format_path(path)}: its rank is {min(ranks)} in one element and "
            f"{max(ranks)} in another; reshape it first"
        )
    return int(ranks.pop())


def stack(elements: Sequence[Nest]) -> Nest:
    """One element whose leaves have a new first dimension, as `Dataset.batch` makes it."""
    if type(elements) is list and elements:
        # The commonest batches skip the general checks, which would cost more than the copy.
        kind = type(elements[0])
        if kind is bytes and (records := native.vector_of_bytes(elements)) is not None:
            return records
        if kind in _SCALAR_DTYPES and len(set(map(type, elements))) == 1:
            return np.fromiter(elements, _SCALAR_DTYPES[kind], len(elements))
    return map_columns(stack_column, elements)


def stack_column(path: Path, column: Column, kinds: set[type]) -> Any:
    if len(kinds) == 1:
        kind = type(column[0])
        if kind is bytes:
            return bytes_array(column)
        if kind in _SCALAR_DTYPES:
            return np.fromiter(column, _SCALAR_DTYPES[kind], len(column))
        if kind is RaggedTensor:
            lengths = [len(leaf) for leaf in column]
            splits = splits_from_lengths(lengths, column[0].row_splits.dtype)
            return RaggedTensor(concatenate(path, column), splits)
        if kind is RaggedRow:
            rows = dense_arrays(path, column, kinds)
            splits = splits_from_lengths(list(map(len, rows)), np.dtype(np.int64))
            return RaggedTensor(concatenate(path, rows), splits)
        if kind is SparseTensor:
            return _stack_sparse(path, column)
    if any(kind.__module__.startswith("numpy.ma") for kind in kinds):
        return _stack_masked(path, column)
    if type(None) in kinds:
        return bytes_array([normalize(leaf) for leaf in column])
    arrays = dense_arrays(path, column, kinds)
    dtype, shape = common_dtype(path, arrays), arrays[0].shape
    if len(set(map(_get_shape, arrays))) > 1:
        other = next(array.shape for array in arrays if array.shape != shape)
        raise ValueError(
            f"cannot batch {format_path(path)}: it has shape {shape} in one element and {other} "
            "in another; use padded_batch or ragged_batch"
        )
    return np.stack(arrays) if dtype.kind == "O" and not shape else stacked(arrays, dtype)


def _stack_masked(path: Path, column: Column) -> Any:
    masked = np.ma.masked  # A single masked value, whose dtype says nothing.
    dtype = next((leaf.dtype for leaf in column if leaf is not masked), masked.dtype)
    data = [np.zeros((), dtype) if leaf is masked else np.asarray(leaf) for leaf in column]
    masks = list(map(np.ma.getmaskarray, column))
    return np.ma.masked_array(stack_column(path, data, {np.ndarray}), masks)


def concatenate(path: Path, parts: Column) -> Any:
    """The rows of all `parts`, which are all dense or all ragged, in new arrays."""
    ragged = [part for part in parts if isinstance(part, RaggedTensor)]
    if not ragged:
        dtype = common_dtype(path, parts)
        try:
            return np.concatenate(parts, dtype=dtype, casting="unsafe")
        except ValueError:
            shapes = list(dict.fromkeys(part.shape[1:] for part in parts))
            raise ValueError(
                f"cannot batch {format_path(path)}: it has rows of shape {shapes[0]} and of "
                f"shape {shapes[-1]}; pad them or make that dimension ragged"
            ) from None
    if len(ragged) < len(parts):
        raise SpecError(f"cannot batch {format_path(path)}: its ragged_rank differs")
    lengths = np.concatenate([part.row_splits[1:] for part in ragged])
    lengths = lengths - np.concatenate([part.row_splits[:-1] for part in ragged])
    widths = {part.uniform_row_length for part in ragged}
    return RaggedTensor(
        concatenate(path, [part.values for part in ragged]),
        splits_from_lengths(lengths, ragged[0].row_splits.dtype),
        widths.pop() if len(widths) == 1 else None,
    )


def _stack_sparse(path: Path, column: Column) -> SparseTensor:
    rank = common_rank(path, column)
    values = concatenate(path, [leaf.values for leaf in column])
    indices = np.empty((len(values), rank + 1), np.int64)
    indices[:, 0] = np.repeat(np.arange(len(column)), [len(leaf.values) for leaf in column])
    indices[:, 1:] = np.concatenate([leaf.indices for leaf in column])
    bounds = np.array([leaf.dense_shape for leaf in column]).max(axis=0)
    return SparseTensor(indices, values, np.array([len(column), *bounds], np.int64))


def batch_spec(spec: Nest, size: int | None) -> Nest:
    """The type of `stack` of `size` elements of type `spec`."""
    return nest.map_structure(lambda leaf: _batch_leaf_spec(leaf, size), spec)


def _batch_leaf_spec(spec: Any, size: int | None) -> ArraySpec:
    if not isinstance(spec, ArraySpec):
        return TensorSpec((size,), object)
    shape = None if spec.shape is None else (size, *spec.shape)
    if isinstance(spec, TensorSpec) and spec.is_ragged_row:
        return RaggedTensorSpec(shape and (size, None, *shape[2:]), spec.dtype, 1)
    if not isinstance(spec, RaggedTensorSpec):
        return spec.with_shape(shape)
    if spec.ragged_rank == 0:
        return TensorSpec(shape, spec.dtype)
    return RaggedTensorSpec(shape, spec.dtype, spec.ragged_rank + 1, spec.row_splits_dtype)


def stack_ragged_column(
    splits_dtype: Any, specs: dict[Path, Any], path: Path, column: Column, kinds: set[type]
) -> Any:
    """One leaf of `ragged_stack`, from its rows."""
    has_arrays = any(issubclass(kind, np.ndarray | list) for kind in kinds)
    if type(None) in kinds or not (has_arrays or is_foreign_array(column[0])):
        return stack_column(path, column, kinds)
    arrays = dense_arrays(path, column, kinds)
    rank = common_rank(path, arrays)
    depth = ragged_depth(specs.get(path), rank)
    if depth == 0:
        return stack_column(path, arrays, {np.ndarray})
    if rank == 1:
        splits = splits_from_lengths(list(map(len, arrays)), splits_dtype)
        return RaggedTensor(concatenate(path, arrays), splits)
    shapes = np.array([array.shape for array in arrays])
    rows = [a.reshape(math.prod(a.shape[:depth]), *a.shape[depth:]) for a in arrays]
    result = concatenate(path, rows)
    for axis in reversed(range(depth)):
        lengths = np.repeat(shapes[:, axis], shapes[:, :axis].prod(axis=1))
        result = RaggedTensor(result, splits_from_lengths(lengths, splits_dtype))
    return result


def ragged_depth(declared: Any, rank: int) -> int:
    if not isinstance(declared, TensorSpec) or declared.shape is None:
        return rank
    return max((axis for axis, size in enumerate(declared.shape, 1) if size is None), default=0)


def ragged_batch_spec(
    spec: Nest, size: int | None, row_splits_dtype: Any = np.int64, declared: bool = False
) -> Nest:
    """The type of `ragged_stack`; `declared` says that it was given `spec`."""

    def batch_leaf(path: Path, leaf: Any) -> ArraySpec:
        if not isinstance(leaf, TensorSpec):
            return _batch_leaf_spec(leaf, size)
        if leaf.shape is None:
            raise SpecError(f"ragged_batch needs the rank of {format_path(path)} to be known")
        depth = ragged_depth(leaf if declared else None, len(leaf.shape))
        if depth == 0:
            return TensorSpec((size, *leaf.shape), leaf.dtype)
        return RaggedTensorSpec((size, *leaf.shape), leaf.dtype, depth, row_splits_dtype)

    return nest.map_with_paths(batch_leaf, spec)


def sparse_stack(elements: Sequence[Any], row_shape: Any) -> SparseTensor:
    """Arrays as the rows of a sparse value that lists all their entries, zeros too.

    A size of None or -1 in `row_shape` is the largest in the batch.
    """
    kinds = set(map(type, elements))
    if not kinds or any(issubclass(kind, CONTAINERS) for kind in kinds):
        raise SpecError("sparse_batch needs elements that are single arrays")
    arrays = dense_arrays((), elements, kinds)
    rank = common_rank((), arrays)
    shapes = np.array([array.shape for array in arrays], np.int64)
    bounds = padded_sizes((), shapes.max(axis=0).tolist(), as_shape(row_shape), "row_shape")
    values = concatenate((), [array.ravel() for array in arrays])
    counts = shapes.prod(axis=1)
    indices = np.empty((len(values), rank + 1), np.int64)
    indices[:, 0] = np.repeat(np.arange(len(arrays)), counts)
    places = concatenated_ranges(0, counts)
    for axis in reversed(range(rank)):
        places, indices[:, axis + 1] = np.divmod(places, np.repeat(shapes[:, axis], counts))
    return SparseTensor(indices, values, np.array([len(arrays), *bounds], np.int64))


def padded_sizes(path: Path, largest: Sequence[Any], wanted: Any, argument: str) -> list[Any]:
    """The shape `wanted`, with its unknown sizes taken from `largest`, which has to fit in it."""
    if wanted is None:
        return list(largest)
    if len(wanted) == len(largest):
        sizes = [n if size is None else size for size, n in zip(wanted, largest, strict=True)]
        if all(n is None or n <= size for size, n in zip(sizes, largest, strict=True)):
            return sizes
    raise ValueError(
        f"{format_path(path)} has shape {tuple(largest)}, which does not fit {argument} "
        f"{wanted}; cut it first, or give None for a size that should follow the batch"
    )


def sparse_batch_spec(spec: Nest, row_shape: Any) -> SparseTensorSpec:
    """The type of `sparse_stack`."""
    if not isinstance(spec, TensorSpec):
        raise SpecError(f"sparse_batch needs elements that are single arrays, not {spec!r}")
    shape = as_shape(row_shape)
    return SparseTensorSpec(None if shape is None else (None, *shape), spec.dtype)
