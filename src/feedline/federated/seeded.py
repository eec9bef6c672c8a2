"""Random choices that no release and no NumPy version changes: all are hashed from a seed."""

import operator
import zlib
from typing import SupportsIndex

import numpy as np
from numpy.typing import NDArray

from feedline._native import shuffle
from feedline.engine.randomness import MASK, draws, fold, unit_interval
from feedline.values.columns import Indices

Floats = NDArray[np.float64]


def key_of(seed: SupportsIndex, purpose: str) -> int:
    """One seed gives unrelated draws for each purpose."""
    return fold(operator.index(seed) & MASK, zlib.crc32(purpose.encode()))


def permutation(key: int, size: int, count: int | None = None) -> Indices:
    """The first `count` numbers of a permutation of `range(size)`, in time that follows `count`."""
    numbers = np.arange(size if count is None else count, dtype=np.int64)
    if len(numbers):
        shuffle.permute(key, size, numbers)
    return numbers


def uniform(key: int, count: int) -> Floats:
    """Numbers in (0, 1]."""
    numbers: Floats = 1 - unit_interval(draws(key, 0, count))
    return numbers


def dirichlet(key: int, alpha: float, count: int) -> Floats:
    """`count` shares that sum to one."""
    # Gamma(a) is Gamma(a + 1) * U**(1/a), which for a small alpha underflows unless kept as a log.
    boosts = np.log(uniform(fold(key, 0), count))
    with np.errstate(over="ignore"):
        logs = _log_gamma(fold(key, 1), alpha + 1, count) + (boosts - boosts.max()) / alpha
    weights: Floats = np.exp(logs - logs.max())
    weights /= weights.sum()
    return weights


def _log_gamma(key: int, shape: float, count: int) -> Floats:
    """The logs of Gamma(shape) draws, less a constant, by Marsaglia and Tsang's method."""
    scale = shape - 1 / 3
    logs, waiting, attempt = np.empty(count), np.arange(count), 0
    while len(waiting):
        radius, angle, test = uniform(fold(key, attempt), 3 * len(waiting)).reshape(3, -1)
        normal = np.sqrt(-2 * np.log(radius)) * np.cos(2 * np.pi * angle)
        with np.errstate(invalid="ignore", divide="ignore"):  # A NaN is refused below.
            log = 3 * np.log1p(normal / (3 * np.sqrt(scale)))
            accepted = np.log(test) <= normal**2 / 2 + scale * (log - np.expm1(log))
        logs[waiting[accepted]] = log[accepted]
        waiting, attempt = waiting[~accepted], attempt + 1
    return logs
