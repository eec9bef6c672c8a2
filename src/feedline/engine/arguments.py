"""Checks of the arguments that stages are built with."""

import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.engine.options import AUTOTUNE


def integer(name: str, value: Any, at_least: int | None = None) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        if not (isinstance(value, np.floating) and value.is_integer()):
            raise TypeError(f"{name} must be an integer, not {value!r}") from None
        number = int(value)  # What `np.ceil` gives, which tf.data takes too.
    if at_least is not None and number < at_least:
        raise ValueError(f"{name} must be at least {at_least}, not {number}")
    return number


def count_or_autotune(name: str, value: Any) -> int | None:
    if value is None or integer(name, value) == AUTOTUNE:
        return None if value is None else AUTOTUNE
    return integer(name, value, at_least=1)


def count_or_all(name: str, value: Any) -> int | None:
    """None for the spellings of "all" and "forever": None and negative numbers."""
    return None if value is None or integer(name, value) < 0 else integer(name, value)


def function(name: str, value: Any) -> Any:
    if not callable(value):
        raise TypeError(f"{name} must be callable, not {type(value).__name__}")
    return value


def choice(name: str, value: str, *allowed: str) -> str:
    if value not in allowed:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}")
    return value


def optional_count(name: str, value: Any) -> int | None:
    return None if value is None else integer(name, value, at_least=1)


def weights(name: str, values: Any, count: int | None = None) -> NDArray[np.float64]:
    array = np.asarray(values, np.float64)
    if array.ndim != 1 or len(array) != (count or len(array)):
        raise ValueError(f"{name} needs {count or 'a list of'} numbers, not shape {array.shape}")
    if not (np.isfinite(array).all() and (array >= 0).all() and array.any()):
        raise ValueError(f"{name} must be finite, not negative, and not all zero: {array}")
    return array
