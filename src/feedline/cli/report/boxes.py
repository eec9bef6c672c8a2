"""Finds the bounding boxes of a record, in the Object Detection API's layout or TFDS's."""

from typing import NamedTuple

import numpy as np

from feedline.cli.profile import Features
from feedline.cli.report.hints import Hints
from feedline.cli.values import as_text
from feedline.values.arrays import Array

_MOST_BOXES = 100
_SIDES = ("xmin", "ymin", "xmax", "ymax")


class Box(NamedTuple):
    corners: Array
    """Left, top, right and bottom, in pixels or as shares of the image."""
    in_pixels: bool
    label: str


def find_boxes(features: Features, hints: Hints) -> list[Box]:
    boxes: list[Box] = []
    for key in sorted(features):
        if key.endswith("/xmin"):
            group = key.removesuffix("xmin").removesuffix("bbox/")
            corners, in_pixels = _from_sides(features, key.removesuffix("xmin")), None
        elif key in hints.box_formats or key.rpartition("/")[2] in ("bbox", "bboxes"):
            group = key[: key.rfind("/") + 1]
            corners, in_pixels = _from_rows(features[key], hints.box_formats.get(key))
        else:
            continue
        if corners is None or not len(corners):
            continue
        usable = np.flatnonzero(np.isfinite(corners).all(axis=1))[: _MOST_BOXES - len(boxes)]
        if in_pixels is None:  # Shares overshoot 1 a little in real annotations.
            in_pixels = bool((corners[usable] > 2).any())
        labels = _labels(features, hints, group, len(corners))
        boxes += [Box(corners[row], in_pixels, labels[row]) for row in usable]
    return boxes


def _from_sides(features: Features, prefix: str) -> Array | None:
    found = [features.get(prefix + side) for side in _SIDES]
    sides = [side for side in found if side is not None and side.dtype != object]
    if len(sides) < 4 or len(set(map(len, sides))) > 1:
        return None
    return np.stack(sides, axis=1).astype(np.float64)


def _from_rows(values: Array | None, format: str | None) -> tuple[Array | None, bool | None]:
    if values is None or values.dtype == object or len(values) % 4:
        return None, None
    rows = values.reshape(-1, 4).astype(np.float64)
    if format is None:  # Without metadata, only TFDS's default order can be told.
        return (rows[:, [1, 0, 3, 2]] if (rows <= 2).all() else None), False
    if format.endswith("YXYX"):
        rows = rows[:, [1, 0, 3, 2]]
    elif format.endswith("XYWH"):
        rows[:, 2:] += rows[:, :2]
    return rows, not format.startswith("REL")


def _labels(features: Features, hints: Hints, group: str, count: int) -> list[str]:
    """From the best key beside the boxes that has one value for each: names before numbers."""
    candidates = {
        key: values
        for key, values in sorted(features.items())
        if key.startswith(group) and values is not None and len(values) == count
        if hints.is_label(key) and values.dtype.kind in "Oi"
    }
    if not candidates:
        return [""] * count
    key = min(
        candidates,
        key=lambda key: (candidates[key].dtype != object, not hints.class_names.get(key)),
    )
    return [label_text(key, value, hints) for value in candidates[key].tolist()]


def label_text(key: str, value: bytes | int, hints: Hints) -> str:
    return as_text(value) or "" if isinstance(value, bytes) else hints.class_name(key, value)
