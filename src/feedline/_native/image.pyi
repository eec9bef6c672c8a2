"""Image kernels. Arrays are C-contiguous; malformed input raises ValueError."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

def jpeg_header(file: bytes, /) -> tuple[int, int, int, int, bool]:
    """Height, width, stored channels, bit depth, and whether Adobe's marker is there."""

def jpeg_is_complete(file: bytes, /) -> bool: ...
def tidy_jpeg(file: bytes, /) -> bytes: ...
def png_header(file: bytes, /) -> tuple[int, int, int, int]:
    """Height, width, channels (a palette's, if there is one) and bit depth."""

def compressed_png(file: bytes, /) -> tuple[bytes, int]:
    """The zlib stream of the scanlines, and their size once inflated."""

def png_pixels(file: bytes, scanlines: bytes, out: NDArray[Any]) -> None: ...
def png_scanlines(pixels: NDArray[np.uint8], /) -> bytes:
    """Filters `[height, width, bytes of a pixel]`."""
