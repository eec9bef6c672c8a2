"""Random flips and changes of colour. Each has a form that takes a stateless seed."""

from typing import Any

import numpy as np

from feedline.image import geometry
from feedline.tf.core.api import api
from feedline.tf.core.conversion import convert_to_tensor
from feedline.tf.core.dtypes import float32, int32
from feedline.tf.core.keys import new_key
from feedline.tf.core.op import Op
from feedline.tf.core.tensor import Tensor
from feedline.tf.image import colour
from feedline.tf.image.arguments import as_images, by_images
from feedline.tf.random.basic import uniform
from feedline.tf.random.streams import drawn, seeded, width_of


def _flip_some(images: Any, streams: Any, width: int, is_upright: bool) -> Any:
    rank = images.ndim - streams.ndim + (width > 1)
    if rank not in (3, 4):
        raise ValueError(f"images must have 3 or 4 dimensions, not {rank}")
    fractions = drawn(streams, width, images.shape[:-3], np.float32)[()]
    # TensorFlow flips one image for a low draw, and those of a batch for high ones.
    chosen = fractions < 0.5 if rank == 3 else fractions > 0.5
    if not chosen.ndim and not chosen:
        return images
    return (geometry.flip_left_right if is_upright else geometry.flip_up_down)(images, chosen)


_FLIP = Op("random flip", _flip_some, batch=by_images(None))


def _flipped(image: Any, stream: Tensor, is_upright: bool) -> Any:
    return _FLIP(as_images(image), stream, width=width_of(stream), is_upright=is_upright)


def _known(value: Any) -> Any:
    """NaN, which fails every comparison, for a value that is being traced."""
    data = convert_to_tensor(value).data
    return np.nan if data is None else data


def _delta(stream: Tensor, max_delta: Any, most: float = np.inf) -> Any:
    if _known(max_delta) < 0 or _known(max_delta) > most:
        raise ValueError(f"max_delta must be from 0 to {most}, not {max_delta}")
    return uniform(stream, [], -max_delta, max_delta, float32)


def _between(stream: Tensor, lower: Any, upper: Any, dtype: Any = float32) -> Any:
    if _known(lower) < 0 or _known(upper) <= _known(lower):
        raise ValueError(f"the bounds must rise from 0 or more, but are {lower} and {upper}")
    if dtype is int32 and _known(upper) > 100:
        raise ValueError(f"a JPEG's quality is at most 100, not {upper}")
    return uniform(stream, [], lower, upper, dtype)


@api
def random_flip_left_right(image: Any, seed: Any = None) -> Any:
    return _flipped(image, new_key(seed), is_upright=True)


@api
def stateless_random_flip_left_right(image: Any, seed: Any) -> Any:
    return _flipped(image, seeded(seed), is_upright=True)


@api
def random_flip_up_down(image: Any, seed: Any = None) -> Any:
    return _flipped(image, new_key(seed), is_upright=False)


@api
def stateless_random_flip_up_down(image: Any, seed: Any) -> Any:
    return _flipped(image, seeded(seed), is_upright=False)


@api
def random_brightness(image: Any, max_delta: Any, seed: Any = None) -> Any:
    return colour.adjust_brightness(image, _delta(new_key(seed), max_delta))


@api
def stateless_random_brightness(image: Any, max_delta: Any, seed: Any) -> Any:
    return colour.adjust_brightness(image, _delta(seeded(seed), max_delta))


@api
def random_hue(image: Any, max_delta: Any, seed: Any = None) -> Any:
    return colour.adjust_hue(image, _delta(new_key(seed), max_delta, 0.5))


@api
def stateless_random_hue(image: Any, max_delta: Any, seed: Any) -> Any:
    return colour.adjust_hue(image, _delta(seeded(seed), max_delta, 0.5))


@api
def random_contrast(image: Any, lower: Any, upper: Any, seed: Any = None) -> Any:
    return colour.adjust_contrast(image, _between(new_key(seed), lower, upper))


@api
def stateless_random_contrast(image: Any, lower: Any, upper: Any, seed: Any) -> Any:
    return colour.adjust_contrast(image, _between(seeded(seed), lower, upper))


@api
def random_saturation(image: Any, lower: Any, upper: Any, seed: Any = None) -> Any:
    return colour.adjust_saturation(image, _between(new_key(seed), lower, upper))


@api
def stateless_random_saturation(image: Any, lower: Any, upper: Any, seed: Any) -> Any:
    return colour.adjust_saturation(image, _between(seeded(seed), lower, upper))


@api
def random_jpeg_quality(
    image: Any, min_jpeg_quality: Any, max_jpeg_quality: Any, seed: Any = None
) -> Any:
    quality = _between(new_key(seed), min_jpeg_quality, max_jpeg_quality, int32)
    return colour.adjust_jpeg_quality(image, quality)


@api
def stateless_random_jpeg_quality(
    image: Any, min_jpeg_quality: Any, max_jpeg_quality: Any, seed: Any
) -> Any:
    quality = _between(seeded(seed), min_jpeg_quality, max_jpeg_quality, int32)
    return colour.adjust_jpeg_quality(image, quality)
