"""Boxes of `[top, left, bottom, right]`."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from feedline.image.arrays import as_images
from feedline.values.arrays import Array

# Yellow, blue, red, lime, purple, olive, maroon, navy, aqua and fuchsia, in halves.
_COLOURS = ("2202", "0022", "2002", "0202", "1012", "1102", "1002", "0012", "0222", "2022")


def draw_bounding_boxes(
    images: ArrayLike, boxes: ArrayLike, colors: ArrayLike | None = None
) -> Array:
    """A copy with the outlines of `[..., boxes, 4]`, as fractions, in each of `colors` in turn."""
    out, boxes = as_images(images).copy(), np.asarray(boxes, np.float32)
    *batch, height, width, channels = out.shape
    if boxes.ndim != out.ndim - 1 or [*boxes.shape[:-2], boxes.shape[-1]] != [*batch, 4]:
        raise ValueError(f"Images of {out.shape} cannot have boxes of {boxes.shape}")
    if colors is None or not np.size(colors):
        colors = [[1]] if channels == 1 else [[int(c) / 2 for c in each] for each in _COLOURS]
    if (colours := np.asarray(colors)).ndim != 2 or colours.shape[1] < channels:
        raise ValueError(f"colors must be [count, at least {channels}], not {colours.shape}")
    corners = (boxes * np.array([height - 1, width - 1] * 2, np.float32)).astype(int)
    for index in np.ndindex(*batch):
        for number, (top, left, bottom, right) in enumerate(corners[index].tolist()):
            if max(top, 0) > bottom or max(left, 0) > right:
                continue
            image, colour = out[index], colours[number % len(colours), :channels]
            rows, columns = slice(max(top, 0), bottom + 1), slice(max(left, 0), right + 1)
            image[[y for y in (top, bottom) if 0 <= y < height], columns] = colour
            image[rows, [x for x in (left, right) if 0 <= x < width]] = colour
    return out


def non_max_suppression(
    boxes: ArrayLike,
    scores: ArrayLike,
    max_output_size: int,
    iou_threshold: float = 0.5,
    score_threshold: float = -np.inf,
) -> Array:
    """The indices of the best boxes, best first, less those that overlap a better one too much."""
    overlaps = overlaps_of(boxes, np.shape(scores), iou_threshold)
    return best_apart(overlaps, scores, max_output_size, iou_threshold, score_threshold)[0]


def overlaps_of(
    boxes: ArrayLike, scores_shape: tuple[int, ...], iou_threshold: float
) -> Callable[[int, Array], Array]:
    """A function for the intersection over union of one box with some others."""
    boxes = np.asarray(boxes, np.float32)
    if boxes.shape != (*scores_shape, 4):
        raise ValueError(f"Scores of {scores_shape} cannot belong to boxes of {boxes.shape}")
    if not 0 <= iou_threshold <= 1:
        raise ValueError(f"iou_threshold must be from 0 to 1, not {iou_threshold}")
    low, high = (
        np.minimum(boxes[..., :2], boxes[..., 2:]),
        np.maximum(boxes[..., :2], boxes[..., 2:]),
    )
    areas = (high - low).prod(-1)

    def overlaps(one: int, others: Array) -> Array:
        sides = np.minimum(high[one], high[others]) - np.maximum(low[one], low[others])
        shared = np.maximum(sides, 0).prod(-1)
        return shared / np.where(shared > 0, areas[one] + areas[others] - shared, 1)  # type: ignore[no-any-return]

    return overlaps


def best_apart(
    overlaps: Callable[[int, Array], Array],
    scores: ArrayLike,
    most: int,
    overlap_threshold: float,
    score_threshold: float,
    sigma: float = 0,
) -> tuple[Array, Array]:
    """Indices and scores. With `sigma`, an overlap only lowers a score (Bodla et al., 2017)."""
    scores, chosen = np.array(scores, np.float32), list[int]()
    if scores.ndim != 1 or sigma < 0:
        raise ValueError("scores must be a vector, and soft_nms_sigma must not be negative")
    left = np.flatnonzero(scores > score_threshold)
    while len(left) and len(chosen) < most:
        chosen.append(best := left[scores[left].argmax()])
        overlap = overlaps(best, left := left[left != best])
        if sigma:
            scores[left] *= np.exp(-0.5 / sigma * overlap * overlap)
        left = left[scores[left] > score_threshold if sigma else overlap <= overlap_threshold]
    return np.array(chosen, np.int32), scores[chosen]
