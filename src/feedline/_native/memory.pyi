from typing import Any

import numpy as np
from numpy.typing import NDArray

LEAST_POOLED: int
"""Below this many bytes, malloc reuses memory by itself."""
ALLOCATOR: object

def set_allocator(allocator: object, /) -> object:
    """For NumPy's new arrays in the current context. Returns the one that was in use."""

def recycled_bytes(size: int, /) -> NDArray[np.uint8]: ...
def copy_rows(rows: tuple[Any, ...], batch: NDArray[Any], /) -> bool:
    """False, with nothing copied, unless all are contiguous arrays of `batch`'s numeric dtype."""

def part_of(whole: Any, start: int, size: int, /) -> NDArray[np.uint8]: ...
def are_rows_of(rows: tuple[Any, ...], whole: Any, /) -> bool: ...
