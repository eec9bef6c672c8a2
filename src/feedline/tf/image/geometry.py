"""Crops, padding, flips and quarter turns."""

from typing import Any

import numpy as np

from feedline.image import geometry, patches
from feedline.tf.core import dtypes
from feedline.tf.core.api import api, unsupported
from feedline.tf.core.blocks import first_of
from feedline.tf.core.conversion import as_integers, convert_to_tensor, static
from feedline.tf.core.op import Op, known_sizes
from feedline.tf.core.value import Value
from feedline.tf.image.arguments import (
    as_images,
    by_images,
    image_op,
    integer,
    of_known_rank,
    real,
    sized_by_last_two,
    with_size,
)
from feedline.tf.random.streams import with_shape


def _crop_each(images: Any, tops: Any, lefts: Any, heights: Any, widths: Any) -> Any:
    """The rows have their own offsets, and one size."""
    size = np.array([*images.shape[1:-3], heights[0], widths[0], images.shape[-1]])
    starts = np.zeros((len(images), len(size)), int)
    starts[:, -3], starts[:, -2] = tops, lefts
    is_even = (heights == heights[0]).all() and (widths == widths[0]).all()
    fits = starts.min() >= 0 and size.min() > 0 and (starts + size <= images.shape[1:]).all()
    return patches.windows(images, starts, size.tolist()) if is_even and fits else None


def _central_shape(image: Value, fraction: Value) -> Any:
    sides = [
        None if side is None or fraction.data is None
        else side - 2 * geometry.margin(side, float(fraction.data))
        for side in image.dims[-3:-1]
    ]  # fmt: skip
    return with_size(image, sides)


def _turned_shape(image: Value, k: Value) -> Any:
    (turns,), (height, width) = known_sizes(k), image.dims[-3:-1]
    if turns is None and height != width:
        return with_size(image, (None, None))
    return with_size(image, (width, height) if turns and turns % 2 else (height, width))


def _turn_each(images: Any, turns: Any) -> Any:
    if images.shape[-3] != images.shape[-2]:
        return None
    out = np.empty(images.shape, images.dtype)
    for k in range(4):
        out[turns % 4 == k] = geometry.rot90(images[turns % 4 == k], k)
    return out


def _patches_shape(images: Value, sizes: Any, strides: Any, rates: Any, padding: str) -> Any:
    count, height, width, channels = images.dims
    sides = [
        None if side is None else patches.patch_count(side, size, stride, rate, padding)
        for side, size, stride, rate in zip((height, width), sizes, strides, rates, strict=True)
    ]
    return count, *sides, channels and channels * sizes[0] * sizes[1]


def _glimpses(
    images: Any, size: Any, offsets: Any, centered: bool, normalized: bool, noise: str
) -> Any:
    if offsets.shape != (len(images), 2):
        raise ValueError(f"offsets must have the shape [{len(images)}, 2], not {offsets.shape}")
    extent = np.array(images.shape[1:3], np.float32)
    corners = offsets * extent if normalized else offsets
    if centered and normalized:
        corners = corners / 2 + extent / 2 - size.astype(np.float32) / 2
    elif centered:
        corners = corners + extent / 2
    corners = np.clip(corners, -size, extent).astype(int)
    is_inside = ((corners >= 0) & (corners + size <= extent)).all()
    unsupported("image.extract_glimpse", noise=noise != "zero" and not is_inside)
    padded = np.pad(images, [(0, 0), (size[0],) * 2, (size[1],) * 2, (0, 0)])
    starts = np.pad(corners + size, [(0, 0), (0, 1)])
    return patches.windows(padded, starts, [*size, images.shape[3]])


_CROP = image_op(
    "crop_to_bounding_box",
    geometry.crop_to_bounding_box,
    shape=sized_by_last_two,
    batch=first_of(by_images(), by_images(None, function=_crop_each)),
)
_PAD = image_op("pad_to_bounding_box", geometry.pad_to_bounding_box, shape=sized_by_last_two)
_CROP_OR_PAD = image_op(
    "resize_with_crop_or_pad", geometry.resize_with_crop_or_pad, shape=sized_by_last_two
)
_CENTRAL = image_op("central_crop", geometry.central_crop, shape=_central_shape)
_FLIP_LEFT_RIGHT = image_op("flip_left_right", geometry.flip_left_right)
_FLIP_UP_DOWN = image_op("flip_up_down", geometry.flip_up_down)
_ROT90 = image_op(
    "rot90",
    geometry.rot90,
    shape=_turned_shape,
    batch=first_of(by_images(), by_images(None, function=_turn_each)),
)
_TRANSPOSE = image_op(
    "transpose_image", geometry.transpose, shape=lambda x: with_size(x, x.dims[-2:-4:-1])
)
_PATCHES = image_op("ExtractImagePatches", patches.extract_patches, shape=_patches_shape)
_GLIMPSES = Op(
    "ExtractGlimpse",
    _glimpses,
    shape=lambda images, size, offsets, **_: with_size(images, known_sizes(size)),
)


def _box(*numbers: Any) -> list[Any]:
    roles = "offset_height", "offset_width", "target_height", "target_width"
    return list(map(integer, numbers, roles[-len(numbers) :]))


@api
def crop_to_bounding_box(
    image: Any, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Any:
    box = _box(offset_height, offset_width, target_height, target_width)
    return _CROP(of_known_rank(image), *box)


@api
def pad_to_bounding_box(
    image: Any, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Any:
    box = _box(offset_height, offset_width, target_height, target_width)
    return _PAD(of_known_rank(image), *box)


@api
def resize_with_crop_or_pad(image: Any, target_height: Any, target_width: Any) -> Any:
    return _CROP_OR_PAD(of_known_rank(image), *_box(target_height, target_width))


@api
def central_crop(image: Any, central_fraction: Any) -> Any:
    return _CENTRAL(as_images(image), real(central_fraction, "central_fraction", dtypes.float64))


@api
def flip_left_right(image: Any) -> Any:
    return _FLIP_LEFT_RIGHT(as_images(image))


@api
def flip_up_down(image: Any) -> Any:
    return _FLIP_UP_DOWN(as_images(image))


@api
def rot90(image: Any, k: Any = 1) -> Any:
    return _ROT90(as_images(image), integer(k, "k"))


@api
def transpose(image: Any) -> Any:
    return _TRANSPOSE(as_images(image))


@api
def extract_patches(images: Any, sizes: Any, strides: Any, rates: Any, padding: str) -> Any:
    settings = {}
    for role, given in {"sizes": sizes, "strides": strides, "rates": rates}.items():
        numbers = static(given, role)
        if len(numbers) != 4 or numbers[::3] != [1, 1] or min(numbers) < 1:
            raise ValueError(f"{role} must be [1, rows, columns, 1], not {numbers}")
        settings[role] = tuple(numbers[1:3])
    return _PATCHES(of_known_rank(images, 4), padding=padding, **settings)


@api
def extract_glimpse(
    input: Any,
    size: Any,
    offsets: Any,
    centered: bool = True,
    normalized: bool = True,
    noise: str = "uniform",
) -> Any:
    """A glimpse may reach outside its image only if `noise` is "zero"."""
    return _GLIMPSES(
        of_known_rank(convert_to_tensor(input, dtypes.float32), 4),
        with_shape(as_integers(size, "size"), [2], "size"),
        convert_to_tensor(offsets, dtypes.float32),
        centered=centered,
        normalized=normalized,
        noise=noise,
    )
