"""Reading several streams in turns, as lanes and workers do.

A round has `width` places, of which each stream has `rows` in a row. A bad element takes a place as
a good one does, and a stream that has ended leaves its places empty. So where an element goes
depends on its own stream alone, and any process can deal any of the places.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline.engine.alike_workers import samples_of, unlike_workers
from feedline.engine.block import END, Block, Piece, Snapshot
from feedline.engine.context import Context, Lane
from feedline.engine.driver import Driver, mark_seconds
from feedline.engine.failures import is_bad_data
from feedline.engine.node import ALL, Node, gives_batches, with_location
from feedline.engine.running import open_node
from feedline.engine.step import bytes_at_once
from feedline.engine.tasks import Pace
from feedline.engine.work import finish, survivors
from feedline.values import columns
from feedline.values.columns import Indices

_MOST_ROWS = 256
"""Of one stream at once."""
_WORKER_SECONDS = 20e-3


class Deal(NamedTuple):
    """What one dealer does."""

    streams: range
    rows: int
    width: int
    wanted: range
    """The places of each round that it fills. It passes over its streams' other rows."""
    lanes: int | None
    """The number of lanes, or None if its one stream is the whole plan."""
    shift: int = 0

    def places(self, stream: int, start: int, stop: int) -> Indices:
        rounds, rest = np.divmod(np.arange(start, stop), self.rows)
        return np.asarray(rounds * self.width + stream * self.rows + rest)


class Mark(NamedTuple):
    stream: int
    turn: int
    snapshot: Snapshot


class Dealt(NamedTuple):
    """What stands at the wanted places before `stop`."""

    rows: Block
    places: Indices
    errors: dict[int, Exception]
    stop: int
    """`ALL` once the streams have ended."""

    def split(self, place: int) -> tuple["Dealt", "Dealt"]:
        count = int(self.places.searchsorted(place))
        early = {at: error for at, error in self.errors.items() if at < place}
        late = {at: error for at, error in self.errors.items() if at >= place}
        if count == len(self.places):  # Even an empty slice would keep the rows alive.
            return self._replace(errors=early, stop=place), nothing(self.stop, late)
        return (
            Dealt(self.rows[:count], self.places[:count], early, place),
            Dealt(self.rows[count:], self.places[count:], late, self.stop),
        )


def nothing(stop: int, errors: dict[int, Exception] | None = None) -> Dealt:
    return Dealt(END, np.zeros(0, np.int64), errors or {}, stop)


def merged(parts: list[Dealt], stop: int) -> Dealt:
    errors = {at: error for part in parts for at, error in part.errors.items()}
    parts = [part for part in parts if len(part.places)]
    if len(parts) < 2:
        return parts[0]._replace(errors=errors, stop=stop) if parts else nothing(stop, errors)
    rows, places = Block.concat([p.rows for p in parts]), np.concatenate([p.places for p in parts])
    if (np.diff(places) < 0).any():
        order = places.argsort(kind="stable")
        rows, places = rows.take(order), places[order]
    return Dealt(rows, places, errors, stop)


