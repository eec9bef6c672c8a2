"""`Tensor`."""

import functools
import importlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from feedline.tf.core.value import Value
from feedline.tf.errors import OperatorNotAllowedInGraphError


def operator_of(module: str, name: str, is_reflected: bool = False) -> Callable[..., Any]:
    """A method that calls an op. The ops are built on this class, so they are found by name."""

    def method(self: Any, *others: Any) -> Any:
        function = getattr(importlib.import_module(f"feedline.tf.{module}"), name)
        return function(*others, self) if is_reflected else function(self, *others)

    return method


def _both_ways(name: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return operator_of("math.operators", name), operator_of("math.operators", name, True)


class Arithmetic(Value):
    """The operators that dense and ragged tensors share."""

    __array_priority__ = 100
    __add__, __radd__ = _both_ways("add")
    __sub__, __rsub__ = _both_ways("subtract")
    __mul__, __rmul__ = _both_ways("multiply")
    __truediv__, __rtruediv__ = _both_ways("truediv")
    __floordiv__, __rfloordiv__ = _both_ways("floordiv")
    __mod__, __rmod__ = _both_ways("floormod")
    __pow__, __rpow__ = _both_ways("pow")
    __and__, __rand__ = _both_ways("and_")
    __or__, __ror__ = _both_ways("or_")
    __xor__, __rxor__ = _both_ways("xor")
    __lt__ = operator_of("math.operators", "less")
    __le__ = operator_of("math.operators", "less_equal")
    __gt__ = operator_of("math.operators", "greater")
    __ge__ = operator_of("math.operators", "greater_equal")
    __eq__ = operator_of("math.operators", "equals")
    __ne__ = operator_of("math.operators", "differs")
    __neg__ = operator_of("math.operators", "negative")
    __abs__ = operator_of("math.operators", "abs")
    __invert__ = operator_of("math.operators", "invert")
    __hash__ = None  # type: ignore[assignment]


class _NoValueError(OperatorNotAllowedInGraphError, AttributeError):
    pass


class Reference:
    """Stands for a tensor in a set or a dict."""

    def __init__(self, tensor: "Tensor") -> None:
        self._tensor = tensor

    def deref(self) -> "Tensor":
        return self._tensor

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Reference) and self._tensor is other._tensor

    def __hash__(self) -> int:
        return id(self._tensor)


class Tensor(Arithmetic):
    """An array that never changes, with TensorFlow's rules for types."""

    device = ""
    __getitem__ = operator_of("arrays.slicing", "getitem")
    __round__ = operator_of("math", "round")
    __matmul__ = operator_of("linalg", "matmul")
    __rmatmul__ = operator_of("linalg", "matmul", True)

    @property
    def ndim(self) -> int | None:
        return self.shape.rank

    @property
    def numpy(self) -> Callable[[], Any]:
        """Gives a copy as an array, or for a scalar as a NumPy number or `bytes`.

        As in TensorFlow, a traced tensor has no such attribute, and code tells by that.
        """
        if self.data is None:
            raise _NoValueError("a tensor that is being traced has no numpy(): use tf.py_function")
        return self.data.copy if self.data.ndim else functools.partial(self.data.__getitem__, ())

    def ref(self) -> "Reference":
        return Reference(self)

    def cpu(self) -> "Tensor":
        return self

    def __dlpack__(self, **options: Any) -> Any:
        return self.__array__().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0  # The first CPU.

    def _numpy(self) -> Any:
        """Training loops call this to spare the copy."""
        return self.concrete("turned into NumPy")[()]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.concrete("given to NumPy; do that in tf.numpy_function"), dtype)

    def __bool__(self) -> bool:
        return bool(self.concrete("a Python bool; use tf.cond or tf.where"))

    def __int__(self) -> int:
        return int(self.concrete("a Python int; use tf.cast").item())

    def __index__(self) -> int:
        return int(self.concrete("a Python index").__index__())

    def __float__(self) -> float:
        return float(self.concrete("a Python float; use tf.cast").item())

    def __complex__(self) -> complex:
        return complex(self.concrete("a Python complex").item())

    def __len__(self) -> int:
        if self.spec.shape == ():
            raise TypeError("a scalar tensor has no len()")
        if (length := self.shape[0]) is None:
            self.concrete("counted or looped over, unless its length is static; use tf.shape")
        return int(length)

    def __iter__(self) -> Iterator["Tensor"]:
        return map(self.__getitem__, range(len(self)))

    def __format__(self, form: str) -> str:
        if self.data is None:
            return repr(self)
        return format(self.data[()], form)

    def __repr__(self) -> str:
        content = "" if self.data is None else f", numpy={self.data[()]!r}"
        return f"<tf.Tensor: shape={self.shape}, dtype={self.dtype.name}{content}>"

    def __str__(self) -> str:
        if self.data is None:
            return repr(self)
        return f"tf.Tensor({self.data[()]!s}, shape={self.shape}, dtype={self.dtype.name})"
