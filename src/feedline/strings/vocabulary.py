"""Words to their numbers."""

import functools
import operator
from itertools import repeat
from typing import Any

import numpy as np

from feedline.strings.arrays import as_strings
from feedline.strings.formatting import as_string
from feedline.strings.hashing import to_hash_bucket_fast
from feedline.values.arrays import Array, integers, to_array
from feedline.values.placeholders import maker_of
from feedline.values.ragged import RaggedTensor
from feedline.values.sparse import SparseTensor
from feedline.values.specs import TensorSpec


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
        self._words = array.astype(np.int64) if self._has_integers else as_strings(array).copy()
        self._settings = operator.index(default_value), operator.index(num_oov_buckets)
        listed = self._words.tolist()
        self._places = dict(zip(listed, range(len(listed)), strict=True))
        if len(self._places) < len(listed):
            twice = next(word for at, word in enumerate(listed) if self._places[word] != at)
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
            words = strings if is_ready else as_strings(strings)
        if maker := maker_of(words):
            return maker.make(TensorSpec(words.shape, np.int64))
        return self._numbers(words.ravel()).reshape(words.shape)[()]

    def _numbers(self, words: Array) -> Array:
        found = map(self._places.get, words.tolist(), repeat(-1))
        numbers = np.fromiter(found, np.int64, len(words))
        (missing,) = (numbers < 0).nonzero()
        if not len(missing):
            return numbers
        unknown = words[missing]
        # Only a word that was not found can be a `str`, which spares checking the others.
        if not self._has_integers and (encoded := as_strings(unknown)) is not unknown:
            numbers[missing] = self._numbers(encoded)
        elif buckets := self._settings[1]:
            texts = as_string(unknown) if self._has_integers else unknown
            numbers[missing] = len(self._words) + to_hash_bucket_fast(texts, buckets)
        else:
            numbers[missing] = self._settings[0]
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
