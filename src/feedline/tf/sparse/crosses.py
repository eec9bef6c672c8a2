"""Feature crosses. They are those of `tf.ragged`, which is built on this package."""

from typing import Any

from feedline.tf.core.api import api
from feedline.tf.core.conversion import as_value
from feedline.tf.core.tensor import Tensor


def _sparse_first(inputs: Any) -> Any:
    """Unlike in a ragged cross, TensorFlow takes the dense inputs last, wherever they stand."""
    if not isinstance(inputs, list | tuple):
        return inputs
    return sorted(inputs, key=lambda each: isinstance(as_value(each), Tensor))


def cross(inputs: Any, name: Any = None, separator: Any = None) -> Any:
    from feedline.tf.ragged import crosses

    between = "_X_" if separator is None else separator
    return crosses.crossed_with(_sparse_first(inputs), between).to_sparse()


@api
def cross_hashed(inputs: Any, num_buckets: Any = 0, hash_key: Any = None) -> Any:
    from feedline.tf.ragged import crosses

    return crosses.cross_hashed(_sparse_first(inputs), num_buckets, hash_key or None).to_sparse()
