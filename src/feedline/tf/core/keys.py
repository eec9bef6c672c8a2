"""Where random ops get their randomness: from the element while tracing, else from a generator."""

import itertools
import os
from typing import Any

import numpy as np

from feedline.engine import randomness
from feedline.tf.core.blocks import elementwise
from feedline.tf.core.graph import current_graph
from feedline.tf.core.op import Op
from feedline.tf.core.tensor import Tensor
from feedline.tf.core.value import value_of

_global_seed: int | None = None
_calls: dict[int | None, Any] = {}
"""Outside a traced function, the count of the draws with each op's seed."""


def folded(keys: Any, number: int) -> Any:
    """New uint64 keys, unrelated to these and to those for other numbers."""
    # For one key, Python's integers are several times quicker than NumPy.
    mixed: Any = np.asarray(keys, np.uint64)
    mixed = (mixed if mixed.ndim else int(mixed)) + randomness.fold(0, number) & randomness.MASK
    # This is SplitMix64's mixing function.
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
        mixed = (mixed ^ mixed >> shift) * factor & randomness.MASK
    return np.asarray(mixed, np.uint64)


_FOLD = Op("random key", folded, batch=elementwise)


def set_seed(seed: Any) -> None:
    """Fixes all later draws, and the seeds of the stages that are built from now on."""
    global _global_seed
    _global_seed = None if seed is None else int(seed) & randomness.MASK
    _calls.clear()
    randomness.set_seed(_global_seed)


def global_seed() -> int | None:
    return _global_seed


def new_key(seed: Any = None) -> Tensor:
    """A uint64 scalar for one random op. In a function, ops with equal seeds get equal keys."""
    seed = None if seed is None else int(seed) & (randomness.MASK >> 1)
    if (graph := current_graph()) is not None:
        graph.draws += 1
        number = 2**63 + graph.draws if seed is None else seed
        return _FOLD(graph.key_input(seed is not None), number=number)  # type: ignore[no-any-return]
    if _global_seed is None and seed is None:
        key = int.from_bytes(os.urandom(8), "little")
    else:
        stream = randomness.fold(_global_seed or 0, 2**63 if seed is None else seed)
        key = randomness.fold(stream, next(_calls.setdefault(seed, itertools.count())))
    return value_of(np.array(key, np.uint64))  # type: ignore[no-any-return]
