"""From an image file to a model's input in one step."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from feedline._native import image as native
from feedline.errors import ParseError
from feedline.image.arrays import Size, for_each_image, output_size
from feedline.image.normalizing import Output, new_output
from feedline.io.codecs import decode_and_crop_jpeg, decode_jpeg, image_info
from feedline.io.codecs.checks import (
    Contents,
    check_array_bytes,
    check_pixels,
    one_string,
    string_array,
)
from feedline.values.arrays import Array, integers
from feedline.values.placeholders import maker_of


def decode_and_resize(
    contents: Contents | Sequence[bytes],
    size: Size,
    crop_window: ArrayLike | None = None,
    flip: ArrayLike = False,
    mean: ArrayLike | None = None,
    std: ArrayLike | None = None,
    dtype: DTypeLike = np.float32,
) -> Array:
    """Decodes to RGB, crops, resizes bilinearly, flips left and right, and normalises.

    The values are those of `decode_and_crop_jpeg`, `resize`, `flip_left_right` and `normalize` in
    turn. `crop_window` is `[y, x, height, width]`, and `mean` and `std` are on the scale of 0 to
    255. Several files give one batch, with one window and flip for all or for each; a `ParseError`
    then has the flat `index` of the file at fault.
    """
    sides = output_size(size)
    if type(contents) is bytes:
        out = new_output((*sides, 3), dtype, mean, std)
        crop = _plain_crop(contents, crop_window, bool(flip))
        if not native.decode_and_resize_jpegs((crop,), *out):
            _decode_in_steps(contents, crop_window, bool(flip), out)
        image: Array = out.batch[0]
        return image
    files = string_array(contents)
    check_array_bytes(files.size * sides[0] * sides[1] * 3)
    out = new_output((*files.shape, *sides, 3), dtype, mean, std)
    flips = np.broadcast_to(for_each_image("flip", flip, files.shape, bool), files.size).tolist()
    windows = _windows(crop_window, files.shape) or [None] * files.size
    jobs = list(zip(map(one_string, files.flat), windows, flips, strict=True))
    crops, index = [], 0
    try:
        for index in range(len(jobs)):
            crops.append(_plain_crop(*jobs[index]))
        index = 0
        while index < len(jobs):
            if crops[index]:
                rest = tuple(crops[index:])
                index += native.decode_and_resize_jpegs(rest, out.batch[index:], *out[1:])
            if index < len(jobs):
                _decode_in_steps(*jobs[index], Output(out.batch[index : index + 1], *out[1:]))
                index += 1
    except ParseError as error:
        error.index = index
        raise
    return out.batch.reshape(*files.shape, *sides, 3)


def _windows(crop_window: ArrayLike | None, batch: tuple[int, ...]) -> Any:
    if crop_window is None:
        return None
    windows = integers(crop_window, "crop_window", np.int64)
    if windows.shape not in ((4,), (*batch, 4)):
        raise ValueError(
            f"crop_window must be [y, x, height, width], once or for each of {batch} files, "
            f"not of shape {windows.shape}"
        )
    return np.broadcast_to(windows, (*batch, 4)).reshape(-1, 4).tolist()


def _plain_crop(file: bytes, window: Any, flips: bool) -> tuple[Any, ...] | None:
    """What the native decoder takes, if it may be tried."""
    if maker_of(file):
        return None
    info = image_info(file)
    check_pixels(info.height, info.width)
    box = (0, 0, info.height, info.width) if window is None else [*map(operator.index, window)]
    is_plain = info.format == "jpeg" and len(box) == 4 and min(box) >= 0 and max(box) < 1 << 16
    return (file, *box, flips) if is_plain else None


def _decode_in_steps(file: bytes, window: Any, flips: bool, out: Output) -> None:
    pixels = decode_jpeg(file, 3) if window is None else decode_and_crop_jpeg(file, window, 3)
    native.resize(pixels[None], "bilinear", False, flips, *out)
