"""`tf.bitwise`."""

from typing import Any

import numpy as np

from feedline.tf.math.operators import binary, unary

__all__ = ["bitwise_and", "bitwise_or", "bitwise_xor", "invert", "left_shift", "right_shift"]


def _places(y: Any) -> Any:
    """TensorFlow shifts by no less than nothing, and by no more than all bits but one."""
    return y.clip(y.dtype.type(0), y.dtype.type(8 * y.itemsize - 1))


bitwise_and = binary("bitwise_and", np.bitwise_and, "iu")
bitwise_or = binary("bitwise_or", np.bitwise_or, "iu")
bitwise_xor = binary("bitwise_xor", np.bitwise_xor, "iu")
invert = unary("bitwise_invert", np.invert, "iu")
left_shift = binary("left_shift", lambda x, y: x << _places(y), "iu")
right_shift = binary("right_shift", lambda x, y: x >> _places(y), "iu")
