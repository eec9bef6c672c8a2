from typing import Any

import numpy as np
from numpy.typing import NDArray

def longest_vector(rows: list[Any], /) -> int:
    """The greatest length, or -1 unless all rows are contiguous vectors of one numeric dtype."""

def copy_vectors(rows: list[Any], batch: NDArray[Any], fill: bytes, /) -> None:
    """Copies each such vector to its row of `batch`, and repeats the item `fill` after it."""

def vector_of_bytes(items: list[Any], /) -> NDArray[Any] | None:
    """The items in an object array, or None unless all of them are plain `bytes`."""

def copy_ranges(
    source: NDArray[Any],
    starts: NDArray[Any],
    lengths: NDArray[Any],
    target: NDArray[Any],
    places: NDArray[Any],
    /,
) -> None:
    """Copies `lengths[i]` rows from `starts[i]` of `source` to `places[i]` of `target`."""

def join_small(parts: tuple[Any, ...], /) -> NDArray[Any] | None:
    """`np.concatenate` without giving up the GIL. None unless they are small, plain and alike."""

def copy_read_only(arrays: list[Any]) -> list[Any]:
    """The arrays, with copies in place of those of numbers that are small and read-only."""

def holds_only_bytes(array: Any, /) -> bool:
    """False also for an array that is not contiguous."""

def take_small(array: Any, indices: NDArray[np.int64], /) -> NDArray[Any] | None:
    """The same for `array.take(indices, 0)`."""

def split_small(array: Any, /) -> list[NDArray[Any]] | None:
    """The same for a copy of each row of an array of two or more axes."""
