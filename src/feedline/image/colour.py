"""Colour changes. Integer images are scaled to [0, 1] and back; float images are not clipped.

The amount of a change of contrast, saturation or hue is one number, or one for each image.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from feedline._native import image as native
from feedline.image.arrays import as_images, with_channels
from feedline.io.codecs import convert_image_dtype, decode_jpeg, encode_jpeg
from feedline.values.arrays import Array
from feedline.values.memory import recycled_empty


def adjust_brightness(image: ArrayLike, delta: ArrayLike) -> Array:
    """Adds `delta`, on the scale of [0, 1]."""
    floats = _floats(image := np.asarray(image))
    return convert_image_dtype(floats + np.asarray(delta, floats.dtype), image.dtype)


def adjust_gamma(image: ArrayLike, gamma: float = 1, gain: float = 1) -> Array:
    """`gain * image ** gamma`, on the scale of [0, 1]."""
    if gamma < 0:
        raise ValueError(f"gamma must not be negative, but is {gamma}")
    image = np.asarray(image)
    return convert_image_dtype(float(gain) * _floats(image) ** float(gamma), image.dtype)


def adjust_contrast(images: ArrayLike, contrast_factor: ArrayLike) -> Array:
    """Scales each channel's distance from its mean over the image."""
    return _change_each(as_images(images), 2, "contrast", contrast_factor)


def adjust_saturation(image: ArrayLike, saturation_factor: ArrayLike) -> Array:
    """Multiplies the HSV saturation of RGB pixels."""
    return _change_each(with_channels(image, 3), 0, "saturation", saturation_factor)


def adjust_hue(image: ArrayLike, delta: ArrayLike) -> Array:
    """Turns the hue of RGB pixels by `delta` of the colour wheel, from -1 to 1."""
    if not (np.abs(delta) <= 1).all():
        raise ValueError(f"delta must be from -1 to 1, not {delta!s}")
    return _change_each(with_channels(image, 3), 0, "hue", delta)


def adjust_jpeg_quality(image: ArrayLike, jpeg_quality: int, dct_method: str = "") -> Array:
    """One image as it looks after being saved as a JPEG of that quality."""
    image = as_images(image)
    file = encode_jpeg(convert_image_dtype(image, np.uint8, saturate=True), quality=jpeg_quality)
    return convert_image_dtype(decode_jpeg(file, dct_method=dct_method), image.dtype)


def rgb_to_grayscale(images: ArrayLike) -> Array:
    """The luma of RGB pixels, as one channel."""
    images = with_channels(images, 3)
    rgb = _floats(images)
    grey = rgb[..., 0] * 0.2989 + rgb[..., 1] * 0.587 + rgb[..., 2] * 0.114
    return convert_image_dtype(grey[..., None], images.dtype)


def grayscale_to_rgb(images: ArrayLike) -> Array:
    """One channel repeated as three."""
    return np.concatenate([with_channels(images, 1)] * 3, -1)


def per_image_standardization(image: ArrayLike) -> Array:
    """Float32, with each image at mean 0 and variance 1. A flat image becomes zeros."""
    values, axes = as_images(image).astype(np.float32), (-3, -2, -1)
    values -= values.mean(axes, np.float64, keepdims=True).astype(np.float32)
    variance = np.square(values).mean(axes, keepdims=True)
    values /= np.sqrt(np.maximum(variance, 1 / float(np.prod(values.shape[-3:]))))
    return values


def _floats(image: Array) -> Array:
    return image if image.dtype.kind == "f" else convert_image_dtype(image, np.float32)


def _change_each(image: Array, whole_axes: int, step: str, amount: ArrayLike) -> Array:
    """The step needs the `whole_axes` before the channels together."""
    amounts = np.asarray(amount, float)
    parts = image.shape[: max(amounts.ndim, image.ndim - 1 - whole_axes if whole_axes else 0)]
    if amounts.shape != image.shape[: min(amounts.ndim, image.ndim - 1 - whole_axes)]:
        raise ValueError(f"Images of {image.shape} cannot change by amounts of {amounts.shape}")
    each = amounts.repeat(math.prod(parts[amounts.ndim :])) if amounts.ndim else amounts
    return change_colours(image, math.prod(parts), **{step: each.tolist()})


def change_colours(image: Array, count: int, **steps: Any) -> Array:
    """Runs the kernel on the pixels as `count` images. Keeps the dtype."""
    pixels = image if image.dtype == np.uint8 else convert_image_dtype(image, np.float32)
    if not (pixels.flags.c_contiguous and pixels.flags.aligned):
        pixels = pixels.copy()
    out, shape = recycled_empty(pixels.shape, pixels.dtype), (count, -1, pixels.shape[-1])
    if pixels.size:
        native.change_colours(pixels.reshape(shape), out.reshape(shape), **steps)
    return convert_image_dtype(out, image.dtype)
