"""Batches of arrays padded to one shape."""

from typing import Any

import numpy as np

from feedline._native import padding as native
from feedline.errors import SpecError
from feedline.values import columns, nest
from feedline.values.arrays import Array, cast, dtype_of, filled, unfilled
from feedline.values.batching import (
    Column,
    common_dtype,
    common_rank,
    dense_arrays,
    map_columns,
    padded_sizes,
    stack_column,
)
from feedline.values.collating import collate, ragged_vectors, stack_whole
from feedline.values.nest import Nest, Path, format_path
from feedline.values.spec_types import Shape, TensorSpec, as_shape


class Padding:
    """The arguments of `padded_batch`, prepared once. Call it on a column of elements.

    Each argument is a nest like the elements, in which one entry may stand for all the leaves
    below it. A shape is a list, a tuple, an array or one size; None or -1 is the batch's largest.
    """

    def __init__(self, padded_shapes: Nest = None, padding_values: Nest = None) -> None:
        self.padded_shapes = padded_shapes
        self.padding_values = padding_values
        self._prepared: dict[tuple[Path, np.dtype[Any]], tuple[Shape, Array | None]] = {}
        self._keys_checked = False

    def __call__(self, elements: Any) -> Nest:
        if not self._keys_checked and len(elements):
            self._check_keys(columns.rows(elements[:1], copies=False)[0])
        if type(elements) is list:
            return map_columns(self._pad_column, elements)
        return collate(elements, self._pad_column, self._pad_whole)

    def __repr__(self) -> str:
        """Alike for alike arguments, in every process, as a saved state records it."""
        shapes, values = _plain(self.padded_shapes), _plain(self.padding_values)
        return f"Padding({shapes!r}, {values!r})"

    def spec(self, spec: Nest, size: int | None) -> Nest:
        """The type of a batch of `size` elements of type `spec`."""
        self._check_keys(spec)

        def pad_leaf(path: Path, leaf: Any) -> TensorSpec:
            if not isinstance(leaf, TensorSpec):
                raise SpecError(f"padded_batch needs dense arrays, not {format_path(path)}: {leaf}")
            self._fill_value(path, leaf.dtype)
            shape: Any = self.shape_at(path)
            if leaf.shape is not None:
                padded_sizes(path, leaf.shape, shape, "padded_shapes")
                shape = leaf.shape if shape is None else shape
            return TensorSpec(None if shape is None else (size, *shape), leaf.dtype)

        return nest.map_with_paths(pad_leaf, spec)

    def _check_keys(self, element: Nest) -> None:
        _check_argument("padded_shapes", self.padded_shapes, element, ())
        _check_argument("padding_values", self.padding_values, element, ())
        self._keys_checked = True

    def shape_at(self, path: Path) -> Shape:
        return as_shape(_entry(self.padded_shapes, path))

    def _fill_value(self, path: Path, dtype: Any) -> Array | None:
        value = _entry(self.padding_values, path)
        if value is None:
            return None
        try:
            fill = cast(value, dtype)
        except ValueError as error:
            raise SpecError(f"padding_values does not suit {format_path(path)}: {error}") from None
        if fill.ndim:
            raise ValueError(f"the padding value of {format_path(path)} must be a scalar")
        return fill

    def _shape_and_fill(self, path: Path, typed: Array) -> tuple[Shape, Array | None]:
        if (path, typed.dtype) not in self._prepared:
            fill = self._fill_value(path, dtype_of(typed))
            self._prepared[path, typed.dtype] = self.shape_at(path), fill
        return self._prepared[path, typed.dtype]

    def _pad_whole(self, path: Path, column: Any) -> Any:
        if type(column) is np.ndarray and self.shape_at(path) is None:
            if column.ndim > 1:
                self._shape_and_fill(path, column)  # It checks the padding value.
            return stack_whole(path, column)
        if (vectors := ragged_vectors(column)) is None:
            return None
        shape, fill = self._shape_and_fill(path, vectors.values)
        (width,) = padded_sizes(path, [int(vectors.lengths.max())], shape, "padded_shapes")
        batch = filled([len(vectors), width], vectors.values.dtype, fill)
        vectors.copy_to(batch.reshape(-1), np.arange(len(vectors)) * width)
        return batch

    def _pad_column(self, path: Path, column: Column, kinds: set[type]) -> Array:
        if type(column) is list and (longest := native.longest_vector(column)) >= 0:
            shape, fill = self._shape_and_fill(path, column[0])
            sizes, dtype = padded_sizes(path, [longest], shape, "padded_shapes"), column[0].dtype
            batch = unfilled([len(column), *sizes], dtype)
            item = bytes(dtype.itemsize) if fill is None else fill.astype(dtype).tobytes()
            native.copy_vectors(column, batch, item)
            return batch
        scalars = all(issubclass(kind, (np.generic, bytes)) for kind in kinds)
        if scalars and not self.shape_at(path):
            return stack_column(path, column, kinds)  # type: ignore[no-any-return]
        arrays = dense_arrays(path, column, kinds)
        dtype = common_dtype(path, arrays)
        common_rank(path, arrays)
        shape, fill = self._shape_and_fill(path, next(a for a in arrays if a.dtype == dtype))
        largest = [max(sizes) for sizes in zip(*[a.shape for a in arrays], strict=True)]
        sizes = padded_sizes(path, largest, shape, "padded_shapes")
        batch = filled([len(arrays), *sizes], dtype, fill)
        for row, array in enumerate(arrays):
            corner: Any = (row, *map(slice, array.shape), ...)
            batch[corner] = array
        return batch


def _plain(argument: Any) -> Any:
    argument = nest.opened(argument)
    if isinstance(argument, dict):
        return {key: _plain(argument[key]) for key in sorted(argument, key=str)}
    if isinstance(argument, tuple | list):
        return [_plain(entry) for entry in argument]
    return argument.tolist() if isinstance(argument, np.ndarray | np.generic) else argument


def _entry(argument: Nest, path: Path) -> Any:
    for key in path:
        if not nest.is_nested(argument):
            break
        argument = nest.opened(argument)[key]
    return argument


def _check_argument(name: str, argument: Nest, element: Nest, path: Path) -> None:
    if isinstance(argument, list) and nest.is_nested(element) and any(map(np.iterable, argument)):
        raise ValueError(f"{name} needs a tuple or dict, not a list, to match {format_path(path)}")
    is_shape = isinstance(argument, tuple) and not nest.is_nested(element)
    if is_shape or not nest.is_nested(argument):
        return
    try:
        nest.check_same_level(element, argument, path)
    except ValueError as error:
        raise ValueError(f"the elements and {name} do not match: {error}") from None
    argument, element = nest.opened(argument), nest.opened(element)
    for key in nest.keys(element):
        _check_argument(name, argument[key], element[key], (*path, key))
