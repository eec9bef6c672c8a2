"""The ops behind a tensor's operators."""

from collections.abc import Callable
from typing import Any

import numpy as np

from feedline.tf.core import dtypes
from feedline.tf.core.api import Public, api
from feedline.tf.core.blocks import elementwise
from feedline.tf.core.conversion import convert_to_tensor, of_one_type, require_kind
from feedline.tf.core.op import Op, broadcast_shape
from feedline.tf.core.tensor import Tensor
from feedline.tf.core.value import Value
from feedline.tf.errors import InvalidArgumentError

NUMBERS, REALS, ANY = "iufc", "iuf", "biufcO"

_FEW_VALUES, _FEW_CHANNELS = 2048, 8

ELEMENTWISE: list[Public] = []
"""Public ops that treat each value by itself, and so also work on a ragged tensor's values."""


def operands(*values: Any) -> list[Tensor]:
    """As `of_one_type`, but NumPy's numbers are cast to a tensor's type whatever they lose."""
    model = next((each for each in values if isinstance(each, Tensor)), None)
    if model is None:
        return of_one_type(*values)
    numpy = (np.ndarray, np.generic)
    return of_one_type(
        *[convert_to_tensor(v, model.dtype) if isinstance(v, numpy) else v for v in values]
    )


def elementwise_op(name: str, kernel: Callable[..., Any], dtype: Any = None) -> Op:
    return Op(name, kernel, shape=broadcast_shape, dtype=dtype, batch=elementwise)


def elementwise_api(function: Public) -> Public:
    """`api`, for a function that belongs in `ELEMENTWISE`."""
    ELEMENTWISE.append(api(function))
    return ELEMENTWISE[-1]


def _public(function: Public, name: str) -> Public:
    function.__name__ = function.__qualname__ = name
    return elementwise_api(function)


def unary(name: str, kernel: Callable[..., Any], kinds: str, dtype: Any = None) -> Public:
    """A public op of one tensor, whose type must be of these kinds."""
    op = elementwise_op(name, kernel, dtype)

    def function(x: Any) -> Any:
        require_kind(x := convert_to_tensor(x), kinds, name)
        return op(x)

    return _public(function, name)


def _for_each_pixel(small: Any, large: Any) -> Any:
    """NumPy loops slowly over a short last axis, so one value a channel becomes a whole row."""
    is_short = small.ndim and 1 < small.shape[-1] <= _FEW_CHANNELS and large.ndim > 2
    if (
        not is_short
        or small.shape[-2:-1] not in ((), (1,))
        or small.size * 16 > large.size // large.shape[-2]
    ):
        return small
    return np.repeat(np.atleast_2d(small), large.shape[-2], -2)


def binary(name: str, kernel: Callable[..., Any], kinds: str, dtype: Any = None) -> Public:
    """A public op of two tensors of one type."""

    def run(x: Any, y: Any) -> Any:
        if x.size > _FEW_VALUES and y.ndim:
            return kernel(x, _for_each_pixel(y, x))
        return kernel(_for_each_pixel(x, y) if y.size > _FEW_VALUES else x, y)

    op = elementwise_op(name, run, dtype)

    def function(x: Any, y: Any) -> Any:
        x, y = operands(x, y)
        require_kind(x, kinds, name)
        return op(x, y)

    return _public(function, name)


def _add(x: Any, y: Any) -> Any:
    return np.add(x, y, dtype=x.dtype)


def nonzero_divisor(divisor: Any) -> Any:
    if divisor.dtype.kind in "iu" and not divisor.all():
        raise ValueError("integer division by zero")
    return divisor


def _floordiv(x: Any, y: Any) -> Any:
    return x // nonzero_divisor(y) if x.dtype.kind in "iu" else np.floor(x / y)


def quotient_type(x: Value, y: Value) -> dtypes.DType:
    if not x.dtype.is_integer:
        return x.dtype
    return dtypes.float32 if x.dtype.size <= 2 else dtypes.float64


def quotient(x: Any, y: Any) -> Any:
    is_small = x.dtype.kind in "iu" and x.itemsize <= 2
    return np.true_divide(x, y, dtype=np.float32 if is_small else None)


def _pow(x: Any, y: Any) -> Any:
    # NumPy takes these short cuts only for one exponent, which would set rows and blocks apart.
    shortcuts = {2.0: np.square, 0.5: np.sqrt, -1.0: np.reciprocal} if x.dtype.kind == "f" else {}
    if y.size == 1 and y.ndim <= x.ndim and y.item() in shortcuts:
        return shortcuts[y.item()](x)
    result = np.power(x, y)
    for exponent, shortcut in shortcuts.items():
        if (is_short := y == exponent).any():
            result = np.where(is_short, shortcut(x), result)
    return result


add = binary("add", _add, NUMBERS + "O")
subtract = binary("subtract", np.subtract, NUMBERS)
multiply = binary("multiply", np.multiply, "b" + NUMBERS)
truediv = binary("truediv", quotient, NUMBERS, quotient_type)
floordiv = binary("floordiv", _floordiv, REALS)
floormod = binary("floormod", lambda x, y: np.mod(x, nonzero_divisor(y)), REALS)
pow = binary("pow", _pow, NUMBERS)
less = binary("less", np.less, REALS, dtypes.bool)
less_equal = binary("less_equal", np.less_equal, REALS, dtypes.bool)
greater = binary("greater", np.greater, REALS, dtypes.bool)
greater_equal = binary("greater_equal", np.greater_equal, REALS, dtypes.bool)
equal = binary("equal", np.equal, ANY, dtypes.bool)
not_equal = binary("not_equal", np.not_equal, ANY, dtypes.bool)
negative = unary("negative", np.negative, "ifc")
abs = unary("abs", np.abs, NUMBERS, lambda x: x.dtype.real_dtype)
and_ = binary("and", np.bitwise_and, "biu")
or_ = binary("or", np.bitwise_or, "biu")
xor = binary("xor", np.bitwise_xor, "biu")
invert = unary("invert", np.invert, "biu")


def _compared(compare: Public, x: Any, y: Any, if_unlike: bool) -> Any:
    """The operators, unlike the ops, have an answer for shapes that do not broadcast."""
    if y is None:
        return if_unlike
    try:
        return compare(x, y)
    except InvalidArgumentError:
        return convert_to_tensor(if_unlike)


def equals(x: Any, y: Any) -> Any:
    return _compared(equal, x, y, False)


def differs(x: Any, y: Any) -> Any:
    return _compared(not_equal, x, y, True)
