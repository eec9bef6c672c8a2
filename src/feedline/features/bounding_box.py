"""`BBoxFeature`: a box in an image."""

import enum
from typing import Any, NamedTuple

import numpy as np

from feedline.features.connector import Doc, FeatureConnector
from feedline.features.json_form import Json
from feedline.features.tensor import Tensor
from feedline.features.tensor_info import checked_array


class BBox(NamedTuple):
    """The edges of a box, by default as fractions of the image's height and width."""

    ymin: float
    xmin: float
    ymax: float
    xmax: float


class BBoxFormat(enum.Enum):
    """What a box's four numbers mean. Those of the `REL` formats lie from 0 to 1."""

    XYXY = "XYXY"
    YXYX = "YXYX"
    XYWH = "XYWH"
    REL_XYXY = "REL_XYXY"
    REL_YXYX = "REL_YXYX"


class BBoxFeature(Tensor, tfds_module="bounding_boxes"):
    """Takes a `BBox` or any four numbers, and gives them as float32 in the same order.

    They are checked against `bbox_format`, unless that is None.
    """

    _content_key = "bounding_box"

    def __init__(
        self, *, doc: Doc = None, bbox_format: BBoxFormat | str | None = BBoxFormat.REL_YXYX
    ) -> None:
        super().__init__(shape=(4,), dtype=np.float32, doc=doc)
        self.bbox_format = None if bbox_format is None else BBoxFormat(bbox_format)

    def encode_example(self, example_data: Any, /) -> Any:
        box = checked_array(example_data, (4,), self._info.dtype)
        if self.bbox_format is None:
            return box
        edges = box.tolist()
        if self.bbox_format.name.startswith("REL") and not all(0 <= edge <= 1 for edge in edges):
            raise ValueError(f"the coordinates of a box must be between 0 and 1, not {box}")
        least = (0, 0) if self.bbox_format is BBoxFormat.XYWH else edges[:2]
        if not (least[0] <= edges[2] and least[1] <= edges[3]):
            raise ValueError(f"a box must have min <= max, and {box} has a negative size")
        return box

    def to_json_content(self) -> Json:
        name = None if self.bbox_format is None else self.bbox_format.value
        return {"shape": [4], "dtype": "float32", "bbox_format": name}

    @classmethod
    def from_json_content(cls, value: Json) -> FeatureConnector:
        # The oldest form has no content, and meant the one format there was.
        return cls(bbox_format=value.get("bbox_format") or None) if value else cls()
