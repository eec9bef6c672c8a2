"""`RaggedTensor`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from feedline.tf.core import dtypes
from feedline.tf.core.conversion import as_value, convert_to_tensor, static
from feedline.tf.core.shapes import TensorShape, axis_in
from feedline.tf.core.tensor import Arithmetic, operator_of
from feedline.tf.ragged import factories, parts
from feedline.tf.ragged.specs import depth_of, splits_type
from feedline.values import ragged
from feedline.values.arrays import filled


class RaggedTensor(Arithmetic):
    """A tensor whose rows differ in length. It is made by its `from_*` methods."""

    __getitem__ = operator_of("ragged.indexing", "getitem")

    from_row_splits = staticmethod(factories.from_row_splits)
    from_row_lengths = staticmethod(factories.from_row_lengths)
    from_row_starts = staticmethod(factories.from_row_starts)
    from_row_limits = staticmethod(factories.from_row_limits)
    from_value_rowids = staticmethod(factories.from_value_rowids)
    from_uniform_row_length = staticmethod(factories.from_uniform_row_length)
    from_nested_row_splits = staticmethod(factories.from_nested_row_splits)
    from_nested_row_lengths = staticmethod(factories.from_nested_row_lengths)
    from_nested_value_rowids = staticmethod(factories.from_nested_value_rowids)
    from_tensor = staticmethod(factories.from_tensor)
    from_sparse = staticmethod(factories.from_sparse)

    def __init__(self, *_: Any, **__: Any) -> None:
        raise ValueError("a RaggedTensor is made by a method such as RaggedTensor.from_row_lengths")

    @property
    def ragged_rank(self) -> int:
        return depth_of(self)

    @property
    def values(self) -> Any:
        return parts.inner_values(self, 1)

    @property
    def flat_values(self) -> Any:
        return parts.inner_values(self, self.ragged_rank)

    @property
    def row_splits(self) -> Any:
        return parts.ROW_SPLITS(self)

    @property
    def nested_row_splits(self) -> tuple[Any, ...]:
        return tuple(level.row_splits for level in self._levels())

    @property
    def uniform_row_length(self) -> Any:
        length = self.shape[1]
        return None if length is None else convert_to_tensor(length, splits_type(self))

    def _levels(self) -> list["RaggedTensor"]:
        return [parts.inner_values(self, level) for level in range(self.ragged_rank)]

    def nrows(self, out_type: Any = None, name: Any = None) -> Any:
        dtype = dtypes.as_dtype(out_type or splits_type(self))
        count = self.shape[0]
        return parts.NROWS(self, dtype=dtype) if count is None else convert_to_tensor(count, dtype)

    def row_starts(self, name: Any = None) -> Any:
        return parts.ROW_STARTS(self)

    def row_limits(self, name: Any = None) -> Any:
        return parts.ROW_LIMITS(self)

    def row_lengths(self, axis: Any = 1, name: Any = None) -> Any:
        axis = static(axis, "axis")
        axis = axis if axis in (0, 1) else axis_in(axis, len(self.dims))
        return parts.ROW_LENGTHS(self, axis=axis) if axis else self.nrows()

    def nested_row_lengths(self, name: Any = None) -> tuple[Any, ...]:
        return tuple(level.row_lengths() for level in self._levels())

    def value_rowids(self, name: Any = None) -> Any:
        return parts.VALUE_ROWIDS(self)

    def nested_value_rowids(self, name: Any = None) -> tuple[Any, ...]:
        return tuple(level.value_rowids() for level in self._levels())

    def bounding_shape(self, axis: Any = None, name: Any = None, out_type: Any = None) -> Any:
        dtype = dtypes.as_dtype(out_type or splits_type(self))
        return parts.BOUNDING_SHAPE(self, axis=static(axis, "axis"), dtype=dtype)

    def with_values(self, new_values: Any) -> Any:
        return parts.with_inner_values(self, as_value(new_values), 1)

    def with_flat_values(self, new_values: Any) -> Any:
        return parts.with_inner_values(self, as_value(new_values), self.ragged_rank)

    def with_row_splits_dtype(self, dtype: Any) -> Any:
        dtype = dtypes.as_dtype(dtype)
        return self if dtype is splits_type(self) else parts.WITH_SPLITS_TYPE(self, dtype=dtype)

    def merge_dims(self, outer_axis: Any, inner_axis: Any) -> Any:
        axes = static([outer_axis, inner_axis], "an axis")
        outer, inner = (axis_in(axis, len(self.dims)) for axis in axes)
        if outer > inner:
            raise ValueError(f"outer_axis {outer} comes after inner_axis {inner}")
        return self if outer == inner else parts.MERGE_DIMS(self, outer=outer, inner=inner)

    def to_tensor(self, default_value: Any = None, name: Any = None, shape: Any = None) -> Any:
        default = filled((), self.dtype.storage) if default_value is None else default_value
        default = convert_to_tensor(default, self.dtype)
        if isinstance(shape, TensorShape):
            shape = shape.sizes
        if isinstance(shape, list | tuple):
            shape = [-1 if size is None else size for size in shape]
        sizes = [] if shape is None else [factories.as_positions(shape, "shape")]
        return parts.TO_TENSOR(self, default, *sizes)

    def to_sparse(self, name: Any = None) -> Any:
        return parts.TO_SPARSE(self)

    def to_list(self) -> Any:
        return self.concrete("turned into a list; do that in tf.py_function").to_list()

    def numpy(self) -> Any:
        """An array, which holds the rows as objects unless they have one length."""
        return _as_numpy(self.concrete("turned into NumPy; do that in tf.py_function"))

    def _numpy(self) -> Any:
        return self.concrete("turned into NumPy")

    def __iter__(self) -> Iterator[Any]:
        if (count := self.shape[0]) is None:
            self.concrete("looped over, unless its number of rows is static")
        return map(self.__getitem__, range(count))

    def __bool__(self) -> bool:
        raise TypeError("a RaggedTensor cannot be a Python bool")

    def __repr__(self) -> str:
        if self.data is None:
            return f"<tf.RaggedTensor: shape={self.shape}, dtype={self.dtype.name}>"
        return f"<tf.{repr(self.data)[1:]}"


def _as_numpy(data: Any) -> Any:
    if not isinstance(data, ragged.RaggedTensor):
        return data.copy()
    values, lengths = _as_numpy(data.values), set(data.row_lengths().tolist())
    if len(lengths) < 2:
        return values.reshape(len(data), max(lengths, default=0), *values.shape[1:])
    return np.fromiter(np.split(values, data.row_splits[1:-1]), object, len(data))
