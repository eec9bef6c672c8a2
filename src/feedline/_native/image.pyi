"""Image kernels. Arrays are C-contiguous; malformed input raises ValueError."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

def jpeg_header(file: bytes, /) -> tuple[int, int, int, int, bool]:
    """Height, width, stored channels, bit depth, and whether Adobe's marker is there."""

def jpeg_is_baseline(file: bytes, /) -> bool: ...
def jpeg_is_complete(file: bytes, /) -> bool: ...
def tidy_jpeg(file: bytes, /) -> bytes: ...
def decode_jpeg_window(file: bytes, top: int, left: int, out: NDArray[np.uint8]) -> bool:
    """Fills `out` from a sound JPEG of a usual kind. False for any other file, or without AVX2."""

def decode_jpeg_batch(files: tuple[bytes, ...], out: NDArray[np.uint8]) -> list[int]:
    """The same for whole images of one size. Returns the indices of the files it declined."""

def png_header(file: bytes, /) -> tuple[int, int, int, int]:
    """Height, width, channels (a palette's, if there is one) and bit depth."""

def compressed_png(file: bytes, /) -> tuple[bytes, int]:
    """The zlib stream of the scanlines, and their size once inflated."""

def png_pixels(file: bytes, scanlines: bytes, out: NDArray[Any]) -> None: ...
def png_scanlines(pixels: NDArray[np.uint8], /) -> bytes:
    """Filters `[height, width, bytes of a pixel]`."""

def bmp_pixels(
    file: bytes, start: int, stride: int, is_upside_down: bool, out: NDArray[np.uint8]
) -> None:
    """Fills `out` from rows of blue, green and red."""

def gif_pixels(
    file: bytes, start: int, palette: bytes, is_interlaced: bool, out: NDArray[np.uint8]
) -> int:
    """Fills `out` from the frame's data at `start`. Returns their end, or 0 if they are unsound."""

def normalize(images: NDArray[Any], *out: Any) -> None:
    """Here and below, `images` is a uint8 or float32 batch in which each row is contiguous.

    `out` is an `image.normalizing.Output`.
    """

def resize(images: NDArray[Any], method: str, antialias: bool, flips: bool, *out: Any) -> None: ...
def decode_and_resize_jpegs(crops: tuple[Any, ...], *out: Any) -> int:
    """How many it did, before a None or a file that `decode_jpeg_window` declines.

    A crop is a file, top, left, height, width and whether to flip.
    """

def crop_and_resize(
    images: NDArray[Any],
    boxes: NDArray[np.float32],
    indices: NDArray[np.int64],
    nearest: bool,
    outside: float,
    out: NDArray[np.float32],
) -> None: ...
def warp(
    images: NDArray[Any],
    transforms: NDArray[np.float32],
    nearest: bool,
    fill: NDArray[Any],
    out: NDArray[Any],
    surround: int = 0,
) -> None:
    """`surround` counts through constant, nearest, reflect and wrap."""

def pick_pixels(
    images: NDArray[np.uint8],
    rows: NDArray[np.int64],
    columns: NDArray[np.int64],
    out: NDArray[np.uint8],
) -> None:
    """Where those rows and columns cross. A channel is any one byte."""

def copy_windows(
    images: NDArray[np.uint8],
    out: NDArray[np.uint8],
    tops: int | list[int],
    lefts: int | list[int],
    mirrored: bool | list[bool],
) -> None:
    """What lies outside an image is zero. A channel is any one byte."""

def change_colours(
    pixels: NDArray[Any],
    out: NDArray[Any],
    brightness: float | list[float] | None = None,
    contrast: float | list[float] | None = None,
    saturation: float | list[float] | None = None,
    hue: float | list[float] | None = None,
    clips: bool = False,
) -> None:
    """`pixels` is uint8 or float32 `[images, count, channels]`."""
