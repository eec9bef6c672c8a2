"""Which positions of a source each lane has in each pass, and the stages that count by lane."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

from feedline.engine.block import END, Address, Block, Recipe
from feedline.engine.context import Context, Lane
from feedline.engine.failures import fatal, unskippable
from feedline.engine.fetching import fetch, whole_request
from feedline.engine.node import ALL, INFINITE_CARDINALITY, UNKNOWN_CARDINALITY, Fetched, Node
from feedline.engine.running import UnaryStep
from feedline.engine.step import Step
from feedline.engine.traits import PASSING, SOURCE, Traits
from feedline.engine.work import Work
from feedline.ops.forecasts import ByPosition
from feedline.ops.global_shuffle import Lookup, forecast_of, known_length, lookup_traits
from feedline.ops.numbering import Enumerate
from feedline.ops.repeat import Repeat, RepeatStep
from feedline.ops.take import Take, TakeStep
from feedline.values.columns import Column, as_indices


def share_of(lane: Lane, total: int) -> range:
    """The lane's part of `total` positions, in its present pass.

    The lanes that get one more take turns from pass to pass, so all stay level, and a tiny source
    is dealt out as if it had been repeated first. Within twice as many passes as there are lanes,
    each lane has had every part.
    """
    (each, odd), part = divmod(total, lane.lanes), _part(lane, total)
    start = part * each + min(part, odd)
    return range(start, start + each + (part < odd))


def _part(lane: Lane, total: int) -> int:
    odd = total % lane.lanes
    period = lane.lanes // math.gcd(odd, lane.lanes)
    return (lane.number + lane.shift - lane.passes * odd + lane.passes // period) % lane.lanes


def lane_of(context: Context) -> Lane:
    return context.lane or Lane(0, 1)


class Cut(Node):
    """Gives a lane its share of the input's elements from `start` up to `stop`."""

    def __init__(self, source: Node, start: int, stop: int) -> None:
        super().__init__(source)
        self.start, self.stop = start, stop

    def describe(self) -> str:
        stop = "" if self.stop == ALL else self.stop
        return f"share of a lane({self.start or ''}:{stop})"

    def cardinality(self, needed: int = 0) -> int:
        total = self.input.cardinality(needed and ALL)
        if total == INFINITE_CARDINALITY and self.stop != ALL:
            total = self.stop
        return total if total < 0 else len(range(total)[self.start : self.stop])

    def is_empty(self, context: Context) -> bool:
        """Whether the lane is sure to get nothing in this pass."""
        raise NotImplementedError


class LanePositionsStep(Step["LanePositions"]):
    saved = ("position",)
    position = 0
    share: range | None = None
    forecast: ByPosition | None = None
    recipe: Recipe = ()
    """Kept, since the run remembers a lookup only while something holds it."""

    def read(self, limit: int) -> Block:
        source, whole = self.node.input, self.context.in_lane(is_active=False).unmetered()
        limit = max(limit, getattr(source, "least_rows", 1))
        with unskippable():
            positions = self._share()[self.position : self.position + limit]
            if not positions:
                return END
            addresses = source.addresses_at(whole, as_indices(positions))
            if self.node.traits.looks_up:
                self.recipe = self.node.recipe(whole)
                block = Block(addresses, addresses.copy(), self.recipe)
                if notes := self.recipe[0].worker.notes:
                    self.forecast = self.forecast or forecast_of(source, whole, self._share())
                    notes.add(self.forecast, self.position, addresses)
            else:
                block = Block(source.values_at(whole, positions), addresses)  # type: ignore[attr-defined]
        self.position += len(positions)
        return block

    def discard(self, count: int) -> int:
        with unskippable():
            count = len(self._share()[self.position : self.position + count])
        self.position += count
        return count

    def _share(self) -> range:
        if self.share is None:
            self.share = self.node.share(self.context)
        return self.share


