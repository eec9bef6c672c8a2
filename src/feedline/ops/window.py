"""`window`: sliding windows, each a nest of datasets."""

from collections.abc import Sequence
from typing import Any

from feedline.engine import arguments
from feedline.engine.block import END, Address, Block, Pieces, Snapshot, joint_addresses
from feedline.engine.context import Context
from feedline.engine.fetching import fetch_groups
from feedline.engine.node import ALL, Fetched, Node
from feedline.engine.running import UnaryStep
from feedline.engine.saved_rows import restore_rows, save_rows
from feedline.engine.step import LOOKAHEAD
from feedline.engine.traits import Traits
from feedline.engine.work import as_pieces, each_outcome
from feedline.ops.elements import dataset_of_elements
from feedline.values import columns, nest
from feedline.values.columns import Column
from feedline.values.nest import Nest
from feedline.values.spec_types import DatasetSpec


class WindowStep(UnaryStep["Window"]):
    saved = ("input", "to_drop")
    to_drop = 0
    buffer = END

    def read(self, limit: int) -> Pieces:
        node = self.node
        while self.to_drop and (dropped := len(self.input.read(min(self.to_drop, LOOKAHEAD)))):
            self.to_drop -= dropped
        wanted = node.reach + min((limit - 1) * node.shift, LOOKAHEAD)
        while len(self.buffer) < node.reach and (
            block := self.input.read(wanted - len(self.buffer))
        ):
            values = columns.for_keeping(block.values)
            self.buffer = Block.concat([self.buffer, Block(values, block.addresses)])
        if not self.buffer or (node.drop_remainder and len(self.buffer) < node.reach):
            return END
        buffer, starts = (
            self.buffer,
            range(0, max(len(self.buffer) - node.reach + 1, 1), node.shift),
        )
        self.to_drop = max(0, starts[-1] + node.shift - len(buffer))
        self.buffer = buffer[starts[-1] + node.shift :]
        values = columns.from_rows(buffer.values) if len(starts) > 1 else buffer.values
        spans = [slice(start, start + node.reach, node.stride) for start in starts]
        addresses = joint_addresses(buffer.addresses, spans)
        return as_pieces(node, addresses, each_outcome(lambda s: _window(values[s]), spans, node))

    def save(self) -> Snapshot:
        return {**super().save(), "buffer": save_rows(self.node.input, self.buffer)}

    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        self.buffer = restore_rows(self.node.input, self.context, state["buffer"])


class Window(Node):
    name = "window"
    shown = ("size", "shift", "stride", "drop_remainder")
    traits = Traits(addresses="own", takes="columns", reads_values=False, buffers=True)
    step_class = WindowStep

    def __init__(
        self, source: Node, size: int, shift: int | None, stride: int, drop_remainder: bool
    ) -> None:
        super().__init__(source)
        self.size = arguments.integer("size", size, at_least=1)
        self.shift = arguments.integer("shift", size if shift is None else shift, at_least=1)
        self.stride = arguments.integer("stride", stride, at_least=1)
        self.drop_remainder = bool(drop_remainder)
        self.reach = (self.size - 1) * self.stride + 1

    def compute_spec(self) -> Nest:
        return nest.map_structure(DatasetSpec, self.input.spec)

    def cardinality(self, needed: int = 0) -> int:
        count = self.input.cardinality(needed and min(needed * self.shift + self.reach, ALL))
        if count < 0:
            return count
        return len(range(0, count - self.reach + 1 if self.drop_remainder else count, self.shift))

    def fetch(self, context: Context, addresses: Sequence[Address]) -> Fetched:
        return fetch_groups(self.input, context, addresses, lambda _, rows: _window(rows))

    def locate(self, address: Address, row: int | None = None) -> str | None:
        first = self.input.locate(address[0])
        return first and f"the window that starts with {first}"


def _window(values: Column) -> Nest:
    if columns.is_container(values):
        return nest.rebuild(values.model, map(_window, values.parts))
    if type(values) is not list:
        return dataset_of_elements(values)
    return nest.map_structure(lambda *leaves: dataset_of_elements(list(leaves)), *values)
