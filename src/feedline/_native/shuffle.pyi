from typing import Any

import numpy as np
from numpy.typing import NDArray

def fold(key: int, value: int, /) -> int:
    """Hashes two unsigned 64-bit numbers into one."""

def fill_draws(key: int, position: int, draws: NDArray[np.uint64]) -> None:
    """Sets `draws[i]` to `fold(key, position + i)`."""

def permute(key: int, size: int, indices: NDArray[np.int64]) -> None:
    """Replaces each index by its image under the permutation of `range(size)` that `key` picks."""

def exchange(key: int, position: int, held: list[Any], passing: list[Any], /) -> None:
    """Swaps each passing item, in turn, with a random one among the held items and itself."""

def draw_to_end(key: int, position: int, held: list[Any], count: int, /) -> None:
    """Moves `count` random items to the end of the list, the first one drawn last."""
