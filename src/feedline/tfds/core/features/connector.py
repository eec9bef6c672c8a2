"""`FeatureConnector`. It holds one of feedline's connectors or, if it is a user's, poses as one."""

from collections.abc import Mapping
from typing import Any, ClassVar

from feedline import features, tf
from feedline.features import Documentation, json_form
from feedline.features.connector import Doc
from feedline.features.decoding import is_library_code
from feedline.tfds.core.features import ops
from feedline.tfds.core.features.tensor_info import TensorInfo, inner_infos, outer_infos
from feedline.values import nest


class _OwnConnectors(dict[str, Any]):
    def __reduce__(self) -> str:
        """An info holds it, and is pickled. Each process has the classes that it imported."""
        return "OWN_CONNECTORS"


_WRAPPERS: dict[type, type["FeatureConnector"]] = {}
OWN_CONNECTORS = _OwnConnectors()
"""For feedline's `connectors=`: users' classes, by the names that features.json has for them."""


class FeatureConnector:
    """A subclass implements `get_tensor_info` and `encode_example`, and may add the rest.

    `decode_example` takes and gives tensors, and is traced as a map function is.
    """

    ALIASES: ClassVar[list[str]] = []

    _kind: ClassVar[Any] = None
    """feedline's class for the same feature."""
    _inner: Any = features.FeatureConnector()
    _doc = Documentation()

    def __init__(self, *, doc: Doc = None) -> None:
        self._doc = doc if isinstance(doc, Documentation) else Documentation(doc)

    def __init_subclass__(cls, wraps: type | None = None) -> None:
        if wraps is not None:
            cls._kind, _WRAPPERS[wraps] = wraps, cls
        elif not cls.__module__.startswith("feedline."):
            reader = type(cls.__name__, (_Own,), {"outer_class": cls})
            names = [cls._fully_qualified_class_name(), *vars(cls).get("ALIASES", [])]
            OWN_CONNECTORS.update(dict.fromkeys(names, reader))

    @classmethod
    def _fully_qualified_class_name(cls) -> str:
        return f"{cls.__module__}.{cls.__name__}"

    def __getattr__(self, name: str) -> Any:
        """What only some connectors have, such as `names` or `sample_rate`."""
        if name.startswith("_") or not hasattr(self._inner, name):
            raise AttributeError(f"feedline.tfds does not have {type(self).__name__}.{name}")
        return getattr(self._inner, name)

    @property
    def doc(self) -> Any:
        return self._inner.doc if self._kind else self._doc

    # Types

    def get_tensor_info(self) -> Any:
        return outer_infos(self._inner.get_tensor_info())

    def get_serialized_info(self) -> Any:
        return (
            outer_infos(self._inner.get_serialized_info()) if self._kind else self.get_tensor_info()
        )

    def get_tensor_spec(self) -> Any:
        return nest.map_structure(TensorInfo.to_tensor_spec, self.get_tensor_info())

    @property
    def shape(self) -> Any:
        return nest.map_structure(lambda info: info.shape, self.get_tensor_info())

    @property
    def dtype(self) -> Any:
        return nest.map_structure(lambda info: info.dtype, self.get_tensor_info())

    @property
    def np_dtype(self) -> Any:
        return nest.map_structure(lambda info: info.np_dtype, self.get_tensor_info())

    tf_dtype, numpy_dtype = dtype, np_dtype

    # Values

    def encode_example(self, example_data: Any) -> Any:
        return self._inner.encode_example(example_data)

    def decode_example(self, tfexample_data: Any) -> Any:
        return ops.decode(self._inner, tfexample_data, False) if self._kind else tfexample_data

    def decode_example_np(self, example_data: Any) -> Any:
        if is_library_code(self, "decode_example") and not _holds_own(self._inner):
            return self._inner.decode_example(example_data)
        return self.decode_example(example_data)

    def decode_batch_example(self, tfexample_data: Any) -> Any:
        if not is_library_code(self, "decode_example"):
            return tf.map_fn(self.decode_example, tfexample_data, fn_output_signature=self.dtype)
        return ops.decode(self._inner, tfexample_data, True) if self._kind else tfexample_data

    def decode_ragged_example(self, tfexample_data: Any) -> Any:
        return tf.ragged.map_flat_values(self.decode_batch_example, tfexample_data)

    def serialize_example(self, example_data: Any) -> bytes:
        return connector_of(self).serialize_example(example_data)

    def _selected(self, selection: Any) -> Any:
        return wrapped(connector_of(self)._selected(with_connectors(selection), ()))

    # Metadata

    def to_json_content(self) -> Any:
        return self._inner.to_json_content()

    @classmethod
    def from_json_content(cls, value: Any) -> "FeatureConnector":
        return cls._holding(cls._kind.from_json_content(value)) if cls._kind else cls(**value)

    @classmethod
    def _holding(cls, inner: features.FeatureConnector) -> "FeatureConnector":
        feature = object.__new__(cls)
        feature._inner = inner
        return feature

    def to_json(self) -> Any:
        return connector_of(self).to_json()

    @staticmethod
    def from_json(value: Any) -> Any:
        return wrapped(features.FeatureConnector.from_json(value, OWN_CONNECTORS))

    def save_config(self, root_dir: Any) -> None:
        connector_of(self).save_config(root_dir)

    @staticmethod
    def from_config(root_dir: Any) -> Any:
        return wrapped(features.FeatureConnector.from_config(root_dir, OWN_CONNECTORS))

    def save_metadata(self, data_dir: Any, feature_name: str | None = None) -> None:
        self._inner.save_metadata(data_dir, feature_name)

    def load_metadata(self, data_dir: Any, feature_name: str | None = None) -> None:
        self._inner.load_metadata(data_dir, feature_name)

    def __repr__(self) -> str:
        info = self.get_tensor_info()
        if not isinstance(info, TensorInfo):
            return f"{type(self).__name__}({info})"
        has_classes = isinstance(self._inner, features.ClassLabel | features.LabeledImage)
        more = f", num_classes={self.num_classes}" if has_classes else ""
        if self.doc.desc and not has_classes and not isinstance(self._inner, features.Text):
            more = f", description={self.doc.desc}"
        return f"{type(self).__name__}(shape={info.shape}, dtype={info.dtype.name}{more})"


