"""The numbers of TensorFlow's `Dataset.random`, from which code such as T5's takes its seeds."""

from typing import Any

import numpy as np

from feedline.tf.core import keys
from feedline.tf.core.blocks import elementwise
from feedline.tf.core.op import Op
from feedline.tf.random.streams import drawn

_DEFAULT_GLOBAL_SEED, _MODULUS = 87654321, 2**31 - 1
_NUMBERS_IN_BLOCK = 4


def _numbers(positions: Any, key: int, seed: int) -> Any:
    blocks, places = np.divmod(positions.ravel(), _NUMBERS_IN_BLOCK)
    streams = np.stack(np.broadcast_arrays(blocks, seed, key), axis=1)
    found = drawn(streams, 3, (len(blocks), _NUMBERS_IN_BLOCK), np.uint32)
    return found[np.arange(len(blocks)), places].reshape(positions.shape)


_NUMBER = Op("Dataset.random", _numbers, batch=elementwise)


def number_at(position: Any, seed: int) -> Any:
    key = _DEFAULT_GLOBAL_SEED if (chosen := keys.global_seed()) is None else chosen % _MODULUS
    seed %= _MODULUS
    return _NUMBER(position, key=key, seed=seed if key or seed else _MODULUS)
