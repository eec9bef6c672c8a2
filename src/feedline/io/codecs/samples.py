"""Pixel values from the range of one dtype to that of another."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray


def convert_image_dtype(image: ArrayLike, dtype: DTypeLike, saturate: bool = False) -> NDArray[Any]:
    """Casts and rescales: floats span [0, 1], and integers [0, their maximum].

    A float out of range is always clipped, since the result would otherwise depend on the
    processor. So `saturate` only matters to negative integers.
    """
    image, dtype = np.asarray(image), np.dtype(dtype)
    if image.dtype.kind not in "iuf" or dtype.kind not in "iuf":
        raise TypeError(f"Images hold integers or floats: cannot convert {image.dtype} to {dtype}")
    if dtype == image.dtype:
        return image
    if image.dtype.kind == "f":
        return image.astype(dtype) if dtype.kind == "f" else _quantize(image, dtype)
    if dtype.kind == "f":
        # float16 cannot hold the wider integers before they are scaled.
        working = np.promote_types(dtype, np.float32) if image.itemsize > 1 else dtype
        scaled = image.astype(working)
        scaled *= 1 / np.iinfo(image.dtype).max
        return scaled.astype(dtype, copy=False)
    return _shift(image, dtype, saturate)


def _shift(image: NDArray[Any], dtype: np.dtype[Any], saturate: bool) -> NDArray[Any]:
    if saturate and image.dtype.kind == "i" and dtype.kind == "u":
        image = np.maximum(image, 0)
    shift = np.iinfo(dtype).max.bit_length() - np.iinfo(image.dtype).max.bit_length()
    converted: NDArray[Any] = (
        image.astype(dtype) << dtype.type(shift)
        if shift > 0
        else (image >> image.dtype.type(-shift)).astype(dtype)
    )
    return converted


def _quantize(image: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    bounds = np.iinfo(dtype)
    working = np.promote_types(image.dtype, np.float32) if dtype.itemsize > 1 else image.dtype
    highest = working.type(bounds.max)
    if int(highest) > bounds.max:
        highest = np.nextafter(highest, working.type(0))
    scaled = np.asarray(np.multiply(image, bounds.max + 0.5, dtype=working))
    return scaled.clip(bounds.min, highest, out=scaled).astype(dtype)
