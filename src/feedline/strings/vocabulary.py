"""Words to their numbers."""

import functools
import operator
import os
from typing import Any

import numpy as np

from feedline._native import strings as native
from feedline._native.tables import KeyIndex, PackedKeys
from feedline.strings.arrays import int64s, map_strings, packed, packing, shaped
from feedline.strings.splitting import split
from feedline.values.arrays import Array, integers, to_array
from feedline.values.ragged import RaggedTensor
from feedline.values.sparse import SparseTensor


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
            integers(array, "words", np.int64).copy()
            if self._has_integers
            else array.astype(object)
        )
        self._settings = operator.index(default_value), operator.index(num_oov_buckets)
        # With its prefetching, this index is several times faster than a dict.
        self._index = KeyIndex(not self._has_integers, int.from_bytes(os.urandom(8), "big"))
        if self._has_integers:
            self._index.insert(PackedKeys(self._words), places := np.empty(len(array), np.int64))
        else:
            places = native.insert(self._index, packed(self._words).texts)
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
        if not self._has_integers:
            return map_strings(self._numbers, strings, np.int64)
        words = integers(strings, "The words to look up", np.int64)
        return shaped(self._numbers(int64s(words)), words.shape)

    def lookup_split(self, strings: Any, sep: bytes | str | None = None) -> Any:
        """As `lookup(split(strings, sep))`, and faster, since the words never become objects."""
        return self.lookup(packing(split)(strings, sep))

    def _numbers(self, words: Any) -> Array:
        if self._has_integers:
            self._index.find(PackedKeys(words), numbers := np.empty(len(words), np.int64))
        else:
            numbers = native.find(self._index, words)
        default, buckets = self._settings
        if buckets:
            (missing,) = (numbers < 0).nonzero()
            unknown = words.take(missing)
            texts = native.decimals(unknown) if self._has_integers else unknown
            numbers[missing] = len(self._words) + native.fast_buckets(texts, buckets)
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
