"""Random changes. Each takes a NumPy generator, `rng`, where TensorFlow takes a seed.

They draw only through `rng.random()`, so NumPy's ways of making other distributions do not matter.
"""

import math
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from feedline.image import colour, geometry
from feedline.image.arrays import Size, as_images
from feedline.image.resizing import resize
from feedline.io.codecs import convert_image_dtype
from feedline.values.arrays import Array

_Window = tuple[int, int, int, int]  # Top, left, height, width.


class Rng(Protocol):
    def random(self) -> float: ...


def random_crop(value: ArrayLike, size: Size, rng: Rng) -> Array:
    """A view of `size`, which has an entry for every dimension, at a uniformly random place."""
    value = np.asarray(value)
    if len(size) != value.ndim or not all(0 <= size[i] <= n for i, n in enumerate(value.shape)):
        raise ValueError(f"Cannot crop a shape of {value.shape} to {tuple(map(int, size))}")
    starts = [_integer(rng, 0, old - new) for old, new in zip(value.shape, size, strict=True)]
    return value[tuple(slice(at, at + new) for at, new in zip(starts, size, strict=True))]


def random_flip_left_right(image: ArrayLike, rng: Rng) -> Array:
    """Mirrors half of the time, deciding for each image of a batch."""
    return _sometimes(geometry.flip_left_right, as_images(image), rng)


def random_flip_up_down(image: ArrayLike, rng: Rng) -> Array:
    """Turns upside down half of the time, deciding for each image of a batch."""
    return _sometimes(geometry.flip_up_down, as_images(image), rng)


def random_brightness(image: ArrayLike, max_delta: float, rng: Rng) -> Array:
    """`adjust_brightness` by up to `max_delta` either way."""
    return colour.adjust_brightness(image, _uniform(rng, -max_delta, max_delta))


def random_contrast(image: ArrayLike, lower: float, upper: float, rng: Rng) -> Array:
    """`adjust_contrast` by a factor from `lower` to `upper`."""
    return colour.adjust_contrast(image, _factor(rng, lower, upper))


def random_saturation(image: ArrayLike, lower: float, upper: float, rng: Rng) -> Array:
    """`adjust_saturation` by a factor from `lower` to `upper`."""
    return colour.adjust_saturation(image, _factor(rng, lower, upper))


def random_hue(image: ArrayLike, max_delta: float, rng: Rng) -> Array:
    """`adjust_hue` by up to `max_delta`, at most 0.5, either way."""
    if not 0 <= max_delta <= 0.5:
        raise ValueError(f"The largest change of hue must be from 0 to 0.5, not {max_delta}")
    return colour.adjust_hue(image, _uniform(rng, -max_delta, max_delta))


def random_jpeg_quality(
    image: ArrayLike, min_jpeg_quality: int, max_jpeg_quality: int, rng: Rng
) -> Array:
    """`adjust_jpeg_quality` with a quality from the minimum to just below the maximum."""
    if not 0 <= min_jpeg_quality < max_jpeg_quality <= 100:
        raise ValueError("The qualities must satisfy 0 <= minimum < maximum <= 100")
    return colour.adjust_jpeg_quality(image, _integer(rng, min_jpeg_quality, max_jpeg_quality - 1))


def color_jitter(
    image: ArrayLike,
    rng: Rng,
    brightness: float = 0,
    contrast: float = 0,
    saturation: float = 0,
    hue: float = 0,
) -> Array:
    """The four random colour changes in that order, each clipped to [0, 1]. Keeps the dtype.

    `brightness` and `hue` are the largest deltas; the other two give factors of 1 plus or minus
    that much. All the images of a batch, such as the frames of a clip, get the same change.
    """
    image = as_images(image)
    pixels = convert_image_dtype(image, np.float32)
    # Clipping would turn nearly all of a freshly resized uint8 image white.
    if image.dtype.kind == "f" and pixels.max(initial=0) > 2:
        raise ValueError(f"A float image spans [0, 1], but this one reaches {pixels.max():g}")
    if brightness:
        pixels = random_brightness(pixels, brightness, rng).clip(0, 1)
    if contrast:
        pixels = random_contrast(pixels, max(1 - contrast, 0), 1 + contrast, rng).clip(0, 1)
    if saturation:
        pixels = random_saturation(pixels, max(1 - saturation, 0), 1 + saturation, rng).clip(0, 1)
    if hue:
        pixels = random_hue(pixels, hue, rng).clip(0, 1)
    return convert_image_dtype(pixels, image.dtype)


