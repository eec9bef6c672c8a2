"""`from_generator`."""

import copy
import inspect
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from feedline.errors import CheckpointError, SpecError
from feedline.pipeline import arguments
from feedline.pipeline.chunk import Chunk, Piece, Snapshot, add_element
from feedline.pipeline.context import Context
from feedline.pipeline.cursor import Cursor
from feedline.pipeline.digest import checksum, digest_of
from feedline.pipeline.failures import annotated, ends_source
from feedline.pipeline.functions import Function, label
from feedline.pipeline.held import UserState, value_of
from feedline.pipeline.own_thread import OwnThread
from feedline.pipeline.reads import carried
from feedline.pipeline.stage import Stage
from feedline.pipeline.stages.stateful import as_element
from feedline.values.elements import normalize, shared
from feedline.values.nest import Nest, map_structure
from feedline.values.ragged import RaggedTensor
from feedline.values.records import Record
from feedline.values.sparse import SparseTensor

T = TypeVar("T")

_ARRAYS = (np.ndarray, RaggedTensor, SparseTensor)
_READ_SECONDS = 1e-3
"""A read returns what it has after this long, so that a slow generator holds nothing up."""


class Generator(Stage):
    name = "from_generator"

    def __init__(self, function: Function, args: Sequence[Any] | None, signature: Nest) -> None:
        self.function = arguments.function("generator", function)
        # Settings in a dataclass or the like are no element, and keep their strings.
        given = () if args is None else args
        self.args = tuple(arg if isinstance(arg, Record) else normalize(arg) for arg in given)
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


def _protected(arg: Any) -> Any:
    """Arrays are read-only. An object, such as a connection or a queue, is passed as it is."""
    if isinstance(arg, Record):
        return arg
    return map_structure(lambda leaf: shared(leaf) if isinstance(leaf, _ARRAYS) else leaf, arg)


class GeneratorCursor(Cursor[Generator]):
    """Restores an iterator through its own `load_state_dict`, or else by running it again."""

    saved = ("calls", "finished")
    calls = 0
    checksum = 0
    """Of the elements so far."""
    finished = False
    iterator: Any = None
    thread: OwnThread | None = None

    def _on_its_thread(self, work: Callable[[], T]) -> T:
        if not self.context.is_background:
            return work()
        self.thread = self.thread or OwnThread()
        return self.thread.call(carried(work))

    def _start(self) -> None:
        arguments = [_protected(arg) for arg in self.stage.args]
        self.iterator = iter(self.stage.function(*arguments))

    def _next(self) -> Nest:
        element = as_element(next(self.iterator), self.stage.signature)
        self.checksum = checksum(element, self.checksum)
        return element

    def produce(self, limit: int) -> Chunk:
        pieces = [] if self.finished else self._on_its_thread(partial(self._read, limit))
        if self.finished:
            self.close()
        return self.emit(pieces, limit)

    def _read(self, limit: int) -> list[Piece]:
        pieces: list[Piece] = []
        deadline = time.perf_counter() + _READ_SECONDS
        try:
            if self.iterator is None:
                self._start()
            for _ in range(limit):
                self.calls += 1
                add_element(pieces, self._next(), None)
                if time.perf_counter() > deadline:
                    break
        except StopIteration:
            self.finished = True
        except Exception as error:
            self.finished = self.iterator is None
            is_dead = inspect.isgenerator(self.iterator) and self.iterator.gi_frame is None
            if is_dead and not self.context.is_nested:
                ends_source(error)
            pieces.append(annotated(error, self.stage.label, f"element {max(self.calls - 1, 0)}"))
        return pieces

    def save(self) -> Snapshot:
        state = None
        if hasattr(self.iterator, "load_state_dict") and not self.finished:
            take = partial(UserState, self.stage.label, lambda: self.iterator.state_dict())
            state = self._on_its_thread(take)
        return {**super().save(), "state": state, "checksum": self.checksum}

    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        if state["state"] is not None:
            self._on_its_thread(partial(self._load_own, copy.deepcopy(value_of(state["state"]))))
        elif self.calls and not self.finished:
            self._on_its_thread(self._run_again)
            if self.checksum != state.get("checksum", self.checksum):  # Version 1 may have none.
                raise self._unlike("gives other elements than before the save")

    def _load_own(self, state: Any) -> None:
        self._start()
        self.iterator.load_state_dict(state)

    def _run_again(self) -> None:
        self._start()
        failure = None
        for done in range(self.calls):
            try:
                self._next()
            except StopIteration:
                how = f"had given {self.calls} elements, but now ends after {done}"
                raise self._unlike(how) from failure
            except Exception as error:
                failure = error  # Met before the save, too.

    def _unlike(self, how: str) -> CheckpointError:
        return CheckpointError(
            f"{self.stage.label} {how}, so it cannot be resumed. Let it give the same elements "
            "each time it is called, and leave what is random to shuffle and random_map; or give "
            "its iterator state_dict and load_state_dict"
        )

    def close(self) -> None:
        close = getattr(self.iterator, "close", lambda: None)
        thread, self.thread, self.iterator = self.thread, None, None
        if thread is None:
            close()
        else:
            thread.close(close)
