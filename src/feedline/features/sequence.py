"""`Sequence`: any number of items of one feature, decoded together."""

import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

from feedline.features.connector import Doc, FeatureConnector
from feedline.features.decoding import Decoding, compile_decoding
from feedline.features.features_dict import Container, to_feature
from feedline.features.json_form import Json
from feedline.features.places import Path, locate
from feedline.features.tensor_info import Sizes, in_sequences
from feedline.io.files import PathArg
from feedline.values import nest
from feedline.values.nest import Nest


class Sequence(Container, tfds_module="sequence_feature"):
    """Takes a list of items or a dict of lists, and gives arrays with one more dimension.

    A sequence inside another is ragged. Attributes and keys of the items' feature, such as
    `names`, can be read from the sequence.
    """

    _content_key: ClassVar[str | None] = "sequence"

    def __init__(self, feature: Any, length: int | None = None, *, doc: Doc = None) -> None:
        super().__init__(doc=doc)
        self.feature: Any = to_feature(feature)
        self.length = None if length is None else operator.index(length)
        if self.length is not None and self.length < 0:
            raise ValueError(f"length must be None or at least 0, not {length}")
        self._hold(self.feature)
        self._stored_keys: Nest = None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "feature":
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(self.feature, name)

    def __getitem__(self, key: str) -> Any:
        return self.feature[key]

    def __contains__(self, key: object) -> bool:
        return key in self.feature

    def __iter__(self) -> Iterator[str]:
        yield from self.feature

    def get_tensor_info(self) -> Nest:
        return in_sequences(self.feature.get_tensor_info(), (self.length,))

    def get_serialized_info(self) -> Nest:
        return in_sequences(self.feature.get_serialized_info(), (self.length,))

    def encode_example(self, example_data: Any, /) -> Any:
        items = _items(example_data)
        columns = None
        if isinstance(items, list | tuple | np.ndarray):
            columns = self.feature._encode_column(items)
        encoded = self._encode_each(items) if columns is None else columns
        if self.length not in (None, len(encoded)):
            raise ValueError(f"expected a sequence of length {self.length}, not {len(encoded)}")
        if self._stored_keys is None:
            self._stored_keys = self.feature.get_serialized_info()
        return _transposed(self._stored_keys, encoded)

    def _encode_each(self, items: Iterable[Any]) -> Any:
        encoded: list[Any] = []
        for item in items:
            try:
                stored = self.feature.encode_example(item)
                if _lacks_a_value(stored):
                    raise ValueError("a value in a sequence cannot be missing, even if optional")
            except Exception as error:
                locate(error, len(encoded))
                raise
            encoded.append(stored)
        return encoded

    def _decoding(self, decoders: Any, lengths: Sizes, path: Path) -> Decoding:
        return compile_decoding(self.feature, decoders, (*lengths, self.length), path)

    def _selected(self, selection: Any, path: Path) -> FeatureConnector:
        if selection is True:
            return self
        inner = selection.feature if isinstance(selection, Sequence) else selection
        feature = self.feature._selected(inner, path)
        return self if feature is self.feature else self._of(feature)

    def _of(self, feature: FeatureConnector) -> FeatureConnector:
        return Sequence(feature, self.length, doc=self.doc)

    def save_metadata(self, data_dir: PathArg, feature_name: str | None = None) -> None:
        self.feature.save_metadata(data_dir, feature_name)

    def load_metadata(self, data_dir: PathArg, feature_name: str | None = None) -> None:
        self.feature.load_metadata(data_dir, feature_name)

    def to_json_content(self) -> Json:
        return {"feature": self.feature.to_json(), "length": self.length}

    @classmethod
    def from_json_content(cls, value: Json) -> FeatureConnector:
        sequence = cls(value["feature"], value.get("length"))
        in_sequences(sequence.feature.get_tensor_info(), (sequence.length,))  # Checks the shape.
        return sequence

    def __repr__(self) -> str:
        length = "" if self.length is None else f", length={self.length}"
        return f"{type(self).__name__}({self.feature!r}{length})"


def _items(value: Any) -> Iterable[Any]:
    if isinstance(value, Mapping):
        columns = [list(_items(column)) for column in _columns(value)]
        if len(lengths := sorted(set(map(len, columns)))) > 1:
            raise ValueError(f"the lists of a sequence must be equally long, not {lengths}")
        return [_filled(value, iter(row)) for row in zip(*columns, strict=True)]
    if isinstance(value, str | bytes | set | frozenset) or not np.iterable(value):
        raise TypeError(f"expected a list of items or a dict of lists, not {type(value).__name__}")
    items: Iterable[Any] = value
    return items


def _columns(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping):
        for child in value.values():
            yield from _columns(child)
    else:
        yield value


def _filled(structure: Any, leaves: Iterator[Any]) -> Any:
    if isinstance(structure, Mapping):
        return {key: _filled(child, leaves) for key, child in structure.items()}
    return next(leaves)


def _lacks_a_value(encoded: Any) -> bool:
    return any(map(_lacks_a_value, encoded.values())) if type(encoded) is dict else encoded is None


def _transposed(infos: Nest, items: Any) -> Nest:
    if not nest.is_nested(infos):
        return items
    return {key: _transposed(child, [item[key] for item in items]) for key, child in infos.items()}
