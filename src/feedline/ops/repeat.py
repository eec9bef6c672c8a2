"""`repeat`."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from feedline.engine.block import END, Address, Block
from feedline.engine.context import Context
from feedline.engine.failures import fatal
from feedline.engine.fetching import fetch, fetch_by_label
from feedline.engine.meter import meter_of
from feedline.engine.node import (
    ALL,
    INFINITE_CARDINALITY,
    UNKNOWN_CARDINALITY,
    Fetched,
    Node,
    Parts,
)
from feedline.engine.one_to_one import OneToOne
from feedline.engine.running import open_node
from feedline.engine.saved_rows import saved_number
from feedline.engine.step import LOOKAHEAD, WHOLE_BYTES, Step
from feedline.engine.traits import BY_POSITION
from feedline.ops.concatenate import labelled_addresses
from feedline.values import columns
from feedline.values.columns import Indices

_EMPTY_PASSES_BY_CHANCE = 1000
"""More in a row mean that a random input has run dry, as a generator that is used up does."""


class Repeat(Node):
    """Addresses name their pass only if the input is random, as otherwise all passes are alike."""

    name = "repeat"
    shown = ("count",)
    traits = BY_POSITION._replace(addresses="own", keeps_order=True)

    def __init__(self, source: Node, count: int | None) -> None:
        super().__init__(source)
        self.count = count

    def in_pass(self, context: Context, number: int) -> Context:
        return context.in_pass(number, self.count) if self.seeds else context

    def open(self, context: Context) -> Step[Any]:
        return RepeatStep(self, context)

    def cardinality(self, needed: int = 0) -> int:
        if self.count == 0:
            return 0
        each = self.input.cardinality(needed and (-(-needed // self.count) if self.count else 1))
        if each == UNKNOWN_CARDINALITY and self.count is None:
            return INFINITE_CARDINALITY  # As in tf.data, though the input might be empty.
        if each <= 0:
            return each
        return INFINITE_CARDINALITY if self.count is None else each * self.count

    def whole_block(self, will_copy: bool = False) -> Block | None:
        block = self.input.whole_block() if self.count else None
        if not (block and self.count) or (count := len(block) * self.count) > LOOKAHEAD:
            return None
        # Repeated objects become read-only, as only those of a source are anyway.
        may_repeat = not self.input.inputs or columns.holds_only_arrays(block.values)
        is_small = count * columns.row_bytes(block.values) <= WHOLE_BYTES
        return _repeated(block, self.count) if may_repeat and is_small else None

    def addresses_at(self, context: Context, indices: Indices) -> list[Address]:
        each = self.input.cardinality(ALL)
        passes, indices = np.divmod(indices, each if each > 0 else ALL)
        if not self.seeds:
            return self.input.addresses_at(context, indices)
        return labelled_addresses(
            passes,
            lambda at, places: self.input.addresses_at(self.in_pass(context, at), indices[places]),
        )

    def fetch(self, context: Context, addresses: Sequence[Address]) -> Fetched:
        if not self.seeds:
            return fetch(self.input, context, addresses)
        return fetch_by_label(
            addresses, lambda number, inner: fetch(self.input, self.in_pass(context, number), inner)
        )

    def parts(self, addresses: Sequence[Address]) -> Parts:
        return [(self.input, [inner for _, inner in addresses] if self.seeds else addresses)]

    def locate(self, address: Address, row: int | None = None) -> str | None:
        return self.input.locate(address[1] if self.seeds else address, row)


class RepeatStep(Step[Repeat]):
    saved = ("input", "passes", "last_filled")
    passes = 0
    last_filled = -1
    """The latest pass that gave an element."""

    def __init__(self, node: Repeat, context: Context) -> None:
        super().__init__(node, context)
        self._open_pass()

    @cached_property
    def short_pass(self) -> Block | None:
        """A whole pass, if it is short and made without effects, so that many can go at once."""
        source = self.node.input
        if source.seeds or source.reads_files or not all(map(_is_plain, source.walk())):
            return None
        if not 0 < (count := source.cardinality()) <= LOOKAHEAD:
            return None
        if any(self.context.demand.defers < node.traits.work for node in source.walk()):
            return None  # Finished rows could be large, and are their reader's to edit.
        driver = open_node(source, self.context.unmetered())
        block = driver.read_before_error(count)
        driver.close()
        return block if len(block) == count else None

    def _many_passes(self, whole: Block, limit: int) -> Block:
        count = min(-(-limit // len(whole)), (self.node.count or ALL) - self.passes)
        self.passes += count
        self.last_filled = self.passes - 1
        self._report_passes()
        return _repeated(whole, count)

    def _report_passes(self) -> None:
        if meter := meter_of(self.context.meters, self.node):
            meter.passes[self.context.lane and self.context.lane.number] = self.passes

    def _open_pass(self) -> None:
        self.is_between_passes = True
        self._report_passes()
        self.input = open_node(self.node.input, self.node.in_pass(self.context, self.passes))

    def read(self, limit: int) -> Block:
        while self.passes != self.node.count:
            if self.is_between_passes and self.passes and self.short_pass:
                return self._many_passes(self.short_pass, limit)
            self.is_between_passes = False
            block = self.input.read(limit)
            if block:
                self.last_filled = self.passes
                return block.labelled(self.passes) if self.node.seeds else block
            if self.is_last_pass():
                self.refuse_ending()
                break
            self.input.close()
            self.next_pass()
            self._open_pass()
        return END

    def next_pass(self) -> None:
        self.passes += 1

    def refuse_ending(self) -> None:
        if self.node.count is not None or self.last_filled >= 0 or not self.run.by_share:
            return
        stages = self.node.walk() if self.node.is_portioned else []
        for portion in (node.portion for node in stages):
            if portion and portion.of != "steps":
                message = (
                    f"share {portion.number} of {portion.parts} is empty, so this rank would stop, "
                    "or leave the dataset out of a mixture, while the others repeat for ever: "
                    "call repeat on the whole dataset, and shard or distribute after it"
                )
                raise fatal(ValueError(message))

    def is_last_pass(self) -> bool:
        if self.node.count is not None:
            return self.passes + 1 == self.node.count
        return self.passes - self.last_filled > self.most_empty_passes()

    def most_empty_passes(self) -> int:
        # As in tf.data, repeating nothing for ever ends.
        return _EMPTY_PASSES_BY_CHANCE if self.node.seeds and self.last_filled >= 0 else 0

    def load(self, state: dict[str, Any]) -> None:
        self.passes = saved_number(state["passes"], self.node.count or ALL)
        self._open_pass()
        self.is_between_passes = False
        super().load(state)


def _repeated(whole: Block, count: int) -> Block:
    block = whole.take([*range(len(whole))] * count) if count > 1 else whole[:]
    return Block(columns.read_only(block.values), block.addresses, block.pending)


def _is_plain(node: Node) -> bool:
    """Whether it is a source or the library's work on single rows."""
    return not node.traits.runs_user_code and (not node.inputs or isinstance(node, OneToOne))
