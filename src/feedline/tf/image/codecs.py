"""Images to and from strings, for both `tf.image` and `tf.io`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.errors import ParseError
from feedline.io import codecs
from feedline.io.codecs.checks import one_string
from feedline.io.codecs.headers import JPEG_START, format_of
from feedline.tf.core import dtypes
from feedline.tf.core.api import api
from feedline.tf.core.blocks import LARGE_ROW_BYTES, as_stacked, elementwise
from feedline.tf.core.conversion import DTypeError, as_integers, convert_to_tensor, static
from feedline.tf.core.dtypes import DType, as_dtype
from feedline.tf.core.op import Op
from feedline.tf.core.value import Value
from feedline.tf.image.colour import convert_image_dtype

__all__ = [
    "decode_and_crop_jpeg",
    "decode_bmp",
    "decode_gif",
    "decode_image",
    "decode_jpeg",
    "decode_png",
    "decode_webp",
    "encode_jpeg",
    "encode_png",
    "extract_jpeg_shape",
    "is_jpeg",
]

_JPEG_DEFAULTS = {
    "ratio": 1,
    "fancy_upscaling": True,
    "try_recover_truncated": False,
    "acceptable_fraction": 1,
    "dct_method": "",
}


def _file(contents: Any) -> bytes:
    if contents.ndim:
        raise ValueError(f"contents must be one string, not a tensor of shape {contents.shape}")
    return one_string(contents.item())


def _one_file(contents: Any) -> Any:
    tensor = convert_to_tensor(contents, dtypes.string)
    if tensor.shape.rank:
        raise ValueError(f"contents must be one string, not a tensor of shape {tensor.shape}")
    return tensor


def _small_and_alike(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    """Decodes small images of one size straight into one array."""
    strings = as_stacked(inputs[0], count)
    if strings is None or strings.ndim != 1 or attributes.get("settings"):
        return None
    files, channels, dtype = strings.tolist(), attributes["channels"], attributes["dtype"].storage
    try:
        format, height, width, stored, _ = first = codecs.image_info(files[0])
        shape = height, width, channels or stored
        if height * width * shape[2] * dtype.itemsize >= LARGE_ROW_BYTES:
            return None
        if format not in ("jpeg", "png") or any(codecs.image_info(f) != first for f in files):
            return None
        return codecs.decode_images(strings, shape, dtype)
    except ParseError:
        return None


def _picture(*_: Value, channels: int, **__: Any) -> Any:
    return None, None, channels or None


def _declared(*_: Value, dtype: DType, **__: Any) -> DType:
    return dtype


def _decode_as(contents: Any, format: str, channels: int, dtype: DType) -> Any:
    found = format_of(file := _file(contents))
    if format == "gif" and found in ("jpeg", "png"):
        return codecs.decode_image(file, channels)[None]
    if found != format:
        raise ValueError(f"this is a {found.upper()} image, and no {format.upper()}")
    return codecs.decode_image(file, channels, dtype.storage)


_DECODE_JPEG = Op(
    "DecodeJpeg",
    lambda contents, channels, dtype, settings: codecs.decode_jpeg(
        _file(contents), channels, **settings
    ),
    shape=_picture,
    dtype=_declared,
    batch=_small_and_alike,
)
_DECODE_PNG = Op(
    "DecodePng",
    lambda contents, channels, dtype: codecs.decode_png(_file(contents), channels, dtype.storage),
    shape=_picture,
    dtype=_declared,
    batch=_small_and_alike,
)
_DECODE_IMAGE = Op(
    "DecodeImage",
    lambda contents, channels, dtype, expand: codecs.decode_image(
        _file(contents), channels, dtype.storage, expand_animations=expand
    ),
    shape=lambda _, channels, dtype, expand: None if expand else _picture(channels=channels),
    dtype=_declared,
    batch=_small_and_alike,
)
_DECODE_AS = Op(
    "decode one image format",
    _decode_as,
    shape=lambda _, format, channels, dtype: (
        *[None] * (2 if format == "bmp" else 3),
        channels or None,
    ),
    dtype=_declared,
)


def _decode_window(contents: Any, window: Any, channels: int, settings: Any) -> Any:
    if window.shape != (4,):
        raise ValueError(f"crop_window must be [y, x, height, width], not {window.tolist()}")
    return codecs.decode_and_crop_jpeg(_file(contents), window.tolist(), channels, **settings)


def _window_shape(contents: Value, window: Value, channels: int, settings: Any) -> Any:
    is_known = window.data is not None and window.data.shape == (4,) and window.data.min() >= 0
    return *(window.data[2:].tolist() if is_known else (None, None)), channels or None


_DECODE_WINDOW = Op("DecodeAndCropJpeg", _decode_window, shape=_window_shape, dtype=dtypes.uint8)
_JPEG_SHAPE = Op(
    "ExtractJpegShape",
    lambda contents, dtype: codecs.extract_jpeg_shape(_file(contents), dtype.storage),
    shape=lambda *_, **__: [3],
    dtype=_declared,
)
_IS_JPEG = Op(
    "is_jpeg",
    lambda x: np.array([file[:3] == JPEG_START for file in x.flat], bool).reshape(x.shape),
    dtype=dtypes.bool,
    batch=elementwise,
)
_ENCODE_JPEG = Op(
    "EncodeJpeg",
    lambda image, **settings: codecs.encode_jpeg(image, **settings),
    shape=lambda *_, **__: (),
    dtype=dtypes.string,
)
_ENCODE_PNG = Op(
    "EncodePng",
    codecs.encode_png,
    shape=lambda image, **_: image.dims[:-3],
    dtype=dtypes.string,
)


def _channels(channels: Any) -> int:
    count = int(static(channels, "channels") or 0)
    if not 0 <= count <= 4:
        raise ValueError(f"channels must be from 0 to 4, not {count}")
    return count


def _jpeg_settings(*values: Any) -> dict[str, Any]:
    """Those that are given, and differ from the defaults."""
    pairs = zip(_JPEG_DEFAULTS.items(), values, strict=True)
    return {name: value for (name, usual), value in pairs if value not in (usual, None)}


@api
def decode_jpeg(
    contents: Any,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
) -> Any:
    settings = _jpeg_settings(
        ratio, fancy_upscaling, try_recover_truncated, acceptable_fraction, dct_method
    )
    return _DECODE_JPEG(
        _one_file(contents), channels=_channels(channels), dtype=dtypes.uint8, settings=settings
    )


@api
def decode_and_crop_jpeg(
    contents: Any,
    crop_window: Any,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
) -> Any:
    settings = _jpeg_settings(
        ratio, fancy_upscaling, try_recover_truncated, acceptable_fraction, dct_method
    )
    window = as_integers(crop_window, "crop_window")
    return _DECODE_WINDOW(
        _one_file(contents), window, channels=_channels(channels), settings=settings
    )


@api
def decode_png(contents: Any, channels: int = 0, dtype: Any = dtypes.uint8) -> Any:
    if (dtype := as_dtype(dtype)) not in (dtypes.uint8, dtypes.uint16):
        raise DTypeError(f"decode_png gives uint8 or uint16, not {dtype.name}")
    return _DECODE_PNG(_one_file(contents), channels=_channels(channels), dtype=dtype)


@api
def decode_image(
    contents: Any,
    channels: int | None = None,
    dtype: Any = dtypes.uint8,
    name: str | None = None,
    expand_animations: bool = True,
) -> Any:
    dtype = as_dtype(dtype)
    decoded = _DECODE_IMAGE(
        _one_file(contents),
        channels=_channels(channels),
        dtype=dtype if dtype in (dtypes.uint8, dtypes.float32) else dtypes.uint16,
        expand=bool(expand_animations),
    )
    return decoded if decoded.dtype is dtype else convert_image_dtype(decoded, dtype)


@api
def decode_gif(contents: Any) -> Any:
    return _DECODE_AS(_one_file(contents), format="gif", channels=3, dtype=dtypes.uint8)


@api
def decode_bmp(contents: Any, channels: int = 0) -> Any:
    channels = _channels(channels)
    return _DECODE_AS(_one_file(contents), format="bmp", channels=channels, dtype=dtypes.uint8)


@api
def decode_webp(contents: Any, channels: int = 0, dtype: Any = dtypes.uint8) -> Any:
    channels, dtype = _channels(channels), as_dtype(dtype)
    return _DECODE_AS(_one_file(contents), format="webp", channels=channels, dtype=dtype)


@api
def extract_jpeg_shape(contents: Any, output_type: Any = dtypes.int32) -> Any:
    return _JPEG_SHAPE(_one_file(contents), dtype=as_dtype(output_type))


@api
def is_jpeg(contents: Any) -> Any:
    return _IS_JPEG(convert_to_tensor(contents, dtypes.string))


@api
def encode_jpeg(
    image: Any,
    format: str = "",
    quality: int = 95,
    progressive: bool = False,
    optimize_size: bool = False,
    chroma_downsampling: bool = True,
    density_unit: str = "in",
    x_density: int = 300,
    y_density: int = 300,
    xmp_metadata: str = "",
) -> Any:
    return _ENCODE_JPEG(
        convert_to_tensor(image, dtypes.uint8),
        format=format,
        quality=static(quality, "quality"),
        progressive=progressive,
        optimize_size=optimize_size,
        chroma_downsampling=chroma_downsampling,
        density_unit=density_unit,
        x_density=x_density,
        y_density=y_density,
        xmp_metadata=xmp_metadata,
    )


@api
def encode_png(image: Any, compression: int = -1) -> Any:
    image = convert_to_tensor(image, dtype_hint=dtypes.uint8)
    if image.dtype not in (dtypes.uint8, dtypes.uint16):
        raise DTypeError(f"encode_png takes uint8 or uint16, not {image.dtype.name}")
    return _ENCODE_PNG(image, compression=static(compression, "compression"))
