"""Colour changes. Integer images are scaled to [0, 1] and back; float images are not clipped.

The amount of a change of contrast, saturation or hue is one number, or one for each image.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from feedline._native import image as native
from feedline.image.arrays import as_images, with_channels
from feedline.io.codecs import convert_image_dtype, decode_jpeg, encode_jpeg
from feedline.values.arrays import Array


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
    images = as_images(images)
    height, width, channels = images.shape[-3:]
    return _run(native.adjust_contrast, images, (height * width, channels), contrast_factor)


def adjust_saturation(image: ArrayLike, saturation_factor: ArrayLike) -> Array:
    """Multiplies the HSV saturation of RGB pixels."""
    return _run(native.adjust_saturation, with_channels(image, 3), (3,), saturation_factor)


def adjust_hue(image: ArrayLike, delta: ArrayLike) -> Array:
    """Turns the hue of RGB pixels by `delta` of the colour wheel, from -1 to 1."""
    if not (np.abs(delta) <= 1).all():
        raise ValueError(f"delta must be from -1 to 1, not {delta!s}")
    return _run(native.adjust_hue, with_channels(image, 3), (3,), delta)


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


def _run(
    kernel: Callable[[Array, float, Array], None],
    image: Array,
    row: tuple[int, ...],
    amount: ArrayLike,
) -> Array:
    amounts = np.asarray(amount, float)
    if amounts.shape != image.shape[: amounts.ndim]:
        raise ValueError(f"Images of {image.shape} cannot change by amounts of {amounts.shape}")
    pixels = np.require(convert_image_dtype(image, np.float32), None, ["C", "A"])
    out = np.empty_like(pixels)
    if pixels.size:
        parts = (each.reshape(amounts.size, -1, *row) for each in (pixels, out))
        for each, source, target in zip(amounts.ravel().tolist(), *parts, strict=True):
            kernel(source, each, target)
    return convert_image_dtype(out, image.dtype)
