"""Many windows of images at once."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from feedline.image.arrays import Size, as_images, choice, output_size
from feedline.values.arrays import Array


def windows(values: Array, starts: Array, size: Sequence[int]) -> Array:
    """From each `values[i]`, the window of `size` whose first index is `starts[i]`."""
    every = sliding_window_view(values, tuple(size), tuple(range(1, values.ndim)))
    return np.ascontiguousarray(every[(np.arange(len(values)), *starts.T)])


def patch_count(length: int, size: int, stride: int, rate: int, padding: str) -> int:
    reach = 1 if padding == "SAME" else (size - 1) * rate + 1
    if length - reach + stride < 0:
        raise ValueError(f"A patch of {reach} pixels does not fit in {length}")
    return (length - reach + stride) // stride


def extract_patches(
    images: ArrayLike, sizes: Size, strides: Size, rates: Size = (1, 1), padding: str = "VALID"
) -> Array:
    """`[..., rows, columns, values of a patch]`. Each argument is for the height and the width.

    A patch takes every `rates`-th pixel. "SAME" pads with zeros, so that each stride has a patch.
    """
    images = as_images(images)
    choice("padding", padding, ("VALID", "SAME"))
    counts, pads, reaches = [], [], []
    settings = map(output_size, (sizes, strides, rates))
    for length, size, stride, rate in zip(images.shape[-3:-1], *settings, strict=True):
        counts.append(patch_count(length, size, stride, rate, padding))
        reaches.append((size - 1) * rate + 1)
        lacking = max((counts[-1] - 1) * stride + reaches[-1] - length, 0)
        pads.append((lacking // 2, lacking - lacking // 2))
    shape = *images.shape[:-3], *counts, sizes[0] * sizes[1] * images.shape[-1]
    if 0 in counts:
        return np.empty(shape, images.dtype)
    if any(map(any, pads)):
        images = np.pad(images, [(0, 0)] * (images.ndim - 3) + pads + [(0, 0)])
    every = sliding_window_view(images, tuple(reaches), (-3, -2))
    taken = every[..., :: strides[0], :: strides[1], :, :: rates[0], :: rates[1]]
    return np.moveaxis(taken, -3, -1).copy().reshape(shape)
