"""The base class of connectors, and the stand-in for one whose class is unknown."""

import copy
import dataclasses
import json
import sys
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, NoReturn

import numpy as np

from feedline.errors import DataLossError, ParseError, SpecError
from feedline.features import json_form
from feedline.features.columns import decode_ragged, decode_rows, rows_of
from feedline.features.decoding import Decoding, compile_decoding, is_library_code, leaf_decoding
from feedline.features.json_form import TFDS_PACKAGE, Json
from feedline.features.layout import Layout
from feedline.features.metadata_files import read_metadata
from feedline.features.places import Path, subject
from feedline.features.tensor_info import Sizes, TensorInfo, feature_dtype, specs_of
from feedline.io import gfile
from feedline.io.files import PathArg, atomic_write
from feedline.ops.elements import dataset_of_elements
from feedline.values import nest
from feedline.values.arrays import Array
from feedline.values.nest import Nest
from feedline.values.placeholders import maker_of
from feedline.values.spec_types import fits

FEATURES_FILE = "features.json"

Connectors = Mapping[str, "FeatureConnector | type[FeatureConnector]"]

_classes: dict[str, type["FeatureConnector"]] = {}


@dataclasses.dataclass(frozen=True)
class Documentation:
    """What a feature means, and the range of its values, in words."""

    desc: str | None = None
    value_range: str | None = None


Doc = str | Documentation | None