def inception_crop(
    image: ArrayLike,
    size: Size,
    rng: Rng,
    area_range: Sequence[float] = (0.05, 1),
    aspect_ratio_range: Sequence[float] = (0.75, 1.33),
    method: str = "bilinear",
    antialias: bool = False,
) -> Array:
    """A window of random area and shape, resized to `size`. A batch shares one window."""
    image = as_images(image)
    (top, left, _), (height, width, _), _ = sample_distorted_bounding_box(
        image.shape[-3:], [], rng, 0, aspect_ratio_range, area_range, 100, True
    )
    window = geometry.crop_to_bounding_box(image, top, left, height, width)
    return resize(window, size, method, antialias=antialias)


def sample_distorted_bounding_box(
    image_size: Size,
    bounding_boxes: ArrayLike,
    rng: Rng,
    min_object_covered: float = 0.1,
    aspect_ratio_range: Sequence[float] = (0.75, 1.33),
    area_range: Sequence[float] = (0.05, 1),
    max_attempts: int = 100,
    use_image_if_no_bounding_boxes: bool = False,
) -> tuple[Array, Array, Array]:
    """A random window that covers enough of one of the boxes, or the whole image if none is found.

    Returns `[top, left, 0]`, `[height, width, -1]` and the window as a box of shape `[1, 1, 4]`.
    Boxes are `[top, left, bottom, right]`, as fractions of the image.
    """
    if len(image_size) != 3 or min(image_size[:2]) <= 0:
        raise ValueError(f"image_size must be [height, width, channels], not {image_size}")
    if not 0 < area_range[0] <= area_range[1] <= 1 or min(aspect_ratio_range) <= 0:
        raise ValueError("area_range must rise within (0, 1], and aspect_ratio_range be positive")
    height, width = int(image_size[0]), int(image_size[1])
    extent = np.array([height, width] * 2, np.float32)
    boxes = np.asarray(bounding_boxes, np.float32).reshape(-1, 4)
    if not boxes.size and not use_image_if_no_bounding_boxes:
        raise ValueError("There are no bounding boxes, and use_image_if_no_bounding_boxes is off")
    if boxes.size and not 0 <= boxes.min() <= boxes.max() <= 1:
        raise ValueError(f"Box coordinates must be from 0 to 1, not {boxes.tolist()}")
    objects = (boxes * extent).astype(int).tolist() or [[0, 0, height, width]]
    for _ in range(max_attempts):
        window = _random_window(height, width, area_range, _uniform(rng, *aspect_ratio_range), rng)
        if window and any(_coverage(window, box) >= min_object_covered for box in objects):
            break
    else:
        window = (0, 0, height, width)
    top, left, rows, columns = window
    box = np.array([[[top, left, top + rows, left + columns]]], np.float32) / extent
    return np.array([top, left, 0], np.int32), np.array([rows, columns, -1], np.int32), box


def _random_window(
    height: int, width: int, area_range: Sequence[float], aspect: float, rng: Rng
) -> _Window | None:
    """As in TensorFlow, it is the window's height that is uniform, and not its area."""
    smallest, largest = (fraction * height * width for fraction in area_range)
    tallest = min(round(math.sqrt(largest / aspect)), math.ceil((width + 0.5) / aspect) - 1, height)
    rows = _integer(rng, min(round(math.sqrt(smallest / aspect)), tallest), tallest)
    area = rows * round(rows * aspect)
    rows += (area < smallest) - (area > largest)
    columns = round(rows * aspect)
    if not smallest <= rows * columns <= largest or rows > height or columns > width:
        return None
    return _integer(rng, 0, height - rows), _integer(rng, 0, width - columns), rows, columns


def _coverage(window: _Window, box: list[int]) -> float:
    (y, x, rows, columns), (top, left, bottom, right) = window, box
    if bottom <= top or right <= left:
        return -1
    shared_rows = max(min(y + rows, bottom) - max(y, top), 0)
    shared_columns = max(min(x + columns, right) - max(x, left), 0)
    return shared_rows * shared_columns / ((bottom - top) * (right - left))


def _sometimes(change: Callable[[Array], Array], images: Array, rng: Rng) -> Array:
    if images.ndim == 3:
        return change(images) if _uniform(rng, 0, 1) < 0.5 else images.copy()
    out = np.empty(images.shape, images.dtype)
    for index, image in enumerate(images):
        out[index] = _sometimes(change, image, rng)
    return out


def _uniform(rng: Rng, low: float, high: float) -> float:
    if not hasattr(rng, "random"):
        raise TypeError(
            f"rng must be a generator, not {rng!r}: take the one that Dataset.random_map passes "
            "to its function, or np.random.default_rng(seed)"
        )
    if low > high:
        raise ValueError(f"Cannot draw a number from {low} up to {high}")
    return low + (high - low) * rng.random()


def _integer(rng: Rng, lowest: int, highest: int) -> int:
    return lowest + int(_uniform(rng, 0, highest - lowest + 1))


def _factor(rng: Rng, lower: float, upper: float) -> float:
    if lower < 0:
        raise ValueError(f"A factor must not be negative, but lower is {lower}")
    return _uniform(rng, lower, upper)
