"""The generator behind TensorFlow's random numbers."""

from typing import Any

from numpy.typing import NDArray

def philox(
    streams: NDArray[Any],
    width: int,
    skips: NDArray[Any] | None,
    is_normal: bool,
    out: NDArray[Any],
    /,
) -> None:
    """Fills an equal part of `out` from each stream, after skipping so many blocks of 16 bytes.

    A stream is `width` 64-bit integers: a key, a seed of TensorFlow's stateless ops, or the two
    halves of a counter and a key. Integers get random bits. Floats are uniform in [0, 1), or
    standard normal. All arrays are C-contiguous, and the items of `out` have 4 or 8 bytes.
    """
