"""Checks and messages that the codecs share."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from feedline import limits
from feedline.errors import ParseError

Contents: TypeAlias = bytes | bytearray | memoryview | NDArray[Any]


def one_string(contents: object) -> bytes:
    """`contents` as bytes, if it is one string."""
    if isinstance(contents, bytes):
        return contents
    if isinstance(contents, bytearray | memoryview):
        return bytes(contents)
    if isinstance(contents, str):
        return contents.encode()
    if isinstance(contents, np.ndarray):
        if contents.ndim == 0:
            return one_string(contents.item())
        raise TypeError(f"Expected one string, not an array of shape {contents.shape}")
    raise TypeError(f"Expected bytes, not {type(contents).__name__}")


def string_array(strings: object) -> NDArray[Any]:
    """One string, or any nesting of them, as an object array."""
    if isinstance(strings, bytearray | memoryview):
        strings = bytes(strings)
    return np.asarray(strings, dtype=object)


def undecodable(format: str, cause: object) -> ParseError:
    return ParseError(f"Cannot decode this {format.upper()} image: {cause}")


def check_pixels(
    height: int, width: int, frames: int = 1, error: type[Exception] = ParseError
) -> None:
    if height * width * frames > limits.max_image_pixels:
        times = f" in {frames} frames" if frames > 1 else ""
        raise error(
            f"An image of {height:,} x {width:,} pixels{times} is past "
            f"feedline.limits.max_image_pixels ({limits.max_image_pixels:,})"
        )


def check_array_bytes(size: int) -> None:
    if size > limits.max_padded_bytes:
        raise ParseError(
            f"An array of {size:,} bytes is past "
            f"feedline.limits.max_padded_bytes ({limits.max_padded_bytes:,})"
        )
