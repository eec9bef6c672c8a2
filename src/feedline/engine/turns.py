"""The part of a step that holds lanes or workers: starts them, and tells where they stand."""

from collections.abc import Callable
from typing import Any

from feedline.engine.block import Piece, Snapshot
from feedline.engine.context import Context
from feedline.engine.dealing import Deal, Dealer, Dealt, Hand, Mark, Positions
from feedline.engine.failures import fatal
from feedline.engine.node import Node
from feedline.errors import WorkerError, WorkerLostError

LOSSES_IN_A_ROW = 3


class Turns:
    """With a `crew`, the deals run in workers. If one is lost, all restart at the reader."""

    def __init__(self, plan: Node, context: Context, deals: list[Deal], crew: Any = None) -> None:
        self.plan, self.context, self.deals, self.crew = plan, context, deals, crew
        self.streams = range(deals[0].streams.start, deals[-1].streams.stop)
        self._hand: Hand | None = None
        self._starts: dict[int, Snapshot] = {}
        self._losses = 0

    def restore(self, starts: dict[int, Snapshot], is_lazy: bool = False) -> None:
        self.close()
        self._starts = starts
        if not is_lazy:
            self._with_hand(lambda hand: None)

    def _open(self) -> Hand:
        if self.crew is None:
            return Hand(
                [Dealer(self.plan, self.context, self.deals[0], self._starts)], self._starts
            )
        from feedline.engine.remote_dealing import remote_hand

        return remote_hand(self.plan, self.context, self.deals, self._starts, self.crew)

    def _with_hand(self, use: Callable[[Hand], Any]) -> Any:
        while True:
            try:
                self._hand = self._hand or self._open()
                return use(self._hand)
            except Exception as error:
                if isinstance(error, WorkerError):
                    self.restore(self.snapshots(), is_lazy=True)
                self._losses += (is_loss := isinstance(error, WorkerLostError))
                if not is_loss or not self._losses % LOSSES_IN_A_ROW:
                    raise fatal(error)  # noqa: B904  # It is the same error.

    def next_rounds(self, most: int) -> tuple[Dealt, Callable[[], None]] | None:
        """From one round to `most`, or for workers without lanes places. None at the end.

        The places count from the first of them. Nothing moves on until the function is called.
        """
        unit = self.deals[0].width if self.deals[0].lanes else 1

        def take(hand: Hand) -> Any:
            count = min(hand.peek(unit) // unit, most) * unit
            if hand.has_ended():
                return None
            start, (dealt, move_on) = hand.place, hand.next_places(count)
            errors = {place - start: error for place, error in dealt.errors.items()}
            return Dealt(dealt.rows, dealt.places - start, errors, count), move_on

        found = self._with_hand(take)
        self._losses = 0
        return found  # type: ignore[no-any-return]

    def positions(self) -> Positions:
        if self._hand is None:
            return Positions({n: Mark(n, 0, start) for n, start in self._starts.items()}, 0)
        return self._hand.positions(self._hand.place)

    def snapshots(self) -> dict[int, Snapshot]:
        positions = self.positions()
        return {stream: positions.of(stream) for stream in self.streams}

    def close(self) -> None:
        hand, self._hand = self._hand, None
        if hand is not None:
            hand.close()


def pieces_of(dealt: Dealt) -> list[Piece]:
    pieces: list[Piece] = []
    start = 0
    for place in sorted(dealt.errors):
        stop = int(dealt.places.searchsorted(place))
        pieces += [dealt.rows[start:stop], dealt.errors[place]]
        start = stop
    return [*pieces, dealt.rows[start:] if start else dealt.rows]
