"""`tf.math`."""

from feedline.tf.math.operators import (
    abs,
    add,
    equal,
    floordiv,
    floormod,
    greater,
    greater_equal,
    less,
    less_equal,
    multiply,
    negative,
    not_equal,
    pow,
    subtract,
    truediv,
)

__all__ = [
    "abs",
    "add",
    "equal",
    "floordiv",
    "floormod",
    "greater",
    "greater_equal",
    "less",
    "less_equal",
    "multiply",
    "negative",
    "not_equal",
    "pow",
    "subtract",
    "truediv",
]