class FeatureConnector:
    """Turns one kind of value into what an Example can hold, and back.

    A subclass implements `get_tensor_info` and `encode_example`. If it stores something other than
    it returns, it adds `get_serialized_info` and `decode_example`; if its constructor has
    arguments, `to_json_content`.
    """

    ALIASES: ClassVar[list[str]] = []
    """Other names under which features.json may list the class."""

    doc = Documentation()

    _class_name: ClassVar[str]
    _content_key: ClassVar[str | None] = None

    def __init__(self, *, doc: Doc = None) -> None:
        self.doc = doc if isinstance(doc, Documentation) else Documentation(doc)

    def __init_subclass__(cls, tfds_module: str | None = None) -> None:
        module = TFDS_PACKAGE + tfds_module if tfds_module else cls.__module__
        cls._class_name = f"{module}.{cls.__name__}"
        names = [cls._class_name] if tfds_module else []
        _classes.update(dict.fromkeys([*names, *vars(cls).get("ALIASES", [])], cls))

    # Types

    def get_tensor_info(self) -> Nest:
        """The `TensorInfo` of a decoded value, or a dict of them."""
        raise NotImplementedError(f"{type(self).__name__} must implement get_tensor_info")

    def get_serialized_info(self) -> Nest:
        """The `TensorInfo` of what `encode_example` returns, or a dict of them."""
        return self.get_tensor_info()

    def get_tensor_spec(self) -> Nest:
        """The type of a decoded value, as `element_spec` shows it."""
        return specs_of(self.get_tensor_info())

    @property
    def shape(self) -> Any:
        """The shape of a decoded value, or a dict of them."""
        return nest.map_structure(lambda info: info.shape, self.get_tensor_info())

    @property
    def dtype(self) -> Any:
        """The dtype of a decoded value, which for strings is `bytes`, or a dict of them."""
        return nest.map_structure(lambda info: info.dtype, self.get_tensor_info())

    @property
    def np_dtype(self) -> Any:
        """Like `dtype`, with NumPy's `object` for strings."""
        return nest.map_structure(lambda info: info.np_dtype, self.get_tensor_info())

    # Values

    def encode_example(self, example_data: Any, /) -> Any:
        """A value as it will be stored."""
        raise NotImplementedError(f"{type(self).__name__} must implement encode_example")

    def decode_example(self, stored: Any, /) -> Any:
        """The value that a stored one stands for."""
        return stored

    def decode_batch_example(self, stored: Any, /) -> Any:
        """Decodes stored values that share a first dimension, as the items of a `Sequence` do."""
        if type(stored) is np.ndarray and len(stored) and is_library_code(self, "decode_example"):
            return self._decode_column(stored)
        return decode_rows(self.decode_example, stored, self.get_tensor_info)

    def decode_ragged_example(self, stored: Any, /) -> Any:
        """Decodes the items of nested sequences."""
        return decode_ragged(self.decode_batch_example, stored, None)

    def serialize_example(self, example_data: Any) -> bytes:
        """A value as one serialized Example."""
        return self._layout.serialize(self.encode_example(example_data))

    def deserialize_example(self, serialized_example: bytes, decoders: Any = None) -> Any:
        """The value in a serialized Example."""
        decoding, layout = self._reading if decoders is None else self._compile(decoders)
        if maker := maker_of(serialized_example):
            return maker.make(decoding.spec(), dataset_of_elements)
        return decoding.one(layout.parse(serialized_example))

    # Metadata

    def to_json_content(self) -> Json:
        """The constructor's arguments, as JSON."""
        return {}

    @classmethod
    def from_json_content(cls, value: Json) -> "FeatureConnector":
        """The inverse of `to_json_content`."""
        return cls(**value)

    def to_json(self) -> Json:
        """The connector as features.json holds it. Label names are not part of it."""
        kind = self._content_key if is_library_code(self, "to_json_content") else None
        notes = {"description": self.doc.desc, "value_range": self.doc.value_range}
        return json_form.write(self._stored_class_name(), kind, self.to_json_content(), **notes)

    @staticmethod
    def from_json(value: Json, connectors: Connectors | None = None) -> "FeatureConnector":
        """The connector that the contents of a features.json describe, of any age.

        Nothing is imported: a class that no imported module defines becomes an `UnknownFeature`.
        `connectors` maps a class name in the JSON, or a feature's path such as "steps/depth", to
        the class or the connector to use for it.
        """
        built: FeatureConnector = json_form.read(value, _Builder(connectors or {}))
        return built

    def save_config(self, root_dir: PathArg) -> None:
        """Writes features.json and the label files into a folder."""
        text = json.dumps(self.to_json(), indent=4, sort_keys=True)
        self.save_metadata(root_dir, None)
        with atomic_write(gfile.join(root_dir, FEATURES_FILE)) as file:
            file.write(text.encode())

    @staticmethod
    def from_config(root_dir: PathArg, connectors: Connectors | None = None) -> "FeatureConnector":
        """Reads what `save_config` wrote. `connectors` is as for `from_json`."""
        path = gfile.join(root_dir, FEATURES_FILE)
        contents = read_metadata(path)
        try:
            feature = FeatureConnector.from_json(json.loads(contents), connectors)
        except (json.JSONDecodeError, UnicodeDecodeError, RecursionError, ParseError) as error:
            raise DataLossError(f"{path} does not describe features: {error}", path=path) from error
        feature.load_metadata(root_dir, None)
        return feature

    def save_metadata(self, data_dir: PathArg, feature_name: str | None = None) -> None:
        """Writes any files that the connector needs, with `feature_name` in their names."""

    def load_metadata(self, data_dir: PathArg, feature_name: str | None = None) -> None:
        """Reads what `save_metadata` wrote."""

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value}" for name, value in self._shown().items())
        return f"{type(self).__name__}({arguments})"

    def __getstate__(self) -> dict[str, Any]:
        caches = ("_layout", "_reading")
        return {name: value for name, value in vars(self).items() if name not in caches}

    # What the library's own connectors refine

    def _shown(self) -> dict[str, Any]:
        info = self.get_tensor_info()
        if not isinstance(info, TensorInfo):
            return {}
        return {"shape": info.shape, "dtype": "bytes" if info.dtype is bytes else info.dtype}

    def _stored_class_name(self) -> str:
        return self._class_name

    def _encode_column(self, items: Any) -> Array | None:
        """The items of a sequence encoded in one step, or None to go one by one."""
        return None

    def _decode_column(self, column: Array) -> Any:
        return decode_rows(self.decode_example, column, self.get_tensor_info)

    def _decode_each(self, column: Array) -> list[Any]:
        return [self.decode_example(row) for row in rows_of(column, len(column))]

    def _decoding(self, decoders: Any, lengths: Sizes, path: Path) -> Decoding:
        return leaf_decoding(self, decoders, lengths, path)

    def _selected(self, selection: Any, path: Path) -> "FeatureConnector":
        """The part of it that a `PartialDecoding` asks for."""
        if selection is True:
            return self
        if isinstance(selection, dict | set | frozenset | list | tuple):
            raise ValueError(f"{subject(path)} is {self!r}, which has no parts {list(selection)}")
        if isinstance(selection, FeatureConnector):
            shape, dtype = selection.shape, selection.dtype
        else:
            shape, dtype = (), feature_dtype(selection)
        if str(dtype) != str(self.dtype) or not fits(shape, self.shape):
            raise ValueError(f"{subject(path)} is {self!r}, not {selection!r}")
        return self

    def _compile(self, decoders: Any) -> tuple[Decoding, Layout]:
        decoding = compile_decoding(self, decoders)
        return decoding, Layout(decoding.stored)

    @cached_property
    def _reading(self) -> tuple[Decoding, Layout]:
        return self._compile(None)

    @cached_property
    def _layout(self) -> Layout:
        return Layout(self.get_serialized_info())


