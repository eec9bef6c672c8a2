"""`prefetch`: a task on the pool reads ahead until the buffer stays full, and then ends."""

import threading
import time
from typing import Any

from feedline.pipeline.chunk import Backlog, Chunk, Piece, Snapshot
from feedline.pipeline.context import Context
from feedline.pipeline.cursor import Cursor
from feedline.pipeline.parallel import Pace
from feedline.pipeline.pool import SIGNAL_SECONDS, Cancelled, Condition, Task
from feedline.pipeline.stage import Indices, Stage, Unary

_MOST_ELEMENTS = 4096


class Prefetch(Unary):
    name = "prefetch"
    ignores_values = True

    def __init__(self, source: Stage, buffer_size: int | None) -> None:
        super().__init__(source)
        self.buffer_size = buffer_size
        """None sizes the buffer by bytes."""

    def describe(self) -> None:
        return None

    def open(self, context: Context) -> Cursor[Any]:
        if self.buffer_size == 0:
            return self.input.open(context)  # It stays, so that a state fits any other size.
        source = self.input.open(context._replace(is_background=True))
        return PrefetchCursor(self, context, source, self.buffer_size, context.run.buffer_bytes)

    def cardinality(self, needed: int = 0) -> int:
        return self.input.cardinality(needed)

    def addresses_at(self, context: Context, indices: Indices) -> list[Any]:
        return self.input.addresses_at(context, indices)


class PrefetchCursor(Cursor[Any]):
    """Has no state of its own: its snapshot is its input's, as of the last element delivered."""

    linger_seconds = 0.05
    """How long the producer of a full buffer keeps its thread. glibc has a heap for each thread,
    so one that moved at every pause would leave a copy of its input's buffers in each."""

    def __init__(
        self, stage: Stage, context: Context, source: Cursor[Any], size: int | None, budget: int
    ) -> None:
        super().__init__(stage, context)
        self.input = source
        self.size = size
        self.budget = budget
        self.pace = Pace(self.run, None)
        self.in_hand = Backlog()
        """A chunk that the reader took whole from a self-sizing buffer, to read without a lock."""
        # Guards all that follows. Only the producer touches the input, and never under the lock.
        self.lock = threading.RLock()
        self.changed = Condition(self.lock)
        self.buffer = Backlog()
        self.end_of_buffer: Snapshot = None
        self.task: Task[None] | None = None
        self.is_producing = False
        self.has_ended = False
        self.is_closed = False
        self.interruption: BaseException | type[Cancelled] | None = None

    def allow_packed(self) -> None:
        self.input.allow_packed()

    def step(self) -> tuple[list[Any], Snapshot]:
        hand = self.in_hand
        if hand.elements < 2 or self.run.cancelled:
            return super().step()
        # A general read costs more than many a small element takes to make.
        self.delivered += 1
        return hand.take_one()

    def produce(self, limit: int) -> Chunk:
        if self.in_hand.entries:
            return self.in_hand.pop(limit)
        while True:
            with self.lock:
                while not self.buffer.entries and self._expects_more():
                    self.changed.wait(SIGNAL_SECONDS)
                if self.buffer.entries:
                    try:
                        if self.size:
                            return self.buffer.pop(limit)
                        before = self.buffer.position()
                        self.in_hand.append(self.buffer.pop(_MOST_ELEMENTS), before)
                        return self.in_hand.pop(limit)
                    finally:
                        self._resume()
                if self.is_closed:
                    raise Cancelled
                if self.interruption is not None:
                    raise self.interruption
                if self.has_ended:
                    return Chunk([], [])
            self._produce(once=True)

    def start(self) -> None:
        with self.lock:
            self._resume()

    def wants_thread(self) -> bool:
        return True

    def _expects_more(self) -> bool:
        """Whether a thread is at work for the reader. If none can be had, the reader must work."""
        self._resume()
        if self.task is not None and not self.task.has_thread and self.task.cancel():
            self.task = None
        return self.task is not None

    def _capacity(self) -> int:
        by_bytes = int(self.budget / self.pace.element_bytes)
        return self.size or max(2, min(by_bytes, _MOST_ELEMENTS))

    def _room(self) -> int:
        entries = self.buffer.entries
        # After an error the producer waits: the reader may not want to go on, or to retry.
        at_error = bool(entries) and not isinstance(entries[-1][0], Chunk)
        if at_error or self.has_ended or self.is_closed or self.interruption:
            return 0
        return max(0, self._capacity() - self.buffer.elements)

    def _resume(self) -> None:
        # A buffer that sizes itself refills in long stretches, to wake a thread less often.
        if self._room() < (1 if self.size else self._capacity() // 4 or 1):
            return
        if self.task is not None:
            self.changed.notify()
        elif self.wants_thread():
            if self.end_of_buffer is None:
                self.end_of_buffer = self.input.mark()
            self.task = self.run.submit(self._produce)

    def _produce(self, once: bool = False) -> None:
        with self.lock:
            room = self._room()
            self.is_producing = room > 0
        try:
            while room:
                piece = self._read(min(room, self.pace.size))
                position = self.input.mark()
                with self.lock:
                    self.has_ended = isinstance(piece, Chunk) and not piece.values
                    self.buffer.append(piece, self.end_of_buffer)
                    self.end_of_buffer = position
                    self.changed.notify()
                    room = 0 if once else self._room() or self._linger()
        except Cancelled:
            self.interruption = Cancelled  # The traceback of the one raised would hold the buffers.
        except BaseException as interruption:
            self.interruption = interruption
        finally:
            self._stop_producing()

    def _linger(self) -> int:
        """Waits a little for room, and returns it."""
        is_over = self.has_ended or self.is_closed
        if self.linger_seconds and not is_over and self.run.pool.has_threads_to_spare():
            self.changed.wait(self.linger_seconds)
        return self._room()

    def _read(self, limit: int) -> Piece:
        start = time.perf_counter()
        try:
            chunk = self.input.read(limit)
        except Exception as error:
            return error
        if chunk.values:
            self.pace.weigh(chunk.values[0])
            self.pace.record(len(chunk.values), time.perf_counter() - start)
        return chunk

    def _stop_producing(self) -> None:
        with self.lock:
            must_close = self.is_closed and self.is_producing
            self.task, self.is_producing = None, False
            self.changed.notify()
        if must_close:
            self.input.close()

    def save(self) -> Snapshot:
        if self.in_hand.entries:
            return self.in_hand.position()
        with self.lock:
            if self.buffer.entries:
                return self.buffer.position()
            return self.input.snapshot() if self.end_of_buffer is None else self.end_of_buffer

    def restore(self, snapshot: Snapshot) -> None:
        self.input.restore(snapshot)

    def close(self) -> None:
        with self.lock:
            self.is_closed = True
            if self.task is not None and self.task.cancel():
                self.task = None
            self.changed.notify_all()
            if self.is_producing:
                return  # The producer closes the input when it stops.
        self.input.close()

    def buffer_use(self) -> tuple[int, int]:
        return self.buffer.elements, self._capacity()
