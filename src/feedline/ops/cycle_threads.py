"""Which sources of a parallel cycle are worth a thread. Others would only queue for the GIL."""

import time

from feedline.engine.block import Block, Piece
from feedline.engine.context import Context
from feedline.engine.driver import Driver
from feedline.engine.node import Node
from feedline.engine.read_ahead import ReadAhead
from feedline.engine.tasks import Pace

_TRIVIAL_ROW_SECONDS = 0.8e-6
_BRIEF_SOURCE_SECONDS = 1e-3
_LEAST_STREAK, _MOST_STREAK = 4, 1 << 16


class SlotCosts:
    """What the sources so far have cost. A short one ends before it has found its own pace."""

    def __init__(self) -> None:
        self.pace = Pace()
        self._streak, self._needed = 0, _LEAST_STREAK

    def are_small(self) -> bool:
        return self._streak >= self._needed or self.pace.costs_less_than(_TRIVIAL_ROW_SECONDS)

    def note_source(self, is_brief: bool, had_thread: bool) -> None:
        """One that seemed brief on its thread may have waited for a disk, as only a try shows."""
        self._streak = self._streak + 1 if is_brief else 0
        if not had_thread:
            needed = self._needed // 2 if is_brief else 4 * self._needed
            self._needed = min(max(needed, _LEAST_STREAK), _MOST_STREAK)


class SlotReadAhead(ReadAhead):
    linger_seconds = 0.0

    def __init__(
        self, node: Node, context: Context, source: Driver, budget: int, costs: SlotCosts
    ) -> None:
        super().__init__(node, context, source, None, budget)
        self.costs, self.pace = costs, costs.pace
        self.seconds: float | None = 0.0
        """Spent on the source, until that is noted."""

    def wants_thread(self) -> bool:
        return self.run.may_wait or not self.costs.are_small()  # Generators may await each other.

    def _read(self, limit: int) -> Piece:
        if self.seconds is None:
            return super()._read(limit)
        has_thread = self.task is not None
        # On a thread, the clock would also count its waits for the GIL.
        clock = time.thread_time if has_thread else time.perf_counter
        start = clock()
        piece = super()._read(limit)
        self.seconds += clock() - start
        is_brief = self.seconds < _BRIEF_SOURCE_SECONDS
        if not is_brief or (isinstance(piece, Block) and not piece):
            self.costs.note_source(is_brief, has_thread)
            self.seconds = None
        return piece