class Dealer:
    """Runs the streams of a deal, from their snapshots on. Turns are counted from there."""

    def __init__(
        self, plan: Node, context: Context, deal: Deal, starts: dict[int, Snapshot]
    ) -> None:
        self.plan, self.context, self.deal = plan, context, deal
        self.turn, self.rounds = 0, 1
        self.drivers: dict[int, Driver] = {}
        self.ended: set[int] = set()
        self.marks: list[Mark] = []
        """New ones, for the reader to take."""
        self.samples: dict[int, int] = {}
        """Checksums of some elements that other dealers of the same stream read too."""
        self._marks_expire = 0.0
        self._is_exact = plan in context.run.exact
        self._pace = Pace(_MOST_ROWS, _WORKER_SECONDS)
        try:
            for stream in deal.streams:
                driver = self.drivers[stream] = open_node(plan, self._context_of(stream))
                if starts.get(stream) is not None:
                    driver.restore(starts[stream])
                    self.marks.append(Mark(stream, 0, driver.snapshot()))
        except BaseException:
            self.close()
            raise

    def _context_of(self, stream: int) -> Context:
        context, deal = self.context, self.deal
        if deal.lanes is None:
            return context
        return context._replace(lane=Lane(stream, deal.lanes, len(deal.streams), deal.shift))

    def next(self) -> Dealt:
        """If it raises, which is no element's fault, nothing has moved."""
        while True:
            read: dict[int, list[Piece]] = {}
            try:
                return self._next(read)
            except Exception:
                for stream, pieces in read.items():
                    self.drivers[stream].unread(pieces)
                    self.ended.discard(stream)
                if self.rounds == 1:
                    raise
                self.rounds = self._pace.size = 1  # The rounds before the failure come first.

    def _next(self, read: dict[int, list[Piece]]) -> Dealt:
        deal, began = self.deal, time.perf_counter()
        # A worker stops just after its own element, so that its marks leave nothing to replay.
        phase = 0 if deal.lanes else deal.wanted.stop % deal.rows
        stop = ((self.turn - phase) // deal.rows + self.rounds) * deal.rows + phase
        ended = set()
        for stream, driver in self.drivers.items():
            if stream not in self.ended:
                pieces = read[stream] = []
                if _fill(pieces, driver, stop - self.turn):
                    ended.add(stream)
        parts = [part for each in read.items() for part in self._placed(*each)]
        following = stop // deal.rows * deal.width if deal.lanes else stop + deal.rows - 1
        dealt = merged(parts, following)
        if self.context.run.is_worker:
            dealt = self._finished(dealt)
        start, self.turn = self.turn, stop
        self.ended |= ended
        self._take_marks(start, read)
        self._learn(dealt.rows, time.perf_counter() - began)
        return dealt._replace(stop=ALL) if len(self.ended) == len(self.drivers) else dealt

    def _placed(self, stream: int, pieces: list[Piece]) -> Iterator[Dealt]:
        deal, turn = self.deal, self.turn
        first, last = stream * deal.rows, (stream + 1) * deal.rows - 1
        is_all_wanted = first in deal.wanted and last in deal.wanted
        for piece in pieces:
            is_block = isinstance(piece, Block)
            places = deal.places(stream, turn, turn + (len(piece) if is_block else 1))  # type: ignore[arg-type]
            if is_block and deal.lanes is None and deal.rows > 1:
                self.samples.update(samples_of(piece, turn))  # type: ignore[arg-type]
            turn += len(places)
            if not is_all_wanted:
                within = places % deal.width
                kept = np.flatnonzero((within >= deal.wanted.start) & (within < deal.wanted.stop))
                if not len(kept):
                    continue
                piece, places = (
                    piece.take(kept) if isinstance(piece, Block) else piece,
                    places[kept],
                )
            if isinstance(piece, Block):
                yield Dealt(piece.labelled(stream) if deal.lanes else piece, places, {}, 0)
            else:
                yield nothing(0, {int(places[0]): piece})

    def _finished(self, dealt: Dealt) -> Dealt:
        rows, places, errors, stop = dealt
        if not rows.pending:
            return dealt
        values, failures = finish(self.context, rows.values, rows.pending, False, spreads=True)
        for at, (error, label) in failures.items():
            address = rows.addresses[at]
            address = address and address[1] if self.deal.lanes else address
            errors[int(places[at])] = with_location(error, label, self.plan, address)
        kept = survivors(len(rows), failures)
        addresses = columns.take(rows.addresses, kept) if failures else rows.addresses
        return Dealt(Block(values, addresses), places[kept], errors, stop)

    def _take_marks(self, start: int, read: dict[int, list[Piece]]) -> None:
        if not self._is_exact and time.perf_counter() < self._marks_expire:
            return
        began = time.thread_time()
        for stream, driver in self.drivers.items():
            pieces = read.get(stream, [])
            blocks = [each for each in pieces if isinstance(each, Block)]
            is_partly_used = self._is_exact and self.rounds > 1 and len(blocks) == len(pieces)
            if is_partly_used and (before := driver.mark_before(Block.concat(blocks), None)):
                self.marks.append(Mark(stream, start, before))
            self.marks.append(Mark(stream, self.turn, driver.snapshot()))
        self.marks = self.ready_to_send(self.marks)
        self._marks_expire = time.perf_counter() + mark_seconds(
            time.thread_time() - began, self.context
        )

    def ready_to_send(self, marks: list[Mark]) -> list[Mark]:
        return marks

    def _learn(self, rows: Block, seconds: float) -> None:
        """Reading a stream costs about as much for one small row as for many."""
        deal, pace = self.deal, self._pace
        if not (rows and self.context.is_timed) or (self._is_exact and gives_batches(self.plan)):
            return
        pace.weigh(rows.values)
        pace.record(len(rows), seconds)
        by_bytes = bytes_at_once(self._context_of(deal.streams[0])) / pace.element_bytes
        most = _MOST_ROWS if pace.row_seconds < 20e-6 else pace.size / len(self.drivers)
        each = min(deal.rows, len(deal.wanted))
        self.rounds = max(1, min(4 * self.rounds, int(min(by_bytes, most) / each)))

    def close(self) -> None:
        for driver in self.drivers.values():
            driver.close()


def _fill(pieces: list[Piece], driver: Driver, count: int) -> bool:
    """Reads `count` rows and errors, and says whether the stream ended before that."""
    while count:
        try:
            if not (block := driver.read(count)):
                return True
        except Exception as error:
            if not is_bad_data(error):
                raise
            pieces.append(error)
            count -= 1
        else:
            pieces.append(block)
            count -= len(block)
    return False


class Positions(NamedTuple):
    """Where streams stand: each one's latest mark, and the turns that all have had."""

    marks: dict[int, Mark]
    turn: int

    def of(self, stream: int) -> Snapshot:
        _, turn, snapshot = self.marks.get(stream) or (stream, 0, None)
        return ("turns", self.turn - turn, snapshot) if turn < self.turn else snapshot


class Hand:
    """The reader's end of one dealer or several, which gives their elements in order of place."""

    def __init__(self, dealers: Sequence[Any], starts: dict[int, Snapshot]) -> None:
        self.dealers, self.deal = dealers, dealers[0].deal
        self.place = 0
        self._dealt = [
            nothing(0 if each.deal.lanes else each.deal.wanted.start) for each in dealers
        ]
        self._marks = {stream: Mark(stream, 0, start) for stream, start in starts.items()}
        self._coming: list[Mark] = []
        self._samples: dict[Any, int] = {}
        for dealer in dealers:
            self._note_marks(dealer)

    def _note_marks(self, dealer: Any) -> None:
        self._coming, dealer.marks = self._coming + dealer.marks, []
        for position, sample in dealer.samples.items():
            if self._samples.setdefault(position, sample) != sample:
                raise unlike_workers("prefetch's")
        dealer.samples = {}

    def peek(self, least: int) -> int:
        """Waits until `least` more places are known, and returns how many are."""
        while True:
            stops = [each.stop for each in self._dealt]
            if min(stops) >= self.place + least:
                return min(stops) - self.place
            number = stops.index(min(stops))
            more = self.dealers[number].next()
            self._dealt[number] = merged([self._dealt[number], more], more.stop)
            self._note_marks(self.dealers[number])

    def has_ended(self) -> bool:
        return all(d.stop == ALL and not (len(d.places) or d.errors) for d in self._dealt)

    def next_places(self, count: int) -> tuple[Dealt, Callable[[], None]]:
        """What stands at them, and a function that moves on past them."""
        self.peek(count)
        stop = self.place + count
        halves = [each.split(stop) for each in self._dealt]

        def move_on() -> None:
            self._dealt, self.place = [late for _, late in halves], stop

        return merged([early for early, _ in halves], stop), move_on

    def positions(self, place: int) -> Positions:
        """As of a place that is not before one asked for earlier. In lanes, it starts a round."""
        turn = place // self.deal.width * self.deal.rows if self.deal.lanes else place
        if due := [mark for mark in self._coming if mark.turn <= turn]:
            self._coming = [mark for mark in self._coming if mark.turn > turn]
            self._marks = self._marks.copy()
            for mark in due:
                if mark.turn >= self._marks.get(mark.stream, mark).turn:
                    self._marks[mark.stream] = mark
        return Positions(self._marks, turn)

    def close(self) -> None:
        for dealer in self.dealers:
            dealer.close()
