"""Fourier transforms of many short frames."""

import numpy as np
from numpy.typing import NDArray

class Transform:
    """Of real frames, to a length that is a power of two. Threads may share it."""

    def __init__(self, length: int, /) -> None: ...
    def run(
        self, frames: NDArray[np.float32], window: NDArray[np.float32], out: NDArray[np.complex64]
    ) -> None:
        """From `[signals, frames, samples]`, cut or padded to the length, to `[rows, bins]`."""
