"""`normalize`, and the output that it shares with resizing: scaled, and of the dtype asked for."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from feedline._native import image as native
from feedline.image.arrays import as_images, for_kernels
from feedline.values.arrays import Array
from feedline.values.memory import recycled_empty

_TYPES = ("float32", "float16", "bfloat16", "uint8")
"""In the order of the kernels' `SampleType`."""


class Output(NamedTuple):
    """The last arguments of a kernel that writes images."""

    batch: Array
    type: int
    means: Array | None
    deviations: Array | None


def new_output(
    shape: tuple[int, ...],
    dtype: Any,
    mean: ArrayLike | None = None,
    std: ArrayLike | None = None,
) -> Output:
    """For images of `shape`, with their leading dimensions as one."""
    dtype, number = _sample_type(dtype)
    batch = recycled_empty(shape, dtype).reshape(-1, *shape[-3:])
    if mean is None and std is None:
        return Output(batch, number, None, None)
    means = _for_each_channel("mean", 0 if mean is None else mean, shape[-1])
    deviations = _for_each_channel("std", 1 if std is None else std, shape[-1])
    if 0 in deviations.tolist():
        raise ValueError(f"std must not be zero, but is {std!r}")
    return Output(batch, number, means, deviations)


@functools.cache
def _sample_type(wanted: Any) -> tuple[np.dtype[Any], int]:
    if isinstance(wanted, str) and wanted == "bfloat16":
        import ml_dtypes

        wanted = ml_dtypes.bfloat16
    dtype = np.dtype(wanted)
    if dtype.name not in _TYPES or not dtype.isnative:
        raise TypeError(f"dtype must be one of {', '.join(_TYPES)}; not {dtype}")
    return dtype, _TYPES.index(dtype.name)


def _for_each_channel(name: str, value: ArrayLike, channels: int) -> Array:
    numbers = np.array(value, np.float32)
    if numbers.shape == (channels,):
        return numbers
    if numbers.size == 1 or (numbers.size == channels and numbers.shape[-1] == channels):
        return np.full(channels, numbers.ravel())
    raise ValueError(
        f"{name} must be one number, or one for each of the {channels} channels on the last axis, "
        f"not of shape {numbers.shape}"
    )


def normalize(
    image: ArrayLike, mean: ArrayLike, std: ArrayLike, dtype: DTypeLike = np.float32
) -> Array:
    """`(image - mean) / std` in one pass, on an image or a batch.

    `mean` and `std` are on the image's own scale: one number, or one for each channel. The result
    is computed in float32, and rounded to a `dtype` of float16, bfloat16 or uint8 if asked.
    """
    image = as_images(image)
    out = new_output(image.shape, dtype, mean, std)
    native.normalize(for_kernels(image), *out)
    return out.batch.reshape(image.shape)
