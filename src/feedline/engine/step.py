"""The running half of an operator: a position in its output, read a block at a time."""

from typing import Any, ClassVar, Generic, TypeVar

from feedline.engine.block import Block, Pieces, Snapshot
from feedline.engine.context import Context
from feedline.engine.node import Node
from feedline.engine.saved_rows import saved_number
from feedline.values import columns

N = TypeVar("N", bound=Node, covariant=True)

_BYTES_AT_ONCE = 1 << 20
_LEAST_BYTES = 32 << 10
LOOKAHEAD = 256
"""The rows asked for by a step that cannot know how many it needs."""
WHOLE_BYTES = 1 << 20
"""A nested dataset of up to this size, and up to that many rows, may be made at once."""
LEAST_COLUMN_ROWS = 64
"""Moving `Columns` costs about as much for one row as for this many."""


def bytes_at_once(context: Context) -> int:
    return max(min(_BYTES_AT_ONCE, 8 * _BYTES_AT_ONCE // context.lanes_running), _LEAST_BYTES)


def rows_at_once(sample: Block, context: Context) -> int:
    """How many such rows to work on together: enough to be cheap, and few enough for the cache."""
    return min(4 * LOOKAHEAD, bytes_at_once(context) // (columns.row_bytes(sample.values) + 1) + 1)


class Step(Generic[N]):
    """A subclass implements `read`, and names in `saved` the attributes that are its state.

    Making a step reads nothing and starts nothing; a restore makes one and then overwrites its
    state. A read that raises leaves the step just after the error.
    """

    saved: ClassVar[tuple[str, ...]] = ()
    """Attributes that hold plain immutable data, an input's driver, or a list of those."""
    is_transparent = False
    """Whether its snapshots are those of `self.input`."""

    def __init__(self, node: N, context: Context) -> None:
        self.node, self.context, self.run = node, context, context.run

    def read(self, limit: int) -> Pieces:
        """About `limit` rows, or none at the end and ever after. The driver keeps any surplus."""
        raise NotImplementedError

    def discard(self, count: int) -> int | None:
        """Passes over up to `count` rows and says how many, if that is quicker than reading."""
        return None

    def ready_row(self) -> tuple[list[Any], Snapshot] | None:
        """A row that is at hand and the position after it, which spares the consumer a read."""
        return None

    def buffer_use(self) -> tuple[int, int] | None:
        """The rows that the step holds, and how many it may hold."""
        return None

    def save(self) -> Snapshot:
        state: dict[str, Any] = {"stage": self.node.name}
        for name in self.saved:
            value = getattr(self, name)
            if type(value) is list:
                value = tuple(driver.snapshot() for driver in value)
            state[name] = value.snapshot() if hasattr(value, "snapshot") else value
        return state

    def load(self, state: dict[str, Any]) -> None:
        if self.is_transparent:
            self.input.restore(state)  # type: ignore[attr-defined]
            return
        for name in self.saved:
            value = getattr(self, name)
            if hasattr(value, "snapshot"):
                value.restore(state[name])
            elif type(value) is list:
                for driver, snapshot in zip(value, state[name], strict=True):
                    driver.restore(snapshot)
            elif type(value) is int:
                setattr(self, name, saved_number(state[name], least=min(value, 0)))
            else:
                setattr(self, name, state[name])

    def close(self) -> None:
        for name in self.saved:
            value = getattr(self, name)
            for driver in value if type(value) is list else [value] * hasattr(value, "snapshot"):
                driver.close()
