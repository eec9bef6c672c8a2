"""How the image functions take their arguments."""

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from feedline.io.codecs.checks import check_pixels
from feedline.values.arrays import Array, copy_of_pixels, integers

Size: TypeAlias = Sequence[int] | Array


def as_images(images: ArrayLike) -> Array:
    """One image, or a batch with any number of leading dimensions."""
    array = np.asarray(images)
    if array.ndim < 3 or not _has_numbers(array) or 0 in array.shape[-3:]:
        hint = "; for one channel, pass image[..., None]" if array.ndim == 2 else ""
        raise ValueError(
            "Expected numbers in a shape of [..., height, width, channels], none of them zero, "
            f"not {array.dtype} in {array.shape}{hint}"
        )
    return array


def _has_numbers(array: Array) -> bool:
    return array.dtype.kind in "biuf" or array.dtype.name == "bfloat16"


def with_channels(image: ArrayLike, channels: int) -> Array:
    image = np.asarray(image)
    if image.shape[-1:] != (channels,):
        raise ValueError(f"Expected a shape of [..., {channels}], not {image.shape}")
    return image


def for_kernels(images: Array) -> Array:
    """A batch of rank 4, of uint8 or float32, in which each row is contiguous."""
    if images.dtype != np.uint8:
        images = images.astype(np.float32, copy=False)
    return with_whole_rows(images)


def with_whole_rows(images: Array) -> Array:
    """As `for_kernels`, but of any dtype."""
    item, flags = images.itemsize, images.flags
    if not flags.c_contiguous and images.strides[-2:] != (images.shape[-1] * item, item):
        images = copy_of_pixels(images)
    return (images if flags.aligned else images.copy()).reshape(-1, *images.shape[-3:])


def for_each_image(name: str, value: Any, batch: tuple[int, ...], kind: type) -> Any:
    """One bool, int or float for a whole batch, or a flat list with one for each of its images."""
    if type(value) is kind:
        return value
    values = integers(value, name, np.int64) if kind is int else np.asarray(value, kind)
    if not values.ndim:
        return values.item()
    try:
        return np.broadcast_to(values, batch).ravel().tolist()
    except ValueError:
        raise ValueError(
            f"{name} must be one value, or one for each image of a batch of {batch}, "
            f"not of shape {values.shape}"
        ) from None


def output_size(size: Size) -> tuple[int, int]:
    if len(size) != 2:
        raise ValueError(f"A size is [height, width], not {size}")
    height, width = operator.index(size[0]), operator.index(size[1])
    if height <= 0 or width <= 0:
        raise ValueError(f"A height and width must be positive, not {height} x {width}")
    check_pixels(height, width, error=ValueError)
    return height, width


def choice(name: str, value: Any, allowed: Sequence[str]) -> None:
    if value not in allowed:
        raise ValueError(f"{name} must be one of {', '.join(allowed)}; not {value!r}")
