"""Checks of numeric arguments."""

import math
import numbers
import operator
from typing import Any

import numpy as np

_FLOAT32 = np.finfo(np.float32)


def whole_number(name: str, value: Any, least: int = 0, most: int = 2**63 - 1) -> int:
    """Returns `value` as an `int`, if it is an integer from `least` to `most`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    number = operator.index(value)
    if number < least:
        raise ValueError(f"{name} must be at least {least}, not {number}")
    if number > most:
        raise ValueError(f"{name} must be at most {most}, not {number}")
    return number


def real_number(name: str, value: Any, *, positive: bool = False, below: float = math.inf) -> float:
    """Returns `value` as a `float`, if it is not negative, is under `below` and fits float32."""
    if not hasattr(value, "__float__"):
        raise TypeError(f"{name} must be a number, not {value!r}")
    number = float(value)
    if not 0 <= number < below or (positive and number == 0):
        lower = "above 0" if positive else "at least 0"
        upper = "finite" if below == math.inf else f"below {below:g}"
        raise ValueError(f"{name} must be {lower} and {upper}, not {value!r}")
    if number > float(_FLOAT32.max) or (positive and number < float(_FLOAT32.tiny)):
        raise ValueError(f"{name} must fit float32, in which tables compute, not be {value!r}")
    return number
