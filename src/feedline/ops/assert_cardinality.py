"""`assert_cardinality`."""

from feedline.engine import arguments
from feedline.engine.block import END, Address, Block
from feedline.engine.context import Context
from feedline.engine.node import ALL, INFINITE_CARDINALITY, UNKNOWN_CARDINALITY, Node
from feedline.engine.running import UnaryStep
from feedline.engine.traits import BY_POSITION
from feedline.errors import DataLossError
from feedline.values.columns import Indices


class AssertCardinalityStep(UnaryStep["AssertCardinality"]):
    saved = ("input", "count", "finished")
    count = 0
    finished = False

    def read(self, limit: int) -> Block:
        if self.finished:
            return END
        expected = self.node.expected
        block = self.input.read(limit if expected < 0 else min(limit, expected - self.count or 1))
        self.count += len(block)
        too_many = 0 <= expected < self.count
        self.finished = too_many or not block
        if self.finished and expected not in (self.count, UNKNOWN_CARDINALITY):
            wanted = "infinitely many" if expected == INFINITE_CARDINALITY else expected
            found = "are more" if too_many else f"are only {self.count}"
            raise DataLossError(f"expected {wanted} elements, but there {found}")
        return block


class AssertCardinality(Node):
    name = "assert_cardinality"
    shown = ("expected",)
    traits = BY_POSITION._replace(one_to_one=True, needs_whole=True)
    step_class = AssertCardinalityStep

    def __init__(self, source: Node, expected: int) -> None:
        super().__init__(source)
        self.expected = arguments.integer("expected_cardinality", expected, UNKNOWN_CARDINALITY)

    def cardinality(self, needed: int = 0) -> int:
        return self.expected

    def addresses_at(self, context: Context, indices: Indices) -> list[Address]:
        available = self.input.cardinality(ALL)
        if available not in (UNKNOWN_CARDINALITY, self.expected):
            raise DataLossError(f"expected {self.expected} elements, but there are {available}")
        return self.input.addresses_at(context, indices)
