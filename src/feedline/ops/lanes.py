"""`lanes`: copies of a plan, each over its own share of every source, read in turn."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from feedline.engine import arguments
from feedline.engine.block import END, Address, Backlog, Block, Pieces, Snapshot
from feedline.engine.context import Context, Lane
from feedline.engine.dealing import Deal
from feedline.engine.fetching import fetch, fetch_by_label
from feedline.engine.node import ALL, Fetched, Node, place_of
from feedline.engine.saved_rows import saved_number
from feedline.engine.step import Step
from feedline.engine.traits import PASSING
from feedline.engine.turns import Turns, pieces_of
from feedline.ops.concatenate import total_cardinality
from feedline.ops.lane_lengths import lane_lengths
from feedline.ops.lane_plan import by_lane

_MOST_LANES = 1 << 16
_MOST_ROUNDS = 256


class Lanes(Node):
    """An element's address is `(its lane, its address there)`."""

    name = "lanes"
    shown = ("count",)
    traits = PASSING._replace(addresses="own", buffers=True, keeps_order=True, needs_whole=True)

    def __init__(self, source: Node, count: int) -> None:
        self.count = arguments.integer("count", count, at_least=1)
        if self.count > _MOST_LANES:
            raise ValueError(f"count must be at most {_MOST_LANES:,}, not {count}")
        super().__init__(by_lane(source, self.count))

    def open(self, context: Context) -> Step[Any]:
        return LanesStep(self, context)

    def turns(self, context: Context, rows: int, wanted: range, shift: int) -> Turns:
        """For the lanes that have the `wanted` places of rounds in which each has `rows`."""
        streams = lanes_of_places(wanted, rows)
        crew, context = context.workers, context._replace(workers=None)
        parts = min(crew.size, len(streams)) if crew else 1
        bounds = [streams.start + len(streams) * part // parts for part in range(parts + 1)]
        deals = [
            Deal(range(*pair), rows, rows * self.count, wanted, self.count, shift)
            for pair in pairwise(bounds)
        ]
        return Turns(self.input, context, deals, crew and crew._replace(size=parts))

    def shift(self, context: Context) -> int:
        """If each epoch has another order anyway, it gives the lanes other shares too."""
        drawn = [seed for seed in self.seeds if seed.reshuffles and seed.kind != "nested"]
        return context.epoch(drawn[0]) % self.count if drawn else 0

    def lengths(self, needed: int) -> list[int]:
        return lane_lengths(self.input, self.count, needed and ALL)

    def cardinality(self, needed: int = 0) -> int:
        return total_cardinality(self.lengths(needed))

    def fetch(self, context: Context, addresses: Sequence[Address]) -> Fetched:
        def fetch_lane(lane: int, inner: list[Address]) -> Fetched:
            number = saved_number(lane, self.count - 1)
            return fetch(self.input, context._replace(lane=Lane(number, self.count)), inner)

        return fetch_by_label(addresses, fetch_lane)

    def locate(self, address: Address, row: int | None = None) -> str | None:
        return place_of(self.input, address[1], row)


def lanes_of_places(places: range, rows: int) -> range:
    return range(places.start // rows, -(-places.stop // rows)) if places else range(0)


class LanesStep(Step[Lanes]):
    saved = ("shift",)

    def __init__(self, node: Lanes, context: Context) -> None:
        super().__init__(node, context)
        self.shift = node.shift(context)
        self.turns = node.turns(context, 1, range(node.count), self.shift)
        self.ready = Backlog()

    def read(self, limit: int) -> Pieces:
        while not self.ready.entries:
            before = self.save()
            if (found := self.turns.next_rounds(_MOST_ROUNDS)) is None:
                self.context.refuse_only_errors(self.node.walk())
                return END
            dealt, move_on = found
            move_on()
            if dealt.errors or self.node in self.run.exact or not self.context.is_timed:
                return pieces_of(dealt)
            rows = dealt.rows
            if self.context.demand.wants_objects and not rows.pending:
                rows = Block(rows.rows(), rows.addresses)
            self.ready.append(rows, before)
        return self.ready.pop(limit)

    def save(self) -> Snapshot:
        if self.ready.entries:
            return self.ready.position()
        positions = self.turns.positions()
        return {**super().save(), "lanes": tuple(map(positions.of, self.turns.streams))}

    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        self.turns = self.node.turns(self.context, 1, self.turns.streams, self.shift)
        self.turns.restore(dict(zip(self.turns.streams, state["lanes"], strict=True)))

    def close(self) -> None:
        self.turns.close()
        self.ready = Backlog()
