"""What an image file says about itself, read without decoding its pixels."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from feedline._native import image as native
from feedline.errors import ParseError
from feedline.io.codecs import pillow
from feedline.io.codecs.checks import Contents, one_string, undecodable
from feedline.values.placeholders import Maker, maker_of
from feedline.values.specs import TensorSpec

JPEG_START = b"\xff\xd8\xff"
PNG_START = b"\x89PNG\r\n\x1a\n"


class ImageInfo(NamedTuple):
    """`format` is "jpeg", "png", "gif", "bmp" or "webp"; `channels` is what decoding gives."""

    format: str
    height: int
    width: int
    channels: int
    bit_depth: int


def format_of(file: bytes) -> str:
    if file.startswith(JPEG_START):
        return "jpeg"
    if file.startswith(PNG_START):
        return "png"
    if file.startswith(b"GIF8"):
        return "gif"
    if file.startswith(b"BM"):
        return "bmp"
    if file.startswith(b"RIFF") and file[8:12] == b"WEBP":
        return "webp"
    found = f"these {len(file):,} bytes start with {file[:16]!r}" if file else "the string is empty"
    raise ParseError(f"Expected a JPEG, PNG, GIF, BMP or WebP file, but {found}")


def image_info(contents: Contents) -> ImageInfo:
    """The format, size, channels and bit depth of an encoded image, from its header alone."""
    file = one_string(contents)
    if maker := maker_of(file):
        height, width, channels = placeholder_image(maker, file).shape
        return ImageInfo("png", height, width, channels, 8)
    format = format_of(file)
    try:
        if format == "jpeg":
            height, width, stored, bit_depth, _ = native.jpeg_header(file)
            return ImageInfo(format, height, width, min(stored, 3), bit_depth)
        if format == "png":
            return ImageInfo(format, *native.png_header(file))
    except ValueError as error:
        raise undecodable(format, error) from None
    return ImageInfo(format, *pillow.shape_of(file, format), 8)


def extract_jpeg_shape(contents: Contents, output_type: DTypeLike = np.int32) -> NDArray[Any]:
    """`[height, width, channels]` from the header. A CMYK file has 4 channels.

    Like `decode_jpeg`, it also takes the other formats, which photo collections often hide.
    """
    file = one_string(contents)
    format, height, width, channels, _ = image_info(file)
    if format == "jpeg":
        channels = native.jpeg_header(file)[2]
    return np.array([height, width, channels], output_type)


def placeholder_image(
    maker: Maker, text: bytes, channels: int = 0, dtype: DTypeLike = np.uint8
) -> NDArray[Any]:
    # Grey for a few texts: channels vary, yet code that needs colour still meets every size.
    return maker.make(TensorSpec((None, None, channels or (1 if len(text) < 4 else 3)), dtype))  # type: ignore[no-any-return]
