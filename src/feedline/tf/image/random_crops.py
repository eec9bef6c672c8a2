"""Windows at random places."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline.image.patches import windows
from feedline.image.random_windows import sample_window, single
from feedline.tf.core.api import api
from feedline.tf.core.blocks import Kernel, Shared, as_stacked, as_uneven
from feedline.tf.core.conversion import as_integers, convert_to_tensor, static
from feedline.tf.core.dtypes import float32
from feedline.tf.core.keys import new_key
from feedline.tf.core.op import Op, known_sizes
from feedline.tf.core.tensor import Tensor
from feedline.tf.core.value import Value
from feedline.tf.image.arguments import real
from feedline.tf.random.streams import drawn, seeded, width_of
from feedline.values.spec_types import TensorSpec

_INT32_MAX = 2**31 - 1


def _crop(value: Any, stream: Any, size: Any, width: int) -> Any:
    sizes = size.tolist()
    if size.shape != (value.ndim,) or not all(
        0 <= n <= value.shape[i] for i, n in enumerate(sizes)
    ):
        raise ValueError(f"cannot crop a shape of {list(value.shape)} to {sizes}")
    window = []
    for axis, word in enumerate(drawn(stream, width, len(sizes), np.uint32).tolist()):
        start = word % _INT32_MAX % (value.shape[axis] - sizes[axis] + 1)
        window.append(slice(start, start + sizes[axis]))
    return value[(*window, ...)]


def _crop_rows(kernel: Kernel, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    """One gather, also for rows that differ in length, such as recordings or lists of tokens."""
    value, streams, size = inputs[0], as_stacked(inputs[1], count), inputs[2]
    if type(size) is not Shared or streams is None:
        return None
    if (whole := as_stacked(value, count)) is not None:
        shapes = np.array([whole.shape[1:]])
    elif (flat := as_uneven(value)) is not None:
        shapes = np.tile(flat[0].shape, (count, 1))
        shapes[:, 0] = np.diff(flat[1])
    else:
        return None
    size = size.data
    if size.shape != shapes.shape[1:] or not size.size or ((size <= 0) | (size > shapes)).any():
        return None
    words = drawn(streams, attributes["width"], (count, len(size)), np.uint32)
    starts = words.astype(np.int64) % _INT32_MAX % (shapes - size + 1)
    if whole is None and flat is not None:
        whole = np.broadcast_to(flat[0], (count, *flat[0].shape))
        starts[:, 0] += flat[1][:-1]
    return windows(whole, starts, size.tolist())  # type: ignore[arg-type]


_CROP = Op(
    "random_crop", _crop, shape=lambda x, _, size, width: known_sizes(size), batch=_crop_rows
)


def _cropped(value: Any, size: Any, stream: Tensor) -> Any:
    size = as_integers(size, "size")
    return _CROP(convert_to_tensor(value), stream, size, width=width_of(stream))


@api
def random_crop(value: Any, size: Any, seed: Any = None) -> Any:
    return _cropped(value, size, new_key(seed))


@api
def stateless_random_crop(value: Any, size: Any, seed: Any) -> Any:
    return _cropped(value, size, seeded(seed))


class _StreamDraws:
    """As TensorFlow draws them: nothing where there is no choice, and never the last offset."""

    is_single = True

    def __init__(self, stream: Any, width: int) -> None:
        self._stream, self._width, self._used = stream, width, 0
        self._words: list[int] = []

    def _word(self) -> int:
        if self._used == len(self._words):
            self._words = drawn(self._stream, self._width, 4 * self._used + 16, np.uint32).tolist()
        self._used += 1
        return self._words[self._used - 1]

    def aspect(self, low: float, high: float) -> float:
        return single(single(self._word() % 2**23 / 2**23 * single(high - low)) + low)

    def integer(self, lowest: int, highest: int) -> int:
        return lowest + self.offset(highest - lowest + 1) if highest > lowest else lowest

    def offset(self, room: int) -> int:
        return self._word() % room if room else 0


class SampledBox(NamedTuple):
    begin: Tensor
    size: Tensor
    bboxes: Tensor


def _sample(size: Any, boxes: Any, stream: Any, least: Any, width: int, settings: Any) -> Any:
    if boxes.ndim != 3 or boxes.shape[2] != 4:
        raise ValueError(f"bounding_boxes must have the shape [batch, n, 4], not {boxes.shape}")
    if size.ndim != 1 or (least := least.item()) < 0:
        raise ValueError("image_size must be a vector, and min_object_covered not be negative")
    return sample_window(size.tolist(), boxes, _StreamDraws(stream, width), least, *settings)


def _sampled_specs(size: Value, *_: Any, **__: Any) -> Any:
    return *[TensorSpec([3], size.spec.dtype)] * 2, TensorSpec([1, 1, 4], np.float32)


_SAMPLE = Op("SampleDistortedBoundingBox", _sample, spec=_sampled_specs)


def _range(given: Any, default: tuple[float, float], role: str) -> tuple[float, ...]:
    if len(ends := static(default if given is None else given, role)) != 2:
        raise ValueError(f"{role} must be two numbers, not {ends}")
    return tuple(map(single, ends))


def _sampled(size: Any, boxes: Any, stream: Tensor, least: Any, *given: Any) -> SampledBox:
    aspects, areas, attempts, use_image = given
    if (attempts := 100 if attempts is None else static(attempts, "max_attempts")) <= 0:
        raise ValueError(f"max_attempts must be positive, not {attempts}")
    aspects = _range(aspects, (0.75, 1.33), "aspect_ratio_range")
    settings = aspects, _range(areas, (0.05, 1), "area_range"), attempts, bool(use_image)
    inputs = as_integers(size, "image_size"), convert_to_tensor(boxes, float32), stream
    least = real(least, "min_object_covered")
    return SampledBox(*_SAMPLE(*inputs, least, width=width_of(stream), settings=settings))


@api
def sample_distorted_bounding_box(
    image_size: Any,
    bounding_boxes: Any,
    seed: Any = 0,
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = None,
    area_range: Any = None,
    max_attempts: Any = None,
    use_image_if_no_bounding_boxes: Any = None,
) -> SampledBox:
    given = aspect_ratio_range, area_range, max_attempts, use_image_if_no_bounding_boxes
    return _sampled(image_size, bounding_boxes, new_key(seed or None), min_object_covered, *given)


@api
def stateless_sample_distorted_bounding_box(
    image_size: Any,
    bounding_boxes: Any,
    seed: Any,
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = None,
    area_range: Any = None,
    max_attempts: Any = None,
    use_image_if_no_bounding_boxes: Any = None,
) -> SampledBox:
    given = aspect_ratio_range, area_range, max_attempts, use_image_if_no_bounding_boxes
    return _sampled(image_size, bounding_boxes, seeded(seed), min_object_covered, *given)
