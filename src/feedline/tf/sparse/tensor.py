"""`SparseTensor`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.tf.core import dtypes
from feedline.tf.core.conversion import DTypeError, as_value, convert_to_tensor
from feedline.tf.core.op import UNKNOWN, Op, known_integers, known_sizes
from feedline.tf.core.shapes import merged
from feedline.tf.core.tensor import operator_of
from feedline.tf.core.value import Value
from feedline.tf.sparse.columns import joined, part_of
from feedline.values import sparse
from feedline.values.spec_types import Shape, SparseTensorSpec


def sizes_in(shape: Value) -> Shape:
    """What is known of the shape that a tensor lists."""
    return None if known_integers(shape) is None else known_sizes(shape)


def _sparse_spec(indices: Value, values: Value, dense_shape: Value) -> SparseTensorSpec:
    merged(values.spec.shape, (None,))
    merged(dense_shape.spec.shape, (None,))
    _, rank = indices.shape.merge_with([values.shape[0], dense_shape.shape[0]])
    sizes = merged(sizes_in(dense_shape), None if rank is None else (None,) * rank)
    return SparseTensorSpec(sizes, values.spec.dtype)


def _sparse(indices: Any, values: Any, dense_shape: Any) -> sparse.SparseTensor:
    result = sparse.SparseTensor(indices, values, dense_shape)
    result.check_parts()
    return result


def _with_values_in_block(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    rows, values = inputs
    return joined([part_of(rows, "indices"), values, part_of(rows, "dense_shape")], count)


def _part(name: str, shape: Any, dtype: Any) -> Op:
    return Op(
        f"sparse_{name}",
        lambda x: getattr(x, name),
        shape=shape,
        dtype=dtype,
        batch=lambda kernel, count, inputs, attributes: part_of(inputs[0], name),
    )


_SPARSE = Op(
    "sparse_tensor",
    _sparse,
    spec=_sparse_spec,
    batch=lambda kernel, count, inputs, attributes: joined(inputs, count),
)
_WITH_VALUES = Op(
    "sparse_with_values",
    lambda x, values: _sparse(x.indices, values, x.dense_shape),
    spec=lambda x, values: SparseTensorSpec(x.spec.shape, values.spec.dtype),
    batch=_with_values_in_block,
)
_INDICES = _part("indices", lambda x: (None, x.shape.rank), dtypes.int64)
_VALUES = _part("values", lambda x: (None,), None)
_DENSE_SHAPE = _part("dense_shape", lambda x: (x.shape.rank,), dtypes.int64)


class SparseTensor(Value):
    """`values[i]` stands at `indices[i]` of a tensor of shape `dense_shape`."""

    __array_priority__ = 100
    __mul__ = operator_of("sparse.arithmetic", "times_dense")
    __truediv__ = operator_of("sparse.arithmetic", "over_dense")

    def __init__(self, indices: Any, values: Any, dense_shape: Any) -> None:
        indices, dense_shape = (convert_to_tensor(x, dtypes.int64) for x in (indices, dense_shape))
        self.become(_SPARSE(indices, convert_to_tensor(values), dense_shape))

    @classmethod
    def from_value(cls, sparse_tensor_value: Any) -> "SparseTensor":
        return as_sparse(sparse_tensor_value)

    @property
    def indices(self) -> Any:
        return _INDICES(self)

    @property
    def values(self) -> Any:
        return _VALUES(self)

    @property
    def dense_shape(self) -> Any:
        if self.shape.is_fully_defined():
            return convert_to_tensor(self.shape, dtypes.int64)
        result = _DENSE_SHAPE(self)
        if self.shape:
            result.known = np.array([UNKNOWN if n is None else n for n in self.dims], np.int64)
        return result

    def with_values(self, new_values: Any) -> Any:
        return _WITH_VALUES(self, convert_to_tensor(new_values))

    def __repr__(self) -> str:
        if self.data is None:
            return f"<tf.SparseTensor: shape={self.shape}, dtype={self.dtype.name}>"
        parts = f"indices={self.indices}, values={self.values}, dense_shape={self.dense_shape}"
        return f"SparseTensor({parts})"


def as_sparse(value: Any) -> SparseTensor:
    found = as_value(value)
    if not isinstance(found, SparseTensor):
        raise DTypeError(f"a SparseTensor is needed here, not {type(value).__name__}")
    return found
