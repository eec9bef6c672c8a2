"""Specs as TensorFlow shows them, with a `TensorShape` and a `DType`, around feedline's own."""

from typing import Any

from feedline.tf.core import dtypes
from feedline.tf.core.conversion import as_value
from feedline.tf.core.dtypes import DType, as_dtype, dtype_of_spec
from feedline.tf.core.shapes import TensorShape, as_sizes
from feedline.tf.core.value import Composite
from feedline.values import nest, spec_types


class NoneSpec(spec_types.TensorSpec):
    """The type of a None that a function returned as part of an element."""

    __slots__ = ()


class TypeSpec:
    """The type of a value."""

    inner: Any
    name: str | None = None

    def is_compatible_with(self, spec_or_value: Any) -> bool:
        is_spec = isinstance(spec_or_value, TypeSpec)
        other = spec_or_value if is_spec else type_spec_from_value(spec_or_value)
        return bool(self.inner.is_compatible_with(other.inner))

    def is_subtype_of(self, other: Any) -> bool:
        return bool(other.inner.is_assignable_from(self.inner))

    @classmethod
    def from_value(cls, value: Any) -> Any:
        return type_spec_from_value(value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TypeSpec) and self.inner == other.inner

    def __hash__(self) -> int:
        return hash(self.inner)


class _ArraySpec(TypeSpec):
    @property
    def shape(self) -> TensorShape:
        return TensorShape(self.inner.shape)

    @property
    def dtype(self) -> DType:
        return dtype_of_spec(self.inner)

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(shape={self.shape}, dtype={self.dtype!r}, name={self.name!r})"
        )


class TensorSpec(_ArraySpec):
    def __init__(self, shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> None:
        self.inner = spec_types.TensorSpec(as_sizes(shape), as_dtype(dtype).in_specs)
        self.name = name

    @classmethod
    def from_tensor(cls, tensor: Any, name: str | None = None) -> "TensorSpec":
        return cls(tensor.shape, tensor.dtype, name)

    @classmethod
    def from_spec(cls, spec: Any, name: str | None = None) -> "TensorSpec":
        return cls(spec.shape, spec.dtype, name or spec.name)


class SparseTensorSpec(_ArraySpec):
    def __init__(self, shape: Any = None, dtype: Any = dtypes.float32) -> None:
        self.inner = spec_types.SparseTensorSpec(as_sizes(shape), as_dtype(dtype).in_specs)


class RaggedTensorSpec(_ArraySpec):
    def __init__(
        self,
        shape: Any = None,
        dtype: Any = dtypes.float32,
        ragged_rank: int | None = None,
        row_splits_dtype: Any = dtypes.int64,
    ) -> None:
        types = as_dtype(dtype).in_specs, ragged_rank, as_dtype(row_splits_dtype).in_specs
        self.inner = spec_types.RaggedTensorSpec(as_sizes(shape), *types)

    @property
    def ragged_rank(self) -> int:
        return int(self.inner.ragged_rank)

    @property
    def row_splits_dtype(self) -> DType:
        return as_dtype(self.inner.row_splits_dtype)


class DatasetSpec(TypeSpec):
    def __init__(self, element_spec: Any, dataset_shape: Any = ()) -> None:
        self.inner = spec_types.DatasetSpec(inner_specs(element_spec))

    @property
    def element_spec(self) -> Any:
        return outer_specs(self.inner.element_spec)

    def __repr__(self) -> str:
        return f"DatasetSpec({self.element_spec!r})"


_OUTER: dict[type, type[TypeSpec]] = {
    spec_types.TensorSpec: TensorSpec,
    NoneSpec: TensorSpec,
    spec_types.SparseTensorSpec: SparseTensorSpec,
    spec_types.RaggedTensorSpec: RaggedTensorSpec,
    spec_types.DatasetSpec: DatasetSpec,
}


def outer_specs(specs: Any) -> Any:
    """A nest of feedline's specs, as TensorFlow's."""

    def wrap(inner: Any) -> TypeSpec:
        spec = object.__new__(_OUTER[type(inner)])
        spec.inner = inner
        return spec

    return nest.map_structure(wrap, specs)


def inner_specs(specs: Any) -> Any:
    """A nest of specs of either sort, as feedline's."""
    return nest.map_structure(lambda spec: getattr(spec, "inner", spec), specs)


def type_spec_from_value(value: Any) -> Any:
    """The most specific spec of a tensor or a dataset."""
    (held,) = value._parts() if isinstance(value, Composite) else [as_value(value)]
    return outer_specs(held.spec)
