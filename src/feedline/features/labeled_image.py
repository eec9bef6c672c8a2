"""`LabeledImage`: a class for each pixel."""

import os
from collections.abc import Iterable
from typing import Any

from feedline.features.connector import Doc, FeatureConnector
from feedline.features.image import Image, image_arguments
from feedline.features.json_form import Json
from feedline.features.labels import Labels, read_lines
from feedline.io import codecs
from feedline.io.codecs.pillow import colour_indices
from feedline.io.files import PathArg
from feedline.values.arrays import Array


class LabeledImage(Image, tfds_module="labeled_image"):
    """An `Image` of one channel whose values are classes.

    `labels` is their names, a file of names, their number, or None to accept any value. In a
    file with a palette of colours, the labels are the indices.
    """

    def __init__(
        self,
        *,
        labels: Iterable[str] | PathArg | int | None,
        shape: Any = None,
        dtype: Any = None,
        encoding_format: str | None = None,
        doc: Doc = None,
    ) -> None:
        super().__init__(
            shape=(None, None, 1) if shape is None else shape,
            dtype=dtype,
            encoding_format=encoding_format,
            use_colormap=True,
            doc=doc,
        )
        if self.shape[2] != 1 or self._is_float or encoding_format == "jpeg":
            raise ValueError("a LabeledImage has one channel of integers, and is stored as PNG")
        if isinstance(labels, str | bytes | os.PathLike):
            labels = filter(None, read_lines(labels))
        self._labels = Labels(None if isinstance(labels, Iterable) else labels)
        if isinstance(labels, Iterable):
            self._labels.name_them(labels)

    @property
    def num_classes(self) -> int | None:
        """The number of classes, or None if `labels` was None."""
        return self._labels.count

    @property
    def names(self) -> list[str]:
        """The name of each class."""
        return self._labels.names

    def _encode_pixels(self, pixels: Array) -> Any:
        self._check_labels(pixels)
        return super()._encode_pixels(pixels)

    def _encode_file(self, contents: bytes) -> Any:
        found = codecs.image_info(contents)
        if found.channels > 2:  # Decoding would mix its colours to greys, which are no labels.
            if (indices := colour_indices(contents, found.format)) is not None:
                return self.encode_example(indices.astype(self.dtype))
            colours = codecs.decode_png(contents, 3)
            if (colours != colours[..., :1]).any():
                raise ValueError("the file holds colours, not labels: map them to class numbers")
        contents = super()._encode_file(contents)
        if self.num_classes is not None:
            self._check_labels(Image.decode_example(self, contents))
        return contents

    def _check_labels(self, pixels: Array) -> None:
        count, largest = self.num_classes, int(pixels.max(initial=0))
        if count is not None and largest >= count:
            raise ValueError(f"a pixel's label {largest} is out of range for {count} classes")

    def save_metadata(self, data_dir: PathArg, feature_name: str | None = None) -> None:
        self._labels.save(data_dir, feature_name)

    def load_metadata(self, data_dir: PathArg, feature_name: str | None = None) -> None:
        self._labels.load(data_dir, feature_name)

    def to_json_content(self) -> Json:
        return {**super().to_json_content(), "label": {"num_classes": self.num_classes}}

    @classmethod
    def from_json_content(cls, value: Json) -> FeatureConnector:
        labels = value.get("label", {}).get("num_classes") or value.get("labels")
        if not isinstance(labels, int | list | None):  # A string would be opened as a path.
            raise TypeError(f"labels must be a number or a list of names, not {labels!r}")
        return cls(labels=labels, **image_arguments(value))

    def _shown(self) -> dict[str, Any]:
        return {**super()._shown(), "num_classes": self.num_classes}
