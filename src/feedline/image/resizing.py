"""Resizing, with TensorFlow's pixel positions and kernels."""

import functools

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from feedline._native import image as native
from feedline.backports import StrEnum
from feedline.image.arrays import Size, as_images, choice, for_kernels, output_size, with_whole_rows
from feedline.image.geometry import pad_to_bounding_box
from feedline.image.normalizing import new_output, normalize
from feedline.values.arrays import Array, integers
from feedline.values.memory import recycled_empty


class ResizeMethod(StrEnum):
    """The methods of `resize`, which also takes their strings."""

    BILINEAR = "bilinear"
    NEAREST_NEIGHBOR = "nearest"
    AREA = "area"
    BICUBIC = "bicubic"
    LANCZOS3 = "lanczos3"
    LANCZOS5 = "lanczos5"
    GAUSSIAN = "gaussian"
    MITCHELLCUBIC = "mitchellcubic"


_FLOAT32 = np.dtype(np.float32)
_METHODS = tuple(method.value for method in ResizeMethod)


def resize(
    images: ArrayLike,
    size: Size,
    method: str = "bilinear",
    preserve_aspect_ratio: bool = False,
    antialias: bool = False,
    *,
    dtype: DTypeLike | None = None,
) -> Array:
    """Resizes `[..., height, width, channels]` to `size`, a height and a width.

    The result is float32 in the input's range, except that "nearest" keeps the dtype.
    A `dtype` of float16, bfloat16 or uint8 rounds it to that.
    `preserve_aspect_ratio` gives the largest image that fits in `size`. `antialias` widens the
    kernel when shrinking, as Pillow does; "nearest" and "area" ignore it.
    """
    images = as_images(images)
    choice("method", method, _METHODS)
    height, width = output_size(size)
    if preserve_aspect_ratio:
        height, width = fitted_size(images.shape[-3:-1], (height, width))
    if method == "nearest":
        batch = with_whole_rows(images)
        picked = recycled_empty((len(batch), height, width, batch.shape[3]), batch.dtype)
        places = _nearest(batch.shape[1], height), _nearest(batch.shape[2], width)
        native.pick_pixels(batch.view(np.uint8), *places, picked.view(np.uint8))
        picked = picked.reshape(images.shape[:-3] + picked.shape[1:])
        return picked if dtype is None else normalize(picked, 0, 1, dtype)
    shape = *images.shape[:-3], height, width, images.shape[-1]
    out = new_output(shape, np.float32 if dtype is None else dtype)
    native.resize(for_kernels(images), method, bool(antialias), False, *out)
    return out.batch.reshape(shape)


def fitted_size(old: Size, room: Size) -> list[int]:
    sides = np.array(old, np.float32)
    scale = (np.array(room, np.float32) / sides).min()
    return [max(round(side), 1) for side in (sides * scale).tolist()]


@functools.lru_cache(64)
def _nearest(old: int, new: int) -> Array:
    positions = (np.arange(new, dtype=np.float32) + 0.5) * (np.float32(old) / np.float32(new))
    indices: Array = np.minimum(positions.astype(np.int64), old - 1)
    return indices


def resize_with_pad(
    image: ArrayLike,
    target_height: int,
    target_width: int,
    method: str = "bilinear",
    antialias: bool = False,
) -> Array:
    """Resizes to fit the target without distortion, and pads the rest evenly with zeros."""
    image = as_images(image)
    target = np.array(output_size((target_height, target_width)), np.float32)
    old = np.array(image.shape[-3:-1], np.float32)
    fitted = old / (old / target).max()
    top, left = np.maximum((target - fitted) / 2, 0).astype(int)
    resized = resize(image, np.maximum(fitted, 1).astype(int), method, antialias=antialias)
    return pad_to_bounding_box(resized, top, left, target_height, target_width)


def crop_and_resize(
    image: ArrayLike,
    boxes: ArrayLike,
    box_indices: ArrayLike,
    crop_size: Size,
    method: str = "bilinear",
    extrapolation_value: float = 0.0,
) -> Array:
    """Cuts `boxes[i]` from `image[box_indices[i]]`, as float32 `[boxes, *crop_size, channels]`.

    A box is `[top, left, bottom, right]`, from 0 at the first pixel to 1 at the last. It may be
    flipped, or reach outside, where it finds `extrapolation_value`.
    """
    images = as_images(image)
    choice("method", method, ("bilinear", "nearest"))
    if images.ndim != 4:
        raise ValueError(f"Expected a batch of [images, height, width, channels]: {images.shape}")
    corners = np.ascontiguousarray(boxes, np.float32)
    indices = np.ascontiguousarray(integers(box_indices, "box_indices", np.int64))
    if indices.ndim != 1 or (corners.shape != (len(indices), 4) and corners.size + indices.size):
        raise ValueError(
            f"Expected boxes of [n, 4] and box_indices of [n], not {corners.shape} and "
            f"{indices.shape}"
        )
    if not np.isfinite(corners).all():
        raise ValueError("boxes must be finite")
    if ((indices < 0) | (indices >= len(images))).any():
        raise ValueError(f"box_indices must be from 0 to {len(images) - 1}, not {indices}")
    out = recycled_empty((len(indices), *output_size(crop_size), images.shape[3]), _FLOAT32)
    nearest, outside = method == "nearest", float(extrapolation_value)
    native.crop_and_resize(
        for_kernels(images), corners.reshape(-1, 4), indices, nearest, outside, out
    )
    return out
