"""`skip`."""

from feedline.engine.block import Address, Block
from feedline.engine.context import Context
from feedline.engine.node import ALL, Node
from feedline.engine.running import UnaryStep
from feedline.engine.traits import BY_POSITION
from feedline.values.columns import Indices


class SkipStep(UnaryStep["Skip"]):
    saved = ("input", "skipped")
    skipped = 0

    def read(self, limit: int) -> Block:
        while (left := self.node.count - self.skipped) > 0 and (count := self.input.discard(left)):
            self.skipped += count
        return self.input.read(limit)


class Skip(Node):
    name = "skip"
    shown = ("count",)
    traits = BY_POSITION._replace(needs_whole=True)
    step_class = SkipStep

    def __init__(self, source: Node, count: int) -> None:
        super().__init__(source)
        self.count = count

    def cardinality(self, needed: int = 0) -> int:
        available = self.input.cardinality(needed and needed + self.count)
        return available if available < 0 else max(0, available - self.count)

    def input_span(self, start: int, stop: int) -> tuple[int, int]:
        return start + self.count, min(stop + self.count, ALL)

    def addresses_at(self, context: Context, indices: Indices) -> list[Address]:
        return self.input.addresses_at(context, indices + self.count)

    def whole_block(self, will_copy: bool = False) -> Block | None:
        block = self.input.whole_block(will_copy)
        return block and block[self.count :]
