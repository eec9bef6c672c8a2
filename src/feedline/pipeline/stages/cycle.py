"""Reading several cursors in turn, a block from each, in tf.data's order."""

from typing import Any

from feedline.pipeline.chunk import Chunk, Snapshot
from feedline.pipeline.context import Context
from feedline.pipeline.cursor import Cursor
from feedline.pipeline.held import saved_number
from feedline.pipeline.stage import Stage
from feedline.pipeline.stages.prefetch import PrefetchCursor
from feedline.values.elements import nbytes

AUTOMATIC_CYCLE_LENGTH = 16
"""A constant, because the order must be the same on every machine."""

_BULK_BYTES = 4 << 20
_TRIVIAL_SECONDS = 0.8e-6


class SlotPrefetchCursor(PrefetchCursor):
    """Leaves elements that cost next to nothing, such as small records on a local disk, to the
    reader: sixteen threads would only queue for the GIL."""

    linger_seconds = 0.0

    def wants_thread(self) -> bool:
        return not self.pace.costs_less_than(_TRIVIAL_SECONDS)


class CycleCursor(Cursor[Any]):
    """A slot that runs out gives up its turn, and takes the next source when its turn comes again.

    A subclass supplies the sources. Each has a key, which is saved, to open it again by.
    """

    turn = 0
    taken = 0
    """The elements of the current block that were delivered."""

    def __init__(
        self, stage: Stage, context: Context, cycle: int, block: int, parallel: bool
    ) -> None:
        super().__init__(stage, context)
        self.block = block
        self.parallel = parallel
        self.slot_context = context._replace(meters=None) if context.meters else context
        self.slots: list[Cursor[Any] | None] = [None] * cycle
        self.keys: list[Any] = [None] * cycle
        self.open_count = 0
        self.has_no_more = False
        self.bulk_size = 0
        self.steps_until_bulk = 0

    def next_source(self) -> tuple[Any, Cursor[Any]] | None:
        raise NotImplementedError

    def defer(self, error: Exception) -> None:
        """Makes the next `next_source` raise this error, which the last one raised."""
        raise NotImplementedError

    def reopen(self, keys: list[Any]) -> list[Cursor[Any]]:
        raise NotImplementedError

    def produce(self, limit: int) -> Chunk:
        slots = self.slots
        if self.parallel:
            self._fill_empty_slots()
        if len(slots) > 1 and limit > self.block and not self.taken and not self.steps_until_bulk:
            chunk = self._read_rounds(min(limit, self.bulk_size))
            if chunk is not None:
                return chunk
        while self.open_count or not self.has_no_more:
            slot = slots[self.turn] or self._fill(self.turn)
            if slot is None:
                self._pass_turn()
                continue
            chunk = slot.read(limit if len(slots) == 1 else min(limit, self.block - self.taken))
            if not chunk.values:
                self.vacate(self.turn)
                self._pass_turn()
                continue
            if len(slots) > 1:
                self._count_block(chunk, limit)
            return chunk
        return Chunk([], [])

    def _count_block(self, chunk: Chunk, limit: int) -> None:
        self.taken += len(chunk.values)
        if self.taken >= self.block:
            self._pass_turn()
        if self.steps_until_bulk:
            self.steps_until_bulk -= 1
        elif limit > self.block:
            self.bulk_size = _BULK_BYTES // (nbytes(chunk.values[0]) or 1)

    def _pass_turn(self) -> None:
        self.turn = (self.turn + 1) % len(self.slots)
        self.taken = 0

    def _fill(self, place: int) -> Cursor[Any] | None:
        source = None if self.has_no_more else self.next_source()
        self.has_no_more = source is None
        return None if source is None else self.occupy(place, *source)

    def occupy(self, place: int, key: Any, cursor: Cursor[Any]) -> Cursor[Any]:
        self.pass_on_packing(cursor)
        if self.parallel:
            budget = self.run.buffer_bytes // max(len(self.slots), 8)
            cursor = SlotPrefetchCursor(self.stage, self.slot_context, cursor, None, budget)
        self.keys[place], self.slots[place] = key, cursor
        self.open_count += 1
        return cursor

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
                    slot = self.slots[place] or self._fill(place)
                    if isinstance(slot, PrefetchCursor):
                        slot.start()
            except Exception as error:
                self.defer(error)
                return False
        return True

    def _read_rounds(self, limit: int) -> Chunk | None:
        """Whole rounds of the cycle at once, up to the first in which a slot fails or runs out."""
        if limit < self.block * self.open_count or not self._fill_empty_slots():
            return None
        slots = [slot for place in self._in_turn_order() if (slot := self.slots[place])]
        each = limit // (len(slots) * self.block) * self.block if slots else 0
        chunks = []
        for slot in slots:
            if each:
                chunks.append(slot.read_before_error(each))
                each = min(each, len(chunks[-1]) // self.block * self.block)
        for slot, chunk in zip(slots, chunks, strict=False):
            if len(chunk) > each:
                slot.unread([chunk[each:]])
        if not each:
            self.steps_until_bulk = len(slots)
            return None
        self.bulk_size = _BULK_BYTES // (nbytes(chunks[0].values[0]) or 1)
        return _merged(chunks, each, self.block)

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
        self.taken = saved_number(state["taken"], self.block - 1)
        cursors = self.reopen([key for _, key, _ in state["slots"]])
        least = 0
        for (place, key, snapshot), cursor in zip(state["slots"], cursors, strict=True):
            self.occupy(saved_number(place, last, least), key, cursor).restore(snapshot)
            least = place + 1

    def close(self) -> None:
        for slot in self.slots:
            if slot is not None:
                slot.close()
        super().close()

    def parallelism(self) -> int:
        return min(len(self.slots), self.run.max_parallelism) if self.parallel else 1


def _merged(chunks: list[Chunk], length: int, block: int) -> Chunk:
    """The first `length` elements of the chunks, a block from each in turn."""
    merged = Chunk.unaddressed([None] * (length * len(chunks)))
    stride = block * len(chunks)
    for number, chunk in enumerate(chunks):
        merged.match(chunk)
        first = number * block
        if block * block <= length:
            moves = [
                (slice(first + n, None, stride), slice(n, length, block)) for n in range(block)
            ]
        else:
            starts = enumerate(range(first, len(merged), stride))
            moves = [(slice(at, at + block), slice(n * block, (n + 1) * block)) for n, at in starts]
        for target, source in moves:
            merged.values[target] = chunk.values[source]
            merged.addresses[target] = chunk.addresses[source]
    return merged
