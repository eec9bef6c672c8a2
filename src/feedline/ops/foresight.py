"""Tells which positions of a stream of rows this process will look up next.

A rank or a worker looks up only its share, and a stream cannot see the stage that chooses it.
But such shares are stretches of one length at a steady distance, which three of them show.
"""

import sys
from itertools import count, islice, takewhile

_STRETCHES = 8
_NEARLY_ALL = 7 / 8
"""Threads look rows up out of order, which leaves small gaps that are no other process's share."""


class Foresight:
    def __init__(self, is_shared: bool) -> None:
        self.is_shared = is_shared
        self.given = 0
        """The position after the last that the stream has given out."""
        self._stretches: list[list[int]] = []
        """The start and stop of the latest that were looked up, in order."""
        self._given_at_first = 0
        self._looked_up = 0
        self._first = sys.maxsize
        self._foreseen, self._followed = -1, (0, 0)

    def add(self, positions: list[int]) -> None:
        """For those that are being looked up."""
        self._given_at_first = self._given_at_first or self.given
        self._looked_up += len(positions)
        merged: list[list[int]] = []
        for start, stop in sorted(self._stretches + [[each, each + 1] for each in positions]):
            if merged and start <= merged[-1][1]:
                merged[-1][1] = max(merged[-1][1], stop)
            else:
                merged.append([start, stop])
        self._first = min(self._first, merged[0][0])
        self._stretches = merged[-_STRETCHES:]

    @property
    def has_all(self) -> bool:
        """Whether no row is left to others. The first rank's first slice has no gap either."""
        return not self.is_shared or self._is_dense()

    def _is_dense(self) -> bool:
        stop = self._stretches[-1][1]
        return stop > self._given_at_first and self._looked_up >= _NEARLY_ALL * (stop - self._first)

    def coming(self, most: int, least: int, end: int) -> list[int]:
        """The positions that come next, and that no earlier call gave under the same pattern.

        It looks no further than `most` ahead, nor than it has come, so that a glance stays cheap.
        It waits until there are `least` to give.
        """
        (start, stop), (length, period) = self._stretches[-1], self._pattern()
        if not period:
            return []
        if self._followed != (length, period):  # A pattern that was chance has skipped positions.
            self._foreseen, self._followed = -1, (length, period)
        future = (start + n // length * period + n % length for n in count(stop - start))
        window = islice(future, min(most, 2 * self._looked_up - 2))
        coming = [p for p in takewhile(end.__gt__, window) if p > self._foreseen]
        if len(coming) < min(least, most // 2, self._looked_up // 2) or not coming:
            return []
        self._foreseen = coming[-1]
        return coming

    def _pattern(self) -> tuple[int, int]:
        """The length of a stretch, and the distance to the next or 0 if there is no telling."""
        *before, (start, stop) = self._stretches[-3:]
        if len(before) == 2 and not self._is_dense():
            period, length = start - before[1][0], before[1][1] - before[1][0]
            if period == before[1][0] - before[0][0] and stop - start <= length:
                return length, period
        return (1, 1) if self.has_all else (0, 0)
