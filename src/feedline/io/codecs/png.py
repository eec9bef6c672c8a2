"""PNG: ISA-L and zlib-ng do the compression, and native kernels the rest."""

import struct
import zlib
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from feedline._native import image as native
from feedline.io.codecs.checks import check_pixels, undecodable
from feedline.io.codecs.headers import PNG_START, image_info
from feedline.values.memory import recycled_empty

_COLOR_TYPE_OF_CHANNELS = {1: 0, 2: 4, 3: 2, 4: 6}
_MAX_CHUNK_BYTES = 2**30
# Some writers leave a little data after the last row.
_SPARE_BYTES = 2**16


def decode(file: bytes, channels: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    info = image_info(file)
    check_pixels(info.height, info.width)
    out = recycled_empty((info.height, info.width, channels or info.channels), dtype)
    try:
        _decode_into(file, out)
    except ValueError as error:
        raise undecodable("png", error) from None
    return out


def decode_into(file: bytes, out: NDArray[Any]) -> bool:
    """Decodes a sound file of `out`'s size in place; False for any other."""
    try:
        if native.png_header(file)[:2] != out.shape[:2]:
            return False
        _decode_into(file, out)
    except ValueError:
        return False
    return True


def _decode_into(file: bytes, out: NDArray[Any]) -> None:
    from isal import igzip_lib

    stream, size = native.compressed_png(file)
    inflater = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_ZLIB)
    try:
        scanlines = inflater.decompress(stream, size + _SPARE_BYTES)
    except igzip_lib.IsalError as error:  # type: ignore[misc]
        raise ValueError(f"its compressed pixels are damaged ({error})") from None
    if not inflater.eof:
        raise ValueError("its compressed pixels do not end where its header says")
    native.png_pixels(file, scanlines, out)


def encode_png(image: ArrayLike, compression: int = -1) -> Any:
    """Encodes uint8 or uint16 `[height, width, 1 to 4]` as bytes, and a batch as an array of them.

    `compression` is zlib's level, from 0 to 9, or -1 for its default.
    """
    pixels = np.asarray(image)
    if pixels.dtype.kind != "u" or pixels.itemsize > 2:
        raise TypeError(
            f"PNG holds uint8 or uint16, not {pixels.dtype}: see image.convert_image_dtype"
        )
    if pixels.ndim < 3 or pixels.shape[-1] > 4 or 0 in pixels.shape[-3:]:
        raise ValueError(f"Expected an image of [height, width, 1 to 4], not {pixels.shape}")
    if not -1 <= compression <= 9:
        raise ValueError(f"compression must be from -1 to 9, not {compression}")
    files = np.empty(pixels.shape[:-3], object)
    for index in np.ndindex(files.shape):
        files[index] = _encode(pixels[index], compression)
    return files[()]


def _encode(pixels: NDArray[Any], level: int) -> bytes:
    from zlib_ng import zlib_ng

    height, width, channels = pixels.shape
    big_endian = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">"))
    deflater = zlib_ng.compressobj(level, memLevel=9, strategy=zlib.Z_FILTERED)
    stream = deflater.compress(native.png_scanlines(big_endian.view(np.uint8))) + deflater.flush()
    color_type = _COLOR_TYPE_OF_CHANNELS[channels]
    chunks = [b"IHDR" + struct.pack(">IIBB3x", width, height, 8 * pixels.itemsize, color_type)]
    for start in range(0, len(stream), _MAX_CHUNK_BYTES):
        chunks.append(b"IDAT" + stream[start : start + _MAX_CHUNK_BYTES])
    parts = [PNG_START]
    for chunk in (*chunks, b"IEND"):
        parts += [(len(chunk) - 4).to_bytes(4, "big"), chunk, zlib.crc32(chunk).to_bytes(4, "big")]
    return b"".join(parts)
