"""Resizing."""

from typing import Any

import numpy as np

from feedline.image import resizing
from feedline.image.arrays import choice
from feedline.tf.core import dtypes
from feedline.tf.core.api import api
from feedline.tf.core.conversion import as_integers, convert_to_tensor, require_kind, static
from feedline.tf.core.op import Op, known_sizes
from feedline.tf.core.value import Value
from feedline.tf.image.arguments import (
    as_images,
    by_images,
    image_op,
    integer,
    of_known_rank,
    sized_by_last_two,
    with_size,
)
from feedline.tf.random.streams import with_shape


class ResizeMethod:
    """Plain strings, as in TensorFlow."""

    BILINEAR = "bilinear"
    NEAREST_NEIGHBOR = "nearest"
    BICUBIC = "bicubic"
    AREA = "area"
    LANCZOS3 = "lanczos3"
    LANCZOS5 = "lanczos5"
    GAUSSIAN = "gaussian"
    MITCHELLCUBIC = "mitchellcubic"


def resized_type(images: Value, *_: Value, method: str, **__: Any) -> dtypes.DType:
    return images.dtype if method == "nearest" else dtypes.float32


def resized_shape(images: Value, size: Value, preserve_aspect_ratio: bool, **_: Any) -> Any:
    new: Any = known_sizes(size)
    if preserve_aspect_ratio:
        old: Any = images.dims[-3:-1]
        new = resizing.fitted_size(old, new) if all(old + new) else (None, None)
    return with_size(images, new)


def _crop_and_resize_each(images: Any, boxes: Any, indices: Any, size: Any, **settings: Any) -> Any:
    count, each, *image = images.shape
    if indices.ndim != 2 or boxes.shape != (*indices.shape, 4):
        return None
    if ((indices < 0) | (indices >= each)).any():
        return None
    places = (indices + each * np.arange(count)[:, None]).ravel()
    flat = images.reshape(count * each, *image)
    crops = resizing.crop_and_resize(flat, boxes.reshape(-1, 4), places, size, **settings)
    return crops.reshape(*indices.shape, *crops.shape[1:])


def _crops_shape(image: Value, boxes: Value, indices: Value, size: Value, **_: Any) -> Any:
    counts = [each.shape[0] for each in (boxes, indices) if each.shape.rank]
    count = next((each for each in counts if each is not None), None)
    return count, *with_size(image, known_sizes(size))[1:]


_RESIZE = image_op("resize", resizing.resize, shape=resized_shape, dtype=resized_type)
_RESIZE_WITH_PAD = image_op(
    "resize_with_pad", resizing.resize_with_pad, shape=sized_by_last_two, dtype=resized_type
)
_CROP_AND_RESIZE = Op(
    "CropAndResize",
    resizing.crop_and_resize,
    shape=_crops_shape,
    dtype=dtypes.float32,
    batch=by_images(3, function=_crop_and_resize_each),
)


def _method(method: Any) -> str:
    choice("method", method, [each.value for each in resizing.ResizeMethod])
    return str(method)


def as_size(size: Any, role: str = "size") -> Any:
    return with_shape(as_integers(size, role), [2], role)


@api
def resize(
    images: Any,
    size: Any,
    method: str = ResizeMethod.BILINEAR,
    preserve_aspect_ratio: bool = False,
    antialias: bool = False,
) -> Any:
    require_kind(images := as_images(images), "iuf", "resize")
    return _RESIZE(
        images,
        as_size(size),
        method=_method(method),
        preserve_aspect_ratio=bool(preserve_aspect_ratio),
        antialias=bool(antialias),
    )


@api
def resize_with_pad(
    image: Any,
    target_height: Any,
    target_width: Any,
    method: str = ResizeMethod.BILINEAR,
    antialias: bool = False,
) -> Any:
    size = integer(target_height, "target_height"), integer(target_width, "target_width")
    return _RESIZE_WITH_PAD(
        of_known_rank(image), *size, method=_method(method), antialias=bool(antialias)
    )


@api
def crop_and_resize(
    image: Any,
    boxes: Any,
    box_indices: Any,
    crop_size: Any,
    method: str = "bilinear",
    extrapolation_value: float = 0.0,
) -> Any:
    choice("method", method, ("bilinear", "nearest"))
    return _CROP_AND_RESIZE(
        of_known_rank(image, 4),
        convert_to_tensor(boxes, dtypes.float32),
        as_integers(box_indices, "box_indices"),
        as_size(crop_size, "crop_size"),
        method=method,
        extrapolation_value=float(static(extrapolation_value, "extrapolation_value")),
    )
