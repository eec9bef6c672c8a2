"""Feature crosses."""

from typing import Any

from feedline import strings
from feedline.strings.arrays import packing
from feedline.tf.core import dtypes
from feedline.tf.core.api import api
from feedline.tf.core.conversion import as_value, require_kind, static
from feedline.tf.core.op import Op
from feedline.tf.core.value import Value
from feedline.tf.ragged.specs import spec_with, splits_type


def _cross(*inputs: Any, separator: bytes, splits: dtypes.DType) -> Any:
    return packing(strings.cross)(inputs, separator).with_row_splits_dtype(splits.storage)


def _cross_hashed(*inputs: Any, buckets: int, key: int | None, splits: dtypes.DType) -> Any:
    return strings.cross_hashed(inputs, buckets, key).with_row_splits_dtype(splits.storage)


def _spec(dtype: dtypes.DType) -> Any:
    def rule(*inputs: Value, splits: dtypes.DType, **_: Any) -> Any:
        count = next((x.shape[0] for x in inputs if x.shape[0] is not None), None)
        return spec_with((count, None), dtype, 1, splits)

    return rule


_CROSS = Op("ragged_cross", _cross, spec=_spec(dtypes.string), packs_strings=True)
_CROSS_HASHED = Op(
    "ragged_cross_hashed", _cross_hashed, spec=_spec(dtypes.int64), packs_strings=True
)


def _features(inputs: Any) -> list[Any]:
    if not isinstance(inputs, list | tuple) or not inputs:
        raise TypeError("a cross needs a list of tensors")
    for feature in (features := list(map(as_value, inputs))):
        require_kind(feature, "iuO", "cross")
    return features


def crossed_with(inputs: Any, separator: Any) -> Any:
    features = _features(inputs)
    text = static(as_value(separator, dtypes.string), "separator")
    return _CROSS(*features, separator=text, splits=splits_type(*features))


@api
def cross(inputs: Any) -> Any:
    return crossed_with(inputs, "_X_")


@api
def cross_hashed(inputs: Any, num_buckets: Any = 0, hash_key: Any = None) -> Any:
    features, buckets = _features(inputs), static(num_buckets, "num_buckets")
    if buckets < 0:
        raise ValueError(f"num_buckets cannot be {buckets}")
    return _CROSS_HASHED(*features, buckets=buckets, key=hash_key, splits=splits_type(*features))
