"""Resizing as TensorFlow 1 did it, with the first output pixel on the first input pixel."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from feedline.image.arrays import Size, as_images, choice, output_size
from feedline.values.arrays import Array

_CUBIC_STEPS = 1024
_CUBIC_SLOPE = -0.75


def resize_from_corner(images: ArrayLike, size: Size, method: str, align_corners: bool) -> Array:
    """With `align_corners` the last pixels meet too. Only "nearest" keeps the dtype."""
    choice("method", method, ("bilinear", "nearest", "bicubic"))
    images, (height, width) = as_images(images), output_size(size)
    # The order of the axes is TensorFlow's, which decides the rounding.
    passes = [(-2, width), (-3, height)]
    for axis, new in passes if method == "bilinear" else passes[::-1]:
        old, less = images.shape[axis], int(align_corners and new > 1)
        at = np.arange(new, dtype=np.float32) * (np.float32(old - less) / np.float32(new - less))
        images = _sampled(images, axis, at, method, align_corners)
    return images


def _sampled(images: Array, axis: int, at: Array, method: str, is_rounded: bool) -> Any:
    if method == "nearest":
        return images.take((at.astype(float) + 0.5 * is_rounded).astype(int), axis, mode="clip")
    low = at.astype(int)

    def pixels(step: int) -> Any:
        return images.take(low + step, axis, mode="clip").astype(np.float32, copy=False)

    # Across, each channel gets its own weight, since NumPy is slow to broadcast over so few.
    past = np.repeat(at % 1, images.shape[-1]).reshape(len(at), -1)
    past = past if axis == -2 else past[:, :1, None]
    if method == "bilinear":
        before = pixels(0)
        return before + (pixels(1) - before) * past
    past = np.rint(past * _CUBIC_STEPS) / _CUBIC_STEPS
    out = pixels(-1) * _cubic(1 + past)
    for step in range(3):
        out += pixels(step) * _cubic(abs(step - past))
    return out


def _cubic(distance: Array) -> Any:
    """Keys's kernel."""
    x, a = distance.astype(float), _CUBIC_SLOPE
    near, far = ((a + 2) * x - a - 3) * x * x + 1, a * (((x - 5) * x + 8) * x - 4)
    return np.where(x <= 1, near, far).astype(np.float32)
