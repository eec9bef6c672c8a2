"""`ClassLabel`: one of a number of classes."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from feedline.features.connector import Doc, FeatureConnector
from feedline.features.json_form import Json
from feedline.features.labels import Labels, read_lines
from feedline.features.tensor import Tensor
from feedline.io.files import PathArg


class ClassLabel(Tensor, tfds_module="class_label_feature"):
    """Takes a class's name or number, or -1 for no label, and gives the number as int64.

    Give one of `num_classes`, `names`, and `names_file`, which has one name a line.
    """

    _content_key = "class_label"

    def __init__(
        self,
        *,
        num_classes: int | None = None,
        names: Iterable[str] | None = None,
        names_file: PathArg | None = None,
        doc: Doc = None,
    ) -> None:
        super().__init__(shape=(), dtype=np.int64, doc=doc)
        if sum(given is not None for given in (num_classes, names, names_file)) > 1:
            raise ValueError("give only one of num_classes, names and names_file")
        self._labels = Labels(num_classes)
        if names_file is not None:
            names = filter(None, read_lines(names_file))
        if names is not None:
            self._labels.name_them(names)

    @property
    def num_classes(self) -> int | None:
        """The number of classes. None until it is given or the classes are named."""
        return self._labels.count

    @property
    def names(self) -> list[str]:
        """The name of each class. It can be set once."""
        return self._labels.names

    @names.setter
    def names(self, names: Iterable[str]) -> None:
        self._labels.name_them(names)

    def str2int(self, str_value: str | bytes) -> int:
        """The number of the class with this name."""
        name = str_value.decode() if isinstance(str_value, bytes) else str_value
        return self._labels.number_of(name)

    def int2str(self, int_value: int) -> str:
        """The name of the class with this number."""
        return self._labels.name_of(int_value)

    def encode_example(self, example_data: Any, /) -> Any:
        count = self.num_classes
        if count is None:
            raise ValueError("a ClassLabel needs num_classes or names before it can encode")
        if isinstance(example_data, str | bytes):
            return np.int64(self.str2int(example_data))
        number = super().encode_example(example_data)
        if not -1 <= number < count:
            raise ValueError(f"label {number} is out of range for {count} classes")
        return number

    def save_metadata(self, data_dir: PathArg, feature_name: str | None = None) -> None:
        self._labels.save(data_dir, feature_name)

    def load_metadata(self, data_dir: PathArg, feature_name: str | None = None) -> None:
        self._labels.load(data_dir, feature_name)

    def to_json_content(self) -> Json:
        return {"num_classes": self.num_classes}

    @classmethod
    def from_json_content(cls, value: Json) -> FeatureConnector:
        return cls(num_classes=value.get("num_classes") or None)

    def _shown(self) -> dict[str, Any]:
        return {"num_classes": self.num_classes}
