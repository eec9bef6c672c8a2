"""Random changes. Each takes a NumPy generator, `rng`, where TensorFlow takes a seed.

They draw only through `rng.random()`, so NumPy's ways of making other distributions do not matter.
"""

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from feedline.image import colour, geometry
from feedline.image.arrays import Size, as_images, output_size, with_channels
from feedline.image.random_windows import sample_window
from feedline.image.resizing import resize
from feedline.values.arrays import Array


class Rng(Protocol):
    def random(self) -> float: ...


def random_crop(value: ArrayLike, size: Size, rng: Rng) -> Array:
    """A view of `size`, which has an entry for every dimension, at a uniformly random place.

    A `size` of `[height, width, channels]` cuts each image of a batch at a place of its own.
    """
    value = np.asarray(value)
    if value.ndim > len(size) == 3 and size[2] == value.shape[-1]:
        return _crop_each(as_images(value), output_size(size[:2]), rng)
    window = []
    for old, new in zip(value.shape, size, strict=False):
        if 0 <= new <= old:
            start = _integer(rng, 0, old - new)
            window.append(slice(start, start + new))
    if not len(window) == len(size) == value.ndim:
        raise ValueError(f"Cannot crop a shape of {value.shape} to {tuple(map(int, size))}")
    return value[tuple(window)]


def _crop_each(images: Array, size: tuple[int, int], rng: Rng) -> Array:
    count, sides = math.prod(images.shape[:-3]), images.shape[-3:-1]
    if size[0] > sides[0] or size[1] > sides[1]:
        raise ValueError(f"Cannot crop a shape of {images.shape} to {size[0]} x {size[1]} pixels")
    tops, lefts = (
        [_integer(rng, 0, old - new) for _ in range(count)]
        for old, new in zip(sides, size, strict=True)
    )
    return geometry.copied_windows(images, tops, lefts, size)


def random_flip_left_right(image: ArrayLike, rng: Rng) -> Array:
    """Mirrors half of the time, deciding for each image of a batch."""
    return geometry.flip_left_right(image := as_images(image), _halves(image, rng))


def random_flip_up_down(image: ArrayLike, rng: Rng) -> Array:
    """Turns upside down half of the time, deciding for each image of a batch."""
    return geometry.flip_up_down(image := as_images(image), _halves(image, rng))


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
    return colour.adjust_hue(image, _turn(rng, max_delta))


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
    # Clipping would turn nearly all of a freshly resized uint8 image white.
    if image.dtype.kind == "f" and image.max(initial=0) > 2:
        raise ValueError(f"A float image spans [0, 1], but this one reaches {image.max():g}")
    if saturation or hue:
        with_channels(image, 3)
    steps = {}
    if brightness:
        steps["brightness"] = _uniform(rng, -brightness, brightness)
    for name, most in (("contrast", contrast), ("saturation", saturation)):
        if most:
            steps[name] = _uniform(rng, max(1 - most, 0), 1 + most)
    if hue:
        steps["hue"] = _turn(rng, hue)
    return colour.change_colours(image, math.prod(image.shape[:-3]), clips=True, **steps)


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
    return sample_window(
        image_size,
        bounding_boxes,
        _GeneratorDraws(rng),
        min_object_covered,
        aspect_ratio_range,
        area_range,
        max_attempts,
        use_image_if_no_bounding_boxes,
    )


class _GeneratorDraws:
    is_single = False

    def __init__(self, rng: Rng) -> None:
        self._rng = rng

    def aspect(self, low: float, high: float) -> float:
        return _uniform(self._rng, low, high)

    def integer(self, lowest: int, highest: int) -> int:
        return _integer(self._rng, lowest, highest)

    def offset(self, room: int) -> int:
        return self.integer(0, room)


def _halves(images: Array, rng: Rng) -> Array | bool:
    if not (batch := images.shape[:-3]):
        return _uniform(rng, 0, 1) < 0.5
    return np.reshape([_uniform(rng, 0, 1) < 0.5 for _ in range(math.prod(batch))], batch)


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


def _turn(rng: Rng, most: float) -> float:
    if not 0 <= most <= 0.5:
        raise ValueError(f"The largest change of hue must be from 0 to 0.5, not {most}")
    return _uniform(rng, -most, most)
