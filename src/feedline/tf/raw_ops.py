"""The ops that input code reaches only through `tf.raw_ops`. They take keywords alone."""

from typing import Any

import numpy as np

from feedline.image.warping import transform
from feedline.tf.core.api import api
from feedline.tf.core.blocks import elementwise
from feedline.tf.core.conversion import convert_to_tensor, require_kind, static
from feedline.tf.core.dtypes import float32, int32
from feedline.tf.core.op import Op, known_sizes
from feedline.tf.image.arguments import by_images, of_known_rank, real, with_size
from feedline.tf.image.resizing import as_size
from feedline.values.buckets import bucketize

__all__ = ["Bucketize", "ImageProjectiveTransformV2", "ImageProjectiveTransformV3"]

_BUCKETIZE = Op("Bucketize", bucketize, dtype=int32, batch=elementwise)


@api
def Bucketize(*, input: Any, boundaries: Any) -> Any:
    require_kind(values := convert_to_tensor(input), "if", "Bucketize")
    return _BUCKETIZE(values, boundaries=static(boundaries, "boundaries"))


def _warp(images: Any, transforms: Any, size: Any, fill: Any, **settings: Any) -> Any:
    """It also takes a leading axis of rows, on the images and on the transforms."""
    if transforms.ndim != images.ndim - 2 or transforms.shape[-1] != 8:
        raise ValueError(f"transforms must have the shape [1 or images, 8], not {transforms.shape}")
    each = np.broadcast_to(transforms, (*images.shape[:-3], 8))
    fill = fill.astype(images.dtype)
    return transform(images, each, output_shape=size.tolist(), fill_value=fill, **settings)


_WARP = Op(
    "ImageProjectiveTransform",
    _warp,
    shape=lambda images, transforms, size, fill, **_: with_size(images, known_sizes(size)),
    batch=by_images(2),
)


@api
def ImageProjectiveTransformV3(
    *,
    images: Any,
    transforms: Any,
    output_shape: Any,
    fill_value: Any,
    interpolation: str,
    fill_mode: str = "CONSTANT",
) -> Any:
    return _WARP(
        of_known_rank(images, 4),
        convert_to_tensor(transforms, float32),
        as_size(output_shape, "output_shape"),
        real(fill_value, "fill_value"),
        interpolation=interpolation,
        fill_mode=fill_mode,
    )


@api
def ImageProjectiveTransformV2(
    *,
    images: Any,
    transforms: Any,
    output_shape: Any,
    interpolation: str,
    fill_mode: str = "CONSTANT",
) -> Any:
    return ImageProjectiveTransformV3(
        images=images,
        transforms=transforms,
        output_shape=output_shape,
        fill_value=0,
        interpolation=interpolation,
        fill_mode=fill_mode,
    )
