"""BMP and GIF files of the usual kinds, as RGB. Each function leaves any other file to Pillow."""

import struct
from contextlib import suppress

import numpy as np

from feedline._native import image as native
from feedline.io.codecs.checks import check_pixels
from feedline.values.arrays import Array
from feedline.values.memory import recycled_empty

_BMP_HEADER = struct.Struct("<10xIIii2xHI")
_BMP_HEADER_SIZES = (40, 108, 124)
_HAS_PALETTE, _IS_INTERLACED = 0x80, 0x40
_GIF_STARTS = (b"GIF87a", b"GIF89a")


def _new_image(height: int, width: int) -> Array:
    check_pixels(height, width)
    return recycled_empty((height, width, 3), np.dtype(np.uint8))


def decode_bmp(file: bytes) -> Array | None:
    """One of 24 bits a pixel, with no compression."""
    if len(file) < _BMP_HEADER.size:
        return None
    start, header_size, width, height, bits, compression = _BMP_HEADER.unpack_from(file)
    stride, rows = (3 * width + 3) // 4 * 4, abs(height)
    is_usual = header_size in _BMP_HEADER_SIZES and (bits, compression) == (24, 0)
    if not (is_usual and width > 0 and rows and header_size < start <= len(file) - rows * stride):
        return None
    pixels = _new_image(rows, width)
    native.bmp_pixels(file, start, stride, height > 0, pixels)
    return pixels


def decode_gif(file: bytes, first_only: bool) -> Array | None:
    """One whose first frame fills the picture and, unless `first_only`, is also its last."""
    with suppress(IndexError, struct.error):
        width, height, flags = struct.unpack_from("<HHB", file, 6)
        palette, at = _palette(file, 13, flags)
        transparent = None
        while file[at] == ord("!"):
            if file[at + 1 : at + 3] == b"\xf9\4" and file[at + 3] & 1:
                transparent = file[at + 6]
            at += 2
            while file[at]:
                at += file[at] + 1
            at += 1
        *frame, flags = struct.unpack_from("<cHHHHB", file, at)
        own_palette, at = _palette(file, at + 10, flags)
        palette = own_palette or palette
        if file[:6] not in _GIF_STARTS or frame != [b",", 0, 0, width, height] or 0 in frame[3:]:
            return None
        if transparent is not None and 3 * transparent < len(palette):
            palette = palette[: 3 * transparent] + bytes(3) + palette[3 * transparent + 3 :]
        pixels = _new_image(height, width)
        end = native.gif_pixels(file, at, palette, bool(flags & _IS_INTERLACED), pixels)
        if end and (first_only or file[end] == ord(";")):
            return pixels
    return None


def _palette(file: bytes, start: int, flags: int) -> tuple[bytes, int]:
    """The colours that the flags announce, and where they end."""
    end = start + (6 << (flags & 7) if flags & _HAS_PALETTE else 0)
    return file[start:end], end
