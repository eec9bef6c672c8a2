"""`tf.experimental.numpy`: its constants, and the functions that only rearrange a tensor.

Its arithmetic has rules for types that are neither TensorFlow's nor NumPy's, and is left out.
"""

from typing import Any

import numpy as np

import feedline.tf as namespace
from feedline.tf.core.conversion import static
from feedline.tf.core.shapes import axis_in
from feedline.tf.core.tensor import Tensor as ndarray
from feedline.tf.missing import refusing

__all__ = [
    *("e", "float16", "float32", "float64", "inf", "int8", "int16", "int32", "int64", "ndarray"),
    *("newaxis", "pi", "uint8"),
]
__getattr__ = refusing("tf.experimental.numpy")

tf: Any = namespace


def asarray(a: Any, dtype: Any = None) -> Any:
    """Python numbers become int64 and float64, as in NumPy."""
    has_tensors = any(isinstance(each, ndarray) for each in tf.nest.flatten(a))
    tensor = tf.convert_to_tensor(a if has_tensors else np.asarray(a))
    return (
        tensor
        if dtype is None
        else tf.cast(tensor, np.dtype(dtype) if dtype in (int, float) else dtype)
    )


def _axes(axes: Any, rank: int) -> list[int]:
    axes = static(axes, "axis")
    return [axis_in(axis, rank) for axis in (axes if isinstance(axes, list) else [axes])]


def ravel(a: Any) -> Any:
    return tf.reshape(asarray(a), [-1])


def reshape(a: Any, newshape: Any) -> Any:
    return tf.reshape(asarray(a), [newshape] if isinstance(newshape, int) else newshape)


def expand_dims(a: Any, axis: Any) -> Any:
    return tf.expand_dims(asarray(a), axis)


def squeeze(a: Any, axis: Any = None) -> Any:
    return tf.squeeze(asarray(a), axis)


def transpose(a: Any, axes: Any = None) -> Any:
    return tf.transpose(asarray(a), axes)


def swapaxes(a: Any, axis1: Any, axis2: Any) -> Any:
    order = list(range(len((a := asarray(a)).dims)))
    first, second = _axes([axis1, axis2], len(order))
    order[first], order[second] = second, first
    return tf.transpose(a, order)


def moveaxis(a: Any, source: Any, destination: Any) -> Any:
    rank = len((a := asarray(a)).dims)
    moved = _axes(source, rank)
    order = [axis for axis in range(rank) if axis not in moved]
    for place, axis in sorted(zip(_axes(destination, rank), moved, strict=True)):
        order.insert(place, axis)
    return tf.transpose(a, order)


def flip(m: Any, axis: Any = None) -> Any:
    rank = len((m := asarray(m)).dims)
    return tf.reverse(m, _axes(range(rank) if axis is None else axis, rank))


def fliplr(m: Any) -> Any:
    return flip(m, 1)


def flipud(m: Any) -> Any:
    return flip(m, 0)


def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    a = asarray(a)
    if axis is not None:
        return tf.roll(a, shift, axis)
    return tf.reshape(tf.roll(ravel(a), shift, 0), tf.shape(a))


def take(a: Any, indices: Any, axis: Any = None) -> Any:
    """Indices that are out of range are clipped."""
    a, axis = (ravel(a), 0) if axis is None else (asarray(a), axis)
    indices = asarray(indices)
    last = tf.shape(a, indices.dtype)[axis] - 1
    return tf.gather(a, tf.clip_by_value(indices, 0, last), axis=axis)


def diff(a: Any, n: int = 1, axis: int = -1) -> Any:
    if n < 0:
        raise ValueError(f"n must be 0 or more, not {n}")
    a = asarray(a)
    before = (slice(None),) * axis_in(axis, len(a.dims))
    subtract = tf.not_equal if a.dtype is tf.bool else tf.subtract
    for _ in range(n):
        a = subtract(a[(*before, slice(1, None))], a[(*before, slice(-1))])
    return a
