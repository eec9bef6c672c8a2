"""A stage that starts where an earlier iterator stood, and the side runs that find such places."""

from collections.abc import Callable
from collections.abc import Iterator as Elements
from typing import Any

import msgpack

from feedline.dataset.iterator import Iterator
from feedline.dataset.state import check_state, decode_progress
from feedline.engine.block import Block, Snapshot
from feedline.engine.context import Context, Seeds
from feedline.engine.epochs import Draws
from feedline.engine.node import Node
from feedline.engine.running import UnaryStep, open_node
from feedline.engine.traits import Traits
from feedline.errors import CheckpointError
from feedline.ops.skip import Skip

State = dict[str, Any]


class ResumedStep(UnaryStep["Resumed"]):
    is_transparent = True

    def __init__(self, node: "Resumed", context: Context) -> None:
        super().__init__(node, context)
        self.start = None if node.state is None else decode_progress(node.state).snapshot

    def read(self, limit: int) -> Block:
        if self.start is not None:
            self.load(self.start)
        return self.input.read(limit)

    def save(self) -> Snapshot:
        if callable(self.start):  # It is of an earlier format.
            self.load(self.start)
        return self.input.snapshot() if self.start is None else self.start

    def load(self, state: Snapshot) -> None:
        try:
            self.input.restore(state)
        except Exception as error:
            # A step that is half restored cannot be restored again.
            self.input.close()
            self.input = open_node(self.node.input, self.context)
            if isinstance(error, CheckpointError | OSError | MemoryError):
                raise
            raise CheckpointError(f"the resumption token does not fit: {error!r}") from error
        self.start = None


class Resumed(Skip):
    """Its input's elements after the first `passed`, which `state` says how to get beyond."""

    name = "resumed"
    shown = ("passed",)
    traits = Traits(addresses="input's", takes="any", reads_values=False)
    step_class = ResumedStep  # type: ignore[assignment]

    def __init__(self, source: Node, state: State | None = None, passed: int = 0) -> None:
        super().__init__(source, passed)
        self.state, self.passed = state, passed

    def input_span(self, start: int, stop: int) -> None:  # type: ignore[override]
        return None


def draws_with(node: Node, epoch: int, kept: Seeds) -> Draws:
    """Those of an epoch, but for some stages. A client is no rank, so it has no share."""
    return Draws([kept.get(seed, (seed.value, epoch)) for seed in node.seeds], by_share=False)


class SideRun(Iterator):
    """Runs a part of a round's plan by itself. Its states are those that `Resumed` takes."""

    def __init__(self, node: Node, seeds: Seeds | None = None) -> None:
        node = node if isinstance(node, Resumed) else Resumed(node)
        super().__init__(node, draws_with(node, 0, seeds or {}))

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
