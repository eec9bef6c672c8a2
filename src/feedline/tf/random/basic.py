"""Uniform and normal numbers from a stream, exactly as TensorFlow makes them."""

import math
from typing import Any

import numpy as np

from feedline.tf.core import dtypes
from feedline.tf.core.conversion import convert_to_tensor
from feedline.tf.core.dtypes import DType, as_dtype
from feedline.tf.core.tensor import Tensor
from feedline.tf.random.streams import RESERVED_BLOCKS, Sampler, branches, drawn, with_shape
from feedline.values.arrays import Array

_UNSIGNED = {4: np.uint32, 8: np.uint64}


def _fractions(streams: Array, shape: Array, low: Any, high: Any, width: int, dtype: Any) -> Any:
    if dtype.itemsize > 2:
        values = drawn(streams, width, shape.tolist(), dtype)
    else:
        steps = 1024 if dtype == np.float16 else 128
        words = drawn(streams, width, shape.tolist(), np.uint32)
        values = np.asarray(words % np.uint32(steps) / steps).astype(dtype)
    # NumPy's scalars are several times quicker than its 0-d arrays.
    return values[()] * (high[()] - low[()]) + low[()]


def _integers(streams: Array, shape: Array, low: Any, high: Any, width: int, dtype: Any) -> Any:
    unsigned = _UNSIGNED[dtype.itemsize]
    words, low, high = drawn(streams, width, shape.tolist(), unsigned)[()], low[()], high[()]
    if words.size and ((low >= high).any() if low.ndim else low >= high):
        raise ValueError(f"minval must be less than maxval, but they are {low} and {high}")
    return dtype.type(words % unsigned(high - low)) + low


def _normal(streams: Array, shape: Array, mean: Any, stddev: Any, width: int, dtype: Any) -> Any:
    values = drawn(streams, width, shape.tolist(), _at_least_float32(dtype), True)
    return values.astype(dtype, copy=False)[()] * stddev[()] + mean[()]


def _truncated(streams: Array, shape: Array, mean: Any, stddev: Any, width: int, dtype: Any) -> Any:
    """Each block's worth of values has its own part of the stream, and takes the first that fit."""
    sizes, wide, count = shape.tolist(), _at_least_float32(dtype), streams.size // width
    each, group = math.prod(sizes) // count, 16 // wide.itemsize
    copies, numbers = branches(streams, width, -(-each // group))
    skips = numbers * (RESERVED_BLOCKS * group // 4)
    values, left, tries = np.empty((len(copies), group), wide), np.arange(len(copies)), 2 * group
    while len(left):
        normal = drawn(copies[left], width, (len(left), tries), wide, True, skips[left])
        fits = np.abs(normal) < 2
        places = fits.cumsum(1)
        is_full = places[:, -1] >= group
        chosen = normal[fits & (places <= group) & is_full[:, None]]
        values[left[is_full]] = chosen.reshape(-1, group)
        left, tries = left[~is_full], 2 * tries
    values = values.reshape(count, values.size // count)[:, :each].reshape(sizes)
    return values.astype(dtype, copy=False) * stddev + mean


def _at_least_float32(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if dtype.itemsize > 2 else np.dtype(np.float32)


_FRACTIONS = Sampler("RandomUniform", _fractions)
_INTEGERS = Sampler("RandomUniformInt", _integers)
_BITS = Sampler(
    "RandomUniformFullInt",
    lambda streams, shape, width, dtype: drawn(streams, width, shape.tolist(), dtype),
)
_NORMAL = Sampler("RandomStandardNormal", _normal)
_TRUNCATED = Sampler("TruncatedNormal", _truncated)


def float_type(dtype: Any) -> DType:
    if not (found := as_dtype(dtype)).is_floating:
        raise ValueError(f"dtype must be a type of float, not {found.name}")
    return found


def uniform(stream: Tensor, shape: Any, minval: Any, maxval: Any, dtype: Any) -> Any:
    """Integers without either bound take all the values of their type."""
    dtype = as_dtype(dtype)
    if dtype.is_floating:
        low = convert_to_tensor(minval, dtype)
        high = convert_to_tensor(1 if maxval is None else maxval, dtype)
        if low.shape.rank == high.shape.rank == 0:
            return _FRACTIONS(stream, shape, low, high, dtype=dtype)
        return uniform(stream, shape, 0, 1, dtype) * (high - low) + low
    if not dtype.is_integer or dtype.size < 4:
        raise ValueError(f"dtype must be a float, or an integer of 32 or 64 bits, not {dtype.name}")
    if minval is None and maxval is None:
        return _BITS(stream, shape, dtype=dtype)
    if minval is None or maxval is None:
        raise ValueError(f"{dtype.name} values need both minval and maxval")
    if dtype.is_unsigned:
        raise ValueError(f"for {dtype.name} values, minval and maxval must both be None")
    low = with_shape(convert_to_tensor(minval, dtype), [], "minval")
    high = with_shape(convert_to_tensor(maxval, dtype), [], "maxval")
    return _INTEGERS(stream, shape, low, high, dtype=dtype)


def normal(
    stream: Tensor, shape: Any, mean: Any, stddev: Any, dtype: Any, is_truncated: bool = False
) -> Any:
    dtype = float_type(dtype or dtypes.float32)
    mean, stddev = convert_to_tensor(mean, dtype), convert_to_tensor(stddev, dtype)
    if mean.shape.rank == stddev.shape.rank == 0:
        return (_TRUNCATED if is_truncated else _NORMAL)(stream, shape, mean, stddev, dtype=dtype)
    return normal(stream, shape, 0, 1, dtype, is_truncated) * stddev + mean
