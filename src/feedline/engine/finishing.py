"""The step that does pending work, on the pool and ahead of its reader where that pays."""

import time
from collections import deque
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from feedline.engine import pool
from feedline.engine.block import END, Backlog, Block, Piece, Pieces, Snapshot, advanced
from feedline.engine.context import Context
from feedline.engine.driver import Driver
from feedline.engine.node import Node
from feedline.engine.options import AUTOTUNE
from feedline.engine.read_ahead import ReadAhead
from feedline.engine.step import Step
from feedline.engine.tasks import Pace, start_task, width_of
from feedline.engine.tuning import Tuner
from feedline.engine.work import (
    Places,
    Work,
    Worker,
    as_pieces,
    batch_memory_of,
    finish,
    takes_places,
    with_work,
    workers_of,
)

_CHEAP_SECONDS = 40e-6
"""Below this cost a row, passing the GIL between threads costs more than they gain."""
_TASKS_PER_THREAD = 8
_LEAST_TASK_ROWS = 3
"""Of quick work, whose input may come one large batch at a time."""
_MOST_ROWS_AHEAD = 1024
"""Of work that runs on the reader's thread."""
_FIRST_NESTED_ROWS = 16
"""A nested dataset may end before it has found its pace."""
_PROCESS_TASK_SECONDS = 20e-3
_BATCHED_TASK_SECONDS = 1.0
"""A call on many rows may have a large fixed cost, which short tasks would pay again and again."""


class _Job(NamedTuple):
    before: Snapshot
    read: Piece
    task: pool.Task[list[Piece]] | None


