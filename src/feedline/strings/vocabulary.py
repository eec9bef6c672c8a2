"""Words to their numbers."""

import functools
import operator
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from feedline._native import tables as native
from feedline.strings.arrays import as_strings
from feedline.strings.formatting import as_string
from feedline.strings.hashing import to_hash_bucket_fast
from feedline.strings.splitting import packed_split, split, split_with
from feedline.values.arrays import (
    Array,
    as_bytes,
    bytes_array,
    integers,
    splits_from_lengths,
    to_array,
)
from feedline.values.placeholders import maker_of
from feedline.values.ragged import RaggedTensor
from feedline.values.sparse import SparseTensor
from feedline.values.specs import TensorSpec


def _packed(words: Array) -> native.PackedKeys:
    if words.dtype != object:
        return native.PackedKeys(np.array(words, np.int64))
    listed = words.tolist()
    lengths = np.fromiter(map(len, listed), np.int64, len(listed))
    return native.PackedKeys(splits_from_lengths(lengths), b"".join(listed))


class Vocabulary:
    """Gives each of `words`, which are distinct strings or integers, its place in that list.

    Any other word gets `default_value`, or with `num_oov_buckets` one of that many numbers after
    the last place, by TensorFlow's hash. It never changes, and can be pickled.
    """

    def __init__(self, words: Any, default_value: int = -1, num_oov_buckets: int = 0) -> None:
        array = to_array(words)
        if array.ndim != 1:
            raise ValueError(f"words must be a list, not of shape {array.shape}")
        if operator.index(num_oov_buckets) < 0:
            raise ValueError(f"num_oov_buckets must not be negative, but is {num_oov_buckets}")
        self._has_integers = array.dtype.kind in "iu"
        self._words = (
            array.astype(np.int64) if self._has_integers else as_strings(array).astype(object)
        )
        self._settings = operator.index(default_value), operator.index(num_oov_buckets)
        # With its prefetching, this index is several times faster than a dict.
        self._index = native.KeyIndex(not self._has_integers, int.from_bytes(os.urandom(8), "big"))
        places = np.empty(len(array), np.int64)
        self._index.insert(_packed(self._words), places)
        if len(self._index) < len(array):
            twice = self._words.item((places != np.arange(len(array))).argmax())
            raise ValueError(f"words has {twice!r} more than once")

    def __len__(self) -> int:
        """The number of words and buckets."""
        return len(self._words) + self._settings[1]

    def lookup(self, strings: Any) -> Any:
        """The int64 number of one word, or of each in an array or a ragged or sparse value."""
        if isinstance(strings, RaggedTensor):
            return strings.with_flat_values(self.lookup(strings.flat_values))
        if isinstance(strings, SparseTensor):
            return strings.with_values(self.lookup(strings.values))
        if self._has_integers:
            words = integers(strings, "The words to look up", np.int64)
        else:
            is_ready = type(strings) is np.ndarray and strings.dtype == object
            words = strings if is_ready else as_strings(strings).astype(object, copy=False)
        if maker := maker_of(words):
            return maker.make(TensorSpec(words.shape, np.int64))
        return self._numbers(words.ravel()).reshape(words.shape)[()]

    def lookup_split(self, strings: Any, sep: bytes | str | None = None) -> Any:
        """As `lookup(split(strings, sep))`, and faster, since the words never become objects."""
        separator = as_bytes(sep) or b""
        if len(separator) > 1 or self._has_integers:
            return self.lookup(split(strings, separator))

        def cut(lines: list[bytes]) -> RaggedTensor:
            text, bounds, splits = packed_split(lines, separator)

            def words_at(places: Array) -> Array:
                spans = map(slice, bounds[places].tolist(), bounds[places + 1].tolist())
                return bytes_array(list(map(text.__getitem__, spans)))

            numbers = self._found(native.PackedKeys(bounds, text), len(bounds) - 1, words_at)
            return RaggedTensor(numbers, splits)

        return split_with(cut, strings, np.int64)

    def _numbers(self, words: Array) -> Array:
        try:
            packed = _packed(words)
        except TypeError:  # Looking for `str` beforehand would take as long as the search.
            packed = _packed(as_strings(words))
        return self._found(packed, len(words), words.take)

    def _found(self, packed: Any, count: int, words_at: Callable[[Array], Array]) -> Array:
        numbers = np.empty(count, np.int64)
        self._index.find(packed, numbers)
        default, buckets = self._settings
        if buckets:
            (missing,) = (numbers < 0).nonzero()
            texts = as_string(words_at(missing)) if self._has_integers else words_at(missing)
            numbers[missing] = len(self._words) + to_hash_bucket_fast(texts, buckets)
        elif default != -1:
            numbers[numbers < 0] = default
        return numbers

    @functools.cached_property
    def _digest(self) -> str:
        import hashlib

        return hashlib.sha256(repr(self._words.tolist()).encode()).hexdigest()[:16]

    def __repr__(self) -> str:
        return "Vocabulary(<{} words #{}>, default_value={}, num_oov_buckets={})".format(
            len(self._words), self._digest, *self._settings
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Vocabulary, (self._words, *self._settings)
