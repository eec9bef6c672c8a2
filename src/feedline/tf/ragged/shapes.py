"""The ragged forms of the ops that ask for a shape."""

import operator
from typing import Any

from feedline.tf import arrays
from feedline.tf.core import dtypes
from feedline.tf.core.conversion import convert_to_tensor
from feedline.tf.core.shapes import axis_in


class DynamicRaggedShape:
    """What `tf.shape` gives for a ragged tensor. It tells the sizes that are not ragged."""

    def __init__(self, tensor: Any, dtype: dtypes.DType) -> None:
        self._tensor, self.dtype, self.rank = tensor, dtype, tensor.shape.rank

    def is_uniform(self, axis: int) -> bool:
        return not 0 < axis <= self._tensor.ragged_rank or self._tensor.dims[axis] is not None

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            raise NotImplementedError("the shape of a ragged tensor takes one axis, not a slice")
        x, axis = self._tensor, operator.index(index)
        if axis >= len(x.dims):
            raise IndexError(f"axis {axis} is out of range for {self.rank} dimensions")
        if not self.is_uniform(axis := axis_in(axis, len(x.dims))):
            raise ValueError(f"dimension {axis} is ragged: see bounding_shape and row_lengths")
        if x.dims[axis] is not None:
            return convert_to_tensor(x.dims[axis], self.dtype)
        return x.bounding_shape(axis, out_type=self.dtype) if axis else x.nrows(self.dtype)


def shape(input: Any, out_type: Any = None) -> DynamicRaggedShape:
    return DynamicRaggedShape(input, dtypes.as_dtype(out_type or dtypes.int32))


def size(input: Any, out_type: Any = None) -> Any:
    return arrays.size(input.flat_values, out_type)


def rank(input: Any) -> Any:
    return arrays.rank(input.flat_values) + input.ragged_rank


def reshape(tensor: Any, shape: Any) -> Any:
    return arrays.reshape(tensor.values, shape)
