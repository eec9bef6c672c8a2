"""`distribute` after `lanes`: a lane has its places in each batch, and a rank runs its own."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.engine.block import END, Address, Block, Snapshot, joint_address
from feedline.engine.context import Context, Lane
from feedline.engine.dealing import Dealt, Mark, Positions, nothing
from feedline.engine.failures import annotated, is_bad_data, unskippable
from feedline.engine.fetching import fetch_all
from feedline.engine.node import Fetched, Node, place_of
from feedline.engine.planner import choose
from feedline.engine.running import open_node
from feedline.engine.step import Step
from feedline.engine.traits import Level, Traits
from feedline.engine.turns import Turns
from feedline.engine.work import Work
from feedline.errors import CheckpointError
from feedline.ops.batch import Batch
from feedline.ops.cache import read_past_errors
from feedline.ops.concatenate import total_cardinality
from feedline.ops.distribute import Distribute
from feedline.ops.lane_ending import Ending, ending_of, passes_counted_with_equals
from feedline.ops.lane_plan import is_by_row
from feedline.ops.lanes import Lanes, lanes_of_places
from feedline.ops.workers import with_workers_of
from feedline.values import columns
from feedline.values.columns import Indices
from feedline.values.rows import take_rows


class OwnLanes:
    """The lanes of one rank. A state keeps them apart, so that other ranks' can join them."""

    def __init__(self, positions: Positions, lanes: Sequence[int]) -> None:
        self.positions, self.lanes = positions, lanes

    @classmethod
    def of(cls, snapshots: dict[int, Snapshot]) -> "OwnLanes":
        marks = {lane: Mark(lane, 0, snapshot) for lane, snapshot in snapshots.items()}
        return cls(Positions(marks, 0), sorted(snapshots))

    def snapshots(self) -> dict[int, Snapshot]:
        return {lane: self.positions.of(lane) for lane in self.lanes}


class LaneBatchesStep(Step["LaneBatches"]):
    """A bad element takes the place of its step, on its rank alone."""

    saved = ("dealt", "is_counted", "shift")
    dealt = 0
    """The turns that each lane has had."""
    is_counted = True
    """False after a change of recipe, since the plan then no longer tells the lanes' lengths."""
    ending: Ending | None = None
    sample: Block | None = None

    def __init__(self, node: "LaneBatches", context: Context) -> None:
        super().__init__(node, context)
        self.places, self.rows = node.share(node.batch_size), node.rows_of_lane
        self.shift = node.lanes.shift(context)
        self.turns = self._new_turns()

    def _new_turns(self) -> Turns | None:
        lanes, context = self.node.lanes, self.context
        below = context.asking(choose(lanes, context.demand, self.run.rules).demand)
        return lanes.turns(below, self.rows, self.places, self.shift) if self.places else None

    def read(self, limit: int) -> Block:
        node = self.node
        with unskippable():
            self.ending = self.ending or ending_of(node, self.context, self.is_counted)
        dealt, move_on = (self.turns and self.turns.next_rounds(1)) or (nothing(0), lambda: None)
        filled = len(dealt.places) + len(dealt.errors)
        if not self.ending.has_step(self.dealt, filled, len(self.places)):
            if node.world_size == 1 and not filled:
                self.context.refuse_only_errors(node.walk())
            return END
        try:
            if dealt.errors:
                raise dealt.errors[min(dealt.errors)]
            block = self._batch(dealt)
        except Exception as error:
            if not is_bad_data(error):
                raise
            move_on()
            self.dealt += self.rows
            raise
        move_on()
        self.dealt += self.rows
        return block

    def _batch(self, dealt: Dealt) -> Block:
        node, group, joint = self.node, dealt.rows, joint_address(dealt.rows.addresses)
        is_full = len(group) == len(self.places) > 0
        places = None if is_full else tuple((dealt.places - self.places.start).tolist())
        address = None if joint is None else (node.rank, node.world_size, places, joint)
        if is_full and address and self.context.demand.defers == Level.BATCH:
            return Block([group], [address], (Work(node, ((),)),))
        if not group:
            with unskippable():
                group = self.sample = self.sample or node.first_element(self.context)
        try:
            return Block([node.assemble(self.context, group, places)], [address])
        except Exception as error:
            raise annotated(error, node.name, place_of(node, address))  # noqa: B904

    def save(self) -> Snapshot:
        positions = self.turns.positions() if self.turns else Positions({}, 0)
        return {**super().save(), "lanes": OwnLanes(positions, self.node.own_lanes)}

    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        snapshots, node = state["lanes"].snapshots(), self.node
        if missing := [lane for lane in node.own_lanes if lane not in snapshots]:
            raise CheckpointError(
                f"rank {node.rank} of {node.world_size} runs lane {missing[0]}, which the state "
                "lacks: pass the states of all the ranks that saved, as a list"
            )
        self.turns = self._new_turns()
        if self.turns is not None:
            self.turns.restore({lane: snapshots[lane] for lane in node.own_lanes})

    def close(self) -> None:
        if self.turns is not None:
            self.turns.close()