class FinishStep(Step[Node]):
    """Finishes the rows of `source`. For the state, rows that are being worked on are unread.

    A `OneToOne` node that need not leave its work pending runs as this step, with `own` work.
    """

    saved = ("input",)

    def __init__(self, node: Node, context: Context, source: Driver, own: Work | None) -> None:
        super().__init__(node, context)
        self.input, self.own, self.is_transparent = source, own, own is None
        self.as_objects, self.unit = context.demand.wants_objects, context.demand.unit
        self.ready = Backlog()
        self.jobs: deque[_Job] = deque()
        self.pace: Pace = self.run.notes.get((Pace, node, context.demand)) or Pace()
        if context.is_nested and not (own and own.worker.parallel_calls):
            self.pace.size = _FIRST_NESTED_ROWS
        self.limit = pool.Limit(1)
        self.tuner: Tuner | None = None
        self.workers: list[Worker] = []
        """Those of the first rows that had work pending, which say how all are run."""
        self.calls: int | None = None
        self.reads_ahead = self.is_remote = self.has_unseen_sources = False
        is_compared = node.is_portioned or node in self.run.exact  # By ranks, whose timings differ.
        self.least_task_rows = 1 if is_compared else _LEAST_TASK_ROWS
        self.lone_calls = 0
        self.batches = batch_memory_of(context, node) if context.demand.is_stacked else None
        if own is not None and own.worker.traits.runs_user_code:
            self._adopt([own])

    def _adopt(self, recipe: Sequence[Work]) -> None:
        self.workers = workers = list(workers_of(recipe))
        users = [worker for worker in workers if worker.traits.runs_user_code]
        asked = [worker.parallel_calls for worker in users or workers]
        if not self.context.is_timed:
            return
        self.calls = asked[0] if users else next(filter(None, asked), None)
        is_by_block = all(worker.traits.takes == "columns" for worker in users)
        traits = [node.traits for node in self.node.walk()] if self.calls or is_by_block else []
        self.has_unseen_sources = bool(self.calls) and any(each.nests for each in traits)
        if any(each.may_wait for each in traits) and not self._allow_for_waiting():
            return
        self.is_remote = getattr(workers[0], "remote", None) is not None
        if self.is_remote:
            self.pace = Pace(task_seconds=_PROCESS_TASK_SECONDS)
        elif self.calls == AUTOTUNE:
            self.tuner = Tuner(self.run, all(each.traits.takes_records for each in users))
        if users and is_by_block:
            self.pace = Pace(_MOST_ROWS_AHEAD, _BATCHED_TASK_SECONDS)
        may_be_early = self.calls or any(getattr(worker, "batched", False) for worker in users)
        has_effects = any(each.has_effects for each in traits)
        self.reads_ahead = (
            is_by_block and not self.context.is_nested and (bool(may_be_early) or not has_effects)
        )

    def _allow_for_waiting(self) -> bool:
        """Rows that are asked for ahead might never come. Returns whether a thread now asks."""
        self.has_unseen_sources = False
        if not (self.own and self.own.worker.traits.runs_user_code and self.calls):
            self.calls, self.reads_ahead = None, False
            return False
        waiting, budget = self.context.unmetered(), self.context.buffer_bytes // 4
        reader = ReadAhead(self.node.input, waiting, self.input, None, budget)
        self.input = Driver(reader, self.input.context)
        return True

    def _has_met_waiting(self) -> bool:
        """Whether a nested dataset has just turned out to hold a source that may wait."""
        if has_met := self.has_unseen_sources and self.run.may_wait:
            self._allow_for_waiting()
        return has_met

    def read(self, limit: int) -> Pieces:
        if self.ready.entries:
            return self.ready.pop(limit)
        self._has_met_waiting()
        if self.calls:
            self._start_jobs(limit)
        if self.jobs:
            return self._finish_first_job(limit)
        size = self._task_rows() if self.context.is_timed else limit
        if self.reads_ahead and limit < size:
            before = self.input.mark()
            block = self._read_task(min(size, max(limit, _MOST_ROWS_AHEAD)))
            before = self.input.mark_before(block, before)
            return self._keep(before, self._finish_here(block, limit), limit)
        size = min(limit, size) if self.workers or self.own else limit
        # The reader may need no more than its batch lacks, and the rest might never come.
        block = self._topped_up(size, (limit - 1) % self.unit + 1 if size >= self.unit > 0 else 1)
        return self._finish_here(block, limit) if self.own or block.pending else block

    def ready_row(self) -> tuple[list[Any], Snapshot] | None:
        ready = self.ready.ready_row()
        return ready and (ready[0], self._state_at(ready[1]))

    def _read_task(self, size: int, least: int = 1) -> Block:
        return self._topped_up(size, size if size >= self.unit > 0 else min(size, least))

    def _topped_up(self, size: int, least: int) -> Block:
        block = self.input.read(size)
        if 0 < len(block) < least:
            return Block.concat([block, self.input.read_before_error(least - len(block))])
        return block

    def _task_rows(self) -> int:
        """Whole batches where it can, since those then need no copying."""
        if not self.unit or self.as_objects or self.is_remote:
            return self.pace.size
        if self.workers and self.workers[-1].traits.runs_user_code:
            return self.input.aligned(self.pace.size)
        return self.unit * max(1, self.pace.size // (4 * self.unit))

    def _finish_here(self, block: Block, limit: int) -> Any:
        if not block.addresses:
            if not self.context.is_nested:  # The next pass is likely to be read to its end too.
                self.run.notes[Pace, self.node, self.context.demand] = self.pace
            return []
        own = self.own
        if not self.workers and (recipe := max(block.recipes(), key=len) + ((own,) if own else ())):
            self._adopt(recipe)
        try:
            self.lone_calls += 1
            if own and not block.pending and self._goes_untimed(len(block.addresses), limit):
                outcomes = own.worker.outcomes(self.context, block.values, self.as_objects)
                if not outcomes[1]:
                    return Block(outcomes[0], block.addresses)
                return as_pieces(self.node, block.addresses, outcomes)
            window = self.tuner.window if self.tuner and not self._is_cheap() else None
            return self._measured(block, window, self._places(block, limit), not self.calls)
        except Exception:
            self.input.unread([block])
            raise

    def _goes_untimed(self, rows: int, limit: int) -> bool:
        """With nothing to decide, a lone row is not worth timing. A cheap one is now and then."""
        if limit > 1 or rows > 1 or self.reads_ahead or (self.batches and self.batches.leaves):
            return False
        return not self.calls or (self.lone_calls % 16 > 0 and self._is_cheap())

    def _is_cheap(self) -> bool:
        is_by_row = self.as_objects or self.workers[-1].traits.takes == "objects"
        return is_by_row and not self.is_remote and self.pace.costs_less_than(_CHEAP_SECONDS)

    def _places(self, block: Block, limit: int) -> Places:
        """For rows that follow those of all jobs, when the reader's batch lacks `limit` rows."""
        recipe = (self.own,) if self.own else block.pending
        if self.batches is None or not takes_places(recipe):
            return None
        ahead = sum([len(job.read) for job in self.jobs if isinstance(job.read, Block)])
        return self.batches.places((ahead - limit) % self.unit, len(block), self.unit)

    def _measured(
        self, block: Block, window: Any, places: Places, spreads: bool = False
    ) -> list[Piece]:
        if self.own is not None:
            block = with_work(block, self.own)
        # A lone function on the reader's thread is timed by its driver, which samples.
        is_lone = self.own and not self.calls and block.pending == (self.own,)
        context = self.context.unmetered() if is_lone else self.context
        arguments = block.values, block.pending, self.as_objects, spreads, places
        work = partial(finish, context, *arguments)
        start = time.perf_counter()
        outcomes = self.tuner.measure(window, work, len(block)) if self.tuner else work()
        self.pace.weigh(block.values, outcomes[0])
        self.pace.record(len(block), time.perf_counter() - start)
        return as_pieces(self.node, block.addresses, outcomes)

    def _width(self) -> int:
        """How many tasks to run at once; 1 means to work on the reader's thread."""
        if self.is_remote:
            return 2 * width_of(self.run, self.calls)  # A worker finds its next task waiting.
        if self._is_cheap():
            return 1
        if self.tuner is None:
            return width_of(self.run, self.calls)
        return min(self.tuner.window.width, max(2, self._tasks_in_budget()))

    def _tasks_in_budget(self) -> int:
        task_bytes = self.pace.element_bytes * self._task_rows()
        return int(self.context.buffer_bytes * self.run.cores / task_bytes)

    def _start_jobs(self, limit: int) -> None:
        """Until there are enough for the threads to go on while the reader is busy."""
        jobs, source, width = self.jobs, self.input, self._width()
        if width == 1:
            return
        self.limit.width = depth = width
        if self.pace.row_seconds >= 0:
            depth = max(width, min(_TASKS_PER_THREAD * width, self._tasks_in_budget()))
        for worker in self.workers if self.context.meters else ():
            if meter := self.context.meters.get(worker.timed_as):  # type: ignore[union-attr]
                meter.parallelism = max(meter.parallelism, width // (1 + self.is_remote))
        while len(jobs) < depth and (not jobs or jobs[-1].task is not None):
            if self._has_met_waiting():
                return
            if len(jobs) > width and jobs[0].task and jobs[0].task.is_done():
                return  # The threads have work, and the reader should not wait for more.
            if jobs and isinstance(source.step, ReadAhead) and not source.step.is_ready():
                return
            before, size = source.mark(), self._task_rows()
            try:
                block = self._read_task(size, 1 if self.run.may_wait else self.least_task_rows)
            except Exception as error:
                jobs.append(_Job(before, error, None))
                return
            if not block.addresses:
                return
            window = self.tuner and self.tuner.window
            work = partial(self._measured, block, window, self._places(block, limit))
            before = source.mark_before(block, before)
            jobs.append(_Job(before, block, start_task(self.run, work, self.limit)))

    def _finish_first_job(self, limit: int) -> Block:
        """If the work raises, which is no row's fault, all jobs go back to the input."""
        before, read, task = self.jobs[0]
        if task is None:
            self.jobs.popleft()
            raise read  # type: ignore[misc]
        try:
            pieces = task.result()
        except Exception:
            unread = [job.read for job in self.jobs]
            self._cancel_jobs()
            self.input.unread(unread)
            raise
        self.jobs.popleft()
        return self._keep(before, pieces, limit)

    def _keep(self, before: Snapshot, pieces: list[Piece], limit: int) -> Block:
        done = 0
        for piece in pieces:
            if isinstance(piece, Block) and self.as_objects:
                piece = Block(piece.rows(), piece.addresses)
            self.ready.append(piece, advanced(before, done))
            done += len(piece) if isinstance(piece, Block) else 1
        return self.ready.pop(limit) if pieces else END

    def save(self) -> Snapshot:
        if self.ready.entries:
            position = self.ready.position()
        else:
            position = self.jobs[0].before if self.jobs else self.input.snapshot()
        return self._state_at(position)

    def _state_at(self, position: Snapshot) -> Snapshot:
        return position if self.is_transparent else {"stage": self.node.name, "input": position}

    def _cancel_jobs(self) -> None:
        while self.jobs:
            if task := self.jobs.pop().task:
                task.cancel()

    def close(self) -> None:
        self._cancel_jobs()
        super().close()
