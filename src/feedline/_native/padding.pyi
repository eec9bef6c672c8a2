from typing import Any

from numpy.typing import NDArray

def longest_vector(rows: list[Any], /) -> int:
    """The greatest length, or -1 unless all rows are contiguous vectors of one numeric dtype."""

def copy_vectors(rows: list[Any], batch: NDArray[Any], fill: bytes, /) -> None:
    """Copies each such vector to its row of `batch`, and repeats the item `fill` after it."""

def vector_of_bytes(items: list[Any], /) -> NDArray[Any] | None:
    """The items in an object array, or None unless all of them are plain `bytes`."""
