"""`from_generator`."""

import copy
import time
from collections.abc import Iterator, Sequence
from typing import Any

from feedline.errors import CheckpointError, SpecError
from feedline.pipeline import arguments
from feedline.pipeline.chunk import Chunk, Piece, Snapshot, add_element
from feedline.pipeline.context import Context
from feedline.pipeline.cursor import Cursor
from feedline.pipeline.digest import digest_of
from feedline.pipeline.failures import annotated
from feedline.pipeline.functions import Function, label
from feedline.pipeline.held import UserState, value_of
from feedline.pipeline.stage import Stage
from feedline.pipeline.stages.stateful import as_element
from feedline.values.elements import normalize, shared
from feedline.values.nest import Nest

_READ_SECONDS = 1e-3
"""A read returns what it has after this long, so that a slow generator holds nothing up."""


class Generator(Stage):
    name = "from_generator"

    def __init__(self, function: Function, args: Sequence[Any] | None, signature: Nest) -> None:
        self.function = arguments.function("generator", function)
        self.args = tuple(normalize(arg) for arg in (() if args is None else args))
        self.signature = signature

    @property
    def label(self) -> str:
        return label(self.name, self.function)

    def describe(self) -> str:
        return f"{self.name}({f'args={digest_of(self.args)}' if self.args else ''})"

    def compute_spec(self) -> Nest:
        raise SpecError(f"the type of {self.label} is unknown: pass output_signature=")

    def open(self, context: Context) -> Cursor[Any]:
        return GeneratorCursor(self, context)


class GeneratorCursor(Cursor[Generator]):
    """Restores an iterator through its own `load_state_dict`, or else by running it again."""

    saved = ("calls", "finished")
    calls = 0
    finished = False
    iterator: Any = None

    def _start(self) -> Iterator[Any]:
        self.iterator = iter(self.stage.function(*shared(self.stage.args)))
        return self.iterator  # type: ignore[no-any-return]

    def produce(self, limit: int) -> Chunk:
        pieces: list[Piece] = []
        deadline = time.perf_counter() + _READ_SECONDS
        try:
            for _ in range(0 if self.finished else limit):
                iterator = self._start() if self.iterator is None else self.iterator
                self.calls += 1
                add_element(pieces, as_element(next(iterator), self.stage.signature), None)
                if time.perf_counter() > deadline:
                    break
        except StopIteration:
            self.finished = True
        except Exception as error:
            self.finished = self.iterator is None
            pieces.append(annotated(error, self.stage.label, f"element {max(self.calls - 1, 0)}"))
        return self.emit(pieces, limit)

    def save(self) -> Snapshot:
        has_state = hasattr(self.iterator, "load_state_dict") and not self.finished
        state = (
            UserState(self.stage.label, lambda: self.iterator.state_dict()) if has_state else None
        )
        return {**super().save(), "state": state}

    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        if state["state"] is not None:
            self._start()
            self.iterator.load_state_dict(copy.deepcopy(value_of(state["state"])))
        elif self.calls and not self.finished:
            self._run_again()

    def _run_again(self) -> None:
        iterator, failure = self._start(), None
        for done in range(self.calls):
            try:
                next(iterator)
            except StopIteration:
                raise CheckpointError(
                    f"{self.stage.label} had given {self.calls} elements, but now ends after "
                    f"{done}: it must give the same elements each time it is called"
                ) from failure
            except Exception as error:
                failure = error  # Met before the save, too.

    def close(self) -> None:
        if hasattr(self.iterator, "close"):
            self.iterator.close()
