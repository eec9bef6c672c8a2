"""The search for a random window of an image, whatever its numbers are drawn from."""

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from feedline.image.arrays import Size
from feedline.values.arrays import Array

_Window = tuple[int, int, int, int]  # Top, left, height, width.


class Draws(Protocol):
    is_single: bool
    """Whether to compute in float32, so that TensorFlow's draws give TensorFlow's window."""

    def aspect(self, low: float, high: float) -> float: ...
    def integer(self, lowest: int, highest: int) -> int: ...
    def offset(self, room: int) -> int: ...


def single(number: float) -> float:
    return float(np.float32(number))


def sample_window(
    image_size: Size,
    bounding_boxes: ArrayLike,
    draws: Draws,
    min_object_covered: float,
    aspect_ratio_range: Sequence[float],
    area_range: Sequence[float],
    max_attempts: int,
    use_image_if_no_bounding_boxes: bool,
) -> tuple[Array, Array, Array]:
    """As `sample_distorted_bounding_box`."""
    if len(image_size) != 3 or min(image_size[:2]) <= 0:
        raise ValueError(f"image_size must be [height, width, channels], not {image_size}")
    if not 0 < area_range[0] <= area_range[1] <= 1 or min(aspect_ratio_range) <= 0:
        raise ValueError("area_range must rise within (0, 1], and aspect_ratio_range be positive")
    height, width = int(image_size[0]), int(image_size[1])
    extent = np.array([height, width] * 2, np.float32)
    boxes = np.asarray(bounding_boxes, np.float32).reshape(-1, 4)
    if not boxes.size and not use_image_if_no_bounding_boxes:
        raise ValueError("There are no bounding boxes, and use_image_if_no_bounding_boxes is off")
    if not all(0 <= each <= 1 for each in boxes.ravel().tolist()):
        raise ValueError(f"Box coordinates must be from 0 to 1, not {boxes.tolist()}")
    objects = (boxes * extent).astype(int).tolist() or [[0, 0, height, width]]
    rounded = single if draws.is_single else float
    first, second = (width, height) if draws.is_single else (height, width)
    areas = [rounded(rounded(rounded(fraction) * first) * second) for fraction in area_range]
    least = rounded(min_object_covered)
    for _ in range(max_attempts):
        window = _random_window(height, width, areas, draws.aspect(*aspect_ratio_range), draws)
        if window and any(rounded(_coverage(window, box)) >= least for box in objects):
            break
    else:
        window = (0, 0, height, width)
    top, left, rows, columns = window
    box = np.array([[[top, left, top + rows, left + columns]]], np.float32) / extent
    return np.array([top, left, 0], np.int32), np.array([rows, columns, -1], np.int32), box


def _random_window(
    height: int, width: int, areas: Sequence[float], aspect: float, draws: Draws
) -> _Window | None:
    """As in TensorFlow, it is the window's height that is uniform, and not its area."""
    rounded = single if draws.is_single else float

    def columns_for(rows: int) -> int:
        return round(rounded(rows * aspect))

    smallest, largest = areas
    shortest, tallest = (round(rounded(math.sqrt(rounded(area / aspect)))) for area in areas)
    if not draws.is_single or columns_for(tallest) > width:
        tallest = min(tallest, math.ceil((width + 0.5) / aspect) - 1)
        tallest -= columns_for(tallest) > width
    tallest = min(tallest, height)
    rows = draws.integer(min(shortest, tallest), tallest)
    area = rows * columns_for(rows)
    rows += (area < smallest) - (area > largest)
    columns = columns_for(rows)
    if not smallest <= rows * columns <= largest or rows > height or columns > width:
        return None
    return draws.offset(height - rows), draws.offset(width - columns), rows, columns


def _coverage(window: _Window, box: list[int]) -> float:
    (y, x, rows, columns), (top, left, bottom, right) = window, box
    if bottom <= top or right <= left:
        return -1
    shared_rows = max(min(y + rows, bottom) - max(y, top), 0)
    shared_columns = max(min(x + columns, right) - max(x, left), 0)
    return shared_rows * shared_columns / ((bottom - top) * (right - left))
