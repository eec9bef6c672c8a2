"""`shuffle`, through a buffer."""

from typing import Any, ClassVar

import numpy as np

from feedline._native import shuffle as kernels
from feedline._native.records import PackedRecords
from feedline.engine import arguments
from feedline.engine.block import END, Block, Snapshot
from feedline.engine.context import Context
from feedline.engine.node import ALL, UNKNOWN_CARDINALITY, Node
from feedline.engine.randomness import Seed
from feedline.engine.running import UnaryStep
from feedline.engine.saved_rows import restore_rows, save_rows
from feedline.engine.step import LEAST_COLUMN_ROWS
from feedline.engine.traits import BY_POSITION, Traits
from feedline.errors import CheckpointError
from feedline.values import columns
from feedline.values.columns import Columns, Indices

_FILLED_AT_ONCE = 4096
_COLUMN_ROWS_AT_ONCE = 2048
_MOST_PACKED = 16_384
_MOST_AGE = 6
"""In half turnovers of the buffer. A packed record keeps alive the block that it was read in, so
the one in twenty that reaches this age is copied out. The blocks still take over three times the
size of the records, which is why a buffer of more than `_MOST_PACKED` holds plain lists."""


class ShuffleStep(UnaryStep["Shuffle"]):
    """Each draw is among `buffer_size` rows: those in the buffer, and the one that is arriving."""

    saved = ("input", "drawn")
    drawn = next_ageing = 0
    buffer = END
    order: Indices | None = None
    """Once the input has ended, the places in `buffer` of the rows that are left."""
    last_use: tuple[int, int] | None = None

    def __init__(self, node: "Shuffle", context: Context) -> None:
        if context.is_nested:  # An interleave may have any number of these open.
            context = context.asking(context.demand._replace(wants_packed=False, is_thinned=True))
        super().__init__(node, context)
        self.key = context.key(node.seed)

    def read(self, limit: int) -> Block:
        if type(self.buffer.values) is Columns:
            limit = max(limit, LEAST_COLUMN_ROWS, min(len(self.buffer) // 8, _COLUMN_ROWS_AT_ONCE))
        if self.order is None and len(self.buffer.addresses) < self.node.buffer_size - 1:
            self._fill()
        if self.order is None:
            if block := self._arriving(limit):
                return self._exchange(block) if self.buffer.addresses else block
            self.order = np.arange(len(self.buffer))
        count = min(limit, len(self.order))
        kernels.draw_to_end(self.key, self.drawn, self.order, count)
        self.drawn += count
        left = len(self.order) - count
        self.order, drawn = self.order[:left], self.order[left:]
        block = self.buffer.take(drawn[::-1])
        if 2 * len(self.order) < len(self.buffer):  # The rows that have left are let go.
            self.buffer, self.order = self.buffer.take(self.order), np.arange(len(self.order))
        return block

    def _arriving(self, limit: int) -> Block:
        return self._kept(self.input.read(limit))

    def _kept(self, block: Block) -> Block:
        values = block.values
        if not (block.pending or self.context.demand.wants_objects):
            values = columns.from_rows(values)
        protected = Block(values, block.addresses).protected()
        return Block(columns.for_keeping(protected.values), block.addresses, block.pending)

    def _fill(self) -> None:
        blocks, room = [self.buffer], self.node.buffer_size - 1 - len(self.buffer)
        try:
            while room and (block := self._arriving(min(room, _FILLED_AT_ONCE))):
                blocks.append(block)
                room -= len(block)
        finally:
            self.buffer = Block.concat(blocks)
        self.order = np.arange(len(self.buffer)) if room else None

    def _exchange(self, block: Block) -> Block:
        buffer, places = self.buffer, np.empty(len(block.addresses), np.int64)
        kernels.draw_places(self.key, self.drawn, len(buffer.addresses) + 1, places)
        self.drawn += len(places)
        buffer.values, block.values = columns.exchange(places, buffer.values, block.values)
        buffer.addresses, block.addresses = columns.exchange(
            places, buffer.addresses, block.addresses
        )
        if type(buffer.pending) is list or buffer.pending != block.pending:
            buffer.pending, block.pending = buffer.recipes(), block.recipes()
            kernels.exchange(places, buffer.pending, block.pending)
        if type(buffer.values) is PackedRecords and self.drawn >= self.next_ageing:
            buffer.values.grow_older(_MOST_AGE)
            self.next_ageing = self.drawn + len(buffer) // 2
        return block

    def save(self) -> Snapshot:
        return {**super().save(), "buffer": save_rows(self.node.input, self.buffer, self.order)}

    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        self.buffer = self._kept(restore_rows(self.node.input, self.context, state["buffer"]))
        if len(self.buffer) >= self.node.buffer_size:
            raise CheckpointError("the saved shuffle buffer is larger than this one")

    def close(self) -> None:
        """An error that the consumer keeps would keep the buffer too, through its traceback."""
        self.last_use, self.buffer, self.order = self.buffer_use(), END, None
        super().close()

    def buffer_use(self) -> tuple[int, int]:
        left = self.buffer if self.order is None else self.order
        return self.last_use or (len(left), self.node.buffer_size)


class Shuffle(Node):
    name = "shuffle"
    shown = adjustable = ("buffer_size",)
    totals: ClassVar[dict[str, int]] = {"buffer_size": 1}
    step_class = ShuffleStep
    seed: Seed

    def __init__(self, source: Node, buffer_size: int, seed: Any, reshuffles: bool) -> None:
        super().__init__(source, seed=Seed(self.name, seed, source.seeds, reshuffles))
        # As in tf.data, `ds.shuffle(ds.cardinality())` buffers everything even if that is unknown.
        everything = arguments.integer("buffer_size", buffer_size) == UNKNOWN_CARDINALITY
        self.buffer_size = ALL if everything else arguments.integer("buffer_size", buffer_size, 1)

    @property
    def traits(self) -> Traits:  # type: ignore[override]
        """Many small objects would keep the garbage collector busy, so a large buffer has none."""
        is_large = self.buffer_size > _MOST_PACKED
        return BY_POSITION._replace(
            buffers=True, keeps_few=is_large, takes="columns" if is_large else "any"
        )

    def cardinality(self, needed: int = 0) -> int:
        return self.input.cardinality(needed)
