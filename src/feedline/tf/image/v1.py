"""The resizing of `tf.compat.v1.image`, which puts pixels elsewhere than that of `tf.image`."""

from typing import Any

from feedline.image.corner_resizing import resize_from_corner
from feedline.image.resizing import fitted_size
from feedline.tf import image as current
from feedline.tf.core.api import Public, api, unsupported
from feedline.tf.image.arguments import as_images, image_op
from feedline.tf.image.resizing import as_size, resized_shape, resized_type

__all__ = [
    "ResizeMethod",
    "resize",
    "resize_area",
    "resize_bicubic",
    "resize_bilinear",
    "resize_images",
    "resize_nearest_neighbor",
]


class ResizeMethod:
    BILINEAR, NEAREST_NEIGHBOR, BICUBIC, AREA = range(4)


_METHODS = dict(enumerate(["bilinear", "nearest", "bicubic", "area"]))


def _resize(images: Any, size: Any, preserve_aspect_ratio: bool, **settings: Any) -> Any:
    size = fitted_size(images.shape[-3:-1], size) if preserve_aspect_ratio else size
    return resize_from_corner(images, size, **settings)


_RESIZE = image_op("resize from the corner", _resize, shape=resized_shape, dtype=resized_type)


def _resized(images: Any, size: Any, method: str, aligned: bool, preserve: bool = False) -> Any:
    if method == "area":
        unsupported("compat.v1.image.resize_area", align_corners=aligned)
        return current.resize(images, size, method, preserve)
    settings = {"method": method, "align_corners": bool(aligned), "preserve_aspect_ratio": preserve}
    return _RESIZE(as_images(images), as_size(size), **settings)


@api
def resize(
    images: Any,
    size: Any,
    method: Any = ResizeMethod.BILINEAR,
    align_corners: bool = False,
    preserve_aspect_ratio: bool = False,
) -> Any:
    images, method = as_images(images), _METHODS.get(method, method)
    if method not in _METHODS.values():
        raise ValueError(f"method must be one of {', '.join(_METHODS.values())}; not {method!r}")
    resized = _resized(images, size, method, align_corners, bool(preserve_aspect_ratio))
    # An image that is known to have the size already keeps its dtype.
    sides = images.shape[-3:-1]
    return images if sides.is_fully_defined() and sides == resized.shape[-3:-1] else resized


def _by(method: str) -> Public:
    def resize_by(
        images: Any,
        size: Any,
        align_corners: bool = False,
        name: str | None = None,
        half_pixel_centers: bool = False,
    ) -> Any:
        if align_corners and half_pixel_centers:
            raise ValueError("align_corners and half_pixel_centers cannot both be true")
        if half_pixel_centers:
            return current.resize(images, size, method)
        return _resized(images, size, method, align_corners)

    return api(resize_by)


resize_bilinear, resize_nearest_neighbor, resize_bicubic, resize_area = map(_by, _METHODS.values())
resize_images = resize
