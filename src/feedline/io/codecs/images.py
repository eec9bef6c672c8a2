"""The image decoders. As in TensorFlow, each goes by the contents and not by its own name."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from feedline._native import image as native
from feedline.errors import ParseError
from feedline.io.codecs import bitmaps, jpeg, pillow, png
from feedline.io.codecs.checks import (
    Contents,
    check_array_bytes,
    check_pixels,
    one_string,
    string_array,
)
from feedline.io.codecs.headers import (
    JPEG_START,
    PNG_START,
    format_of,
    image_info,
    placeholder_image,
)
from feedline.io.codecs.samples import convert_image_dtype
from feedline.values.memory import recycled_empty
from feedline.values.placeholders import maker_of
from feedline.values.specs import TensorSpec

_UINT8, _UINT16 = np.dtype(np.uint8), np.dtype(np.uint16)
_DCT_IS_FAST = {"": True, "INTEGER_FAST": True, "INTEGER_ACCURATE": False}


def decode_jpeg(
    contents: Contents,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
) -> NDArray[Any]:
    """Decodes to uint8 `[height, width, channels]`; `channels=0` keeps the file's.

    `ratio` (1, 2, 4 or 8) shrinks the image while decoding it. `try_recover_truncated` accepts a
    cut or damaged file, with grey for what is lost; `acceptable_fraction` has no effect.
    `dct_method` is "INTEGER_FAST", the default, or "INTEGER_ACCURATE", which Pillow uses.
    """
    settings = _jpeg_settings(ratio, fancy_upscaling, try_recover_truncated, dct_method)
    return _decode(one_string(contents), channels, _UINT8, settings=settings)


def decode_and_crop_jpeg(
    contents: Contents,
    crop_window: Sequence[int] | NDArray[Any],
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
) -> NDArray[Any]:
    """The `[y, x, height, width]` window of what `decode_jpeg` gives."""
    if len(crop_window) != 4:
        raise ValueError(f"crop_window must be [y, x, height, width], not {crop_window}")
    y, x, height, width = window = tuple(map(operator.index, crop_window))
    file = one_string(contents)
    settings = _jpeg_settings(ratio, fancy_upscaling, try_recover_truncated, dct_method)
    if settings == jpeg.DEFAULTS and channels in (0, 1, 3) and file.startswith(JPEG_START):
        cropped = jpeg.decode_window(file, channels, window)
        if cropped is not None:
            return cropped
    image = _decode(file, channels, _UINT8, settings=settings)
    if maker := maker_of(file):
        return maker.make(TensorSpec((height, width, image.shape[2]), _UINT8))  # type: ignore[no-any-return]
    if not (0 <= y < y + height <= image.shape[0] and 0 <= x < x + width <= image.shape[1]):
        raise ParseError(
            f"The crop window {[y, x, height, width]} is empty or reaches outside the image of "
            f"{image.shape[0]} x {image.shape[1]} pixels"
        )
    return image[y : y + height, x : x + width].copy()


def decode_png(contents: Contents, channels: int = 0, dtype: DTypeLike = np.uint8) -> NDArray[Any]:
    """Decodes to uint8 or uint16 `[height, width, channels]`; `channels=0` keeps the file's."""
    dtype = np.dtype(dtype)
    if dtype not in (_UINT8, _UINT16):
        raise TypeError(f"dtype must be uint8 or uint16, not {dtype}")
    return _decode(one_string(contents), channels, dtype)


def decode_image(
    contents: Contents,
    channels: int | None = None,
    dtype: DTypeLike = np.uint8,
    name: str | None = None,
    expand_animations: bool = True,
) -> NDArray[Any]:
    """Decodes JPEG, PNG, BMP, GIF or WebP, scaled to `dtype` as by `convert_image_dtype`.

    GIF and WebP give `[frames, height, width, channels]`, or their first frame if
    `expand_animations` is false. `name` only holds its place in TensorFlow's argument order.
    """
    return _decode(one_string(contents), channels or 0, np.dtype(dtype), expand_animations)


