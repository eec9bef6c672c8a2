"""`index_shuffle`: where an index lies in a random permutation that is never built."""

import functools
from typing import Any

import numpy as np

from feedline.tf.core.api import api
from feedline.tf.core.blocks import elementwise
from feedline.tf.core.conversion import convert_to_tensor, of_one_type, require_kind
from feedline.tf.core.op import Op, broadcast_shape
from feedline.tf.random.streams import with_shape
from feedline.values.arrays import Array

_FIRST_KEY = 498247692
"""TensorFlow puts this before the two numbers of the seed."""
_LEAST_HALF = 8
_MOST_FOR_TABLE = 1024
"""Below this an index takes so many steps to come back in range that a table is quicker."""
_1, _2, _3, _4, _8 = np.array([1, 2, 3, 4, 8], np.uint64)


def _simon(numbers: Array, second_key: Array, third_key: Array, half: Array) -> Array:
    """Four rounds of the Simon cipher, on numbers of twice `half` bits."""
    mask = (_1 << half) - _1

    def turned(word: Array, bits: Any) -> Any:
        return ((word << bits) | (word >> (half - bits))) & mask

    keys = [np.uint64(_FIRST_KEY) & mask, second_key & mask, third_key & mask]
    keys.append((mask ^ _2) ^ keys[0] ^ turned(keys[2], half - _3) ^ turned(keys[2], half - _4))
    left, right = (numbers >> half) & mask, numbers & mask
    for key in keys:
        mixed = (turned(right, _1) & turned(right, _8)) ^ turned(right, _2)
        left, right = right, left ^ mixed ^ key
    return (left << half) | right  # type: ignore[no-any-return]


@functools.lru_cache(4)
def _table(first: int, second: int) -> Any:
    """What each number of the least width is enciphered to."""
    keys = np.array([[first], [second], [_LEAST_HALF]], np.uint64)
    return _simon(np.arange(4**_LEAST_HALF, dtype=np.uint64), *keys).tolist()


def _index_shuffle(index: Array, first: Array, second: Array, most: Array) -> Array:
    """Enciphers each index again and again, until it is in range."""
    if (index < 0).any() or (index > most).any():
        raise ValueError("index must lie between 0 and max_index")
    arrays = np.broadcast_arrays(index, first, second, most)
    places, first, second, most = (each.astype(np.uint64).ravel() for each in arrays)
    bits = np.ceil(np.log2(np.maximum(most, _1)))
    half = np.maximum(np.ceil(bits / 2), _LEAST_HALF).astype(np.uint64)
    is_far = most < _MOST_FOR_TABLE
    for row in np.flatnonzero(is_far):
        following = _table(int(first[row]), int(second[row]))
        place, last = following[places[row]], int(most[row])
        while place > last:
            place = following[place]
        places[row] = place
    pending = np.flatnonzero(~is_far)
    while len(pending):
        places[pending] = _simon(places[pending], first[pending], second[pending], half[pending])
        pending = pending[places[pending] > most[pending]]
    return places.reshape(arrays[0].shape).astype(index.dtype)


_INDEX_SHUFFLE = Op("RandomIndexShuffle", _index_shuffle, shape=broadcast_shape, batch=elementwise)


@api
def index_shuffle(index: Any, seed: Any, max_index: Any) -> Any:
    index, max_index = of_one_type(index, max_index)
    seed = with_shape(convert_to_tensor(seed), [2], "seed")
    for each in index, seed:
        require_kind(each, "iu", "index_shuffle")
    return _INDEX_SHUFFLE(index, seed[0], seed[1], max_index)
