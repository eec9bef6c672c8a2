"""Dealers in worker processes, which run ahead of their reader and are replaced if they die."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from feedline._native.records import PackedRecords
from feedline.engine.alike_workers import renew_generators, taken_samples
from feedline.engine.block import Block, Snapshot
from feedline.engine.context import Context, Run
from feedline.engine.dealing import Deal, Dealer, Dealt, Hand, Mark
from feedline.engine.finishing import FinishStep
from feedline.engine.meter import Reading, meter_of
from feedline.engine.node import ALL, Node
from feedline.engine.options import Options
from feedline.engine.pool import Cancelled
from feedline.engine.process_channel import LARGE_BYTES, Message, decode, encode
from feedline.engine.processes import Remotely, WorkerProcess, encoded, workers_of_run
from feedline.engine.randomness import MASK
from feedline.errors import WorkerError
from feedline.values import columns
from feedline.values.elements import nbytes

_LABEL = "prefetch"
_REPORT_SECONDS = 0.2
_LEAST_AHEAD, _MOST_AHEAD = 3, 32
_MORE = encode([])


class Crew(NamedTuple):
    """The workers that a `prefetch` asks for."""

    size: int
    executor: str
    ahead: int | None
    """How many answers each may have ready. None goes by their size."""
    needs_addresses: bool


class Sent:
    """A snapshot from another process, which is unpickled only if it is needed."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._message = [np.frombuffer(part, np.uint8) for part in encode(snapshot)]

    def __call__(self, *_: Any) -> Snapshot:
        return decode([part.copy().data for part in self._message])


class _Start(NamedTuple):
    plan: Node
    context: Context
    """Without its run, which the next four fields describe."""
    options: Options
    by_share: bool
    exact: Any
    cores: int
    deal: Deal
    snapshots: dict[int, Snapshot]
    needs_addresses: bool
    entropy: int


class _Answer(NamedTuple):
    dealt: Dealt | None
    marks: list[Mark]
    samples: dict[Any, int]
    readings: dict[Any, Reading]


class _SendingDealer(Dealer):
    def ready_to_send(self, marks: list[Mark]) -> list[Mark]:
        """One that cannot be pickled is left out, and an earlier one then serves for longer."""
        ready = []
        for mark in marks:
            with suppress(Exception):
                ready.append(mark._replace(snapshot=Sent(mark.snapshot)))
        return ready


def _meter_keys(plan: Node) -> list[Any]:
    return [key for node in plan.walk() for key in (node, (node, FinishStep))]


class _Job:
    """Runs in a worker. Its first request is a `_Start`, and each later one asks for more."""

    dealer: Dealer | None = None
    next_report = 0.0

    def __call__(self, request: list[Any]) -> Any:
        try:
            if request:
                self._start(*request)
            dealt = None if request else self._next()
        except Exception as error:
            return None, {-1: (error, _LABEL)}
        if (dealer := self.dealer) is None:
            return None, {}
        samples = dealer.samples | taken_samples(dealer.context.run, dealer.plan)
        answer = _Answer(dealt and dealt._replace(errors={}), dealer.marks, samples, {})
        dealer.marks, dealer.samples = [], {}
        has_ended = dealt is not None and dealt.stop == ALL
        if (meters := dealer.context.meters) and (has_ended or time.monotonic() > self.next_report):
            keys = enumerate(_meter_keys(dealer.plan))
            answer.readings.update({n: meters[key].reading() for n, key in keys if key in meters})
            self.next_report = time.monotonic() + _REPORT_SECONDS * bool(dealt)
        if has_ended:
            self._stop()
        return answer, {
            at: (error, _LABEL) for at, error in (dealt.errors if dealt else {}).items()
        }

    def _start(self, start: _Start) -> None:
        deal, run = start.deal, Run(start.options, 1, start.by_share)
        run.is_worker, run.exact, run.cores = True, start.exact, start.cores
        context = start.context._replace(run=run)
        own = int.from_bytes(os.urandom(8), "big")
        epoch = max((context.epoch(seed) & MASK for seed in start.plan.seeds), default=0)
        has_lanes = deal.lanes is not None
        renew_generators(start.plan, context.demand, own, start.entropy, epoch, has_lanes)
        self.needs_addresses = start.needs_addresses
        self.dealer = _SendingDealer(start.plan, context, deal, start.snapshots)
        self.dealer.marks = self.dealer.ready_to_send(self.dealer.marks)

    def _next(self) -> Dealt | None:
        if self.dealer is None:
            return None
        dealt = self.dealer.next()
        values = dealt.rows.values
        if type(values) is PackedRecords or (len(values) > 1 and type(values) is list):
            # A larger row travels beside the pickle as it is.
            values = columns.from_rows(columns.rows(values), LARGE_BYTES)
        addresses = dealt.rows.addresses if self.needs_addresses else [None] * len(values)
        return dealt._replace(rows=Block(values, addresses))

    def _stop(self) -> None:
        dealer, self.dealer = self.dealer, None
        if dealer is not None:
            dealer.close()
            dealer.context.run.close()


