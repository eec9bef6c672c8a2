"""The connectors that are made of others, and the decoding of their tensors."""

import copy
import functools
from collections.abc import Iterator, Mapping
from typing import Any

from feedline import features, tf
from feedline.features.connector import Doc
from feedline.features.decoding import is_library_code
from feedline.features.places import subject
from feedline.tf.core.specs import DatasetSpec
from feedline.tfds.core.decode import Decoder, PartialDecoding, SkipDecoding
from feedline.tfds.core.decode.calling import called
from feedline.tfds.core.features import ops
from feedline.tfds.core.features.connector import FeatureConnector, Leaf, connector_of, wrapped
from feedline.tfds.core.features.leaves import Tensor


class Container(FeatureConnector):
    def decode_example(self, tfexample_data: Any, decoders: Any = None) -> Any:
        feature, decoders = selected(self, decoders)
        if isinstance(decoders, Decoder):
            return decoded(feature, tfexample_data, decoders, 0)
        return feature._decode_parts(tfexample_data, decoders, 0)

    def decode_batch_example(self, tfexample_data: Any) -> Any:
        if is_library_code(self, "decode_example"):
            return self._decode_parts(tfexample_data, None, 1)
        return super().decode_batch_example(tfexample_data)

    def _decode_parts(self, stored: Any, decoders: Any, depth: int) -> Any:
        raise NotImplementedError

    def deserialize_example(self, serialized_example: Any, *, decoders: Any = None) -> Any:
        feature, decoders = selected(self, decoders)
        stored = ops.parse(connector_of(feature).get_serialized_info(), serialized_example)
        return decoded(feature, stored, decoders, 0)

    def deserialize_example_np(self, serialized_example: bytes, *, decoders: Any = None) -> Any:
        from feedline.tfds.core.features.planning import for_numpy

        feature, decoders = selected(self, decoders)
        inner = for_numpy(feature, decoders)
        return connector_of(feature).deserialize_example(serialized_example, inner)


class FeaturesDict(Container, wraps=features.FeaturesDict):
    def __init__(self, feature_dict: Mapping[str, Any], *, doc: Doc = None) -> None:
        children = {key: connector_of(each) for key, each in feature_dict.items()}
        self._inner = features.FeaturesDict(children, doc=doc)

    @functools.cached_property
    def _feature_dict(self) -> dict[str, Any]:
        return {key: wrapped(each) for key, each in self._inner.items()}

    def keys(self) -> Any:
        return self._feature_dict.keys()

    def values(self) -> Any:
        return self._feature_dict.values()

    def items(self) -> Any:
        return self._feature_dict.items()

    def __getitem__(self, key: str) -> Any:
        return self._feature_dict[key]

    def __contains__(self, key: object) -> bool:
        return key in self._inner

    def __iter__(self) -> Iterator[str]:
        return iter(self._feature_dict)

    def __len__(self) -> int:
        return len(self._inner)

    def _decode_parts(self, stored: Any, decoders: Any, depth: int) -> Any:
        decoders = decoders or {}
        self._inner._check_names(decoders, ())
        return {key: decoded(f, stored[key], decoders.get(key), depth) for key, f in self.items()}

    def __repr__(self) -> str:
        lines = "".join(f"\n{key!r}: {_as_part(self[key])}," for key in sorted(self))
        return f"{type(self).__name__}({{" + lines.replace("\n", "\n    ") + "\n})"


class Sequence(Container, wraps=features.Sequence):
    def __init__(self, feature: Any, length: int | None = None, *, doc: Doc = None) -> None:
        self._inner = self._kind(connector_of(feature), length, doc=doc)

    @functools.cached_property
    def feature(self) -> Any:
        return wrapped(self._inner.feature)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in dir(self._inner) or name == "feature":
            return super().__getattr__(name)
        return getattr(self.feature, name)

    def __getitem__(self, key: str) -> Any:
        return self.feature[key]

    def __contains__(self, key: object) -> bool:
        return key in self.feature

    def __iter__(self) -> Iterator[str]:
        yield from self.feature

    def _decode_parts(self, stored: Any, decoders: Any, depth: int) -> Any:
        return decoded(self.feature, stored, decoders, depth + 1)

    def __repr__(self) -> str:
        part = _as_part(self.feature)
        if type(self.feature) is FeaturesDict:
            part = part.removeprefix("FeaturesDict(")[:-1]
        return f"{type(self).__name__}({part})"


class Dataset(Sequence, wraps=features.Dataset):
    def get_tensor_spec(self) -> Any:
        return DatasetSpec(self.feature.get_tensor_spec())

    def _decode_parts(self, stored: Any, decoders: Any, depth: int) -> Any:
        items = tf.data.Dataset.from_tensor_slices(stored)
        return items.map(lambda item: decoded(self.feature, item, decoders, depth))


class Video(Sequence, wraps=features.Video):
    __init__ = Leaf.__init__


class Translation(FeaturesDict, wraps=features.Translation):
    __init__ = Leaf.__init__


class TranslationVariableLanguages(Sequence, wraps=features.TranslationVariableLanguages):
    __init__ = Leaf.__init__


def _as_part(feature: FeatureConnector) -> str:
    return feature.dtype.name if type(feature) is Tensor and not feature.shape else repr(feature)


def selected(feature: Any, decoders: Any) -> tuple[Any, Any]:
    """The feature and the decoders that are left once a `PartialDecoding` has chosen."""
    while isinstance(decoders, PartialDecoding):
        feature, decoders = decoders.extract_features(feature), decoders.decoders
    if not isinstance(decoders, Decoder | Mapping | None):
        hint = ": call it to make one" if callable(decoders) else ""
        raise TypeError(f"{decoders!r} is not a decoder of tfds.decode, or a dict of them{hint}")
    if isinstance(decoders, Mapping) and decoders and not isinstance(feature, Container):
        raise ValueError(f"{subject(())} is {feature!r}, which has no parts {list(decoders)}")
    return feature, decoders or None


def is_for_items(feature: FeatureConnector) -> bool:
    """Whether a decoder that is given for the feature is meant for each of its items."""
    return isinstance(feature, Sequence) and not isinstance(feature, Dataset)


def decoded(feature: Any, stored: Any, decoders: Any, depth: int) -> Any:
    """The tensors for stored ones that lie in `depth` sequences."""
    feature, decoders = selected(feature, decoders)
    if type(decoders) is SkipDecoding:
        return stored
    if isinstance(decoders, Decoder) and not is_for_items(feature):
        (worker := copy.copy(decoders)).setup(feature=feature)
    elif isinstance(feature, Container) and (
        decoders or is_library_code(feature, "decode_example")
    ):
        return feature._decode_parts(stored, decoders, depth)
    else:
        worker = feature
    methods = worker.decode_example, worker.decode_batch_example, worker.decode_ragged_example
    return called(methods[min(depth, 2)], stored)
