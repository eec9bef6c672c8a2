"""`FeaturesDict`: features by name."""

from collections.abc import ItemsView, Iterator, KeysView, Mapping, ValuesView
from typing import Any, ClassVar

from feedline import limits
from feedline.features.connector import Doc, FeatureConnector
from feedline.features.decoders import Decoder
from feedline.features.decoding import Decoding, Group, compile_decoding
from feedline.features.json_form import Json
from feedline.features.places import Path, locate, subject
from feedline.features.tensor import Tensor
from feedline.features.tensor_info import Sizes
from feedline.io.files import PathArg
from feedline.values.nest import Nest


class Container(FeatureConnector):
    """A connector made of others."""

    _depth = 0

    def _hold(self, *children: FeatureConnector) -> None:
        depths = [child._depth for child in children if isinstance(child, Container)]
        self._depth = 1 + max(depths, default=0)
        if self._depth > limits.max_nesting:
            raise ValueError("the features are nested deeper than feedline.limits.max_nesting")

    def decode_example(self, stored: Any, /, decoders: Any = None) -> Any:
        """The value that a stored one stands for. `decoders` mirrors the tree of features."""
        if decoders is None or isinstance(decoders, dict):
            return self._decoding(decoders, (), ()).one(stored)
        return compile_decoding(self, decoders).one(stored)


class FeaturesDict(Container, tfds_module="features_dict"):
    """A dict of features. Each is a connector, a dtype for a scalar, or again a dict."""

    _content_key: ClassVar[str | None] = "features_dict"

    def __init__(self, feature_dict: Mapping[str, Any], *, doc: Doc = None) -> None:
        super().__init__(doc=doc)
        self._features: dict[str, FeatureConnector] = {}
        for key, value in feature_dict.items():
            if not isinstance(key, str):
                raise TypeError(f"a feature's name is a str, not {key!r}")
            key.encode()  # Refuses a name that no record could hold.
            try:
                self._features[key] = to_feature(value)
            except TypeError as error:
                locate(error, key)
                raise
        self._hold(*self._features.values())

    def keys(self) -> KeysView[str]:
        """The names of the features."""
        return self._features.keys()

    def values(self) -> ValuesView[FeatureConnector]:
        """The features."""
        return self._features.values()

    def items(self) -> ItemsView[str, FeatureConnector]:
        """The names with their features."""
        return self._features.items()

    def __getitem__(self, key: str) -> Any:
        return self._features[key]

    def __contains__(self, key: object) -> bool:
        return key in self._features

    def __iter__(self) -> Iterator[str]:
        return iter(self._features)

    def __len__(self) -> int:
        return len(self._features)

    def get_tensor_info(self) -> Nest:
        return {key: feature.get_tensor_info() for key, feature in self.items()}

    def get_serialized_info(self) -> Nest:
        return {key: feature.get_serialized_info() for key, feature in self.items()}

    def get_tensor_spec(self) -> Nest:
        if type(self).get_tensor_info is not FeaturesDict.get_tensor_info:
            return super().get_tensor_spec()
        return {key: feature.get_tensor_spec() for key, feature in self.items()}

    def encode_example(self, example_data: Any, /) -> Any:
        if not isinstance(example_data, Mapping):
            kind = type(example_data).__name__
            raise TypeError(f"expected a dict with the keys {list(self)}, not {kind}")
        if extra := [key for key in example_data if key not in self._features]:
            raise ValueError(f"the keys {extra} are not among the features, {list(self)}")
        encoded = {}
        for key, feature in self._features.items():
            try:
                if key not in example_data and not _is_optional(feature):
                    raise ValueError("the example lacks it")
                encoded[key] = feature.encode_example(example_data.get(key))
            except Exception as error:
                locate(error, key)
                raise
        return encoded

    def _decoding(self, decoders: Any, lengths: Sizes, path: Path) -> Decoding:
        if isinstance(decoders, Decoder):
            return super()._decoding(decoders, lengths, path)
        decoders = decoders or {}
        self._check_names(decoders, path)
        children = {
            key: compile_decoding(feature, decoders.get(key), lengths, (*path, key))
            for key, feature in self.items()
        }
        return Group(children, path)

    def _selected(self, selection: Any, path: Path) -> FeatureConnector:
        if selection is True:
            return self
        if isinstance(selection, set | frozenset | list | tuple):
            selection = dict.fromkeys(selection, True)
        if not isinstance(selection, dict | FeaturesDict):
            raise TypeError(
                f"{subject(path)} is a dict: select from it with a set or a dict, not {selection!r}"
            )
        self._check_names(selection, path)
        chosen = {
            key: feature._selected(selection[key], (*path, key))
            for key, feature in self.items()
            if key in selection and selection[key] is not False
        }
        return FeaturesDict(chosen, doc=self.doc)

    def _check_names(self, names: Any, path: Path) -> None:
        for name in names:
            if name not in self._features:
                raise ValueError(
                    f"there is no feature {'/'.join((*path, str(name)))!r}: the names at that "
                    f"level are {sorted(self)}"
                )

    def save_metadata(self, data_dir: PathArg, feature_name: str | None = None) -> None:
        for key, feature in self.items():
            feature.save_metadata(data_dir, _file_stem(feature_name, key))

    def load_metadata(self, data_dir: PathArg, feature_name: str | None = None) -> None:
        for key, feature in self.items():
            feature.load_metadata(data_dir, _file_stem(feature_name, key))

    def to_json_content(self) -> Json:
        return {"features": {key: feature.to_json() for key, feature in self.items()}}

    @classmethod
    def from_json_content(cls, value: Json) -> FeatureConnector:
        return cls(value["features"])

    def __repr__(self) -> str:
        lines = "".join(f"\n{key!r}: {self[key]!r}," for key in sorted(self))
        body = lines.replace("\n", "\n    ") + "\n" * bool(lines)
        return f"{type(self).__name__}({{{body}}})"


def to_feature(value: Any) -> FeatureConnector:
    """A connector as it is, a dict as a `FeaturesDict`, and a dtype as a scalar `Tensor`."""
    if isinstance(value, FeatureConnector):
        return value
    if isinstance(value, Mapping):
        return FeaturesDict(value)
    if isinstance(value, type) and issubclass(value, FeatureConnector):
        raise TypeError(f"a feature is an instance, as in {value.__name__}(), not the class")
    if not isinstance(value, type | str) and not hasattr(value, "name"):
        raise TypeError(f"a feature is a connector, a dict or a dtype, not {value!r}")
    return Tensor(shape=(), dtype=value)


def _is_optional(feature: FeatureConnector) -> bool:
    return isinstance(feature, Tensor) and feature.optional


def _file_stem(parent: str | None, key: str) -> str:
    name = key.replace("/", ".")
    return name if parent is None else f"{parent}-{name}"
