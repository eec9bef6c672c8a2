"""The running half of a stage: a position in its output, read a chunk at a time."""

import time
from collections.abc import Iterable
from typing import Any, ClassVar, Generic, TypeVar

from feedline.errors import CheckpointError
from feedline.pipeline.chunk import Backlog, Chunk, Piece, Snapshot, advanced, has_unaddressed
from feedline.pipeline.context import Context
from feedline.pipeline.failures import describe_error, rebuild_error
from feedline.pipeline.held import Fetcher, hold, recall, saved_number
from feedline.pipeline.meter import Meter
from feedline.pipeline.pool import Cancelled
from feedline.values.elements import copied

S = TypeVar("S", bound=Fetcher, covariant=True)

LOOKAHEAD = 256
"""The elements asked for by a stage that cannot know how many it needs."""

_SECONDS_PER_SNAPSHOT_SECOND = 100
_QUICK_READ_SECONDS = 100e-6
_UNTIMED_READS = 36
"""One less than a prime, so that the timed reads do not keep step with chunks and batches."""
_MOST_EARNED_SECONDS = 0.1


class Cursor(Generic[S]):
    """A subclass implements `produce`, and names in `saved` the attributes that are its state.

    Making a cursor reads nothing and starts nothing; a restore makes one and then overwrites its
    state. A read that raises leaves the cursor just after the error.
    """

    saved: ClassVar[tuple[str, ...]] = ()
    """Attributes that hold plain immutable data, a cursor, or a list of cursors."""

    delivered = 0
    may_pack = False
    meter: Meter | None = None
    _front: Backlog | None = None
    _reads_until_timed = -1
    _reads_per_timing = 1
    _earned_seconds = 0.0
    _marked: Snapshot = None
    _marked_at = 0
    _mark_expires = 0.0

    def __init__(self, stage: S, context: Context) -> None:
        self.stage = stage
        self.context = context
        self.run = context.run
        if context.meters is not None:
            self.meter = context.meters.get(stage) or context.meters.setdefault(stage, Meter())
            self._reads_until_timed = 0

    def produce(self, limit: int) -> Chunk:
        """From one to `limit` elements, or none at the end and ever after."""
        raise NotImplementedError

    def allow_packed(self) -> None:
        """Says, before any read, that the reader takes `PackedRecords` in place of a list.

        Only a cursor that yields all its input's elements, unseen, passes this on. A few records
        picked from each of many blocks would keep all those blocks alive.
        """
        self.may_pack = True

    def allow_packed_batches(self) -> None:
        """The same for an element that is a batch of records, which is used at once."""

    def pass_on_packing(self, source: "Cursor[Any]") -> None:
        """For an input that is opened later."""
        if self.may_pack:
            source.allow_packed()

    def read(self, limit: int) -> Chunk:
        try:
            if self._front is not None:
                chunk = self._pop_front(limit)
            elif self.run.cancelled:
                raise Cancelled
            elif self._reads_until_timed:
                self._reads_until_timed -= 1
                chunk = self.produce(limit)
            else:
                chunk = self._produce_timed(limit)
        except Exception:
            self.forget_mark()  # A replay must not run into the error.
            raise
        self.delivered += len(chunk.values)
        return chunk

    def step(self) -> tuple[list[Any], Snapshot]:
        """For the consumer: one element or none, and the position after it."""
        values = self.read(1).values
        return values, self.mark() if values else self.snapshot()

    def gather(self, count: int) -> Chunk:
        """`count` elements, or fewer at the end. An error is raised ahead of those before it."""
        chunk, error = self._read_until(count)
        if error is None:
            return chunk
        self.unread([chunk])
        try:
            raise error
        finally:
            del error  # Its traceback holds this frame.

    def read_before_error(self, count: int) -> Chunk:
        """`count` elements, or fewer at the end or an error, which the next read raises."""
        chunk, error = self._read_until(count)
        if error is not None:
            self.unread([error])
        return chunk

    def unread(self, pieces: Iterable[Piece]) -> None:
        """Gives back what was read last, to be read again."""
        pieces = list(pieces)
        for piece in pieces:
            if isinstance(piece, Chunk):
                self.delivered -= len(piece.values)
            else:
                self.forget_mark()
        self._push_front(pieces)

    def emit(self, pieces: list[Piece], limit: int) -> Chunk:
        """For a `produce` that has made more than one chunk of `limit`: the rest waits."""
        if len(pieces) == 1 and isinstance(pieces[0], Chunk) and len(pieces[0].values) <= limit:
            return pieces[0]
        self._push_front(pieces)
        return self._pop_front(limit)

    def discard(self, count: int) -> int:
        """Drops from one to `count` elements, or none at the end, and says how many."""
        return len(self.read(min(count, LOOKAHEAD)).values)

    def close(self) -> None:
        for name in self.saved:
            for cursor in _cursors_in(getattr(self, name)):
                cursor.close()

    def parallelism(self) -> int:
        return 1

    def buffer_use(self) -> tuple[int, int] | None:
        """The elements that the cursor holds, and how many it may hold."""
        return None

    def save(self) -> Snapshot:
        state: dict[str, Any] = {"stage": self.stage.name}
        for name in self.saved:
            value = getattr(self, name)
            if isinstance(value, Cursor):
                value = value.snapshot()
            elif isinstance(value, list):
                value = tuple(cursor.snapshot() for cursor in value)
            state[name] = value
        return state

    def load(self, state: dict[str, Any]) -> None:
        for name in self.saved:
            value = getattr(self, name)
            if isinstance(value, Cursor):
                value.restore(state[name])
            elif isinstance(value, list):
                for cursor, snapshot in zip(value, state[name], strict=True):
                    cursor.restore(snapshot)
            elif type(value) is int:
                setattr(self, name, saved_number(state[name], least=min(value, 0)))
            else:
                setattr(self, name, state[name])

    def snapshot(self) -> Snapshot:
        """Exactly where the cursor stands."""
        if self._front is None:
            return self.save()
        return "front", tuple(map(_hold_piece, self._front.pieces())), self.save()

    def mark(self) -> Snapshot:
        """Where the cursor stands, cheaply: an earlier snapshot and the elements read since."""
        if time.perf_counter() >= self._mark_expires or self.delivered < self._marked_at:
            start = time.thread_time()
            self._marked, self._marked_at = self.snapshot(), self.delivered
            # The first snapshot says nothing of later costs, and its replay would fill buffers.
            cost = time.thread_time() - start if self.delivered else 0.0
            self._mark_expires = time.perf_counter() + cost * _SECONDS_PER_SNAPSHOT_SECOND
        return advanced(self._marked, self.delivered - self._marked_at)

    def forget_mark(self) -> None:
        """For when the elements read since the last mark are no longer one unbroken stretch."""
        self._mark_expires = 0.0

    def restore(self, snapshot: Snapshot) -> None:
        if isinstance(snapshot, dict):
            if snapshot["stage"] != self.stage.name:
                raise CheckpointError(
                    f"the state is of a {snapshot['stage']} where this pipeline runs a "
                    f"{self.stage.name}"
                )
            self.load(snapshot)
        else:
            layer, content, beneath = snapshot
            self.restore(beneath)
            if layer == "front":
                self._push_front([self._recall_piece(piece) for piece in content])
            else:
                self._replay(saved_number(content))
        self.forget_mark()

    def _replay(self, count: int) -> None:
        while count > 0:
            dropped = self.discard(count)
            if not dropped:
                raise CheckpointError(
                    f"{self.stage.name} ends {count} elements before the saved position"
                )
            count -= dropped

    def _recall_piece(self, piece: Snapshot) -> Piece:
        if isinstance(piece, dict):
            return rebuild_error(piece)
        return recall(self.stage, self.context, piece)

    def _read_until(self, count: int) -> tuple[Chunk, Exception | None]:
        chunk = None
        try:
            chunk = more = self.read(count)
            while more.values and len(chunk.values) < count:
                more = self.read(count - len(chunk.values))
                chunk.extend(more)
        except Exception as error:
            return chunk or Chunk.empty(), error
        return chunk, None

    def _push_front(self, pieces: list[Piece]) -> None:
        front = Backlog()
        for piece in pieces if self._front is None else pieces + self._front.pieces():
            front.append(piece)
        self._front = front if front.entries else None

    def _pop_front(self, limit: int) -> Chunk:
        front = self._front
        if front is None:
            return Chunk.empty()
        try:
            return front.pop(limit)
        finally:
            if not front.entries:
                self._front = None

    def _produce_timed(self, limit: int) -> Chunk:
        if self.meter is not None and self.meter.cursor is not self:
            self.meter.attach(self)  # Not before it is whole, since other threads ask the meter.
        start = time.perf_counter()
        try:
            return self.produce(limit)
        finally:
            seconds = time.perf_counter() - start
            if self.meter is not None:
                self.meter.read_seconds += seconds * self._reads_per_timing
                self.meter.add_span(start, seconds)
            # Timing a quick read would slow it, so one such read stands for many. A slow read pays
            # for timing those after it, among which a sample would miss the next slow one.
            earned = self._earned_seconds + seconds - _QUICK_READ_SECONDS
            self._earned_seconds = min(earned, _MOST_EARNED_SECONDS) if earned > 0 else 0.0
            self._reads_until_timed = 0 if earned > 0 else _UNTIMED_READS
            self._reads_per_timing = self._reads_until_timed + 1


def _cursors_in(value: Any) -> list[Cursor[Any]]:
    return [value] if isinstance(value, Cursor) else value if isinstance(value, list) else []


def _hold_piece(piece: Piece) -> Snapshot:
    if not isinstance(piece, Chunk):
        return describe_error(piece)
    if has_unaddressed(piece.addresses):
        # The originals go on to functions that may edit them.
        pairs = zip(piece.values, piece.addresses, strict=True)
        copies = [copied(value) if at is None else None for value, at in pairs]
        piece = Chunk(copies, piece.addresses)
    return hold(piece)
