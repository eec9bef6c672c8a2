"""Checks a spec and copies it into one canonical, unchanging form."""

import math
import operator
from collections.abc import Mapping
from typing import Any, get_args

from feedline._native import examples as native
from feedline.io.examples.features import (
    Feature,
    FixedLenFeature,
    FixedLenSequenceFeature,
    Partition,
    RaggedFeature,
    SparseFeature,
    UniformRowLength,
    VarLenFeature,
)
from feedline.io.examples.kinds import KIND_OF, dtype_name, stored_dtype
from feedline.values.arrays import Array, as_dtype, cast
from feedline.values.spec_types import as_shape


def check_features(features: Any, allowed: tuple[type, ...], where: str) -> dict[str, Feature]:
    """Returns `features` with tuples for lists and read-only arrays for defaults."""
    if not isinstance(features, Mapping):
        raise TypeError(
            f"{where} must be a dict from keys to features such as FixedLenFeature, "
            f"not {type(features).__name__}."
        )
    checked = {}
    for name, feature in features.items():
        if not isinstance(name, str):
            raise TypeError(f"The keys of {where} must be str, not {name!r}.")
        if not isinstance(feature, allowed):
            names = ", ".join(each.__name__ for each in allowed)
            found = f"{type(feature).__module__}.{type(feature).__name__}"
            raise ValueError(f"Feature {name!r}: {where} takes feedline's {names}, not {found}.")
        try:
            checked[name] = _check(name, feature)
        except (TypeError, ValueError) as error:
            family = TypeError if isinstance(error, TypeError) else ValueError
            raise family(f"Feature {name!r}: {str(error).rstrip('.')}.") from None
    return checked


def encode_default(default: Array | None, dtype: type) -> bytes:
    """A default as the Feature message that would hold it."""
    if default is None:
        return b""
    values = default.ravel().tolist() if dtype is bytes else default.ravel()
    return native.write_feature((b"", KIND_OF[dtype], values, None, None))


def describe_features(features: Mapping[str, Feature]) -> str:
    """Checked features as text. Saved checkpoints hold this text, so it must never change."""
    return "{" + ", ".join(f"{k!a}: {_describe(features[k])}" for k in sorted(features)) + "}"


def _check(name: str, feature: Any) -> Feature:
    dtype = stored_dtype(feature.dtype)
    if isinstance(feature, FixedLenFeature):
        shape = _shape(feature.shape, "; for a list of any length, use RaggedFeature")
        return FixedLenFeature(shape, dtype, _default(feature.default_value, dtype, shape))
    if isinstance(feature, FixedLenSequenceFeature):
        shape = _shape(feature.shape, "; it is the shape of one item, without their number")
        padding = _default(feature.default_value, dtype, ())
        return FixedLenSequenceFeature(shape, dtype, bool(feature.allow_missing), padding)
    if isinstance(feature, RaggedFeature):
        key = name if feature.value_key is None else _key(feature.value_key, "value_key")
        partitions = [_partition(partition) for partition in feature.partitions]
        return RaggedFeature(dtype, key, partitions, feature.row_splits_dtype)
    if isinstance(feature, SparseFeature):
        keys = feature.index_key
        keys = [_key(k, "index_key") for k in (keys if isinstance(keys, list | tuple) else [keys])]
        size = _shape(feature.size, "", least=0)
        if not keys or len(size) != len(keys):
            raise ValueError(f"size {list(size)} needs one index_key a dimension, not {keys}")
        value_key = _key(feature.value_key, "value_key")
        return SparseFeature(tuple(keys), value_key, dtype, size, bool(feature.already_sorted))
    return VarLenFeature(dtype)


def _key(key: Any, role: str) -> str:
    if not isinstance(key, str) or not key:
        raise ValueError(f"{role} must be a str that is not empty, not {key!r}")
    return key


def _shape(given: Any, remedy: str, least: int = 1) -> tuple[int, ...]:
    shape = as_shape(given)
    if shape is None or None in shape:
        raise ValueError(f"shape {given} must be fully known{remedy}")
    sizes = tuple(size for size in shape if size is not None)
    if any(size < least for size in sizes):
        raise ValueError(f"every size in shape {given} must be above 0")
    if least and math.prod(sizes) >= 2**63:
        raise ValueError(f"shape {given} is larger than any record")
    return sizes


def _default(given: Any, dtype: type, shape: tuple[int, ...]) -> Array | None:
    if given is None:
        return None
    try:
        default = cast(given, as_dtype(dtype))
    except ValueError as error:
        raise ValueError(f"default_value does not suit {dtype_name(dtype)}: {error}") from None
    if default.size != math.prod(shape):
        raise ValueError(
            f"default_value has {default.size} values, but shape {list(shape)} needs "
            f"{math.prod(shape)}; it is reshaped, never repeated"
        )
    default = default.reshape(shape)
    default.flags.writeable = False
    return default


def _partition(partition: Any) -> Partition:
    if not isinstance(partition, get_args(Partition)):
        raise TypeError(f"a partition is one such as RaggedFeature.RowLengths, not {partition!r}")
    if not isinstance(partition, UniformRowLength):
        _key(partition.key, "a partition's key")
        return partition  # type: ignore[no-any-return]
    if not 0 < operator.index(partition.length) < 2**31:
        raise ValueError(f"UniformRowLength must be from 1 to 2**31 - 1, not {partition.length}")
    return UniformRowLength(operator.index(partition.length))


def _describe(feature: Feature) -> str:
    parts = [dtype_name(feature.dtype)]
    if isinstance(feature, FixedLenFeature | FixedLenSequenceFeature):
        parts.append(f"shape={list(feature.shape)}")
        if isinstance(feature, FixedLenSequenceFeature) and feature.allow_missing:
            parts.append("allow_missing")
        if feature.default_value is not None:
            import hashlib  # Loads OpenSSL, which most programs never need.

            digest = hashlib.sha256(encode_default(feature.default_value, feature.dtype))
            parts.append(f"default=#{digest.hexdigest()[:16]}")
    elif isinstance(feature, RaggedFeature):
        parts += [ascii(feature.value_key), f"splits={dtype_name(feature.row_splits_dtype)}"]
        parts += [f"{type(each).__name__}({each[0]!a})" for each in feature.partitions]
    elif isinstance(feature, SparseFeature):
        parts += [ascii(feature.value_key), f"index={feature.index_key!a}", f"size={feature.size}"]
        if feature.already_sorted:
            parts.append("already_sorted")
    return f"{type(feature).__name__}({', '.join(parts)})"
