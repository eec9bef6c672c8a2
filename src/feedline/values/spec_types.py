"""The classes that describe one leaf of an element."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.backports import Self
from feedline.errors import SpecError
from feedline.values import nest
from feedline.values.arrays import DType, as_dtype, dtype_name, dtype_of, to_array
from feedline.values.dataset_value import DatasetValue
from feedline.values.elements import normalize
from feedline.values.nest import Nest
from feedline.values.objects import as_numpy
from feedline.values.ragged import RaggedTensor
from feedline.values.sparse import SparseTensor

Shape = tuple[int | None, ...] | None


def as_shape(shape: Any) -> Shape:
    """A shape as a tuple, with None for each size given as None or -1."""
    if shape is None:
        return None
    sizes = shape if np.iterable(shape) else [shape]
    result = tuple(None if size is None or size == -1 else operator.index(size) for size in sizes)
    if any(size is not None and size < 0 for size in result):
        raise ValueError(f"shape {shape} has a negative size")
    return result


def fits(
    found: Sequence[int | None] | None, shape: Sequence[int | None] | None, strict: bool = False
) -> bool:
    """Whether `found` may be of this shape, or with `strict`, is sure to be."""
    if shape is None or found == shape:
        return True
    if found is None:
        return not strict
    return len(found) == len(shape) and all(
        size is None or size == other or (other is None and not strict)
        for size, other in zip(shape, found, strict=True)
    )


class Spec:
    """The base class of specs, which are immutable and compare by value."""

    __slots__ = ()

    def arguments(self) -> tuple[Any, ...]:
        """What the constructor needs to make an equal spec."""
        raise NotImplementedError

    def is_assignable_from(self, other: Any) -> bool:
        """Whether every value of the spec `other` is a value of this one."""
        return self._accepts(other, strict=True)

    def is_compatible_with(self, spec_or_value: Any) -> bool:
        """Whether some value could have both types."""
        other = spec_or_value if isinstance(spec_or_value, Spec) else spec_of(spec_or_value)
        return self._accepts(other, strict=False)

    def _accepts(self, other: Any, strict: bool) -> bool:
        raise NotImplementedError

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.arguments() == other.arguments()

    def __hash__(self) -> int:
        return hash((type(self), frozenset(nest.flatten_with_paths(self.arguments()))))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.arguments()


class ArraySpec(Spec):
    """What dense, ragged and sparse specs share."""

    __slots__ = ("_dtype", "_shape")

    def __init__(self, shape: Any = None, dtype: Any = np.float32) -> None:
        self._shape = as_shape(shape)
        self._dtype = as_dtype(dtype)

    @property
    def shape(self) -> Shape:
        """A tuple with None for each size that may vary, or None if the rank may."""
        return self._shape

    @property
    def dtype(self) -> DType:
        """An `np.dtype`, `bytes` for strings, or `object` for other Python objects."""
        return self._dtype

    def arguments(self) -> tuple[Any, ...]:
        return self._shape, self._dtype

    def with_shape(self, shape: Any) -> Self:
        """The same spec with another shape."""
        return type(self)(shape, *self.arguments()[1:])

    def _accepts(self, other: Any, strict: bool) -> bool:
        if type(other) is not type(self) or self.arguments()[1:] != other.arguments()[1:]:
            return False
        return fits(other.shape, self.shape, strict)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape}, dtype={dtype_name(self.dtype)})"


class TensorSpec(ArraySpec):
    """The type of an array, a scalar or a string. `name` is accepted and ignored."""

    __slots__ = ("is_ragged_row",)

    def __init__(self, shape: Any, dtype: Any = np.float32, name: str | None = None) -> None:
        super().__init__(shape, dtype)
        self.is_ragged_row = False

    def __str__(self) -> str:
        name = "str" if self.dtype is bytes else dtype_name(self.dtype)
        if self.shape is None:
            return f"{name!r}(shape=None)"
        sizes = ",".join("?" if size is None else str(size) for size in self.shape)
        return f"{name}[{sizes}]" if sizes else name


class SparseTensorSpec(ArraySpec):
    """The type of a `SparseTensor`."""

    __slots__ = ()

    def __str__(self) -> str:
        rank = None if self.shape is None else len(self.shape)
        return format_spec(
            {
                "indices": TensorSpec((None, rank), np.int64),
                "values": TensorSpec((None,), self.dtype),
                "dense_shape": TensorSpec((rank,), np.int64),
            }
        )


class RaggedTensorSpec(ArraySpec):
    """The type of a `RaggedTensor`. By default every dimension but the first is ragged."""

    __slots__ = ("_ragged_rank", "_row_splits_dtype")

    def __init__(
        self,
        shape: Any = None,
        dtype: Any = np.float32,
        ragged_rank: int | None = None,
        row_splits_dtype: Any = np.int64,
    ) -> None:
        super().__init__(shape, dtype)
        if ragged_rank is None:
            if self.shape is None:
                raise ValueError("a RaggedTensorSpec needs a shape or a ragged_rank")
            ragged_rank = len(self.shape) - 1
        if ragged_rank < 0 or (self.shape is not None and ragged_rank >= len(self.shape)):
            raise ValueError(f"shape {self.shape} cannot have ragged_rank {ragged_rank}")
        self._ragged_rank = operator.index(ragged_rank)
        self._row_splits_dtype = as_dtype(row_splits_dtype)
        if self._row_splits_dtype not in (np.int32, np.int64):
            raise ValueError(f"row_splits_dtype must be int32 or int64, not {row_splits_dtype}")

    @property
    def ragged_rank(self) -> int:
        """The number of dimensions that have row splits. With none, the value is an array."""
        return self._ragged_rank

    @property
    def row_splits_dtype(self) -> DType:
        """int32 or int64."""
        return self._row_splits_dtype

    def arguments(self) -> tuple[Any, ...]:
        return self.shape, self.dtype, self.ragged_rank, self.row_splits_dtype

    def __repr__(self) -> str:
        return (
            f"{super().__repr__()[:-1]}, ragged_rank={self.ragged_rank}, "
            f"row_splits_dtype={self.row_splits_dtype})"
        )

    def __str__(self) -> str:
        flat = None if self.shape is None else (None, *self.shape[self.ragged_rank + 1 :])
        splits = (TensorSpec((None,), self.row_splits_dtype),) * self.ragged_rank
        return format_spec(
            {"flat_values": TensorSpec(flat, self.dtype), "nested_row_splits": splits}
        )


class DatasetSpec(Spec):
    """The type of a dataset."""

    __slots__ = ("_element_spec",)

    def __init__(self, element_spec: Nest) -> None:
        self._element_spec = nest.map_with_paths(require_spec, element_spec)

    @property
    def element_spec(self) -> Nest:
        """The type of its elements, as a nest of specs."""
        return nest.map_structure(lambda spec: spec, self._element_spec)

    def arguments(self) -> tuple[Any, ...]:
        return (self._element_spec,)

    def _accepts(self, other: Any, strict: bool) -> bool:
        if not isinstance(other, DatasetSpec):
            return False
        if strict:
            return is_assignable(self._element_spec, other._element_spec)
        mine, theirs = (dict(nest.flatten_with_paths(s._element_spec)) for s in (self, other))
        return mine.keys() == theirs.keys() and all(
            spec.is_compatible_with(theirs[path]) for path, spec in mine.items()
        )

    def __repr__(self) -> str:
        return f"DatasetSpec({self._element_spec!r})"

    def __str__(self) -> str:
        return f"{format_spec(self._element_spec)}*"


def require_spec(path: nest.Path, spec: Any) -> Spec:
    if not isinstance(spec, Spec):
        raise SpecError(
            f"the type of {nest.format_path(path)} must be a spec such as TensorSpec, or a tuple "
            f"or dict of specs, not {type(spec).__name__}"
        )
    return spec


def spec_of(value: Nest) -> Nest:
    """The most specific nest of specs that describes `value`."""
    return nest.map_structure(_leaf_spec, normalize(value))


def _leaf_spec(leaf: Any) -> Spec:
    leaf = as_numpy(leaf)
    if isinstance(leaf, np.ndarray | np.generic | bytes):
        array = to_array(leaf)
        return TensorSpec(array.shape, dtype_of(array))
    if isinstance(leaf, RaggedTensor):
        dtype = dtype_of(leaf.flat_values)
        return RaggedTensorSpec(leaf.shape, dtype, leaf.ragged_rank, leaf.row_splits.dtype)
    if isinstance(leaf, SparseTensor):
        return SparseTensorSpec(leaf.shape, dtype_of(leaf.values))
    if isinstance(leaf, DatasetValue):
        return DatasetSpec(leaf.element_spec)
    return TensorSpec((), object)


def format_spec(spec: Nest) -> str:
    """A nest of specs in TensorFlow Federated's notation, such as `<x=float32[?,28],y=str>`."""
    if not nest.is_nested(spec):
        return str(spec)
    fields = (
        format_spec(child) if name is None else f"{name}={format_spec(child)}"
        for name, child in _fields(spec)
    )
    return f"<{','.join(fields)}>"


def is_assignable(target: Nest, source: Nest) -> bool:
    """`is_assignable_from` for nests. Fields pair up in order, and unnamed ones fit any name."""
    if not nest.is_nested(target):
        return bool(target.is_assignable_from(source))
    if not nest.is_nested(source) or len(_fields(source)) != len(_fields(target)):
        return False
    return all(
        source_name in (None, name) and is_assignable(child, source_child)
        for (name, child), (source_name, source_child) in zip(
            _fields(target), _fields(source), strict=True
        )
    )


def _fields(container: Any) -> list[tuple[Any, Any]]:
    container = nest.opened(container)
    if isinstance(container, dict):
        return list(container.items())
    names = getattr(container, "_fields", [None] * len(container))
    return list(zip(names, container, strict=True))
