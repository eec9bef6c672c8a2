"""The maths ops that TensorFlow also has directly under `tf`."""

from feedline.tf.math import (
    abs,
    add,
    equal,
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
from feedline.tf.math.casting import cast

__all__ = [
    "abs",
    "add",
    "cast",
    "equal",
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
