"""What a TFDS folder's metadata adds to the stored values, by their keys in the Example."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from feedline import features
from feedline.catalog import DatasetInfo

_LABEL_WORDS = {"label", "labels", "class", "classes", "category", "species"}
_MOST_CLASSES = 1_000_000


@dataclass
class Hints:
    title: str | None = None
    description: str = ""
    class_names: dict[str, Sequence[str]] = field(default_factory=dict)
    box_formats: dict[str, str] = field(default_factory=dict)
    float_images: set[str] = field(default_factory=set)
    """Images whose four bytes a pixel are one float32."""

    def class_name(self, key: str, label: int) -> str:
        names = self.class_names.get(key, ())
        return names[label] if 0 <= label < len(names) else str(label)

    def is_label(self, key: str) -> bool:
        words = key.lower().replace("_", "/").replace("-", "/").split("/")
        is_named = not _LABEL_WORDS.isdisjoint(words) and "lengths" not in words
        return is_named or key in self.class_names


def hints_of(info: DatasetInfo | None) -> Hints:
    if info is None:
        return Hints()
    hints = Hints(info.full_name, info.description)
    if info.has_features:
        _gather(hints, info.features, ())
    return hints


def _gather(hints: Hints, feature: features.FeatureConnector, path: tuple[str, ...]) -> None:
    if isinstance(feature, features.FeaturesDict):
        for name, child in feature.items():
            _gather(hints, child, (*path, name))
    elif isinstance(feature, features.Sequence):
        _gather(hints, feature.feature, path)
    for key in "/".join(path), "/".join((*path, "ragged_flat_values")):
        if isinstance(feature, features.ClassLabel):
            hints.class_names[key] = _names(feature)
        elif isinstance(feature, features.BBoxFeature) and feature.bbox_format:
            hints.box_formats[key] = feature.bbox_format.name
        elif isinstance(feature, features.Image) and feature.dtype == np.float32:
            hints.float_images.add(key)


def _names(label: features.ClassLabel) -> list[str]:
    """Unnamed classes are listed as their numbers, and metadata can claim billions."""
    return label.names if 0 < (label.num_classes or 0) <= _MOST_CLASSES else []
