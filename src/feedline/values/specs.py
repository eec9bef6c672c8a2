"""Specs, and how values and other specs are held against them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from feedline.errors import SpecError
from feedline.values import nest
from feedline.values.arrays import (
    NUMBERS,
    as_dtype,
    bytes_array,
    cast,
    copy_of_array,
    splits_from_lengths,
)
from feedline.values.dataset_value import DatasetValue
from feedline.values.elements import copied, normalize
from feedline.values.nest import Nest, Path
from feedline.values.ragged import RaggedTensor
from feedline.values.sparse import SparseTensor
from feedline.values.spec_types import (
    ArraySpec,
    DatasetSpec,
    RaggedTensorSpec,
    Shape,
    SparseTensorSpec,
    Spec,
    TensorSpec,
    as_shape,
    fits,
    format_spec,
    is_assignable,
    require_spec,
    spec_of,
)

__all__ = [
    "ArraySpec",
    "CoveringSpec",
    "DatasetSpec",
    "RaggedTensorSpec",
    "Shape",
    "SparseTensorSpec",
    "Spec",
    "TensorSpec",
    "as_dtype",
    "as_shape",
    "check_value",
    "conform",
    "format_spec",
    "is_assignable",
    "merge_specs",
    "spec_of",
]


def merge_specs(first: Nest, second: Nest, path: Path = ()) -> Nest:
    """The most specific nest of specs that covers both, or SpecError if there is none."""
    try:
        return nest.map_with_paths(_merge_leaves, first, second, path=path)
    except ValueError as error:
        raise SpecError(str(error)) from None


def _merge_leaves(path: Path, first: Any, second: Any) -> Spec:
    if first == second:
        return require_spec(path, second if getattr(first, "is_ragged_row", False) else first)
    if isinstance(first, DatasetSpec) and isinstance(second, DatasetSpec):
        return DatasetSpec(merge_specs(first.element_spec, second.element_spec, path))
    if (
        not isinstance(first, ArraySpec)
        or type(first) is not type(second)
        or first.arguments()[1:] != second.arguments()[1:]
    ):
        raise SpecError(f"types differ at {nest.format_path(path)}: {first!r} and {second!r}")
    if first.shape is None or second.shape is None or len(first.shape) != len(second.shape):
        return first.with_shape(None)
    pairs = zip(first.shape, second.shape, strict=True)
    return first.with_shape([size if size == other else None for size, other in pairs])


class CoveringSpec:
    """The type of all the elements added, or None once no type covers them."""

    def __init__(self, spec: Nest = None) -> None:
        self.spec = spec
        self._has_type = True

    def add(self, element: Nest) -> None:
        try:
            if self._has_type and (found := spec_of(element)) != self.spec:
                self.spec = found if self.spec is None else merge_specs(self.spec, found)
        except SpecError:
            self.spec, self._has_type = None, False


def check_value(spec: Nest, value: Nest) -> None:
    """Raises SpecError, naming the leaf, unless `value` has the type `spec`."""
    _map_leaves(_check_leaf, spec, value, ())


def conform(spec: Nest, value: Nest) -> Nest:
    """`value` converted to the type `spec`, in new arrays and the containers of `spec`.

    Floats may be rounded. A conversion that would change any other value is a SpecError.
    """
    return _map_leaves(_conform_leaf, spec, value, ())


def _map_leaves(function: Callable[[Any, Any], Any], spec: Nest, value: Nest, path: Path) -> Nest:
    """Follows the structure of `spec`, so that a tuple of numbers can stand for an array."""
    if not isinstance(spec, nest.CONTAINERS):
        require_spec(path, spec)
        try:
            return function(spec, value)
        except (ValueError, TypeError) as error:
            raise SpecError(f"{nest.format_path(path)} should be {spec!r}, but {error}") from None
    if type(value) is list and function is _conform_leaf:
        value = tuple(value)
    try:
        nest.check_same_level(spec, value, path)
    except ValueError as error:
        raise SpecError(f"the declared type and the value do not match: {error}") from None
    specs, values = nest.opened(spec), nest.opened(value)
    mapped = [_map_leaves(function, specs[k], values[k], (*path, k)) for k in nest.keys(specs)]
    return nest.rebuild(spec, mapped)


def _check_leaf(spec: Any, value: Any) -> None:
    if type(spec) is RaggedTensorSpec and spec.ragged_rank == 0:
        spec = TensorSpec(spec.shape, spec.dtype)
    if type(spec) is TensorSpec:
        if isinstance(value, (np.ndarray, np.generic)):
            same_dtype = spec.dtype is object or (
                value.dtype.kind != "O" and value.dtype == spec.dtype
            )
            if same_dtype and fits(value.shape, spec.shape):
                return
        elif not spec.shape and (spec.dtype is object or spec.dtype is type(value)):
            return
    if isinstance(spec, DatasetSpec) and isinstance(value, DatasetValue):
        try:
            found = spec_of(value)
        except SpecError:
            # A declared type is the remedy for one that cannot be inferred.
            return
    else:
        found = spec_of(value)
    if isinstance(spec, ArraySpec) and isinstance(found, ArraySpec) and spec.dtype is object:
        found = type(found)(found.shape, object, *found.arguments()[2:])
    if not isinstance(found, Spec) or not spec.is_compatible_with(found):
        raise ValueError(f"it is {found!r}")
    if isinstance(value, RaggedTensor) and spec.shape is not None:
        for size, lengths in zip(spec.shape[1:], value.nested_row_lengths(), strict=False):
            if size is not None and (lengths != size).any():
                raise ValueError(f"it has a row of {lengths[lengths != size][0]}")


def _conform_leaf(spec: Any, value: Any) -> Any:
    is_array = type(value) is np.ndarray and type(spec) is TensorSpec and value.ndim
    if is_array and value.dtype is spec.dtype and fits(value.shape, spec.shape):
        return copy_of_array(value)
    if isinstance(spec, RaggedTensorSpec) and spec.ragged_rank:
        value = _conform_ragged(spec, value)
    elif isinstance(value, SparseTensor):
        if isinstance(spec, SparseTensorSpec):
            values = cast(value.values, spec.dtype)
            value = SparseTensor(value.indices.copy(), values, value.dense_shape.copy())
    elif isinstance(spec, TensorSpec | RaggedTensorSpec):
        return _conform_dense(spec, value)
    _check_leaf(spec, value)
    return value


def _conform_dense(spec: ArraySpec, value: Any) -> Any:
    dtype, shape = spec.dtype, spec.shape
    if dtype is object and not isinstance(value, np.ndarray):
        if not shape:
            return copied(value)
        value = bytes_array(value) if len(shape) == 1 else np.array(value, object)
    elif dtype is bytes and isinstance(value, bytearray | memoryview):
        value = bytes(value)
    if not shape and isinstance(value, (*NUMBERS, bytes, str)):
        scalar = normalize(value)
        if type(scalar) is (bytes if dtype is bytes else dtype.type):
            return scalar
    array = cast(value, dtype)
    if array.shape == (0,) and shape and len(shape) > 1:
        array = array.reshape(0, *[size or 0 for size in shape[1:]])
    if not fits(array.shape, shape):
        raise ValueError(f"it has shape {array.shape}")
    return array if array.ndim else array[()]


def _conform_ragged(spec: RaggedTensorSpec, value: Any) -> RaggedTensor:
    if not isinstance(value, RaggedTensor):
        value = RaggedTensor.constant(value, spec.dtype, spec.ragged_rank)
    inner = None if spec.shape is None else (None, *spec.shape[spec.ragged_rank + 1 :])
    if value.ragged_rank != spec.ragged_rank:
        raise ValueError(f"it has ragged_rank {value.ragged_rank}")
    result = _conform_dense(TensorSpec(inner, spec.dtype), value.flat_values)
    for axis, lengths in reversed(list(enumerate(value.nested_row_lengths(), 1))):
        splits = splits_from_lengths(lengths, spec.row_splits_dtype)
        result = RaggedTensor(result, splits, value.shape[axis])
    return result  # type: ignore[no-any-return]
