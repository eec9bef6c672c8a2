"""Reading several drivers in turn, a block from each, in tf.data's order."""

from typing import Any

import numpy as np

from feedline.engine.block import END, Block, Pieces, Snapshot
from feedline.engine.context import Context
from feedline.engine.driver import Driver
from feedline.engine.meter import meter_of
from feedline.engine.node import Node
from feedline.engine.read_ahead import ReadAhead
from feedline.engine.saved_rows import saved_number
from feedline.engine.step import Step
from feedline.ops.cycle_threads import SlotCosts, SlotReadAhead
from feedline.values import columns

AUTOMATIC_CYCLE_LENGTH = 16
"""A constant, because the order must be the same on every machine."""

_BULK_BYTES = 4 << 20


class CycleStep(Step[Any]):
    """A slot that runs out gives up its turn, and takes the next source when its turn comes again.

    A subclass supplies the sources. Each has a key, which is saved, to open it again by.
    """

    turn = 0
    taken = 0
    """The elements of the current block that were delivered."""

    def __init__(
        self, node: Node, context: Context, cycle: int, block_length: int, parallel: bool
    ) -> None:
        super().__init__(node, context)
        self.block_length = block_length
        self.parallel = parallel and context.is_timed
        self.slot_context = context.unmetered()
        self.slots: list[Driver | None] = [None] * cycle
        self.keys: list[Any] = [None] * cycle
        self.open_count = 0
        self.has_no_more = False
        self.costs = SlotCosts()
        self.bulk_size = 0
        self.steps_until_bulk = 0
        if parallel and (meter := meter_of(context.meters, node)):
            meter.parallelism = min(cycle, self.run.max_parallelism)

    def next_source(self) -> tuple[Any, Driver] | None:
        raise NotImplementedError

    def defer(self, error: Exception) -> None:
        """Makes the next `next_source` raise this error, which the last one raised."""
        raise NotImplementedError

    def reopen(self, keys: list[Any]) -> list[Driver]:
        raise NotImplementedError

    def read(self, limit: int) -> Pieces:
        slots = self.slots
        if self.parallel:
            self._fill_empty_slots()
        if (
            len(slots) > 1
            and limit > self.block_length
            and not self.taken
            and not self.steps_until_bulk
        ):
            block = self._read_rounds(min(limit, self.bulk_size))
            if block is not None:
                return block
        while self.open_count or not self.has_no_more:
            slot = slots[self.turn] or self.fill(self.turn)
            if slot is None:
                self.pass_turn()
                continue
            block = slot.read(
                limit if len(slots) == 1 else min(limit, self.block_length - self.taken)
            )
            if not block:
                self.vacate(self.turn)
                self.pass_turn()
                continue
            if len(slots) > 1:
                self._count_block(block, limit)
            return block
        return END

    def _count_block(self, block: Block, limit: int) -> None:
        self.taken += len(block)
        if self.taken >= self.block_length:
            self.pass_turn()
        if self.steps_until_bulk:
            self.steps_until_bulk -= 1
        elif limit > self.block_length:
            self.bulk_size = _bulk_size(block)

    def pass_turn(self) -> None:
        self.turn = (self.turn + 1) % len(self.slots)
        self.taken = 0

    def fill(self, place: int) -> Driver | None:
        source = None if self.has_no_more else self.next_source()
        self.has_no_more = source is None
        return None if source is None else self.occupy(place, *source)

    def occupy(self, place: int, key: Any, driver: Driver) -> Driver:
        if self.parallel:
            budget = self.context.buffer_bytes // max(len(self.slots), 8)
            reader = SlotReadAhead(self.node, self.slot_context, driver, budget, self.costs)
            driver = Driver(reader, self.slot_context)
        self.keys[place], self.slots[place] = key, driver
        self.open_count += 1
        return driver

    def vacate(self, place: int) -> None:
        slot, self.slots[place], self.keys[place] = self.slots[place], None, None
        if slot is not None:
            self.open_count -= 1
            slot.close()

    def _in_turn_order(self) -> list[int]:
        return [*range(self.turn, len(self.slots)), *range(self.turn)]

    def _fill_empty_slots(self) -> bool:
        """Gives them now the sources that they would take at their turns."""
        if self.open_count < len(self.slots) and not self.has_no_more:
            try:
                for place in self._in_turn_order():
                    slot = self.slots[place] or self.fill(place)
                    if slot is not None and isinstance(slot.step, ReadAhead):
                        slot.step.start()
            except Exception as error:
                self.defer(error)
                return False
        return True

    def _read_rounds(self, limit: int) -> Block | None:
        """Whole rounds of the cycle at once, up to the first in which a slot fails or runs out."""
        if limit < self.block_length * self.open_count or not self._fill_empty_slots():
            return None
        slots = [slot for place in self._in_turn_order() if (slot := self.slots[place])]
        each = limit // (len(slots) * self.block_length) * self.block_length if slots else 0
        blocks = []
        for slot in slots:
            if each:
                blocks.append(slot.read_before_error(each))
                each = min(each, len(blocks[-1]) // self.block_length * self.block_length)
        for slot, block in zip(slots, blocks, strict=False):
            if len(block) > each:
                slot.unread([block[each:]])
        if not each:
            self.steps_until_bulk = len(slots)
            return None
        self.bulk_size = _bulk_size(blocks[0])
        order = np.arange(each * len(blocks)).reshape(len(blocks), -1, self.block_length)
        whole = Block.concat([block[:each] if len(block) > each else block for block in blocks])
        return whole.take(order.swapaxes(0, 1).ravel())

    def save(self) -> Snapshot:
        slots = tuple(
            (place, self.keys[place], slot.snapshot())
            for place, slot in enumerate(self.slots)
            if slot is not None
        )
        return {**super().save(), "turn": self.turn, "taken": self.taken, "slots": slots}

    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        last = len(self.slots) - 1
        self.turn = saved_number(state["turn"], last)
        self.taken = saved_number(state["taken"], self.block_length - 1)
        drivers = self.reopen([key for _, key, _ in state["slots"]])
        least = 0
        for (place, key, snapshot), driver in zip(state["slots"], drivers, strict=True):
            self.occupy(saved_number(place, last, least), key, driver).restore(snapshot)
            least = place + 1

    def close(self) -> None:
        for slot in self.slots:
            if slot is not None:
                slot.close()
        super().close()


def _bulk_size(sample: Block) -> int:
    return _BULK_BYTES // (columns.row_bytes(sample.values) or 1)
