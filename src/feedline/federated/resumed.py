"""A stage that starts where an earlier iterator stood, and the side runs that find such places."""

from collections.abc import Callable, Sequence
from collections.abc import Iterator as Elements
from typing import Any

import msgpack

from feedline.errors import CheckpointError
from feedline.pipeline.chunk import Address, Chunk, Snapshot
from feedline.pipeline.context import Context, Seeds
from feedline.pipeline.cursor import Cursor
from feedline.pipeline.epochs import Draws
from feedline.pipeline.iterator import Iterator
from feedline.pipeline.planner import plan
from feedline.pipeline.stage import Fetched, Indices, Stage, Unary
from feedline.pipeline.state import check_state, decode_progress

State = dict[str, Any]


class Resumed(Unary):
    """Its input's elements after the first `passed`, which `state` says how to get beyond.

    The input is planned by itself, so that its state fits whatever stages follow.
    """

    name = "resumed"
    shown = ("passed",)

    def __init__(self, source: Stage, state: State | None = None, passed: int = 0) -> None:
        super().__init__(source)
        self.running, self.state, self.passed = plan(source), state, passed

    def open(self, context: Context) -> Cursor[Any]:
        return ResumedCursor(self, context)

    def cardinality(self, needed: int = 0) -> int:
        available = self.running.cardinality(needed and needed + self.passed)
        return available if available < 0 else max(0, available - self.passed)

    def addresses_at(self, context: Context, indices: Indices) -> list[Address]:
        return self.running.addresses_at(context, indices + self.passed)

    def fetch(self, context: Context, addresses: Sequence[Address]) -> Fetched:
        return self.running.fetch(context, addresses)


class ResumedCursor(Cursor[Resumed]):
    """Its snapshots are those of its input."""

    saved = ("input",)

    def __init__(self, stage: Resumed, context: Context) -> None:
        super().__init__(stage, context)
        self.input = stage.running.open(context)
        self.start = None if stage.state is None else decode_progress(stage.state).snapshot

    def allow_packed(self) -> None:
        self.input.allow_packed()

    def produce(self, limit: int) -> Chunk:
        if self.start is not None:
            self.restore(self.start)
        return self.input.read(limit)

    def save(self) -> Snapshot:
        return self.input.snapshot() if self.start is None else self.start

    def restore(self, snapshot: Snapshot) -> None:
        try:
            self.input.restore(snapshot)
        except Exception as error:
            # A cursor that is half restored cannot be restored again.
            self.input.close()
            self.input = self.stage.running.open(self.context)
            if isinstance(error, CheckpointError | OSError | MemoryError):
                raise
            raise CheckpointError(f"the resumption token does not fit: {error!r}") from error
        self.start = None
        self.forget_mark()


def draws_with(stage: Stage, epoch: int, kept: Seeds) -> Draws:
    """Those of an epoch, but for some stages. A client is no rank, so it has no share."""
    return Draws([kept.get(seed, (seed.value, epoch)) for seed in stage.seeds], by_share=False)


class SideRun(Iterator):
    """Runs a part of a round's plan by itself. Its states are those that `Resumed` takes."""

    def __init__(self, stage: Stage, seeds: Seeds | None = None) -> None:
        stage = stage if isinstance(stage, Resumed) else Resumed(stage)
        super().__init__(stage, draws_with(stage, 0, seeds or {}))

    def skipping(self, is_skipped: Callable[[Exception], bool]) -> Elements[Any]:
        """The elements, without the errors that are for a round to report or ignore."""
        while True:
            try:
                element = next(self)
            except StopIteration:
                return
            except Exception as error:
                if not is_skipped(error):
                    raise
            else:
                yield element


def pack_state(state: State) -> bytes:
    packed: bytes = msgpack.packb(state, unicode_errors="surrogatepass")
    return packed


def unpack_state(packed: bytes) -> State:
    try:
        state: State = msgpack.unpackb(packed, unicode_errors="surrogatepass")
    except ValueError as error:
        raise CheckpointError(f"it cannot be read: {error}") from None
    check_state(state)
    return state
