"""Which epoch a dataset's next iterator is.

Ranks divide an epoch exactly only if all count epochs alike, though one of them may look at the
data on its own. So a plan that is divided has a count to itself, which a look leaves as it was.
"""

import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

FEW_ELEMENTS = 10
"""A `take` of up to this many is a preview, not a stretch of training."""

MOST_LOOKS = 8
"""More in a row are a loop that starts an iterator for each step, and wants new elements."""

Division = tuple[tuple[int, int], ...]
"""The count and the index of each way in which a plan divides its elements."""


class Pass:
    """One iterator's use of an epoch."""

    def __init__(self, reader: object | None = None) -> None:
        self._reader = None if reader is None else weakref.ref(reader)
        self.delivered = 0
        self.has_ended = False

    @property
    def is_look(self) -> bool:
        """Whether it gave one element and no more, or was dropped before it gave any."""
        if self.has_ended or self._reader is None:
            return False
        return self.delivered == 1 or (self.delivered == 0 and self._reader() is None)


class Count:
    """The epochs of one random stage under one division."""

    def __init__(self, following: int = 0) -> None:
        self._following = following
        self._latest = Pass()
        self._looks = 0
        self._previews: dict[int, int] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Count, (self.upcoming,)

    def _takes_back(self) -> bool:
        return self._latest.is_look and self._looks < MOST_LOOKS

    @property
    def upcoming(self) -> int:
        return self._following - self._takes_back()

    def begin(self, use: Pass) -> int:
        epoch = self.upcoming
        self._looks = self._looks + 1 if self._latest.is_look else 0
        self._following, self._latest, self._previews = epoch + 1, use, {}
        return epoch

    def preview(self, size: int) -> int:
        """Previews of one size differ from each other, and use up no epoch.

        Short epochs look the same, so one rank's preview of another size must not move them.
        """
        self._previews[size] = self._previews.get(size, -1) + 1
        return self.upcoming + self._previews[size]


class Draws(NamedTuple):
    """All that decides an epoch's random numbers, beside the plan."""

    seeds: Sequence[tuple[int, int]]
    """The seed and the epoch of each random stage."""
    by_share: bool = True
    """False in a run that began with format version 1, in which all shares draw alike."""

    def following(self) -> "Draws":
        return self._replace(seeds=[(value, epoch + 1) for value, epoch in self.seeds])
