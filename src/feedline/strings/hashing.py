"""Hash buckets that equal TensorFlow's, so that trained embedding rows keep their strings."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from feedline._native import strings as native
from feedline.strings.arrays import packed, shaped
from feedline.values.arrays import Array
from feedline.values.ragged import RaggedTensor


def to_hash_bucket_fast(input: Any, num_buckets: int) -> Any:
    """Each string's FarmHash Fingerprint64 modulo `num_buckets`, as int64."""
    return _buckets(native.fast_buckets, input, num_buckets)


def to_hash_bucket_strong(input: Any, num_buckets: int, key: Sequence[int]) -> Any:
    """Each string's SipHash-2-4 modulo `num_buckets`, under a `key` of two 64-bit integers."""
    if len(key) != 2:
        raise ValueError(f"key must be two integers, not {len(key)}")
    halves = [operator.index(half) % 2**64 for half in key]
    return _buckets(native.strong_buckets, input, num_buckets, *halves)


def to_hash_bucket(input: Any, num_buckets: int) -> Any:
    """TensorFlow's older buckets, by MurmurHash64A."""
    return _buckets(native.murmur_buckets, input, num_buckets)


def fingerprints(value: Any) -> Array:
    """Each string's whole Fingerprint64."""
    strings = packed(value)
    return native.fingerprints(strings.texts).reshape(strings.shape)


def _buckets(kernel: Callable[..., Array], value: Any, count: int, *key: int) -> Any:
    if not 0 < operator.index(count) < 2**63:
        raise ValueError(f"num_buckets must be from 1 to 2**63 - 1, not {count}")
    if isinstance(value, RaggedTensor):
        return value.with_flat_values(_buckets(kernel, value.flat_values, count, *key))
    strings = packed(value)
    return shaped(kernel(strings.texts, int(count), *key), strings.shape)