class LanePositions(Cut):
    """For any input that can be read by position."""

    name = "share of a lane"
    step_class = LanePositionsStep

    @property
    def traits(self) -> Traits:  # type: ignore[override]
        return self._traits

    @cached_property
    def _traits(self) -> Traits:
        return SOURCE if hasattr(self.input, "values_at") else lookup_traits(self.input)

    def share(self, context: Context) -> range:
        lane, total = lane_of(context), self._total(context)
        if total == INFINITE_CARDINALITY:
            return range(self.start + lane.number, ALL, lane.lanes)
        share = share_of(lane, total)
        return range(self.start + share.start, self.start + share.stop)

    def _total(self, context: Context) -> int:
        """All the lanes of a run go by the same count."""
        notes, whole = context.run.notes, context.in_lane(is_active=False).unmetered()
        if (total := notes.get(self)) is None:
            for node in self.input.walk():
                node.begin_pass(whole)
            if count_by_filling := getattr(self.input, "filled_length", None):
                total = len(range(count_by_filling(whole))[self.start : self.stop])
            elif (total := self.cardinality(ALL)) == UNKNOWN_CARDINALITY:
                known_length(self.input)  # It raises, and says why.
            if not context.is_nested:
                notes[self] = total
        return int(total)

    def is_empty(self, context: Context) -> bool:
        return not self.share(context)

    def recipe(self, whole: Context) -> Recipe:
        """Lanes that are in one pass have one recipe, so that their rows are looked up together."""
        lookups = whole.run.notes.setdefault(Lookup, WeakValueDictionary())
        draws = (whole.epoch_scale, whole.epoch_shift, whole.scope) if self.seeds else ()
        key = self, draws
        lookup = lookups.get(key)
        if lookup is None:
            # A shuffle's addresses are its input's, so the lookup can go straight there.
            is_shuffle = self.input.traits.looks_up
            lookup = lookups[key] = Lookup(self.input if is_shuffle else self, whole)
        return (Work(lookup),)

    def fetch(self, context: Context, addresses: Sequence[Address]) -> Fetched:
        whole = context.in_lane(is_active=False).unmetered()
        if not self.traits.looks_up:
            return fetch(self.input, whole, addresses)
        return iter([whole_request(list(addresses), self.recipe(whole))])

    def locate(self, address: Address, row: int | None = None) -> str | None:
        return self.input.locate(address, row)


class LaneRepeatStep(RepeatStep):
    """Knows that a lane's share is often empty, if there are few examples or a filter."""

    node: "LaneRepeat"

    def next_pass(self) -> None:
        self.passes += 1
        with unskippable():
            while self.node.cuts and not self.is_last_pass() and self._is_empty():
                self.passes += 1

    def _is_empty(self) -> bool:
        context = self.node.in_pass(self.context, self.passes)
        return all(cut.is_empty(context) for cut in self.node.cuts)

    def most_empty_passes(self) -> int:
        return super().most_empty_passes() + 2 * lane_of(self.context).lanes

    def refuse_ending(self) -> None:
        if self.node.count is None:
            stages = self.node.walk()
            self.context.refuse_only_errors(stages)
            flags = "drop_remainder", "stop_on_empty"
            if wasteful := [e for e in stages if any(getattr(e, flag, 0) for flag in flags)]:
                message = (
                    f"{wasteful[0].label} gives nothing for any lane's share, so the dataset would "
                    "vanish: write repeat before it, or use fewer lanes"
                )
                raise fatal(ValueError(message))
        super().refuse_ending()


class LaneRepeat(Repeat):
    def open(self, context: Context) -> Step[Any]:
        return LaneRepeatStep(self, context)

    def lane_in_pass(self, lane: Lane, number: int) -> Lane:
        return lane._replace(passes=lane.passes * (self.count or 1) + number)

    def in_pass(self, context: Context, number: int) -> Context:
        lane = self.lane_in_pass(lane_of(context), number)
        return super().in_pass(context, number)._replace(lane=lane)

    @property
    def cuts(self) -> list[Cut]:
        """Those from which all its elements come, if they count passes as it does."""
        return self._cuts

    @cached_property
    def _cuts(self) -> list[Cut]:
        cuts, waiting = [], [self.input]
        while waiting:
            node = waiting.pop()
            if isinstance(node, Cut):
                cuts.append(node)
            elif isinstance(node, LaneRepeat | LaneTake | Switch) or not node.inputs:
                return []
            else:
                waiting += node.inputs
        return cuts


class LaneTake(Take):
    def open(self, context: Context) -> Step[Any]:
        return TakeStep(self, context._replace(lane=self.lane_below(lane_of(context))))

    def lane_below(self, lane: Lane) -> Lane:
        """Each part of the count goes with one share, so that every pass takes the same rows."""
        return lane._replace(shift=_part(lane, self.count) - lane.number, passes=0)

    def count_in(self, context: Context) -> int:
        return len(share_of(lane_of(context), self.count))


class LaneEnumerate(Enumerate):
    """Numbers the elements as the lanes deal them out, so that no two have the same."""

    def labels(self, context: Context, numbers: Sequence[int]) -> Column:
        lane = lane_of(context)
        return as_indices(numbers) * lane.lanes + lane.number + self.start


class SwitchStep(UnaryStep["Switch"]):
    def read(self, limit: int) -> Block:
        return self.input.read(limit)


class Switch(Node):
    """Its input is the same in all lanes, or else is a nested dataset that they divide."""

    name = "switch"
    traits = PASSING._replace(addresses="own", one_to_one=True)

    def __init__(self, source: Node, divides: bool) -> None:
        super().__init__(source)
        self.divides = divides

    def describe(self) -> None:
        return None

    def _switched(self, context: Context) -> Context:
        return context.in_lane(is_active=self.divides)

    def open(self, context: Context) -> Step[Any]:
        return SwitchStep(self, self._switched(context))

    def fetch(self, context: Context, addresses: Sequence[Address]) -> Fetched:
        return fetch(self.input, self._switched(context), addresses)

    def locate(self, address: Address, row: int | None = None) -> str | None:
        return self.input.locate(address, row)
