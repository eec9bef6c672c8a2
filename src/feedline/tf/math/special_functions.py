"""The error and gamma functions. NumPy has none, so Python's are called for each value."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from feedline.tf.core.api import Public, api
from feedline.tf.core.conversion import convert_to_tensor
from feedline.tf.math.operators import unary
from feedline.tf.math.reductions import reduce_sum

_ROOT_OF_2 = math.sqrt(2)


def _for_each(name: str, function: Callable[[float], float]) -> Public:
    def kernel(x: Any) -> Any:
        values = x.astype(np.float64).ravel().tolist()
        return np.fromiter(map(function, values), np.float64, x.size).reshape(x.shape)

    return unary(name, kernel, "f")


def _lgamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):
        return math.inf


def _digamma(x: float) -> float:
    if x == 0:
        return -math.inf
    if x < 0:
        is_pole = math.isinf(x) or x.is_integer()
        return math.nan if is_pole else _digamma(1 - x) - math.pi / math.tan(math.pi * (x % 1))
    total = 0.0
    while x < 20:  # From here on, the asymptotic series has all the digits.
        total, x = total - 1 / x, x + 1
    z = 1 / (x * x)
    series = z * (1 / 12 - z * (1 / 120 - z * (1 / 252 - z * (1 / 240 - z / 132))))
    return total + math.log(x) - 0.5 / x - series


def _ndtri(p: float) -> float:
    from statistics import NormalDist

    if 0 < p < 1:
        return NormalDist().inv_cdf(p)
    return {0.0: -math.inf, 1.0: math.inf}.get(p, math.nan)


def _erfinv(x: float) -> float:
    guess = math.copysign(_ndtri((1 - abs(x)) / 2) / _ROOT_OF_2, x)
    if not abs(x) < 0.5:
        return guess
    # A step of Newton's method restores the digits that `1 - x` lost.
    return guess - (math.erf(guess) - x) * math.sqrt(math.pi) / 2 * math.exp(guess * guess)


erf = _for_each("erf", math.erf)
erfc = _for_each("erfc", math.erfc)
erfinv = _for_each("erfinv", _erfinv)
erfcinv = _for_each("erfcinv", lambda x: -_ndtri(x / 2) / _ROOT_OF_2)
ndtri = _for_each("ndtri", _ndtri)
lgamma = _for_each("lgamma", _lgamma)
digamma = _for_each("digamma", _digamma)
bessel_i0 = unary("bessel_i0", lambda x: np.i0(x.astype(np.float64)), "f")


@api
def lbeta(x: Any) -> Any:
    x = convert_to_tensor(x)
    return reduce_sum(lgamma(x), -1) - lgamma(reduce_sum(x, -1))
