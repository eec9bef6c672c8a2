"""`shard`."""

from typing import Any

from feedline.engine import arguments
from feedline.engine.block import Address, Block, Pieces
from feedline.engine.context import Context
from feedline.engine.failures import before_division
from feedline.engine.node import ALL, Node
from feedline.engine.running import UnaryStep
from feedline.engine.step import LOOKAHEAD, Step
from feedline.engine.traits import BY_POSITION, Portion
from feedline.ops.shares import require_same_order_on_all_ranks
from feedline.values.columns import Indices


class ShardStep(UnaryStep["Shard"]):
    saved = ("input", "position")
    position = 0

    def read(self, limit: int) -> Pieces:
        stride = self.node.num_shards
        while True:
            first = (self.node.index - self.position) % stride
            block = self.read_input(min(first + 1 + (limit - 1) * stride, max(limit, LOOKAHEAD)))
            self.position += len(block)
            if not block or first < len(block):
                return block[first::stride]

    def read_input(self, limit: int) -> Block:
        try:
            return self.input.read(limit)
        except Exception as error:
            if self.node.num_shards > 1:
                before_division(error)
            raise


class Shard(Node):
    name = "shard"
    shown = ("num_shards", "index")
    traits = BY_POSITION._replace(keeps_few=True, needs_whole=True)

    def __init__(self, source: Node, num_shards: int, index: int) -> None:
        super().__init__(source)
        self.num_shards = arguments.integer("num_shards", num_shards, at_least=1)
        self.index = arguments.integer("index", index, at_least=0)
        if self.index >= self.num_shards:
            raise ValueError(f"index must be below num_shards, {num_shards}, but is {index}")
        if self.num_shards > 1:
            self.is_portioned = True
            require_same_order_on_all_ranks(source, self.name)

    @property
    def portion(self) -> Portion | None:
        return Portion("elements", self.num_shards, self.index) if self.num_shards > 1 else None

    def open(self, context: Context) -> Step[Any]:
        return ShardStep(self, context.divided(self.num_shards) if self.portion else context)

    def cardinality(self, needed: int = 0) -> int:
        available = self.input.cardinality(min(needed * self.num_shards, ALL))
        return available if available < 0 else len(range(self.index, available, self.num_shards))

    def addresses_at(self, context: Context, indices: Indices) -> list[Address]:
        return self.input.addresses_at(context, indices * self.num_shards + self.index)
