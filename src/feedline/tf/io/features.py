"""What to parse from each key, with TensorFlow's types, and the same as feedline's features."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from feedline.io.examples import features as own
from feedline.tf.core import dtypes
from feedline.tf.core.conversion import static
from feedline.tf.core.dtypes import as_dtype
from feedline.tf.core.shapes import as_sizes
from feedline.tf.core.value import Value


class FixedLenFeature(NamedTuple):
    shape: Any
    dtype: Any
    default_value: Any = None


class VarLenFeature(NamedTuple):
    dtype: Any


class FixedLenSequenceFeature(NamedTuple):
    shape: Any
    dtype: Any
    allow_missing: bool = False
    default_value: Any = None


class SparseFeature(NamedTuple):
    index_key: Any
    value_key: str
    dtype: Any
    size: Any
    already_sorted: bool = False


class _Ragged(NamedTuple):
    dtype: Any
    value_key: str | None = None
    partitions: Any = ()
    row_splits_dtype: Any = dtypes.int32
    validate: bool = False


class RaggedFeature(_Ragged):
    __slots__ = ()

    RowSplits = own.RowSplits
    RowLengths = own.RowLengths
    RowStarts = own.RowStarts
    RowLimits = own.RowLimits
    ValueRowIds = own.ValueRowIds
    UniformRowLength = own.UniformRowLength


_OWN: dict[type, Any] = {
    FixedLenFeature: own.FixedLenFeature,
    VarLenFeature: own.VarLenFeature,
    FixedLenSequenceFeature: own.FixedLenSequenceFeature,
    SparseFeature: own.SparseFeature,
    RaggedFeature: own.RaggedFeature,
}


def _default(value: Any) -> Any:
    is_known = isinstance(value, Value) and value.data is not None
    return value.data if is_known else static(value, "a feature's default_value")


_FIELDS: dict[str, Any] = {
    "shape": as_sizes,
    "size": as_sizes,
    "dtype": lambda dtype: as_dtype(dtype).in_specs,
    "row_splits_dtype": lambda dtype: as_dtype(dtype).in_specs,
    "default_value": _default,
}


def _own(feature: Any) -> Any:
    """Anything else is left for the parser to take or refuse."""
    for kind, make in _OWN.items():
        if isinstance(feature, kind):
            fields = feature._asdict().items()  # type: ignore[attr-defined]
            return make(
                *[_FIELDS[name](each) if name in _FIELDS else each for name, each in fields]
            )
    return feature


def _place(entry: tuple[str, Any]) -> tuple[int, str]:
    name, feature = entry
    if isinstance(feature, own.RaggedFeature):
        return 2 if feature.value_key in (None, name) else 3, name
    places: dict[type, int] = {own.VarLenFeature: 0, own.SparseFeature: 3}
    return places.get(type(feature), 1), name


def own_features(features: Any) -> Any:
    """In the order of TensorFlow's result, on which code such as `list(parsed.values())` relies."""
    if not isinstance(features, Mapping):
        return features
    return dict(sorted([(name, _own(each)) for name, each in features.items()], key=_place))
