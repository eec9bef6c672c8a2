"""What every step is wrapped in: surplus rows, the order of errors, marks, timing, cancelling."""

import time
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from feedline.engine.block import (
    END,
    Backlog,
    Block,
    Piece,
    Pieces,
    Snapshot,
    advanced,
    has_unaddressed,
)
from feedline.engine.context import Context
from feedline.engine.failures import describe_error, is_bad_data, rebuild_error
from feedline.engine.meter import Meter
from feedline.engine.node import gives_batches
from feedline.engine.pool import Cancelled
from feedline.engine.saved_rows import restore_rows, save_rows, saved_number
from feedline.engine.step import LOOKAHEAD, Step
from feedline.errors import CheckpointError
from feedline.values.elements import copied

_SECONDS_PER_SNAPSHOT_SECOND = 100
_QUICK_READ_SECONDS = 100e-6
_UNTIMED_READS = 36
"""One less than a prime, so that the timed reads do not keep step with blocks and batches."""
_MOST_EARNED_SECONDS = 0.1


def mark_seconds(cost: float, context: Context) -> float:
    """How long a mark serves, if taking it cost this long."""
    return cost * _SECONDS_PER_SNAPSHOT_SECOND * context.lanes_running


class Driver:
    """How a step is read. `context` holds its reader's demand."""

    delivered = 0
    _front: Backlog | None = None
    """Rows and errors that were made or given back, and come before the step's next ones."""
    _reads_per_timing = 1
    _earned_seconds = 0.0
    _marked: Snapshot = None
    _marked_at = 0
    _mark_expires = 0.0

    def __init__(self, step: Step[Any], context: Context, meter: Meter | None = None) -> None:
        self.step, self.context, self.meter = step, context, meter
        self.node, self.run = step.node, context.run
        self._wants_objects = context.demand.wants_objects
        self._hides_addresses = step.node.traits.addresses == "none"
        self._reads_until_timed = -1 if meter is None else 0

    def read(self, limit: int) -> Block:
        """From one to `limit` rows, or none at the end."""
        try:
            if self._front is not None:
                block = self._pop_front(limit)
            elif self.run.cancelled:
                raise Cancelled
            else:
                if self._reads_until_timed:
                    self._reads_until_timed -= 1
                    block = self.step.read(limit)  # type: ignore[assignment]
                else:
                    block = self._read_timed(limit)  # type: ignore[assignment]
                if (
                    type(block) is not Block
                    or len(block.addresses) > limit
                    or (self._wants_objects and type(block.values) is not list)
                    or self._hides_addresses
                ):
                    block = self._first_of(block, limit)
        except Exception:
            self.forget_mark()  # A replay must not run into the error.
            raise
        self.delivered += len(block.addresses)
        return block

    def _first_of(self, made: Pieces, limit: int) -> Block:
        pieces: list[Any] = made if type(made) is list else [made]
        for number, piece in enumerate(pieces):
            if type(piece) is Block:
                if self._wants_objects and not piece.pending and type(piece.values) is not list:
                    piece = pieces[number] = Block(piece.rows(), piece.addresses)
                if self._hides_addresses:
                    pieces[number] = piece.at([None] * len(piece))
        if len(pieces) == 1 and type(pieces[0]) is Block and len(pieces[0].addresses) <= limit:
            return pieces[0]
        self._push_front(pieces)
        return self._pop_front(limit)

    def next_row(self) -> tuple[list[Any], Snapshot]:
        """For the consumer: one element or none, and the position after it."""
        if self._front is None and not self.run.cancelled and (ready := self.step.ready_row()):
            self.delivered += 1
            return ready
        values = self.read(1).values
        return values, self.mark(self._gives_batches) if values else self.snapshot()

    @cached_property
    def _gives_batches(self) -> bool:
        return gives_batches(self.node)

    @property
    def has_surplus(self) -> bool:
        return self._front is not None

    def aligned(self, size: int) -> int:
        """Up to `size` rows, ending where a later batch does, which spares that batch a copy."""
        unit = self.context.demand.unit
        return size - (self.delivered + size) % unit if size >= unit > 0 else size

    def gather(self, count: int, spare: int = 0) -> Block:
        """`count` rows, or fewer at the end, and up to `spare` more if they come with those.

        An error is raised ahead of the rows before it.
        """
        blocks: list[Block] = []
        try:
            self._read_into(blocks, count, spare)
        except Exception:
            self.unread(blocks)
            raise
        return blocks[0] if len(blocks) == 1 else Block.concat(blocks)

    def read_before_error(self, count: int) -> Block:
        """`count` rows, or fewer at the end or an error, which the next read raises."""
        blocks: list[Block] = []
        try:
            self._read_into(blocks, count)
        except Exception as error:
            self.unread([error])
        return blocks[0] if len(blocks) == 1 else Block.concat(blocks)

    def _read_into(self, blocks: list[Block], count: int, spare: int = 0) -> None:
        while count > 0 and (block := self.read(count + spare)).addresses:
            blocks.append(block)
            count -= len(block.addresses)

    def unread(self, pieces: Sequence[Piece]) -> None:
        """Gives back what was read last, to be read again."""
        for piece in pieces:
            if isinstance(piece, Block):
                self.delivered -= len(piece.addresses)
            else:
                self.forget_mark()
        self._push_front(list(pieces))

    def discard(self, count: int) -> int:
        """Drops from one to `count` rows, or none at the end, and says how many."""
        if self._front is None and (dropped := self.step.discard(count)) is not None:
            self.delivered += dropped
            return dropped
        return len(self.read(min(count, LOOKAHEAD)))

    def close(self) -> None:
        self.step.close()

    def snapshot(self) -> Snapshot:
        """Exactly where the reader stands."""
        if (front := self._front) is None:
            return self.step.save()
        front.beneath = front.beneath or self.step.save()  # The step rests while rows wait.
        return "front", tuple(map(self._saved_piece, front.pieces())), front.beneath

    def _saved_piece(self, piece: Piece) -> Snapshot:
        if not isinstance(piece, Block):
            return describe_error(piece)
        if has_unaddressed(piece.addresses):
            # The originals go on to functions that may edit them.
            pairs = zip(piece.rows(), piece.addresses, strict=True)
            copies = [copied(value) if address is None else None for value, address in pairs]
            piece = Block(copies, piece.addresses, piece.pending)
        return save_rows(self.node, piece)

    def mark(self, may_be_exact: bool = True) -> Snapshot:
        """Where the reader stands, cheaply: an earlier snapshot and the rows read since."""
        passed = self.delivered - self._marked_at
        is_exact = passed and may_be_exact and self.node in self.run.exact
        if is_exact or passed < 0 or time.perf_counter() >= self._mark_expires:
            start = time.thread_time()
            self._marked, self._marked_at, passed = self.snapshot(), self.delivered, 0
            # The first snapshot says nothing of later costs, and its replay would fill buffers.
            cost = time.thread_time() - start if self.delivered else 0.0
            self._mark_expires = time.perf_counter() + mark_seconds(cost, self.context)
        return advanced(self._marked, passed)

    def mark_before(self, block: Block, mark: Snapshot) -> Snapshot:
        """For the rows just read after `mark`: one from which passing any of them runs no step."""
        if self.node not in self.run.exact or len(block) < 2 or has_unaddressed(block.addresses):
            return mark
        return "front", (save_rows(self.node, block),), self.mark()

    def forget_mark(self) -> None:
        """For when the rows read since the last mark are no longer one unbroken stretch."""
        self._mark_expires = 0.0

    def restore(self, snapshot: Snapshot) -> None:
        """A snapshot that needs converting comes as a function of the node and its context."""
        step = self.step
        if snapshot is None:
            return
        if step.is_transparent:
            step.load(snapshot)
        elif callable(snapshot):
            self.restore(snapshot(self.node, self.context))
        elif isinstance(snapshot, dict):
            if snapshot["stage"] != self.node.name:
                raise CheckpointError(
                    f"the state is of a {snapshot['stage']} where this pipeline runs a "
                    f"{self.node.name}"
                )
            step.load(snapshot)
        else:
            layer, content, beneath = snapshot
            self.restore(beneath)
            if layer == "front":
                self._push_front(list(map(self._restored_piece, content)))
            elif layer == "turns":
                self._pass_turns(saved_number(content))
            else:
                self._replay(saved_number(content))
        self.forget_mark()

    def _replay(self, count: int) -> None:
        while count > 0:
            if not (dropped := self.discard(count)):
                raise CheckpointError(
                    f"{self.node.name} ends {count} elements before the saved position"
                )
            count -= dropped

    def _pass_turns(self, count: int) -> None:
        """In a lane or a worker a bad element takes a turn too, and turns go on after the end."""
        while count > 0:
            try:
                count -= self.discard(count) or count
            except Exception as error:
                if not is_bad_data(error):
                    raise
                count -= 1

    def _restored_piece(self, saved: Snapshot) -> Piece:
        if isinstance(saved, dict):
            return rebuild_error(saved)
        block = restore_rows(self.node, self.context, saved)
        return Block(block.rows(), block.addresses, block.pending)

    def _push_front(self, pieces: list[Piece]) -> None:
        front = Backlog()
        for piece in pieces if self._front is None else pieces + self._front.pieces():
            front.append(piece)
        self._front = front if front.entries else None

    def _pop_front(self, limit: int) -> Block:
        front = self._front
        if front is None:
            return END
        try:
            return front.pop(limit)
        finally:
            if not front.entries:
                self._front = None

    def _read_timed(self, limit: int) -> Pieces:
        meter: Any = self.meter
        lane = self.context.lane and self.context.lane.number
        if meter.drivers.get(lane) is not self:
            meter.attach(lane, self)  # Not before it is whole, since other threads ask the meter.
        start = time.perf_counter()
        try:
            return self.step.read(limit)
        finally:
            seconds = time.perf_counter() - start
            meter.read_seconds += seconds * self._reads_per_timing
            meter.add_span(start, seconds)
            # Timing a quick read would slow it, so one such read stands for many. A slow read pays
            # for timing those after it, among which a sample would miss the next slow one.
            earned = self._earned_seconds + seconds - _QUICK_READ_SECONDS
            self._earned_seconds = min(earned, _MOST_EARNED_SECONDS) if earned > 0 else 0.0
            self._reads_until_timed = 0 if earned > 0 else _UNTIMED_READS
            self._reads_per_timing = self._reads_until_timed + 1
