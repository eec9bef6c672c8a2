"""Hash buckets that equal TensorFlow's, so that trained embedding rows keep their strings."""

import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from feedline._native import strings as native
from feedline.strings.arrays import as_strings
from feedline.values.arrays import as_bytes, bytes_array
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
    """TensorFlow's older buckets, by MurmurHash64A. It is far slower than the other two."""

    def fill(strings: Sequence[bytes], count: int, out: Any) -> None:
        out[:] = [_murmur(string) % count for string in strings]

    return _buckets(fill, input, num_buckets)


def _murmur(string: bytes) -> int:
    factor, mask, whole = 0xC6A4A7935BD1E995, 2**64 - 1, len(string) // 8
    state = 0xDECAFCAFFE ^ (len(string) * factor & mask)
    for word in struct.unpack_from(f"<{whole}Q", string):
        word = word * factor & mask
        state = (state ^ (word ^ word >> 47) * factor) * factor & mask
    if rest := string[whole * 8 :]:
        state = (state ^ int.from_bytes(rest, "little")) * factor & mask
    state = (state ^ state >> 47) * factor & mask
    return state ^ state >> 47


def _buckets(kernel: Callable[..., None], value: Any, count: int, *key: int) -> Any:
    if not 0 < operator.index(count) < 2**63:
        raise ValueError(f"num_buckets must be from 1 to 2**63 - 1, not {count}")
    if isinstance(value, RaggedTensor):
        return value.with_flat_values(_buckets(kernel, value.flat_values, count, *key))
    strings = np.asarray(value, object)
    items = strings.ravel().tolist()
    out = np.empty(len(items), np.int64)
    try:
        kernel(tuple(items), int(count), out, *key)
    except TypeError:
        # Looking for `str` beforehand would take longer than hashing.
        kernel(tuple(as_strings(bytes_array(list(map(as_bytes, items))))), int(count), out, *key)
    return out.reshape(strings.shape)[()]
