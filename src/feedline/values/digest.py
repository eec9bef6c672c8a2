"""A fingerprint of data that a plan holds in memory."""

import dataclasses
import os
import zlib
from collections import UserDict
from contextlib import suppress
from typing import Any

import numpy as np

from feedline.values import nest
from feedline.values.dataset_value import DatasetValue
from feedline.values.ragged import RaggedTensor
from feedline.values.sparse import SparseTensor

_WHOLE_BYTES = 256 << 20
"""A larger array, which may be mapped from a file, is known by an even sample of its values."""
_SAMPLED_VALUES = 1 << 16
_CHECKED_VALUES = 256


def digest_of(value: Any) -> str:
    import hashlib

    digest = hashlib.sha256()
    _feed(digest, value)
    return digest.hexdigest()[:12]


def _feed(digest: Any, value: Any) -> None:
    if isinstance(value, bytes):
        digest.update(b"%d:%b" % (len(value), value))
    elif isinstance(value, np.ndarray | np.generic):
        _feed_array(digest, np.asarray(value))
    elif isinstance(value, dict | UserDict):
        # In a fixed order: a dict made from a set has another in each process.
        _feed(digest, sorted(((str(key), child) for key, child in value.items()), key=_first))
    elif isinstance(value, tuple | list):
        digest.update(b"%d(" % len(value))
        for child in value:
            _feed(digest, child)
    elif isinstance(value, RaggedTensor):
        _feed(digest, (value.values, value.row_splits))
    elif isinstance(value, SparseTensor):
        _feed(digest, (value.indices, value.values, value.dense_shape))
    elif isinstance(value, DatasetValue):
        stages, files = value._identity()
        _feed(digest, stages)
        digest.update(files)
    elif isinstance(value, os.PathLike):
        _feed(digest, os.fsencode(value))
    elif dataclasses.is_dataclass(type(value)):
        fields = dataclasses.fields(value)
        _feed(digest, [getattr(value, field.name, None) for field in fields if field.compare])
    elif value is None or isinstance(value, str | int | float):
        _feed(digest, repr(value).encode())
    else:
        # What other objects hold cannot be read in a way that every process agrees on.
        _feed(digest, type(value).__name__)


def _feed_array(digest: Any, array: np.ndarray[Any, Any]) -> None:
    digest.update(f"{array.dtype.name}{array.shape}".encode())
    if array.dtype.kind == "O":
        _feed(digest, array.ravel().tolist())
        return
    if array.nbytes > _WHOLE_BYTES:
        array = array.flat[np.arange(_SAMPLED_VALUES) * (array.size // _SAMPLED_VALUES)]
    digest.update(array.ravel().view(np.uint8))


def _first(pair: tuple[str, Any]) -> str:
    return pair[0]


def checksum(element: Any, start: int = 0) -> int:
    """A CRC that is cheap enough for every element. It samples long arrays and strings."""
    if isinstance(element, np.generic):
        element = element.item() if element.dtype.kind in "biu" else np.asarray(element)
    if isinstance(element, int):
        return zlib.crc32(b"%d" % element, start)
    if isinstance(element, bytes):
        return zlib.crc32(element[:: len(element) // _CHECKED_VALUES + 1], start)
    if isinstance(element, np.ndarray):
        sample = element.flat[:: element.size // _CHECKED_VALUES + 1]
        if sample.dtype.kind != "O":
            return zlib.crc32(sample.tobytes(), start + element.size & 0xFFFFFFFF)
        element = sample.tolist()
    element = nest.opened(element)
    if isinstance(element, dict):
        # A sum, since a dict made from a set has another order in each process.
        return sum([checksum(child, start) for child in element.values()]) & 0xFFFFFFFF
    if isinstance(element, list | tuple):
        for child in element:
            start = checksum(child, start)
        return start
    if hasattr(element, "__array__"):  # Another library's tensor, or a picture.
        with suppress(TypeError, ValueError, RuntimeError):
            return checksum(np.asarray(element), start)
    is_plain = isinstance(element, str | float | os.PathLike | RaggedTensor | SparseTensor)
    return zlib.crc32(digest_of(element).encode(), start) if is_plain else start
