"""Keys as arrays, and the index that gives each one a row."""

import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline._native import tables as native
from feedline.values.arrays import bytes_array
from feedline.values.memory import recycled_empty

Keys = NDArray[Any]
"""An array of int64, or an object array of `bytes`."""

Int64s = NDArray[np.int64]

_INT64_MAX = 2**63 - 1


def as_keys(ids: Any, strings: bool) -> Keys:
    """Converts `ids`, of any shape, refusing whatever could make two ids one key."""
    return _as_strings(ids) if strings else _as_integers(ids)


def _as_integers(ids: Any) -> Keys:
    keys = np.asarray(ids)
    if keys.size and keys.dtype.kind not in "iu":
        first = keys.flat[0]
        if isinstance(first, bytes | str):
            raise TypeError("this table has int64 keys; for strings, make it with key_dtype=bytes")
        raise TypeError(f"ids must be integers that fit int64, not {keys.dtype} such as {first!r}")
    if keys.dtype == np.uint64 and keys.size and int(keys.max()) > _INT64_MAX:
        raise ValueError(f"id {keys.max()} does not fit int64; pass ids.view(np.int64)")
    return keys.astype(np.int64, copy=False)


def _as_strings(ids: Any) -> Keys:
    keys = np.asarray(ids, dtype=object)
    if set(map(type, keys.flat)) <= {bytes}:
        return keys
    return bytes_array([_as_string(key) for key in keys.flat]).reshape(keys.shape)


def _as_string(key: object) -> bytes:
    if isinstance(key, str):
        return key.encode()
    if isinstance(key, bytes):
        return bytes(key)
    raise TypeError(f"this table's keys are bytes or str, not {type(key).__name__}")


def string_lengths(keys: Keys) -> Int64s:
    return np.fromiter(map(len, keys), np.int64, len(keys))


def join_strings(keys: Keys) -> NDArray[np.uint8]:
    return np.frombuffer(bytearray().join(keys), np.uint8)


def split_strings(joined: NDArray[np.uint8], lengths: Int64s) -> Keys:
    text, stops = joined.tobytes(), np.cumsum(lengths).tolist()
    return bytes_array([text[start:stop] for start, stop in zip([0, *stops], stops, strict=False)])


def pack(keys: Keys) -> native.PackedKeys:
    """Lays out flat keys for the kernels."""
    if not keys.dtype.hasobject:
        return native.PackedKeys(np.ascontiguousarray(keys))
    offsets = np.zeros(len(keys) + 1, np.int64)
    np.cumsum(string_lengths(keys), out=offsets[1:])
    return native.PackedKeys(offsets, b"".join(keys))


def recycled_rows(count: int, dim: int) -> NDArray[np.float32]:
    """Unfilled rows. malloc would give a step's arrays back to the system after each step.

    The room is rounded up by less than a quarter, so that batches of nearly one size share it.
    """
    room = count + -count % 2 ** max(count.bit_length() - 3, 0)
    return recycled_empty((room, dim), np.dtype(np.float32))[:count]


def hashes_of(keys: Keys) -> NDArray[np.uint64]:
    hashes = np.empty(len(keys), np.uint64)
    native.hash_keys(pack(keys), hashes)
    return hashes


def distinct(keys: Keys, packed: native.PackedKeys) -> tuple[Keys, Int64s]:
    """The distinct keys, and the place of each of `keys` among them."""
    numbers = np.empty(len(keys), np.int64)
    native.number_keys(packed, numbers)
    found = np.empty(numbers.max(initial=-1) + 1, keys.dtype)
    found[numbers] = keys
    return found, numbers


class KeyIndex:
    """Keys with their rows, counts and last use, and what has changed since the last save."""

    def __init__(self, strings: bool) -> None:
        self.strings = strings
        self.native = native.KeyIndex(strings, int.from_bytes(os.urandom(8), "big"))
        self._removed: list[Keys] = []

    def __len__(self) -> int:
        return len(self.native)

    def find(self, keys: Keys) -> Int64s:
        """Returns each key's row, or -1."""
        rows = np.empty(len(keys), np.int64)
        self.native.find(pack(keys), rows)
        return rows

    def insert(self, keys: Keys) -> Int64s:
        """Returns each key's row."""
        rows = np.empty(len(keys), np.int64)
        self.native.insert(pack(keys), rows)
        return rows

    def remove(self, keys: Keys) -> int:
        """Removes those of `keys` that are held, and returns how many that was."""
        rows = self.find(keys)
        rows = np.unique(rows[rows >= 0])
        saved = rows[_column(self.native.were_saved, rows, np.bool_)]
        if saved.size:
            self._removed.append(self.keys(saved))
        self.native.remove(rows)
        return len(rows)

    def row_chunks(self, size: int = 2**16, only_changed: bool = False) -> Iterator[Int64s]:
        """Yields the rows in use, at most `size` at a time."""
        for start in range(0, self.native.extent, size):
            rows = np.empty(size, np.int64)
            yield rows[: self.native.live_rows(start, only_changed, rows)]

    def rows(self) -> Int64s:
        rows = np.empty(self.native.extent, np.int64)
        return rows[: self.native.live_rows(0, False, rows)]

    def keys(self, rows: Int64s) -> Keys:
        if self.strings:
            return bytes_array(self.native.strings(rows))
        return _column(self.native.integers, rows)

    def counts(self, rows: Int64s) -> Int64s:
        return _column(self.native.counts, rows)

    def last_seen(self, rows: Int64s) -> Int64s:
        return _column(self.native.last_seen, rows)

    def removed(self) -> list[Keys]:
        """The keys of the last save that have been removed since, in chunks."""
        return self._removed

    def mark_saved(self) -> None:
        self.native.mark_saved()
        self._removed = []


def _column(
    read: Callable[[Int64s, Any], None], rows: Int64s, dtype: type[np.generic] = np.int64
) -> NDArray[Any]:
    values = np.empty(len(rows), dtype)
    read(rows, values)
    return values
