"""`take`."""

from feedline.engine.block import END, Address, Block
from feedline.engine.context import Context
from feedline.engine.node import INFINITE_CARDINALITY, Node
from feedline.engine.running import UnaryStep
from feedline.engine.traits import BY_POSITION
from feedline.values.columns import Indices


class TakeStep(UnaryStep["Take"]):
    saved = ("input", "taken")
    taken = 0

    def read(self, limit: int) -> Block:
        if (left := self.node.count_in(self.context) - self.taken) <= 0:
            return END
        block = self.input.read(min(limit, left))
        self.taken += len(block)
        return block


class Take(Node):
    name = "take"
    shown = adjustable = ("count",)
    traits = BY_POSITION._replace(keeps_few=True)
    step_class = TakeStep

    def __init__(self, source: Node, count: int) -> None:
        super().__init__(source)
        self.count = count

    def count_in(self, context: Context) -> int:
        return self.count

    def cardinality(self, needed: int = 0) -> int:
        if self.count == 0:
            return 0
        available = self.input.cardinality(min(needed, self.count))
        return self.count if available == INFINITE_CARDINALITY else min(available, self.count)

    def input_span(self, start: int, stop: int) -> tuple[int, int]:
        return start, min(stop, self.count)

    def addresses_at(self, context: Context, indices: Indices) -> list[Address]:
        return self.input.addresses_at(context, indices)

    def whole_block(self, will_copy: bool = False) -> Block | None:
        block = self.input.whole_block(will_copy)
        return block and block[: self.count]
