"""Drawing boxes, and choosing among them."""

from typing import Any

import numpy as np

from feedline.image import boxes as plain
from feedline.tf.core.api import api
from feedline.tf.core.conversion import convert_to_tensor, require_kind
from feedline.tf.core.dtypes import float32
from feedline.tf.core.op import Op
from feedline.tf.image.arguments import by_images, integer, of_known_rank, real
from feedline.values.spec_types import TensorSpec


def _suppress(boxes: Any, scores: Any, *numbers: Any, has_overlaps: bool) -> Any:
    most, threshold, least, sigma = (each.item() for each in numbers)
    if not has_overlaps:
        overlaps = plain.overlaps_of(boxes, scores.shape, threshold)
        return plain.best_apart(overlaps, scores, most, threshold, least, sigma)
    if boxes.shape != scores.shape * 2:
        raise ValueError(f"scores of {scores.shape} cannot belong to overlaps of {boxes.shape}")
    return plain.best_apart(lambda one, others: boxes[others, one], scores, most, threshold, least)


_DRAW = Op("DrawBoundingBoxes", plain.draw_bounding_boxes, batch=by_images(2))
_SUPPRESS = Op(
    "NonMaxSuppression",
    _suppress,
    spec=lambda boxes, scores, *_, **__: (
        TensorSpec([None], np.int32),
        TensorSpec([None], scores.spec.dtype),
    ),
)


@api
def draw_bounding_boxes(images: Any, boxes: Any, colors: Any) -> Any:
    require_kind(images := of_known_rank(images, 4), "f", "draw_bounding_boxes")
    colors = convert_to_tensor([] if colors is None else colors, float32)
    return _DRAW(images, convert_to_tensor(boxes, float32), colors)


def _chosen(boxes: Any, scores: Any, most: Any, *numbers: Any, has_overlaps: bool = False) -> Any:
    return _SUPPRESS(
        convert_to_tensor(boxes, dtype_hint=float32),
        convert_to_tensor(scores, dtype_hint=float32),
        integer(most, "max_output_size"),
        *[real(each, "a threshold") for each in numbers],
        has_overlaps=has_overlaps,
    )


@api
def non_max_suppression(
    boxes: Any,
    scores: Any,
    max_output_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = -np.inf,
) -> Any:
    return _chosen(boxes, scores, max_output_size, iou_threshold, score_threshold, 0)[0]


@api
def non_max_suppression_with_scores(
    boxes: Any,
    scores: Any,
    max_output_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = -np.inf,
    soft_nms_sigma: Any = 0.0,
) -> Any:
    return _chosen(boxes, scores, max_output_size, iou_threshold, score_threshold, soft_nms_sigma)


@api
def non_max_suppression_overlaps(
    overlaps: Any,
    scores: Any,
    max_output_size: Any,
    overlap_threshold: Any = 0.5,
    score_threshold: Any = -np.inf,
) -> Any:
    numbers = max_output_size, overlap_threshold, score_threshold, 0
    return _chosen(overlaps, scores, *numbers, has_overlaps=True)[0]
