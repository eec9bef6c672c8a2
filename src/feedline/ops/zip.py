"""`zip`."""

from collections.abc import Sequence
from typing import Any

from feedline.engine.block import (
    END,
    Address,
    Addresses,
    Block,
    Pending,
    Pieces,
    has_unaddressed,
    zipped_addresses,
)
from feedline.engine.context import Context
from feedline.engine.failures import is_bad_data
from feedline.engine.fetching import fetch_all
from feedline.engine.handle import node_of
from feedline.engine.node import INFINITE_CARDINALITY, Fetched, Node, Parts
from feedline.engine.traits import PASSING
from feedline.engine.work import Outcomes, Worker, as_pieces, finish, finish_parts, side_by_side
from feedline.ops.concatenate import BranchesStep
from feedline.values import columns, nest
from feedline.values.columns import Column, Indices
from feedline.values.nest import Nest


class ZipStep(BranchesStep):
    saved = ("inputs", "owed")
    owed: tuple[int, ...] = ()
    """Inputs that must still drop the partner of an element that failed."""

    def read(self, limit: int) -> Pieces:
        self._drop_owed()
        blocks: list[Block] = []
        for number, source in enumerate(self.inputs):
            try:
                blocks.append(source.read(limit))
            except Exception as error:
                self._give_back(blocks, 0)
                if is_bad_data(error):
                    self.owed = tuple(n for n in range(len(self.inputs)) if n != number)
                raise
            if not (limit := len(blocks[-1])):
                break
        blocks = self._give_back(blocks, limit)
        if not limit:
            return END
        block = self.node.zipped(blocks, zipped_addresses(*[each.addresses for each in blocks]))
        if not has_unaddressed(block.addresses):
            return block  # type: ignore[no-any-return]
        # A state saves such a row by value, so no branch's work may be left pending on it.
        outcomes = finish(self.context, block.values, block.pending, True, spreads=True)
        return as_pieces(self.node, block.addresses, outcomes)

    def _give_back(self, blocks: list[Block], used: int) -> list[Block]:
        for source, block in zip(self.inputs, blocks, strict=False):
            if len(block) > used:
                source.unread([block[used:]])
        return [block[:used] if len(block) > used else block for block in blocks]

    def _drop_owed(self) -> None:
        while self.owed:
            try:
                self.inputs[self.owed[0]].read(1)
            except Exception as error:
                if not is_bad_data(error):
                    raise
            self.owed = self.owed[1:]

    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        self.owed = self.saved_inputs(self.owed)


class Zip(Node, Worker):
    name = "zip"
    traits = PASSING._replace(addresses="own", pairs=True)
    step_class = ZipStep
    parallel_calls = None

    def __init__(self, datasets: Nest) -> None:
        nodes: list[Node] = []

        def number_of(dataset: Any) -> int:
            nodes.append(node_of(dataset, "each input of zip"))
            return len(nodes) - 1

        self.layout = nest.map_in_order(number_of, datasets)
        if not nodes:
            raise ValueError("zip needs at least one dataset")
        super().__init__(*nodes)

    def describe(self) -> str:
        return f"{self.name}({[path for path, _ in nest.flatten_with_paths(self.layout)]})"

    def zipped(self, blocks: list[Block], addresses: Addresses) -> Block:
        if any(block.pending for block in blocks):
            return side_by_side(self, blocks, addresses)
        parts = [block.values for block in blocks]
        return Block(columns.arranged(self.layout, parts, len(addresses)), addresses)

    def whole_block(self, will_copy: bool = False) -> Block | None:
        blocks = []
        for node in self.inputs:
            if (block := node.whole_block(will_copy)) is None:
                return None
            blocks.append(block)
        if len(lengths := set(map(len, blocks))) > 1:
            blocks = [block[: min(lengths)] for block in blocks]
        return self.zipped(blocks, list(zip(*[each.addresses for each in blocks], strict=True)))

    def outcomes_within(
        self, context: Context, values: Column, as_objects: bool, inner: Sequence[Pending]
    ) -> Outcomes:
        parts, failures = finish_parts(context, values, as_objects, inner)
        return columns.arranged(self.layout, parts, len(parts[0])), failures

    def compute_spec(self) -> Nest:
        return nest.map_structure(lambda number: self.inputs[number].spec, self.layout)

    def cardinality(self, needed: int = 0) -> int:
        counts = [node.cardinality() for node in self.inputs]
        # Files are counted no further than the shortest known input lets them be read.
        if needed := min([needed, *(count for count in counts if count >= 0)]):
            counts = [node.cardinality(needed) for node in self.inputs]
        elif 0 in counts:
            return 0
        finite = [count for count in counts if count != INFINITE_CARDINALITY]
        return min(finite, default=INFINITE_CARDINALITY)

    def addresses_at(self, context: Context, indices: Indices) -> list[Address]:
        return list(
            zip(*[each.addresses_at(context, indices) for each in self.inputs], strict=True)
        )

    def parts(self, addresses: Sequence[Address]) -> Parts:
        return list(zip(self.inputs, zip(*addresses, strict=True), strict=True))

    def fetch(self, context: Context, addresses: Sequence[Address]) -> Fetched:
        blocks = [fetch_all(node, context, inner) for node, inner in self.parts(addresses)]
        yield self.zipped(blocks, list(range(len(addresses))))

    def locate(self, address: Address, row: int | None = None) -> str | None:
        places = [node.locate(at, row) for node, at in zip(self.inputs, address, strict=False)]
        return " and ".join(filter(None, places)) or None
