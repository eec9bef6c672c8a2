"""Edges of images, and how alike two images are."""

from typing import Any

import numpy as np

from feedline.image import measures
from feedline.tf.core import dtypes
from feedline.tf.core.api import api
from feedline.tf.core.conversion import require_kind, static
from feedline.tf.core.op import Op
from feedline.tf.core.shapes import broadcast
from feedline.tf.core.value import Value
from feedline.tf.image.arguments import as_images, by_images, image_op, of_known_rank, real


def _comparison(name: str, function: Any) -> Op:
    def shape(a: Value, b: Value, max_val: Value, **settings: Any) -> Any:
        *batch, height, width, _ = broadcast(a.dims, b.dims)
        if not settings.get("return_index_map"):
            return batch
        return batch + [side and side - settings["filter_size"] + 1 for side in (height, width)]

    def each(a: Any, b: Any, max_val: Any, **settings: Any) -> Any:
        return function(a, b, max_val, **settings) if np.ndim(a) == np.ndim(b) else None

    return Op(name, function, shape=shape, dtype=dtypes.float32, batch=by_images(2, function=each))


_GRADIENTS = image_op("image_gradients", measures.image_gradients, spec=lambda x: (x.spec, x.spec))
_VARIATION = image_op("total_variation", measures.total_variation, shape=lambda x: x.dims[:-3])
_SOBEL = image_op("sobel_edges", measures.sobel_edges, shape=lambda x: (*x.dims, 2))
_PSNR = _comparison("psnr", measures.psnr)
_SSIM = _comparison("ssim", measures.ssim)


@api
def image_gradients(image: Any) -> Any:
    return _GRADIENTS(of_known_rank(image, 4))


@api
def total_variation(images: Any) -> Any:
    return _VARIATION(as_images(images))


@api
def sobel_edges(image: Any) -> Any:
    require_kind(image := of_known_rank(image, 4), "f", "sobel_edges")
    return _SOBEL(image)


@api
def psnr(a: Any, b: Any, max_val: Any) -> Any:
    return _PSNR(as_images(a, None), as_images(b, None), real(max_val, "max_val"))


@api
def ssim(
    img1: Any,
    img2: Any,
    max_val: Any,
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
    return_index_map: bool = False,
) -> Any:
    return _SSIM(
        as_images(img1, None),
        as_images(img2, None),
        real(max_val, "max_val"),
        filter_size=static(filter_size, "filter_size"),
        filter_sigma=static(filter_sigma, "filter_sigma"),
        k1=static(k1, "k1"),
        k2=static(k2, "k2"),
        return_index_map=bool(return_index_map),
    )
