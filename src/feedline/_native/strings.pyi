"""String hashes, each modulo `count`."""

import numpy as np
from numpy.typing import NDArray

def fast_buckets(strings: tuple[bytes, ...], count: int, out: NDArray[np.int64]) -> None: ...
def strong_buckets(
    strings: tuple[bytes, ...], count: int, out: NDArray[np.int64], key0: int, key1: int
) -> None: ...
