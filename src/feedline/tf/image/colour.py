"""Changes of colour, of colour space and of dtype."""

from collections.abc import Callable
from typing import Any

from feedline.image import colour, colour_spaces
from feedline.io import codecs
from feedline.tf.core import dtypes
from feedline.tf.core.api import Public, api
from feedline.tf.core.blocks import elementwise
from feedline.tf.core.conversion import convert_to_tensor, require_kind
from feedline.tf.core.op import Op, broadcast_shape
from feedline.tf.core.tensor import Tensor
from feedline.tf.image.arguments import as_images, by_images, image_op, integer, real
from feedline.tf.math.casting import cast

_CONVERT = Op(
    "convert_image_dtype",
    lambda image, dtype, saturate: codecs.convert_image_dtype(image, dtype.storage, saturate),
    dtype=lambda image, dtype, saturate: dtype,
    batch=elementwise,
)
_BRIGHTNESS = Op(
    "adjust_brightness", colour.adjust_brightness, shape=broadcast_shape, batch=elementwise
)
_CONTRAST = Op("AdjustContrast", colour.adjust_contrast, batch=by_images(None))
_SATURATION = Op("AdjustSaturation", colour.adjust_saturation, batch=by_images(None, 1))
_HUE = Op("AdjustHue", colour.adjust_hue, batch=by_images(None, 1))
_GAMMA = image_op("adjust_gamma", colour.adjust_gamma, 0)
_JPEG_QUALITY = image_op("adjust_jpeg_quality", colour.adjust_jpeg_quality, batch=None)
_STANDARDIZE = image_op(
    "per_image_standardization", colour.per_image_standardization, dtype=dtypes.float32
)


@api
def convert_image_dtype(image: Any, dtype: Any, saturate: bool = False) -> Any:
    """A float out of range is clipped even without `saturate`, where TensorFlow overflows."""
    image, dtype = convert_to_tensor(image), dtypes.as_dtype(dtype)
    require_kind(image, "iuf", "convert_image_dtype")
    if not (dtype.is_floating or dtype.is_integer):
        raise TypeError(f"an image cannot have the type {dtype.name}")
    if image.dtype is dtype or (image.dtype.is_floating and dtype.is_floating):
        return cast(image, dtype)
    if dtype is dtypes.bfloat16:
        return cast(image, dtype) * (1 / image.dtype.max)
    return _CONVERT(_widened(image), dtype=dtype, saturate=bool(saturate))


def _widened(image: Tensor) -> Any:
    return cast(image, dtypes.float32) if image.dtype is dtypes.bfloat16 else image


def _changed(op: Op, image: Any, *amounts: Any, **settings: Any) -> Any:
    require_kind(image := convert_to_tensor(image), "iuf", op.name)
    return cast(op(_widened(image), *amounts, **settings), image.dtype)


def _with_channels(images: Any, channels: int) -> Tensor:
    tensor = convert_to_tensor(images)
    if tensor.shape.rank == 0 or (tensor.shape.rank and tensor.dims[-1] not in (None, channels)):
        raise ValueError(f"the last dimension must be {channels}, but the shape is {tensor.shape}")
    return tensor


def _conversion(function: Callable[..., Any], kinds: str, old: int = 3, new: int = 3) -> Public:
    op = image_op(name := function.__name__, function, 1, shape=lambda x: (*x.dims[:-1], new))

    def convert(images: Any) -> Any:
        require_kind(images := _with_channels(images, old), kinds, name)
        return _changed(op, images)

    convert.__name__ = convert.__qualname__ = name
    return api(convert)


rgb_to_grayscale = _conversion(colour.rgb_to_grayscale, "iuf", new=1)
grayscale_to_rgb = _conversion(colour.grayscale_to_rgb, "iuf", old=1)
rgb_to_hsv = _conversion(colour_spaces.rgb_to_hsv, "f")
hsv_to_rgb = _conversion(colour_spaces.hsv_to_rgb, "f")
rgb_to_yuv = _conversion(colour_spaces.rgb_to_yuv, "f")
yuv_to_rgb = _conversion(colour_spaces.yuv_to_rgb, "f")
rgb_to_yiq = _conversion(colour_spaces.rgb_to_yiq, "f")
yiq_to_rgb = _conversion(colour_spaces.yiq_to_rgb, "f")


@api
def adjust_brightness(image: Any, delta: Any) -> Any:
    return _changed(_BRIGHTNESS, image, cast(delta, dtypes.float32))


@api
def adjust_contrast(images: Any, contrast_factor: Any) -> Any:
    return _changed(_CONTRAST, as_images(images, None), real(contrast_factor, "contrast_factor"))


@api
def adjust_saturation(image: Any, saturation_factor: Any) -> Any:
    factor = real(saturation_factor, "saturation_factor")
    return _changed(_SATURATION, _with_channels(image, 3), factor)


@api
def adjust_hue(image: Any, delta: Any) -> Any:
    return _changed(_HUE, _with_channels(image, 3), real(delta, "delta"))


@api
def adjust_gamma(image: Any, gamma: Any = 1, gain: Any = 1) -> Any:
    return _changed(_GAMMA, image, real(gamma, "gamma"), real(gain, "gain"))


@api
def adjust_jpeg_quality(image: Any, jpeg_quality: Any, dct_method: str = "") -> Any:
    quality = integer(jpeg_quality, "jpeg_quality")
    return _changed(_JPEG_QUALITY, as_images(image, [3]), quality, dct_method=dct_method)


@api
def per_image_standardization(image: Any) -> Any:
    return _STANDARDIZE(as_images(image, None))
