"""What ops take and give: a value that is either here, or a place in the graph being traced."""

import importlib
from functools import cache, cached_property
from typing import Any

import numpy as np

from feedline.backports import Self
from feedline.tf.core.dtypes import DType, dtype_of_spec
from feedline.tf.core.shapes import Dims, TensorShape, UnknownRankError, as_sizes, merged
from feedline.tf.errors import OperatorNotAllowedInGraphError
from feedline.values.ragged import RaggedTensor
from feedline.values.sparse import SparseTensor
from feedline.values.spec_types import (
    RaggedTensorSpec,
    SparseTensorSpec,
    TensorSpec,
    spec_of,
)

_CLASSES = {
    TensorSpec: ("core.tensor", "Tensor"),
    RaggedTensorSpec: ("ragged", "RaggedTensor"),
    SparseTensorSpec: ("sparse", "SparseTensor"),
}
"""These are built on ops, which return them, so they are looked up by name."""


class Value:
    """The base of `Tensor`, `RaggedTensor` and `SparseTensor`."""

    data: Any = None
    """An array, or feedline's ragged, sparse or dataset value. None while it is traced."""
    graph: Any = None
    slot = -1
    known: Any = None
    """For a few traced integers, such as a shape: an array, with `UNKNOWN` in some places."""

    @cached_property
    def spec(self) -> Any:
        """Its type, as one of feedline's own specs. A loop seldom asks it of a tensor."""
        return TensorSpec(self.data.shape, self.data.dtype)

    @property
    def dtype(self) -> DType:
        return dtype_of_spec(self.spec)

    @property
    def shape(self) -> TensorShape:
        return TensorShape(self.spec.shape)

    def get_shape(self) -> TensorShape:
        return self.shape

    def set_shape(self, shape: Any) -> None:
        """Adds to the static shape. In a traced function, each element is checked against it."""
        sizes = merged(self.spec.shape, as_sizes(shape))
        if sizes != self.spec.shape and self.data is None:
            self.spec = self.spec.with_shape(sizes)
            self.graph.promise_shape(self)

    @property
    def dims(self) -> Dims:
        """The static sizes. If the rank is unknown, so is that of a shape rule that asks."""
        if self.spec.shape is None:
            raise UnknownRankError("the tensor's rank is unknown: give it one with tf.ensure_shape")
        return self.spec.shape  # type: ignore[no-any-return]

    def concrete(self, use: str) -> Any:
        """Its data, for a use that a traced value does not allow."""
        if self.data is None:
            raise OperatorNotAllowedInGraphError(f"a tensor that is being traced cannot be {use}")
        return self.data

    def become(self, other: Self) -> None:
        """For a constructor, whose value an op has made."""
        vars(self).update(vars(other))

    def __deepcopy__(self, memo: Any) -> Self:
        return self


class Composite:
    """An object that holds values, such as a `TensorArray`. It passes through traced functions."""

    def _parts(self) -> list[Value]:
        raise NotImplementedError

    def _with_parts(self, parts: list[Value]) -> Self:
        raise NotImplementedError


@cache
def _class_for(kind: type) -> Any:
    module, name = _CLASSES.get(kind, ("core.value", "Value"))
    return getattr(importlib.import_module(f"feedline.tf.{module}"), name)


def value_of_spec(spec: Any, data: Any = None) -> Any:
    """A value of the class that has such specs."""
    if type(spec) is RaggedTensorSpec and not spec.ragged_rank:
        spec = TensorSpec(spec.shape, spec.dtype)
    value = object.__new__(_class_for(spec.__class__))
    value.spec, value.data = spec, data
    return value


def value_of(data: Any, spec: Any = None) -> Any:
    """The value that holds these data. Only `spec` can tell strings from other objects."""
    if type(data) is not np.ndarray:
        is_array = isinstance(data, RaggedTensor | SparseTensor)
        return value_of_spec(spec_of(data) if is_array or spec is None else spec, data)
    if spec is not None and spec.dtype is object:
        return value_of_spec(TensorSpec(data.shape, object), data)
    value = object.__new__(_class_for(TensorSpec))
    value.data = data
    return value