def decode_images(
    contents: Sequence[bytes] | NDArray[Any],
    shape: Sequence[int | None] = (None, None, None),
    dtype: DTypeLike = np.uint8,
) -> NDArray[Any]:
    """Decodes images of one `[height, width, channels]` into one new array.

    The result's leading dimensions are those of `contents`. The first image decides any dimension
    that is None. A `ParseError` has the flat `index` of the image at fault.
    """
    strings, dtype = string_array(contents), np.dtype(dtype)
    files = tuple(map(one_string, strings.flat))
    if len(shape) != 3:
        raise ValueError(f"shape must be [height, width, channels], not {shape}")
    index = 0
    try:
        found = image_info(files[0])[1:4] if files and None in shape else (0, 0, 0)
        height, width, channels = (f if s is None else s for s, f in zip(shape, found, strict=True))
        if files and shape[2] is not None:
            _check_channels(channels, (1, 2, 3, 4))
        check_pixels(height, width)
        check_array_bytes(math.prod((len(files), height, width, channels, dtype.itemsize)))
        batch = recycled_empty((len(files), height, width, channels), dtype)
        png_in_place = dtype in (_UINT8, _UINT16) and shape[2] is not None
        left: Sequence[int] = range(len(files))
        if dtype == _UINT8 and shape[2] is not None:
            left = native.decode_jpeg_batch(files, batch)
        for index in left:
            file, out = files[index], batch[index]
            if png_in_place and file.startswith(PNG_START) and png.decode_into(file, out):
                continue
            out[...] = _decode_exactly(file, out.shape, shape[2] or 0, dtype)
    except ParseError as error:
        error.index = index
        raise
    return batch.reshape(strings.shape + batch.shape[1:])


def _decode_exactly(
    file: bytes, shape: tuple[int, ...], channels: int, dtype: np.dtype[Any]
) -> NDArray[Any]:
    if maker := maker_of(file):
        return maker.make(TensorSpec(shape, dtype))  # type: ignore[no-any-return]
    info = image_info(file)
    found = (info.height, info.width, channels or info.channels)
    if found != shape:
        raise ParseError(f"Expected an image of shape {shape}, but this one has {found}")
    return _decode(file, channels, dtype)


def _jpeg_settings(ratio: int, fancy: bool, recover: bool, dct_method: str) -> jpeg.Settings:
    if ratio not in (1, 2, 4, 8):
        raise ValueError(f"ratio must be 1, 2, 4 or 8, not {ratio}")
    if dct_method not in _DCT_IS_FAST:
        raise ValueError(f"dct_method must be one of {list(_DCT_IS_FAST)}, not {dct_method!r}")
    return jpeg.Settings(int(ratio), fancy, _DCT_IS_FAST[dct_method], recover)


def _check_channels(channels: int, allowed: tuple[int, ...]) -> None:
    if channels not in allowed:
        raise ValueError(f"channels must be one of {allowed}, not {channels}")


def _decode(
    file: bytes,
    channels: int,
    dtype: np.dtype[Any],
    expand_animations: bool | None = None,
    settings: jpeg.Settings = jpeg.DEFAULTS,
) -> NDArray[Any]:
    """With `expand_animations=None`, a file of several frames is an error."""
    _check_channels(channels, (0, 1, 2, 3, 4))
    if maker := maker_of(file):
        return placeholder_image(maker, file, channels, dtype)
    format = format_of(file)
    if format == "png":
        pixels = png.decode(file, channels, _UINT8 if dtype == _UINT8 else _UINT16)
    elif channels == 2:
        raise ParseError(f"Only PNG has grey with alpha, and this is a {format.upper()} image")
    elif format == "jpeg":
        pixels = jpeg.decode(file, channels, settings)
    else:
        pixels = _decode_frames(file, format, channels, expand_animations is False)
        if not expand_animations and len(pixels) > 1:
            raise ParseError(f"This {format.upper()} has {len(pixels)} frames: use decode_image")
        if not expand_animations or format == "bmp":
            pixels = pixels[0]
    if pixels.dtype == dtype:
        return pixels
    # TensorFlow reaches every dtype but float32 by way of uint16.
    return convert_image_dtype(
        pixels if dtype == np.float32 else convert_image_dtype(pixels, _UINT16), dtype
    )


def _decode_frames(file: bytes, format: str, channels: int, first_only: bool) -> NDArray[Any]:
    pixels = None
    if channels in (0, 3) and format != "webp":
        pixels = (
            bitmaps.decode_bmp(file) if format == "bmp" else bitmaps.decode_gif(file, first_only)
        )
    return (
        pillow.decode_frames(file, format, channels, first_only) if pixels is None else pixels[None]
    )