class LaneBatches(Distribute):
    """A batch's address is its rank, the world size, its rows' places if some are empty, and
    their addresses."""

    def __init__(self, source: Lanes, *settings: Any) -> None:
        super().__init__(source, *settings)
        if self.batch_size % source.count:
            raise ValueError(
                f"after lanes({source.count}), the global batch size must be a multiple of "
                f"{source.count}, not {self.batch_size}"
            )
        self.seed = passes_counted_with_equals(self)
        self.seeds += (self.seed,)

    @property
    def traits(self) -> Traits:  # type: ignore[override]
        return super().traits._replace(divides_lanes=True)

    @property
    def lanes(self) -> Lanes:
        return self.input  # type: ignore[return-value]

    @property
    def rows_of_lane(self) -> int:
        return self.batch_size // self.lanes.count

    @property
    def own_lanes(self) -> range:
        return lanes_of_places(self.share(self.batch_size), self.rows_of_lane)

    def open(self, context: Context) -> Step[Any]:
        self._check_ranks()
        return LaneBatchesStep(self, context.divided(self.world_size))

    def cardinality(self, needed: int = 0) -> int:
        lengths, rows = self.lanes.lengths(needed), self.rows_of_lane
        if min(lengths) < 0:
            return total_cardinality(lengths)
        return min(lengths) // rows if self.drop_remainder else -(-max(lengths) // rows)

    def first_element(self, context: Context) -> Block:
        """An empty slice borrows it, to learn the structure and types of a batch."""
        lanes, context = self.lanes, context.unmetered().asking()._replace(workers=None)
        for lane in range(lanes.count):
            driver = open_node(lanes.input, context._replace(lane=Lane(lane, lanes.count)))
            try:
                if values := read_past_errors(driver, 1):
                    return Block.unaddressed(columns.read_only(values))
            finally:
                driver.close()
        raise ValueError("distribute cannot make an empty batch, since no lane has a good element")

    def assemble(self, context: Context, group: Block, places: Sequence[int] | None = None) -> Any:
        values = self.finished_rows(context, group)
        size = len(self.share(self.batch_size))
        if places is None or self.remainder != "pad":
            return self.build(values, size if places is None else len(places))
        # Padding stands in the places that are empty, which are the same for every world size.
        mask = np.isin(np.arange(size), places)
        order = np.argsort(~mask, kind="stable").argsort()
        if self.function is None or not size:
            batch = self.build(values, len(places))[0]
            return take_rows(batch, order) if size else batch, mask
        rows = columns.rows(values)
        return self.collate([rows[min(at, len(rows) - 1)] for at in order]), mask

    def fetch(self, context: Context, addresses: Sequence[Address]) -> Fetched:
        for number, (rank, size, places, joint) in enumerate(addresses):
            if (rank, size) != (self.rank, self.world_size):
                raise CheckpointError(f"the state holds a batch of rank {rank} of {size}")
            group = fetch_all(self.input, context.asking(), list(joint)) if len(joint) else None
            yield Block(
                [self.assemble(context, group or self.first_element(context), places)], [number]
            )

    def addresses_at(self, context: Context, indices: Indices) -> list[Address]:
        return self.input.addresses_at(context, indices)

    def locate(self, address: Address, row: int | None = None) -> str | None:
        return Batch.locate(self, address[3], row) if len(address[3]) else None


def distributed(source: Node, *settings: Any) -> Node:
    """Stages between `lanes` and `distribute` that go row by row join the lanes."""
    between, node = [], source
    while is_by_row(node) and not isinstance(node, Lanes):
        between.append(node)
        node = node.input
    if not isinstance(node, Lanes):
        return Distribute(source, *settings)
    plan = node.input
    for each in reversed(between):
        plan = each.with_inputs(plan)
    return with_workers_of(plan, LaneBatches(node.with_inputs(plan), *settings))
