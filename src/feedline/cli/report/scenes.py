"""Picks records to show as pictures or episodes, keeping only what will be drawn."""

import math
import random
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from feedline.cli.profile import FeatureLists, Features
from feedline.cli.report.boxes import Box, find_boxes, label_text
from feedline.cli.report.charts import evenly
from feedline.cli.report.hints import Hints
from feedline.cli.sampling import Record
from feedline.cli.values import as_image, as_text
from feedline.io.codecs.headers import JPEG_START, PNG_START
from feedline.redaction import public_name
from feedline.values.arrays import Array
from feedline.wording import shortened

MOST_EPISODES = 4
_MOST_STRIPS = 4
_FRAMES = 10
_MOST_SIGNALS = 4
_MOST_LINES = 16
_MOST_STILLS_A_RECORD = 12
_PIXEL_KEY = re.compile(r"image|img|pixels", re.IGNORECASE)
_OBJECT_PART = re.compile(r"/object/")  # One mask for each object, not the frames of a film.
_NOT_A_PHOTO = re.compile(r"mask|segment|depth|label", re.IGNORECASE)
_CAPTION_KEY = re.compile(r"instruction|caption|task", re.IGNORECASE)
_SIGNAL_KEY = re.compile(r"action|reward|state", re.IGNORECASE)


class Still(NamedTuple):
    key: str
    content: bytes | Array
    """An image file, or pixels in the shape that they seem to have."""
    boxes: list[Box]


class Strip(NamedTuple):
    key: str
    steps: int
    frames: dict[int, bytes]


class Scene(NamedTuple):
    place: str
    caption: str
    stills: list[Still]
    strips: list[Strip]
    signals: dict[str, Array]
    """Numbers that change along the episode, as `[steps, columns]`."""


class Scenes:
    """A fair, repeatable draw among the records that it is shown."""

    def __init__(self, count: int, hints: Hints) -> None:
        self._count = count
        self._hints = hints
        self._random = random.Random(0)
        self._seen = 0
        self._kept: list[tuple[tuple[str, int], Scene]] = []

    def watch(self, record: Record, features: Features, lists: FeatureLists) -> None:
        slot = self._random.randint(0, self._seen) if self._seen >= self._count else self._seen
        if slot < self._count:
            name = record.file.split or file_name(record.file.path)
            if record.file.split and (shard := re.search(r"(\d+)-of-\d+$", record.file.path)):
                name += f" shard {int(shard[1])}"
            scene = _scene(f"record {record.number:,} of {name}", features, lists, self._hints)
            if scene is None:
                return
            self._kept[slot : slot + 1] = [((record.file.path, record.number), scene)]
        self._seen += 1

    def chosen(self) -> list[Scene]:
        return [scene for _, scene in sorted(self._kept, key=lambda kept: kept[0])]


def file_name(path: str) -> str:
    """The page gets passed around, so it shows no folders, and no signature of a URL."""
    return public_name(path).rstrip("/").rpartition("/")[2]


def _scene(place: str, features: Features, lists: FeatureLists, hints: Hints) -> Scene | None:
    joined = {key: _joined(steps) for key, steps in lists.items()}
    arrays = {
        key: values
        for key, values in sorted({**features, **joined}.items())
        if values is not None and len(values)
    }
    stills, strips = [], []
    for key, values in arrays.items():
        if _OBJECT_PART.search(key):
            continue
        if values.dtype != object or not _is_image(values[0]):
            if _PIXEL_KEY.search(key) and (pixels := _pixels(key, values, arrays)) is not None:
                stills.append(Still(key, pixels, []))
        elif len(values) > 1 or key in lists or key.startswith("steps/"):
            frames = {step: values[step] for step in evenly(len(values), _FRAMES)}
            strips.append(Strip(key, len(values), frames))
        else:
            stills.append(Still(key, values[0], []))
    if not stills and not strips:
        return None
    stills.sort(key=lambda still: bool(_NOT_A_PHOTO.search(still.key)))
    strips.sort(key=lambda strip: bool(_NOT_A_PHOTO.search(strip.key)))
    if stills:
        stills[0].boxes.extend(find_boxes(features, hints))
    has_boxes = bool(stills and stills[0].boxes)
    return Scene(
        place,
        _caption(arrays, hints, has_boxes),
        stills[:_MOST_STILLS_A_RECORD],
        strips[:_MOST_STRIPS],
        _signals(arrays, strips[0].steps) if strips else {},
    )


def episode_scene(
    place: str, steps: int, cameras: Mapping[str, Callable[[int], bytes]], arrays: dict[str, Array]
) -> Scene:
    """For an episode that is no record. A camera gives the image file of a step."""
    strips = [
        Strip(key, steps, {step: frame(step) for step in evenly(steps, _FRAMES)})
        for key, frame in list(cameras.items())[:_MOST_STRIPS]
    ]
    strips = strips or [Strip("no camera", steps, {})]
    return Scene(place, _caption(arrays, Hints(), False), [], strips, _signals(arrays, steps))


def _is_image(value: bytes) -> bool:
    """A broken one too, since that is worth seeing."""
    return value.startswith((JPEG_START, PNG_START)) or as_image(value) is not None


def _joined(steps: list[Array | None]) -> Array | None:
    present = [values for values in steps if values is not None]
    return np.concatenate(present) if len({each.dtype for each in present}) == 1 else None


def _pixels(key: str, values: Array, arrays: dict[str, Array]) -> Array | None:
    """Unencoded pixels, if the record's height and width fit them, or else a square does."""
    if values.dtype == object:
        if len(values) > 1 or as_text(values[0]) is not None:
            return None
        values = np.frombuffer(values[0], np.uint8)
    if re.search(r"embed|feature", key, re.IGNORECASE):
        return None
    group = key[: key.rfind("/") + 1]
    sizes = [arrays.get(group + name) for name in ("height", "width")]
    stated = [int(size[0]) for size in sizes if size is not None and size.dtype.kind == "i"]
    for channels in (1, 3):
        side = math.isqrt(len(values) // channels)
        height, width = stated if len(stated) == 2 else (side, side)
        if min(height, width) >= 8 and height * width * channels == len(values):
            return values.reshape(height, width, channels)
    return None


def _caption(arrays: dict[str, Array], hints: Hints, has_boxes: bool) -> str:
    """The record's class, or else its instruction or caption."""
    labels = [
        (values.dtype != object, key)
        for key, values in arrays.items()
        if hints.is_label(key) and len(values) == 1 and values.dtype.kind in "Oi"
        if not (has_boxes and "object" in key)
    ]
    texts = [key for key in arrays if _CAPTION_KEY.search(key) and arrays[key].dtype == object]
    for key in [key for _, key in sorted(labels)] + texts:
        value = arrays[key][:1].tolist()[0]
        if text := label_text(key, value, hints):
            return f"{key} {text}" if text == str(value) else shortened(text, 200)
    return ""


def _signals(arrays: dict[str, Array], steps: int) -> dict[str, Array]:
    signals = {
        key: values.reshape(steps, -1)
        for key, values in arrays.items()
        if _SIGNAL_KEY.search(key) and values.dtype != object
        if steps > 1 and len(values) % steps == 0 and len(values) <= steps * _MOST_LINES
    }
    return dict(list(signals.items())[:_MOST_SIGNALS])
