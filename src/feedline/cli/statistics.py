"""Summaries of one feature's values, in bounded memory."""

import math
from collections import Counter
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.cli.values import as_image, as_text
from feedline.values.arrays import Array

MOST_DISTINCT = 4096
_LONGEST_COUNTED_TEXT = 200
_PROBED_VALUES = 64


class Numbers:
    """Counts each finite value. Past `MOST_DISTINCT` of them, neighbours merge into their mean."""

    def __init__(self, dtype: np.dtype[Any], counts: bool = True) -> None:
        """Without `counts`, it finds only `bounds` and `not_finite`."""
        self._counts = counts
        self.is_integer = dtype.kind == "i"
        self.values: NDArray[Any] = np.empty(0, dtype)
        self.counts: NDArray[np.int64] = np.empty(0, np.int64)
        self.is_exact = True
        self.not_finite = 0
        self.bounds: tuple[Any, Any] | None = None

    def add(self, values: Array) -> None:
        self.is_integer &= values.dtype.kind == "i"
        if not len(values):
            return
        low, high = values.min(), values.max()
        if not (math.isfinite(low) and math.isfinite(high)):
            finite = values[np.isfinite(values)]
            self.not_finite += len(values) - len(finite)
            self.add(finite)
            return
        least, most = self.bounds or (low, high)
        self.bounds = min(least, low), max(most, high)
        if self._counts:
            self._count(values)

    def _count(self, values: Array) -> None:
        found, times = np.unique(values, return_counts=True)
        self.values, places = np.unique(np.concatenate([self.values, found]), return_inverse=True)
        self.counts = np.bincount(places, np.concatenate([self.counts, times])).astype(np.int64)
        if len(self.values) > MOST_DISTINCT:
            self._merge()

    def _merge(self) -> None:
        # Equal counts keep detail where values crowd, and equal widths keep the tails in place.
        values = self.values.astype(np.float64)
        by_count = (self.counts.cumsum() - self.counts) * (MOST_DISTINCT // 2) // self.total
        by_width = (values - values[0]) * (MOST_DISTINCT // 8) // (np.ptp(values) or 1)
        starts = np.flatnonzero(np.diff(by_count + by_width, prepend=-1))
        sums = np.add.reduceat(values * self.counts, starts)
        self.counts = np.add.reduceat(self.counts, starts)
        self.values, self.is_exact = sums / self.counts, False

    @property
    def total(self) -> int:
        return int(self.counts.sum())

    @property
    def mean(self) -> float:
        return float(np.average(self.values.astype(np.float64), weights=self.counts))

    def quantile(self, share: float) -> Any:
        return self.values[self.counts.cumsum().searchsorted(share * self.total)]


class Strings:
    """What the first values hold, the sizes of all, and the counts of short ones."""

    def __init__(self, counts: bool = True) -> None:
        """Without `counts`, it finds only `content`."""
        self._counts = counts
        self.sizes = Numbers(np.dtype(np.int64))
        self.counts: Counter[bytes] = Counter()
        self.is_exact = True
        """Whether every value is in `counts`."""
        self._contents: Counter[str] = Counter()

    def add(self, values: Array) -> None:
        if (room := _PROBED_VALUES - self._contents.total()) > 0:
            self._contents.update(map(_content, islice(filter(None, values), room)))
        if not self._counts:
            return
        strings: list[bytes] = values.tolist()
        self.sizes.add(np.fromiter(map(len, strings), np.int64, len(strings)))
        if self.is_exact:
            self.counts.update(strings)
            longest = self.sizes.bounds[1] if self.sizes.bounds else 0
            if len(self.counts) > MOST_DISTINCT or longest > _LONGEST_COUNTED_TEXT:
                self.counts, self.is_exact = Counter(), False

    @property
    def content(self) -> str:
        """Mostly "text", "binary" or an image format; "empty" if every value is."""
        return self._contents.most_common(1)[0][0] if self._contents else "empty"


def _content(value: bytes) -> str:
    if image := as_image(value):
        return image.format
    return "binary" if as_text(value) is None else "text"
