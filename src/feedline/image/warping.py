"""Projective transforms, under the names that TensorFlow Addons gave them."""

import numpy as np
from numpy.typing import ArrayLike

from feedline._native import image as native
from feedline.image.arrays import Size, as_images, choice, for_kernels, output_size
from feedline.values.arrays import Array, in_range

_FILL_MODES = ("constant", "nearest", "reflect", "wrap")


def transform(
    images: ArrayLike,
    transforms: ArrayLike,
    interpolation: str = "nearest",
    *,
    output_shape: Size | None = None,
    fill_mode: str = "constant",
    fill_value: ArrayLike = 0,
) -> Array:
    """Warps by `[a, b, c, d, e, f, g, h]`, one for all images or one for each. Keeps the dtype.

    Output `(x, y)` is the input at `(ax + by + c, dx + ey + f) / (gx + hy + 1)`. Around the input
    lies `fill_value`: a number, or one for each channel. With a `fill_mode` of "nearest",
    "reflect" or "wrap", the input's own pixels lie there.
    """
    images = as_images(images)
    choice("interpolation", interpolation.lower(), ("nearest", "bilinear"))
    choice("fill_mode", fill_mode.lower(), _FILL_MODES)
    batch = for_kernels(images)
    if images.itemsize >= 4 and images.dtype.kind in "iu" and (batch != images).any():
        raise ValueError("Pixels are warped as float32, which cannot hold these integers")
    rows = np.asarray(transforms, np.float32)
    if rows.shape[-1:] != (8,) or rows.size not in (8, 8 * len(batch)):
        raise ValueError(f"Expected 8 numbers, or 8 for each image, not a shape of {rows.shape}")
    rows = np.ascontiguousarray(np.broadcast_to(rows.reshape(-1, 8), (len(batch), 8)))
    size = images.shape[-3:-1] if output_shape is None else output_size(output_shape)
    out = np.empty((len(batch), *size, images.shape[-1]), batch.dtype)
    fill = np.full(images.shape[-1], in_range(fill_value, batch.dtype), batch.dtype)
    surround = _FILL_MODES.index(fill_mode.lower())
    native.warp(batch, rows, interpolation.lower() == "nearest", fill, out, surround)
    return out.reshape(images.shape[:-3] + out.shape[1:]).astype(images.dtype, copy=False)


def rotate(
    images: ArrayLike,
    angles: ArrayLike,
    interpolation: str = "nearest",
    *,
    fill_value: ArrayLike = 0,
) -> Array:
    """Turns counter-clockwise about the centre, by one angle in radians or one for each image."""
    images, radians = as_images(images), np.asarray(angles, float)
    y, x = (images.shape[-3] - 1) / 2, (images.shape[-2] - 1) / 2
    cos, sin, zero = np.cos(radians), np.sin(radians), np.zeros_like(radians)
    numbers = [cos, -sin, x - x * cos + y * sin, sin, cos, y - x * sin - y * cos, zero, zero]
    return transform(images, np.stack(numbers, -1), interpolation, fill_value=fill_value)


def translate(
    images: ArrayLike,
    translations: ArrayLike,
    interpolation: str = "nearest",
    *,
    fill_value: ArrayLike = 0,
) -> Array:
    """Moves right and down by `[dx, dy]` pixels, one for all images or one for each."""
    moves = np.asarray(translations, float)
    if moves.shape[-1:] != (2,):
        raise ValueError(f"Expected [dx, dy], or that for each image, not a shape of {moves.shape}")
    numbers = np.zeros((*moves.shape[:-1], 8))
    numbers[..., [0, 4]] = 1
    numbers[..., [2, 5]] = -moves
    return transform(images, numbers, interpolation, fill_value=fill_value)
