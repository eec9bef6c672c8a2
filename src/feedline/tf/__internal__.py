"""`tf.__internal__`, as far as libraries of input code reach into it."""

from typing import Any

from feedline.tf.core.tensor import Tensor
from feedline.tf.missing import refusing

__getattr__ = refusing("tf.__internal__")


class _HasValue(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, Tensor) and instance.data is not None


class EagerTensor(metaclass=_HasValue):
    """For `isinstance`: a tensor whose value is known."""
