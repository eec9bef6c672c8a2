"""Reading ahead: a task on the pool reads until the buffer stays full, and then ends."""

import threading
import time
from typing import Any

from feedline.engine.block import END, Backlog, Block, Piece, Snapshot
from feedline.engine.context import Context
from feedline.engine.driver import Driver
from feedline.engine.node import Node
from feedline.engine.pool import SIGNAL_SECONDS, Cancelled, Condition, Task
from feedline.engine.step import Step
from feedline.engine.tasks import Pace

_MOST_ELEMENTS = 4096
_LONGEST_TURN_SECONDS, _PAUSE_SECONDS = 10e-3, 0.1e-3


class ReadAhead(Step[Any]):
    """Has no state of its own: its snapshot is its input's, as of the last element delivered."""

    is_transparent = True
    linger_seconds = 0.05
    """How long the producer of a full buffer keeps its thread. glibc has a heap for each thread,
    so one that moved at every pause would leave a copy of its input's buffers in each."""

    def __init__(
        self, node: Node, context: Context, source: Driver, size: int | None, budget: int
    ) -> None:
        super().__init__(node, context)
        self.input = source
        self.size = size
        self.budget = budget
        self.pace = Pace()
        self.in_hand = Backlog()
        """A block that the reader took whole from a self-sizing buffer, to read without a lock."""
        # Guards all that follows. Only the producer touches the input, and never under the lock.
        self.lock = threading.RLock()
        self.changed = Condition(self.lock)
        self.buffer = Backlog()
        self.end_of_buffer: Snapshot = None
        self.task: Task[None] | None = None
        self.is_producing = False
        self.last_turn = time.perf_counter()
        """When the reader last took rows, or had the chance to."""
        self.has_ended = False
        self.is_closed = False
        self.interruption: BaseException | type[Cancelled] | None = None

    def ready_row(self) -> tuple[list[Any], Snapshot] | None:
        return self.in_hand.ready_row()

    def is_ready(self) -> bool:
        """Whether a read would not have to wait."""
        self.start()
        return bool(self.in_hand.entries or self.buffer.entries)

    def read(self, limit: int) -> Block:
        if self.in_hand.entries:
            return self.in_hand.pop(limit)
        while True:
            with self.lock:
                while not self.buffer.entries and self._expects_more():
                    self.changed.wait(SIGNAL_SECONDS)
                if self.buffer.entries:
                    self.last_turn = time.perf_counter()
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
                    return END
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
        at_error = bool(entries) and not isinstance(entries[-1][0], Block)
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
                piece = self._read(self.input.aligned(min(room, self.pace.size)))
                position, before = self.input.mark(), self.end_of_buffer
                if isinstance(piece, Block):
                    before = self.input.mark_before(piece, before)
                with self.lock:
                    self.has_ended = isinstance(piece, Block) and not piece.addresses
                    self.buffer.append(piece, before)
                    self.end_of_buffer = position
                    self.changed.notify()
                    room = 0 if once else self._room() or self._linger()
                self._let_reader_run()
        except Cancelled:
            self.interruption = Cancelled  # The traceback of the one raised would hold the buffers.
        except BaseException as interruption:
            self.interruption = interruption
        finally:
            self._stop_producing()

    def _let_reader_run(self) -> None:
        """Python makes a thread give up the GIL only after 5 ms without a release. Work that drops
        it for an instant more often than that would lock the reader out until the buffer fills."""
        if time.perf_counter() - self.last_turn > _LONGEST_TURN_SECONDS:
            time.sleep(_PAUSE_SECONDS)
            self.last_turn = time.perf_counter()

    def _linger(self) -> int:
        """Waits a little for room, and returns it."""
        is_over = self.has_ended or self.is_closed
        if self.linger_seconds and not is_over and self.run.pool.has_threads_to_spare():
            self.changed.wait(self.linger_seconds)
        return self._room()

    def _read(self, limit: int) -> Piece:
        start = time.perf_counter()
        try:
            block = self.input.read(limit)
        except Exception as error:
            return error
        if block.addresses:
            self.pace.weigh(block.values)
            self.pace.record(len(block), time.perf_counter() - start)
        return block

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
