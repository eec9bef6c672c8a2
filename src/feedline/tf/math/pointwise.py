"""Elementary functions of each value by itself."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.tf.core import dtypes
from feedline.tf.core.api import Public, api
from feedline.tf.core.blocks import stacked
from feedline.tf.core.conversion import DTypeError, convert_to_tensor, require_kind
from feedline.tf.core.op import Op
from feedline.tf.core.shapes import merged
from feedline.tf.core.value import Value
from feedline.tf.math.folding import truncated_quotient, widened
from feedline.tf.math.operators import (
    NUMBERS,
    REALS,
    add,
    binary,
    elementwise_api,
    elementwise_op,
    multiply,
    nonzero_divisor,
    operands,
    quotient,
    quotient_type,
    truediv,
    unary,
)


def of_floats(name: str, kernel: Any, kinds: str = "fc") -> Public:
    """A public op of one tensor, which rounds 16-bit floats only once, at its end."""
    return unary(name, lambda x: kernel(widened(x)), kinds)


def _whole(ufunc: np.ufunc) -> Any:
    return lambda x: x if x.dtype.kind in "iu" else ufunc(x)


def _sign(x: Any) -> Any:
    return _unless_zero(x, x / np.abs(x)) if x.dtype.kind == "c" else np.sign(x)


def _unless_zero(guard: Any, result: Any) -> Any:
    return np.where(guard == 0, np.zeros_like(result), result)


def _sigmoid(x: Any) -> Any:
    return np.reciprocal(np.exp(-x) + np.ones((), x.dtype))


def _softplus(x: Any) -> Any:
    return np.logaddexp(x, np.zeros((), x.dtype))


def _truncatediv(x: Any, y: Any) -> Any:
    return truncated_quotient(x, nonzero_divisor(y)) if x.dtype.kind in "iu" else np.trunc(x / y)


minimum = binary("minimum", np.minimum, REALS)
maximum = binary("maximum", np.maximum, REALS)
logical_and = binary("logical_and", np.logical_and, "b")
logical_or = binary("logical_or", np.logical_or, "b")
logical_xor = binary("logical_xor", np.logical_xor, "b")
logical_not = unary("logical_not", np.logical_not, "b")

floor = unary("floor", np.floor, "f")
ceil = unary("ceil", np.ceil, "f")
rint = unary("rint", np.rint, "f")
round = unary("round", _whole(np.rint), REALS)
sign = unary("sign", _sign, "ifc")
square = unary("square", lambda x: x * x, NUMBERS)
is_nan = unary("is_nan", np.isnan, "f", dtypes.bool)
is_inf = unary("is_inf", np.isinf, "f", dtypes.bool)
is_finite = unary("is_finite", np.isfinite, "f", dtypes.bool)

sqrt = of_floats("sqrt", np.sqrt)
rsqrt = of_floats("rsqrt", lambda x: np.reciprocal(np.sqrt(x)))
reciprocal = of_floats("reciprocal", np.reciprocal)
reciprocal_no_nan = of_floats("reciprocal_no_nan", lambda x: _unless_zero(x, np.reciprocal(x)))
exp = of_floats("exp", np.exp)
expm1 = of_floats("expm1", np.expm1)
log = of_floats("log", np.log)
log1p = of_floats("log1p", np.log1p)
sin = of_floats("sin", np.sin)
cos = of_floats("cos", np.cos)
tan = of_floats("tan", np.tan)
asin = of_floats("asin", np.arcsin)
acos = of_floats("acos", np.arccos)
atan = of_floats("atan", np.arctan)
sinh = of_floats("sinh", np.sinh)
cosh = of_floats("cosh", np.cosh)
tanh = of_floats("tanh", np.tanh)
asinh = of_floats("asinh", np.arcsinh)
acosh = of_floats("acosh", np.arccosh)
atanh = of_floats("atanh", np.arctanh)
sigmoid = of_floats("sigmoid", _sigmoid)
log_sigmoid = of_floats("log_sigmoid", lambda x: -_softplus(-x), "f")
_of_softplus = of_floats("softplus", _softplus, "f")
_of_softsign = of_floats("softsign", lambda x: x / (np.abs(x) + np.ones((), x.dtype)), "f")

realdiv = binary("realdiv", np.true_divide, "fc")
truncatediv = binary("truncatediv", _truncatediv, REALS)
truncatemod = binary("truncatemod", lambda x, y: np.fmod(x, nonzero_divisor(y)), REALS)
squared_difference = binary("squared_difference", lambda x, y: (d := x - y) * d.conj(), "ifc")
multiply_no_nan = binary("multiply_no_nan", lambda x, y: _unless_zero(y, x * y), "fc")
xdivy = binary("xdivy", lambda x, y: _unless_zero(x, x / y), "fc")
xlogy = binary("xlogy", lambda x, y: _unless_zero(x, x * np.log(y)), "fc")
xlog1py = binary("xlog1py", lambda x, y: _unless_zero(x, x * np.log1p(y)), "fc")
divide_no_nan = binary(
    "divide_no_nan", lambda x, y: _unless_zero(y, quotient(x, y)), NUMBERS, quotient_type
)

_ATAN2 = elementwise_op("atan2", np.arctan2)
_NEXTAFTER = elementwise_op("nextafter", np.nextafter)


def _floats(name: str, *values: Any) -> Any:
    tensors = operands(*values)
    require_kind(tensors[0], "f", name)
    return tensors


@elementwise_api
def atan2(y: Any, x: Any) -> Any:
    return _ATAN2(*_floats("atan2", y, x))


@elementwise_api
def nextafter(x1: Any, x2: Any) -> Any:
    return _NEXTAFTER(*_floats("nextafter", x1, x2))


@elementwise_api
def softplus(features: Any) -> Any:
    return _of_softplus(features)


@elementwise_api
def softsign(features: Any) -> Any:
    return _of_softsign(features)


@elementwise_api
def divide(x: Any, y: Any) -> Any:
    return truediv(x, y)


@elementwise_api
def scalar_mul(scalar: Any, x: Any) -> Any:
    x = convert_to_tensor(x)
    if (scalar := convert_to_tensor(scalar, x.dtype)).shape.rank != 0:
        raise ValueError(f"scalar_mul needs a scalar, not the shape {scalar.shape}")
    return multiply(scalar, x)


def _add_n(*terms: Any) -> Any:
    if len({term.shape for term in terms}) > 1:
        raise ValueError(f"the shapes differ: {[term.shape for term in terms]}")
    return functools.reduce(np.add, terms)


def _one_shape(*terms: Value) -> Any:
    return functools.reduce(merged, [term.spec.shape for term in terms])


_ADD_N = Op("add_n", _add_n, shape=_one_shape, batch=stacked())


@elementwise_api
def add_n(inputs: Sequence[Any]) -> Any:
    if not (inputs := list(inputs)):
        raise ValueError("add_n needs a list of at least one tensor")
    terms = operands(*inputs)
    require_kind(terms[0], NUMBERS, "add_n")
    return _ADD_N(*terms)


@api
def accumulate_n(inputs: Sequence[Any], shape: Any = None, tensor_dtype: Any = None) -> Any:
    total = convert_to_tensor(add_n(inputs), tensor_dtype)
    total.set_shape(shape)
    return total


@api
def polyval(coeffs: Any, x: Any) -> Any:
    if not isinstance(coeffs, list):
        raise ValueError(f"coeffs must be a list, not {type(coeffs).__name__}")
    x = convert_to_tensor(x)
    if not coeffs:
        return _ZEROS(x)
    terms = map(convert_to_tensor, coeffs)
    return functools.reduce(lambda total, term: add(term, total * x), terms)


def _real_type(x: Value, *_: Value) -> dtypes.DType:
    return x.dtype.real_dtype


def _complex(real: Any, imag: Any) -> Any:
    result = np.empty(np.broadcast(real, imag).shape, f"c{2 * real.itemsize}")
    result.real, result.imag = real, imag
    return result


_ZEROS = elementwise_op("zeros_for", np.zeros_like)
_REAL = elementwise_op("real", np.real, _real_type)
_IMAG = elementwise_op("imag", np.imag, _real_type)
_ANGLE = elementwise_op(
    "angle", lambda x: np.angle(x) if x.dtype.kind == "c" else np.pi * (x < 0), _real_type
)
_COMPLEX = elementwise_op(
    "complex", _complex, lambda x, y: dtypes.as_dtype(f"complex{16 * x.dtype.size}")
)
conj = unary("conj", np.conj, NUMBERS)


@elementwise_api
def real(input: Any) -> Any:
    require_kind(x := convert_to_tensor(input), NUMBERS, "real")
    return _REAL(x) if x.dtype.is_complex else x


@elementwise_api
def imag(input: Any) -> Any:
    return _IMAG(convert_to_tensor(input))


@elementwise_api
def angle(input: Any) -> Any:
    return _ANGLE(convert_to_tensor(input))


@elementwise_api
def complex(real: Any, imag: Any) -> Any:
    real, imag = _floats("complex", real, imag)
    if real.dtype.size < 4:
        raise DTypeError(f"complex does not take {real.dtype.name} values")
    return _COMPLEX(real, imag)
