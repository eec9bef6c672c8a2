"""The order in which a split's examples are stored: TFDS's for keys, with its shards."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from feedline.catalog.sorting import Entry
from feedline.features import ClassLabel, FeaturesDict

NO_KEY: Any = ...
RANK_BYTES = 16
_ZERO_RANK = 1 << 127

# TFDS's rule for the number of shards.
_LEAST_SHARD_BYTES, _MOST_SHARD_BYTES, _FRAME_BYTES = 64 << 20, 1 << 30, 16
_MANY_SHARDS = 1024

_FEWER_CHANGES_THAN_CHANCE = 4


class Keyed(NamedTuple):
    """A key and an example of any type. A plain pair counts only if its example is a dict."""

    key: Any
    example: Any


class Sharding(NamedTuple):
    """For sorted records: a number of shards, or bounds on their size other than TFDS's own."""

    num_shards: int | None = None
    min_shard_size: int | None = None
    max_shard_size: int | None = None


DEFAULT_SHARDING = Sharding()


def key_and_example(item: Any) -> tuple[Any, Any]:
    """The generators of TFDS builders yield `(key, example)`. Any other item has `NO_KEY`."""
    if type(item) is Keyed:
        return item
    is_pair = type(item) is tuple and len(item) == 2 and isinstance(item[1], Mapping)
    return item if is_pair and not isinstance(item[0], Mapping) else (NO_KEY, item)


def mixed_keys(split: str) -> ValueError:
    return ValueError(f"some examples of the split {split!r} have a key and some have none")


class KeyOrder:
    """Turns keys into bytes that sort as TFDS stores them: a rank, and then the key as text.

    The rank is the MD5 of the split's name and the key or, if `is_ordered`, an integer key itself.
    """

    def __init__(self, split: str, is_ordered: bool) -> None:
        self.split, self.is_ordered = split, is_ordered

    def sort_key(self, key: Any) -> bytes:
        if isinstance(key, np.ndarray | np.generic) and key.size == 1:
            key = key.item()
        elif isinstance(key, os.PathLike):
            key = os.fspath(key)
        text = key if isinstance(key, bytes) else str(key).encode(errors="surrogatepass")
        if not self.is_ordered:
            # As in TFDS, a path is the same key on Windows.
            text = text if isinstance(key, bytes) else text.replace(b"\\", b"/")
            return hashlib.md5(self.split.encode() + text, usedforsecurity=False).digest() + text
        if isinstance(key, str | bytes):
            return b"\xff" * RANK_BYTES + text
        if not isinstance(key, int) or abs(key) >= _ZERO_RANK:
            raise TypeError(
                f"disable_shuffling sorts by keys that are integers or strings, and the split "
                f"{self.split!r} has the key {key!r}; to keep the order given, add shuffle=False"
            )
        return (key + _ZERO_RANK).to_bytes(RANK_BYTES, "big") + text

    def rank(self, sort_key: bytes) -> int:
        """The number by which TFDS picks a shard on Beam."""
        return max(int.from_bytes(sort_key[:RANK_BYTES], "big") - self.is_ordered * _ZERO_RANK, 0)

    def records(self, entries: Iterable[Entry], has_numbers: bool = True) -> Iterator[bytes]:
        """Of sorted entries, whose keys must differ."""
        last, last_number = None, 0
        for key, number, record in entries:
            if key == last:
                which = f"examples {last_number} and {number}" if has_numbers else "two examples"
                text = key[RANK_BYTES:].decode(errors="backslashreplace")
                raise ValueError(f"{which} of the split {self.split!r} have the same key, {text!r}")
            last, last_number = key, number
            yield record


def shard_count(
    count: int, num_bytes: int, fill: float = 1, sharding: Sharding = DEFAULT_SHARDING
) -> int:
    """As many as TFDS makes of these records. It aims lower, by `fill`, where chance has a say."""
    if sharding.num_shards:
        if sharding.num_shards > count:
            raise ValueError(f"{count} examples cannot fill {sharding.num_shards} shards")
        return sharding.num_shards
    size = num_bytes + count * _FRAME_BYTES
    least = size // (fill * (sharding.max_shard_size or _MOST_SHARD_BYTES))
    most = min(size // (sharding.min_shard_size or _LEAST_SHARD_BYTES), count)
    if least > _MANY_SHARDS:
        return min(int(-(-least // _MANY_SHARDS)) * _MANY_SHARDS, count)
    powers = (_MANY_SHARDS >> halvings for halvings in range(_MANY_SHARDS.bit_length()))
    return next((shards for shards in powers if least <= shards <= most), 1)


def shard_ends(count: int, num_bytes: int, sharding: Sharding) -> list[int]:
    """The number of records up to the end of each of TFDS's shards."""
    shards = shard_count(count, num_bytes, sharding=sharding)
    return [round(count * (index + 1) / shards) for index in range(shards)]


class ClassWatch:
    """Finds out whether examples come class after class, by any `ClassLabel` of theirs."""

    def __init__(self, features: Any) -> None:
        self.labels = [_Label(path, feature) for path, feature in _class_labels(features, ())]

    def see(self, example: Any) -> None:
        self.labels = [label for label in self.labels if label.is_still_grouped(example)]

    def is_grouped(self) -> bool:
        return any(label.is_beyond_chance() for label in self.labels)


class _Label:
    def __init__(self, path: tuple[str, ...], feature: ClassLabel) -> None:
        self.path, self.feature = path, feature
        self.counts: Counter[int] = Counter()
        self.last: int | None = None

    def is_still_grouped(self, value: Any) -> bool:
        try:
            for name in self.path:
                value = value[name]
            is_same = isinstance(value, int | np.integer) and value == self.last
            number = int(value if is_same else self.feature.encode_example(value))
        except Exception:
            return False  # Encoding the example will report it.
        if number != self.last and number in self.counts:
            return False
        self.counts[number] += 1
        self.last = number
        return True

    def is_beyond_chance(self) -> bool:
        total, changes = sum(self.counts.values()), len(self.counts) - 1
        by_chance = total - sum(count**2 for count in self.counts.values()) / max(total, 1)
        return changes > 0 and by_chance >= _FEWER_CHANGES_THAN_CHANCE * changes


def _class_labels(feature: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(feature, ClassLabel):
        yield path, feature
    elif isinstance(feature, FeaturesDict):
        for name, child in feature.items():
            yield from _class_labels(child, (*path, name))
