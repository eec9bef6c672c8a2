"""Between RGB and other colour spaces, for float pixels of `[..., 3]`."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from feedline.image.arrays import with_channels
from feedline.values.arrays import Array

_LUMA = (0.299, 0.587, 0.114)


def rgb_to_hsv(images: ArrayLike) -> Array:
    """Hue, saturation and value, each from 0 to 1 for RGB values in that range."""
    red, green, blue = _planes(images)
    top = np.maximum(np.maximum(red, green), blue)
    spread = top - np.minimum(np.minimum(red, green), blue)
    unit = 1 / np.where(spread > 0, spread, 1) * (1 / 6)
    hue = np.where(green == top, unit * (blue - red) + 2 / 6, unit * (red - green) + 4 / 6)
    hue = np.where(spread > 0, np.where(red == top, unit * (green - blue), hue), 0)
    saturation = spread / np.where(top > 0, top, np.inf)
    return np.concatenate([hue + (hue < 0), saturation, top], -1)


def hsv_to_rgb(images: ArrayLike) -> Array:
    """The inverse of `rgb_to_hsv`."""
    hue, saturation, value = _planes(images)
    sixths = hue * 6
    shares = abs(sixths - 3) - 1, 2 - abs(sixths - 2), 2 - abs(sixths - 4)
    return np.concatenate(
        [(1 - saturation + saturation * s.clip(0, 1)) * value for s in shares], -1
    )


def rgb_to_yuv(images: ArrayLike) -> Array:
    """Luma from 0 to 1, and the blue and red differences about 0."""
    u, v = (-0.14714119, -0.28886916, 0.43601035), (0.61497538, -0.51496512, -0.10001026)
    return _mixed(images, _LUMA, u, v)


def yuv_to_rgb(images: ArrayLike) -> Array:
    """The inverse of `rgb_to_yuv`."""
    return _mixed(images, (1, 0, 1.13988303), (1, -0.394642334, -0.58062185), (1, 2.03206185, 0))


def rgb_to_yiq(images: ArrayLike) -> Array:
    """Luma from 0 to 1, and NTSC's two colour signals about 0."""
    i, q = (0.59590059, -0.27455667, -0.32134392), (0.2115, -0.52273617, 0.31119955)
    return _mixed(images, _LUMA, i, q)


def yiq_to_rgb(images: ArrayLike) -> Array:
    """The inverse of `rgb_to_yiq`."""
    red, green = (1, 0.95598634, 0.6208248), (1, -0.27201283, -0.64720424)
    return _mixed(images, red, green, (1, -1.10674021, 1.70423049))


def _planes(images: ArrayLike) -> list[Array]:
    images = with_channels(images, 3)
    if images.dtype.kind != "f":
        raise TypeError(f"Expected floats, not {images.dtype}: see convert_image_dtype")
    return [images[..., channel, None].copy() for channel in range(3)]


def _mixed(images: ArrayLike, *weights: Sequence[float]) -> Array:
    """A matrix product would round differently for each size of batch."""
    first, second, third = _planes(images)
    return np.concatenate([first * a + second * b + third * c for a, b, c in weights], -1)