class RemoteDealer:
    """Has the attributes of a `Dealer`."""

    def __init__(self, plan: Node, context: Context, deal: Deal, crew: Crew) -> None:
        self.plan, self.context, self.deal, self.crew = plan, context, deal, crew
        self.marks: list[Mark] = []
        self.samples: dict[Any, int] = {}
        self._workers, self._job = workers_of_run(context.run), _Job()
        self._function = self._workers.function(self._job, 1, _LABEL)
        self._open_requests, self._has_ended, self._name = 0, False, object()
        kind: Any = WorkerProcess
        if crew.executor == "ray":
            from feedline.engine.ray_actors import RayActor

            kind = RayActor
        self._worker: Remotely | None = self._workers.take(kind)

    def start(self, snapshots: dict[int, Snapshot], entropy: int) -> None:
        context, run, stages = self.context, self.context.run, self.plan.walk()
        seeds = {seed: context.seeds[seed] for seed in self.plan.seeds}
        shares = {seed: context.shares[seed] for seed in seeds if seed in context.shares}
        meters: Any = None if context.meters is None else {}
        start = _Start(
            self.plan,
            context._replace(run=None, seeds=seeds, shares=shares, meters=meters, workers=None),  # type: ignore[arg-type]
            *(run.options, run.by_share, {node for node in stages if node in run.exact}),
            run.cores if self.crew.executor == "ray" else max(1, run.cores // self.crew.size),
            self.deal,
            {stream: snapshots.get(stream) for stream in self.deal.streams},
            *(self.crew.needs_addresses, entropy),
        )
        self._ask(encoded([start], "the pipeline"))
        for _ in range(self.crew.ahead or _LEAST_AHEAD):
            self._ask(_MORE)

    def _ask(self, request: Message) -> None:
        if self._worker is not None:
            self._worker.ask(self._function, request, _LABEL)
            self._open_requests += 1

    def answer(self) -> Dealt | None:
        if (worker := self._worker) is None:
            raise Cancelled
        try:
            answer, failures = worker.outcomes(_LABEL)
        finally:
            self._open_requests -= 1
        errors = {at: error for at, (error, _) in failures.items()}
        if answer is None:
            if errors:
                raise errors.pop(-1)
            return None
        self.marks, self.samples = self.marks + answer.marks, self.samples | answer.samples
        if answer.readings:
            self._report(answer.readings)
        return answer.dealt and answer.dealt._replace(errors=errors)  # type: ignore[no-any-return]

    def next(self) -> Dealt:
        self._ask(_MORE)
        dealt: Any = self.answer()
        # The reader takes turns strictly, so only a lead lets one worker make up for a slow spell.
        room = self.context.run.buffer_bytes // max(nbytes(dealt.rows.values), 1)
        if self.crew.ahead is None and self._open_requests < min(room, _MOST_AHEAD):
            self._ask(_MORE)
        self._has_ended = dealt.stop == ALL
        return dealt  # type: ignore[no-any-return]

    def _report(self, readings: dict[int, Reading]) -> None:
        keys, is_repeat = _meter_keys(self.plan), self.deal.lanes is None and self.deal.wanted.start
        for number, reading in readings.items():
            if meter := meter_of(self.context.meters, keys[number]):
                reading = reading.without_repeats() if is_repeat else reading
                earlier = meter.reports.get(self._name)
                more = reading.skipped_errors - (earlier.skipped_errors if earlier else 0)
                self.context.run.skipped_errors += more
                meter.reports[self._name] = reading

    def close(self) -> None:
        """A worker that has ended is kept for the next pass of a later `repeat`."""
        if (worker := self._worker) is None:
            return
        try:
            while self._has_ended and self._open_requests and not self.context.run.cancelled:
                self.answer()
        except WorkerError:
            self._has_ended = False
        finally:
            self._worker, is_idle = None, self._has_ended and not self._open_requests
            (self._workers.give_back if is_idle else self._workers.discard)(worker)


def remote_hand(
    plan: Node, context: Context, deals: Sequence[Deal], starts: dict[int, Snapshot], crew: Crew
) -> Hand:
    """Returns once every worker stands at its start."""
    dealers: list[RemoteDealer] = []
    entropy = int.from_bytes(os.urandom(8), "big")
    try:
        for deal in deals:
            dealers.append(RemoteDealer(plan, context, deal, crew))
        for dealer in dealers:
            dealer.start(starts, entropy)
        for dealer in dealers:
            dealer.answer()
        return Hand(dealers, starts)
    except BaseException:
        for dealer in dealers:
            dealer.close()
        raise