class UnknownFeature(FeatureConnector):
    """Stands for a class that features.json names and no imported module defines."""

    def __init__(self, class_name: str, source: Json, path: Path = ()) -> None:
        self.class_name, self._source, self._path = class_name, source, path

    def _refuse(self) -> NoReturn:
        raise SpecError(
            f"{subject(self._path)} is a {self.class_name}, a class that feedline does not know "
            f"and will not import. Supply a connector with connectors={{{self.class_name!r}: "
            "YourConnector}, or leave the feature out with decoders=PartialDecoding(...)."
        )

    def get_tensor_info(self) -> Nest:
        return TensorInfo((), object)

    def get_serialized_info(self) -> Nest:
        self._refuse()

    def encode_example(self, example_data: Any, /) -> Any:
        self._refuse()

    def decode_example(self, stored: Any, /) -> Any:
        self._refuse()

    def to_json(self) -> Json:
        if "type" in self._source and not self._source.get("proto_cls"):
            return json_form.write(self.class_name, None, self._source["content"])
        return copy.deepcopy(self._source)

    def _shown(self) -> dict[str, Any]:
        return {"class_name": self.class_name}


def _defined_class(name: str) -> type[FeatureConnector] | None:
    """One of the library's connectors, or one in a module that is already imported."""
    if name in _classes:
        return _classes[name]
    module, _, attribute = name.rpartition(".")
    found = getattr(sys.modules.get(module), "__dict__", {}).get(attribute)
    is_connector = isinstance(found, type) and issubclass(found, FeatureConnector)
    return found if is_connector and not found.__module__.startswith("feedline.") else None


class _Builder:
    def __init__(self, connectors: Connectors) -> None:
        self.connectors = connectors
        for name, given in connectors.items():
            if not issubclass(given if isinstance(given, type) else type(given), FeatureConnector):
                raise TypeError(f"connectors[{name!r}] must be a FeatureConnector, not {given!r}")

    def __call__(self, node: json_form.Node) -> FeatureConnector:
        chosen = self.connectors.get(node.class_name, _defined_class(node.class_name))
        by_path = self.connectors.get("/".join(node.path))
        if by_path is not None and _is_meant_for(by_path, node, chosen):
            chosen = by_path
        if isinstance(chosen, FeatureConnector):
            return copy.deepcopy(chosen)  # Each use loads label names of its own.
        if chosen is None:
            feature: FeatureConnector = UnknownFeature(node.class_name, node.source, node.path)
        else:
            feature = chosen.from_json_content(node.content)
        feature.doc = Documentation(node.description, node.value_range)
        return feature


def _is_meant_for(given: Any, node: json_form.Node, default: Any) -> bool:
    """A sequence shares its path with its items: a connector that is no sequence is for them."""
    is_sequence = isinstance(node.content.get("feature"), FeatureConnector)
    return default is None or is_sequence == (given._content_key == "sequence")