class _Own(features.FeatureConnector):
    """A user's connector, to feedline. It is always read as stored, and then decoded by tracing."""

    outer_class: ClassVar[type[FeatureConnector]]

    def __init__(self, outer: FeatureConnector) -> None:
        self.outer, self.doc = outer, outer.doc

    def get_tensor_info(self) -> Any:
        return inner_infos(self.outer.get_tensor_info())

    def get_serialized_info(self) -> Any:
        return inner_infos(self.outer.get_serialized_info())

    def encode_example(self, example_data: Any, /) -> Any:
        return self.outer.encode_example(example_data)

    def to_json(self) -> Any:
        outer = self.outer
        kind = outer._inner._content_key if is_library_code(outer, "to_json_content") else None
        name, notes = outer._fully_qualified_class_name(), {"value_range": self.doc.value_range}
        return json_form.write(
            name, kind, outer.to_json_content(), description=self.doc.desc, **notes
        )

    @classmethod
    def from_json_content(cls, value: Any) -> features.FeatureConnector:
        return _Own(cls.outer_class.from_json_content(value))

    def save_metadata(self, data_dir: Any, feature_name: str | None = None) -> None:
        self.outer.save_metadata(data_dir, feature_name)

    def load_metadata(self, data_dir: Any, feature_name: str | None = None) -> None:
        self.outer.load_metadata(data_dir, feature_name)

    def __repr__(self) -> str:
        return repr(self.outer)


def _holds_own(connector: Any) -> bool:
    if isinstance(connector, features.FeaturesDict):
        return any(map(_holds_own, connector.values()))
    if isinstance(connector, features.Sequence):
        return _holds_own(connector.feature)
    return isinstance(connector, _Own)


def is_own(feature: FeatureConnector) -> bool:
    return not type(feature).__module__.startswith("feedline.")


def connector_of(feature: Any) -> features.FeatureConnector:
    """feedline's connector for a feature, a dict of them, or a dtype."""
    if isinstance(feature, FeatureConnector):
        return _Own(feature) if is_own(feature) else feature._inner
    if isinstance(feature, Mapping):
        return features.FeaturesDict({key: connector_of(each) for key, each in feature.items()})
    connector = features.to_feature(feature)
    if connector is not feature and connector.dtype == "float64":  # TFDS stores it as float32.
        return features.Tensor(shape=(), dtype=feature, encoding="none")
    return connector


def with_connectors(selection: Any) -> Any:
    if isinstance(selection, Mapping):
        return {key: with_connectors(each) for key, each in selection.items()}
    return connector_of(selection) if isinstance(selection, FeatureConnector) else selection


def wrapped(connector: features.FeatureConnector) -> Any:
    """The inverse of `connector_of`."""
    if isinstance(connector, _Own):
        return connector.outer
    kind = next((_WRAPPERS[each] for each in type(connector).__mro__ if each in _WRAPPERS), None)
    return (kind or Leaf)._holding(connector)


class Leaf(FeatureConnector, wraps=features.FeatureConnector):
    """A connector without parts, which takes the arguments of feedline's."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._inner = self._kind(*args, **kwargs)
