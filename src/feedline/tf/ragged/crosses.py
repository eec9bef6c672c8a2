"""Feature crosses."""

from typing import Any

import numpy as np

from feedline._native import strings as native
from feedline.tf.core import dtypes
from feedline.tf.core.api import api
from feedline.tf.core.conversion import as_value, require_kind, static
from feedline.tf.core.op import Op
from feedline.tf.core.value import Value
from feedline.tf.ragged.specs import spec_with, splits_type
from feedline.values import ragged_arrays, sparse_arrays
from feedline.values.arrays import Array, bytes_array
from feedline.values.ragged import RaggedTensor
from feedline.values.sparse import SparseTensor

_DEFAULT_KEY = 0xDECAFCAFFE
_FACTOR, _SHIFT = np.uint64(0xC6A4A7935BD1E995), np.uint64(47)


def _as_rows(x: Any) -> RaggedTensor:
    if x.ndim != 2:
        raise ValueError(f"the inputs of a cross need two dimensions, not shape {x.shape}")
    if not isinstance(x, SparseTensor):
        return ragged_arrays.as_rows(x)
    x = sparse_arrays.reorder(x)
    return RaggedTensor.from_value_rowids(x.values, x.indices[:, 0], x.shape[0])


def _texts(values: Array) -> Array:
    return values if values.dtype.hasobject else bytes_array([b"%d" % n for n in values.tolist()])


def _fingerprints(values: Array) -> Array:
    if not values.dtype.hasobject:
        return values.astype(np.uint64)
    hashes = np.empty(len(values), np.int64)
    native.fast_buckets(tuple(values), 2**64 - 1, hashes)
    return hashes.view(np.uint64)


def _chained(first: Any, second: Any) -> Any:
    """The fingerprint of two fingerprints, as TensorFlow computes it."""
    second = second * _FACTOR
    result = (first ^ _FACTOR ^ (second ^ second >> _SHIFT) * _FACTOR) * _FACTOR
    result = (result ^ result >> _SHIFT) * _FACTOR
    return result ^ result >> _SHIFT


def _choices(inputs: Any, convert: Any) -> tuple[list[Array], Array]:
    parts = [each.with_values(convert(each.values)) for each in map(_as_rows, inputs)]
    return ragged_arrays.crossed(parts)


def _cross(*inputs: Any, separator: bytes, splits: dtypes.DType) -> RaggedTensor:
    choices, rows = _choices(inputs, _texts)
    joined = bytes_array(list(map(separator.join, zip(*choices, strict=True))))
    return RaggedTensor(joined, rows).with_row_splits_dtype(splits.storage)


def _cross_hashed(*inputs: Any, buckets: int, key: int, splits: dtypes.DType) -> RaggedTensor:
    choices, rows = _choices(inputs, _fingerprints)
    hashes = np.full(rows[-1], key % 2**64, np.uint64)
    for choice in choices:
        hashes = _chained(hashes, choice)
    result = RaggedTensor((hashes % np.uint64(buckets)).astype(np.int64), rows)
    return result.with_row_splits_dtype(splits.storage)


def _spec(dtype: dtypes.DType) -> Any:
    def rule(*inputs: Value, splits: dtypes.DType, **_: Any) -> Any:
        count = next((x.shape[0] for x in inputs if x.shape[0] is not None), None)
        return spec_with((count, None), dtype, 1, splits)

    return rule


_CROSS = Op("ragged_cross", _cross, spec=_spec(dtypes.string))
_CROSS_HASHED = Op("ragged_cross_hashed", _cross_hashed, spec=_spec(dtypes.int64))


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
    key, splits = _DEFAULT_KEY if hash_key is None else hash_key, splits_type(*features)
    return _CROSS_HASHED(*features, buckets=buckets or 2**63 - 1, key=key, splits=splits)
