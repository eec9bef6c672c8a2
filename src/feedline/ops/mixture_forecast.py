"""Foresees a rank's rows through a mixture, whose share is regular only after the mixing."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from feedline.engine.block import Block, Recipe
from feedline.engine.context import Context
from feedline.ops.forecasts import REMEMBERED, Forecast, Records, lock_of
from feedline.values.columns import Indices, as_indices

_LEAST_DRAWS = 1024


class MixtureForecast(Forecast):
    """Its positions are draws, from `first` on. `choices(start, count)` gives their branches."""

    def __init__(
        self, context: Context, first: int, choices: Callable[[int, int], Indices]
    ) -> None:
        super().__init__(context)
        self._choices, self._lock = choices, lock_of(context)
        self._first = first
        self._branches = as_indices([])
        """Those of the draws from `_first` on, both past and to come."""
        self._places: dict[int, Indices] = {}
        """For each branch, its draws among those."""
        self._forgotten: dict[int, int] = {}
        """For each branch, how many of its draws came before those."""
        self._links: dict[Forecast, tuple[int, int]] = {}
        """A forecast's branch, and how far its positions are ahead of the count of that's draws."""
        self._latest: dict[int, list[Forecast]] = {}
        self._is_blind = False
        """Whether some rows pass no lookup, or not in order, so that the share cannot be seen."""

    def note(self, start: int, stop: int, blocks: dict[int, Block]) -> None:
        """For the rows that each branch gave to the draws from `start` to `stop`."""
        with self._lock:
            self._forget_before(start - REMEMBERED)
            self._draw_up_to(stop)
            self.foresight.given = stop
            for branch, block in blocks.items():
                count = self._counts_before(branch, start)
                # The first and the last may be of different passes.
                for row in dict.fromkeys([0, len(block) - 1]):
                    self._link(branch, count + row, block[row : row + 1])

    def _link(self, branch: int, count: int, row: Block) -> None:
        lookups = list(_lookups(row.rows()[0], row.recipes()[0]))
        self._is_blind |= not lookups
        latest = []
        for forecast, position in filter(None, lookups):
            while isinstance(inner := forecast.mixture, MixtureForecast) and inner is not self:
                if not (found := inner.positions_of(forecast, [position])):
                    break
                forecast, position = inner, found[0]
            else:
                link = branch, int(position - count)
                self._is_blind |= self._links.setdefault(forecast, link) != link
                forecast.mixture = self
                latest.append(forecast)
        self._latest[branch] = list(dict.fromkeys(latest))

    def is_steady(self) -> bool:
        # Where all rows are looked up, each branch foresees its own.
        return super().is_steady() and not (self._is_blind or self.foresight.has_all)

    def positions_of(self, branch: Forecast, positions: list[int]) -> list[int]:
        if self._is_blind or branch not in self._links:
            return []
        number, lead = self._links[branch]
        places, first = self._places[number], lead + self._forgotten.get(number, 0)
        return [int(places[each - first]) for each in positions if 0 <= each - first < len(places)]

    def records_at(self, positions: list[int]) -> Records:
        self._draw_up_to(max(positions) + 1)
        draws = as_indices([each for each in positions if each >= self._first])
        records: Records = []
        for branch, forecasts in self._latest.items():
            counts = self._counts_before(
                branch, draws[self._branches[draws - self._first] == branch]
            )
            for forecast in forecasts if len(counts) else ():
                ahead = counts + self._links[forecast][1]
                records += forecast.records_at(ahead[ahead >= 0].tolist())
        return records

    def _counts_before(self, branch: int, draws: Any) -> Any:
        return self._forgotten.get(branch, 0) + self._places[branch].searchsorted(draws)

    def _draw_up_to(self, stop: int) -> None:
        start = self._first + len(self._branches)
        if stop > start:
            more = self._choices(start, max(stop - start, _LEAST_DRAWS))
            self._branches = np.concatenate([self._branches, more])
            for branch in np.unique(more).tolist():
                places = self._places.get(branch, more[:0]), np.flatnonzero(more == branch) + start
                self._places[branch] = np.concatenate(places)

    def _forget_before(self, first: int) -> None:
        if first < self._first + REMEMBERED:
            return
        self._branches, self._first = self._branches[first - self._first :], first
        for branch, places in self._places.items():
            gone = int(places.searchsorted(first))
            self._places[branch] = places[gone:]
            self._forgotten[branch] = self._forgotten.get(branch, 0) + gone
        self._links = {f: self._links[f] for latest in self._latest.values() for f in latest}


def _lookups(value: Any, recipe: Recipe) -> Iterator[tuple[Forecast, int] | None]:
    """The origin of each address in a raw row. A restored row has none."""
    if not recipe:
        return
    worker, inner = recipe[0]
    if notes := getattr(worker, "notes", None):
        yield notes.origin(value)
    elif inner and type(value) is tuple:
        for part, its_recipe in zip(value, inner, strict=False):
            yield from _lookups(part, its_recipe)
