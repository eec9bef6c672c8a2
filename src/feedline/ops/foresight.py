"""Tells which positions of a global shuffle this process will look up next.

A rank or a worker looks up only its share, and the shuffle cannot see the stage that chooses it.
But such shares are stretches of one length at a steady distance, which three of them show.
"""

import threading
from collections.abc import Sequence
from itertools import count, islice, takewhile

from feedline.engine.block import Address

_REMEMBERED = 1 << 16
_STRETCHES = 8


class Foresight:
    def __init__(self, is_shared: bool) -> None:
        self.is_shared = is_shared
        self._positions: list[dict[Address, int]] = [{}, {}]
        self._stretches: list[list[int]] = []
        """The start and stop of the latest that were looked up, in order."""
        self._looked_up = 0
        self._foreseen = -1
        self._lock = threading.Lock()

    def note(self, first: int, addresses: Sequence[Address]) -> None:
        """For addresses that the shuffle has given out, from position `first` on."""
        if len(self._positions[0]) > _REMEMBERED:
            self._positions = [{}, self._positions[0]]
        self._positions[0].update(zip(addresses, count(first)))

    def after(self, addresses: Sequence[Address], most: int, least: int, end: int) -> list[int]:
        """The positions that follow these, and that no earlier call gave.

        It looks no further than `most` ahead, nor than it has come, so that a glance stays cheap.
        It waits until there are `least` to give.
        """
        new, old = self._positions
        with self._lock:
            self._add([p for each in addresses if (p := new.get(each, old.get(each))) is not None])
            if not self._stretches:
                return []
            (start, stop), (length, period) = self._stretches[-1], self._pattern()
            if not period:
                return []
            future = (start + n // length * period + n % length for n in count(stop - start))
            window = islice(future, min(most, 2 * self._looked_up - 2))
            coming = [p for p in takewhile(end.__gt__, window) if p > self._foreseen]
            if len(coming) < min(least, most // 2, self._looked_up // 2) or not coming:
                return []
            self._foreseen = coming[-1]
            return coming

    def _add(self, positions: list[int]) -> None:
        self._looked_up += len(positions)
        merged: list[list[int]] = []
        for start, stop in sorted(self._stretches + [[each, each + 1] for each in positions]):
            if merged and start <= merged[-1][1]:
                merged[-1][1] = max(merged[-1][1], stop)
            else:
                merged.append([start, stop])
        self._stretches = merged[-_STRETCHES:]

    def _pattern(self) -> tuple[int, int]:
        """The length of a stretch, and the distance to the next or 0 if there is no telling."""
        *before, (start, stop) = self._stretches[-3:]
        if len(before) == 2:
            period, length = start - before[1][0], before[1][1] - before[1][0]
            if period == before[1][0] - before[0][0] and stop - start <= length:
                return length, period
        return (0, 0) if self.is_shared else (1, 1)
