"""Fetches the remote records that lookups will ask for next.

Whatever gives out rows in an order that it knows beforehand keeps a `Forecast`: a global shuffle,
a lane's share, a mixture. Lookups tell it which of its positions they reach, `Foresight` guesses
the next ones, and `Node.parts` leads from their addresses to the files.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import count, repeat
from typing import Any
from weakref import ref

from feedline.engine.block import Address
from feedline.engine.context import Context
from feedline.engine.node import ALL, Node
from feedline.ops.fetched_ahead import GROUP_RECORDS
from feedline.ops.foresight import Foresight

REMEMBERED = 1 << 16
"""How many rows may wait between being given out and being looked up."""

Records = list[tuple[Any, list[int]]]
"""Sources of remote files, each with the numbers of some of its records."""


def reads_slowly(node: Node) -> bool:
    return node.reads_files and any(map(_is_slow, node.walk()))


def _is_slow(node: Node) -> bool:
    return bool(getattr(node, "fetches_ahead", False))


def records_behind(node: Node, addresses: Sequence[Address]) -> Records:
    if _is_slow(node):
        return [(node, list(addresses))]
    return [each for part in node.parts(addresses) for each in records_behind(*part)]


def lock_of(context: Context) -> threading.Lock:
    """Of all forecasts of a run. No lookup passes a record that is foreseen and not yet started."""
    lock: threading.Lock = context.run.notes.setdefault(Forecast, threading.Lock())
    return lock


class Forecast:
    _mixture: "ref[Forecast] | None" = None
    end = ALL

    def __init__(self, context: Context) -> None:
        self.foresight = Foresight(context.has_peers)
        self._lanes = context.lanes_running
        self._rooms: dict[Node, int] = {}

    @property
    def mixture(self) -> "Forecast | None":
        """That of the mixture which takes the rows. It is held weakly, since it holds this one."""
        return self._mixture() if self._mixture else None

    @mixture.setter
    def mixture(self, mixture: "Forecast | None") -> None:
        self._mixture = ref(mixture) if mixture else None

    def records_at(self, positions: list[int]) -> Records:
        raise NotImplementedError

    def positions_of(self, branch: "Forecast", positions: list[int]) -> list[int]:
        """Where a mixture has put these rows of one of its branches."""
        raise NotImplementedError

    def is_steady(self) -> bool:
        """Whether a pattern in its lookups is more than chance."""
        return self.mixture is None or self.foresight.has_all

    def after(self, positions: list[int], rooms: dict[Node, int]) -> Records:
        """What follows the lookup of these. `rooms` has how many rows some sources can hold."""
        if not positions:
            return []
        self._rooms.update(rooms)
        self.foresight.add(positions)
        most = min(self._rooms.values(), default=0) // self._lanes if self.is_steady() else 0
        coming = self.foresight.coming(most, GROUP_RECORDS, self.end)
        records = self.records_at(coming) if coming else []
        if mixture := self.mixture:
            records += mixture.after(mixture.positions_of(self, positions), rooms)
        return records


class ByPosition(Forecast):
    """For the `end` rows of `node` whose addresses follow from their positions."""

    def __init__(
        self,
        context: Context,
        node: Node,
        end: int,
        addresses_at: Callable[[list[int]], list[Address]],
    ) -> None:
        super().__init__(context)
        self._node, self.end, self._addresses_at = node, end, addresses_at
        self._is_slow = reads_slowly(node)

    def records_at(self, positions: list[int]) -> Records:
        positions = [each for each in positions if each < self.end and self._is_slow]
        return records_behind(self._node, self._addresses_at(positions)) if positions else []


class Notes:
    """Whose rows a lookup of `node` is going to be given."""

    def __init__(self, node: Node, context: Context) -> None:
        self._node, self._context = node, context
        self._given: list[dict[Address, tuple[Forecast, int]]] = [{}, {}]

    def add(self, forecast: Forecast, first: int, addresses: Sequence[Address]) -> None:
        """For addresses that were given out, from position `first` on."""
        if len(self._given[0]) > REMEMBERED:
            self._given = [{}, self._given[0]]
        self._given[0].update(zip(addresses, zip(repeat(forecast), count(first)), strict=False))
        forecast.foresight.given = first + len(addresses)

    def origin(self, address: Address) -> tuple[Forecast, int] | None:
        new, old = self._given
        return new.get(address) or old.get(address)

    def fetch_after(self, addresses: Sequence[Address]) -> None:
        """For addresses that are about to be looked up."""
        positions = _joined((f, [p]) for f, p in filter(None, map(self.origin, addresses)))
        if not positions:
            return
        context, needed = self._context, records_behind(self._node, addresses)
        records_in_row = -(-sum(len(numbers) for _, numbers in needed) // len(addresses))
        rooms = {source: source.room_ahead(context) for source, _ in needed}
        rooms = {source: room // records_in_row for source, room in rooms.items() if room}
        with lock_of(context):
            coming = [each for f, at in positions.items() for each in f.after(at, rooms)]
            for source, numbers in _joined(coming).items():
                source.fetch_ahead(context, numbers)


def _joined(pairs: Iterable[tuple[Any, list[int]]]) -> dict[Any, list[int]]:
    joined: dict[Any, list[int]] = defaultdict(list)
    for key, numbers in pairs:
        joined[key] += numbers
    return joined
