"""Edges of images, and how alike two images are."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from feedline.image.arrays import as_images
from feedline.io.codecs import convert_image_dtype
from feedline.values.arrays import Array


def image_gradients(image: ArrayLike) -> tuple[Array, Array]:
    """The step to the next pixel down, and to the right. The last row or column is zero."""
    image = as_images(image)
    down, right = np.zeros((2, *image.shape), image.dtype)
    down[..., :-1, :, :], right[..., :-1, :] = np.diff(image, axis=-3), np.diff(image, axis=-2)
    return down, right


def total_variation(images: ArrayLike) -> Array:
    """For each image, the sum of the sizes of its `image_gradients`."""
    down, right = image_gradients(images)
    return np.asarray((abs(down) + abs(right)).sum((-3, -2, -1), down.dtype))


def sobel_edges(image: ArrayLike) -> Array:
    """Sobel's vertical and horizontal gradients, along a new last axis. Borders are mirrored."""
    image = as_images(image)
    padded = np.pad(image, [(0, 0)] * (image.ndim - 3) + [(1, 1), (1, 1), (0, 0)], "reflect")
    step, blur = np.array([[-1, 0, 1], [1, 2, 1]], image.dtype)
    return np.stack([_filtered(padded, step, blur), _filtered(padded, blur, step)], -1)


def psnr(a: ArrayLike, b: ArrayLike, max_val: float) -> Array:
    """The peak signal-to-noise ratio of each pair of images, in decibels."""
    a, b, peak = _comparable(a, b, max_val)
    error = np.square(a - b, order="C").mean((-3, -2, -1))
    with np.errstate(divide="ignore"):
        return np.asarray(10 * np.log10(peak**2 / np.float64(error)), np.float32)


def ssim(
    img1: ArrayLike,
    img2: ArrayLike,
    max_val: float,
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
    return_index_map: bool = False,
) -> Array:
    """The structural similarity (Wang et al., 2004) of each pair of images, or of each window."""
    x, y, peak = _comparable(img1, img2, max_val)
    if not 0 < filter_size <= min(x.shape[-3:-1]):
        raise ValueError(f"A filter of {filter_size} pixels does not fit in {x.shape[-3:-1]}")
    bell = np.exp(-0.5 * ((np.arange(filter_size) - (filter_size - 1) / 2) / filter_sigma) ** 2)
    bell = (bell / bell.sum()).astype(np.float32)
    mean_x, mean_y, products, squares = (
        _filtered(each, bell, bell) for each in (x, y, 2 * x * y, x * x + y * y)
    )
    shared, own = 2 * mean_x * mean_y, mean_x * mean_x + mean_y * mean_y
    c1, c2 = (k1 * peak) ** 2, (k2 * peak) ** 2
    index = (shared + c1) / (own + c1) * (products - shared + c2) / (squares - own + c2)
    return np.asarray(np.ascontiguousarray(index).mean(-1 if return_index_map else (-3, -2, -1)))


def _comparable(a: ArrayLike, b: ArrayLike, max_val: float) -> tuple[Array, Array, float]:
    a, b = as_images(a), as_images(b)
    if a.shape[-3:] != b.shape[-3:]:
        raise ValueError(f"Cannot compare images of {a.shape[-3:]} and {b.shape[-3:]}")
    peak = convert_image_dtype(np.array([max_val]).astype(a.dtype), np.float32)
    return convert_image_dtype(a, np.float32), convert_image_dtype(b, np.float32), peak.item()


def _filtered(images: Array, down: Array, across: Array) -> Array:
    """The weighted sum over each window that lies wholly inside."""
    height, width = images.shape[-3] - len(down) + 1, images.shape[-2] - len(across) + 1
    rows: Any = sum(weight * images[..., y : y + height, :, :] for y, weight in enumerate(down))
    return np.asarray(sum(weight * rows[..., x : x + width, :] for x, weight in enumerate(across)))
