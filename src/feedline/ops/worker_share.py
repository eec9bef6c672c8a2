"""One of several processes that take turns, as a `DataLoader`'s workers do.

Each keeps every n-th element of the whole plan's output, and does only their pending work.
"""

from collections.abc import Callable
from typing import Any

from feedline.engine.alike_workers import samples_of
from feedline.engine.block import END, Block, Pieces
from feedline.engine.context import Context
from feedline.engine.node import Node
from feedline.engine.step import LOOKAHEAD, Step
from feedline.engine.traits import Level, Traits
from feedline.engine.work import as_pieces, finish
from feedline.ops.shard import Shard, ShardStep

Compare = Callable[[int, int], None]
"""Takes a position and a checksum of the element there, on which workers must agree."""


class WorkerShareStep(ShardStep):
    """Were the workers' inputs to differ, some elements would come twice and others never."""

    node: "WorkerShare"

    def read(self, limit: int) -> Pieces:
        block: Any = super().read(limit)
        if not (block and block.pending):
            return block or END
        outcomes = finish(self.context, block.values, block.pending, True, spreads=True)
        return as_pieces(self.node, block.addresses, outcomes)

    def discard(self, count: int) -> int:
        return len(super().read(min(count, LOOKAHEAD)))

    def read_input(self, limit: int) -> Block:
        block = super().read_input(limit)
        if not block:
            self.node.compare(-1, self.position)
        for sample in samples_of(block, self.position):
            self.node.compare(*sample)
        return block


class WorkerShare(Shard):
    """Unlike `shard`, it allows unseeded stages: its caller gives all workers the same draws."""

    traits = Traits(addresses="input's", takes="any", reads_values=False, divides=Level.BATCH)
    portion = None

    def __init__(self, source: Node, index: int, count: int, compare: Compare) -> None:
        Node.__init__(self, source)
        self.index, self.num_shards, self.compare = index, count, compare

    def describe(self) -> str:
        return f"worker(index={self.index}, count={self.num_shards})"

    def open(self, context: Context) -> Step[Any]:
        return WorkerShareStep(self, context._replace(has_peers=True))
