"""`from_generator`."""

import copy
import inspect
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from functools import partial
from typing import Any, TypeVar

import numpy as np

from feedline.engine import arguments
from feedline.engine.block import END, Piece, Pieces, Snapshot, add_row
from feedline.engine.context import Context
from feedline.engine.failures import annotated, ends_source
from feedline.engine.node import Node
from feedline.engine.own_thread import OwnThread
from feedline.engine.pool import SIGNAL_SECONDS, Cancelled
from feedline.engine.saved_rows import UserState, saved_number, value_of
from feedline.engine.step import Step
from feedline.engine.traits import Traits
from feedline.errors import CheckpointError
from feedline.fingerprints.reads import carried
from feedline.ops.functions import Function, label
from feedline.ops.stateful import as_element
from feedline.values.digest import checksum, digest_of
from feedline.values.elements import normalize, shared
from feedline.values.nest import Nest, map_structure
from feedline.values.ragged import RaggedTensor
from feedline.values.records import Record
from feedline.values.sparse import SparseTensor

T = TypeVar("T")

_ARRAYS = (np.ndarray, RaggedTensor, SparseTensor)
_READ_SECONDS = 1e-3
"""A read returns what it has after this long, so that a slow generator holds nothing up."""


class Generator(Node):
    name = "from_generator"
    traits = Traits(addresses="own", runs_user_code=True, may_wait=True)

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

    def open(self, context: Context) -> Step[Any]:
        return GeneratorStep(self, context)


def _protected(arg: Any) -> Any:
    """Arrays are read-only. An object, such as a connection or a queue, is passed as it is."""
    if isinstance(arg, Record):
        return arg
    return map_structure(lambda leaf: shared(leaf) if isinstance(leaf, _ARRAYS) else leaf, arg)


class GeneratorStep(Step[Generator]):
    """Restores an iterator through its own `load_state_dict`, or else by running it again."""

    saved = ("calls", "finished")
    calls = 0
    """Those whose outcome has been delivered."""
    checksum = 0
    finished = False
    iterator: Any = None
    own_state: tuple[UserState | None, int] = None, 0
    """The iterator's latest `state_dict`, and the calls that came before it."""
    thread: OwnThread | None = None
    request: Any = None
    """In the background, a read that is still under way."""

    def __init__(self, node: Generator, context: Context) -> None:
        super().__init__(node, context)
        self.made: deque[tuple[Any, Exception | None]] = deque()

    def _on_its_thread(self, work: Callable[[], T]) -> T:
        if not self.context.is_background:
            return work()
        self.thread = self.thread or OwnThread()
        return self.thread.call(carried(work))

    def _next(self) -> Nest:
        if self.iterator is None:
            self.iterator = iter(self.node.function(*map(_protected, self.node.args)))
        return as_element(next(self.iterator), self.node.signature)

    def _make(self, limit: int, deadline: float) -> None:
        try:
            for _ in range(limit):
                self.made.append((self._next(), None))
                if time.perf_counter() > deadline:
                    break
        except Exception as error:
            self.made.append((None, error))

    def _make_in_background(self, limit: int, deadline: float) -> None:
        """The next element may wait for the answer to these, so they do not wait for it."""
        self.thread = self.thread or OwnThread()
        while not self.made:
            self.request = self.request or self.thread.submit(
                carried(partial(self._make, limit, deadline))
            )
            is_late = time.perf_counter() > deadline
            if wait([self.request], SIGNAL_SECONDS if is_late else 2 * _READ_SECONDS).done:
                request, self.request = self.request, None
                request.result()
                if self.made:
                    return
            elif self.run.cancelled:
                raise Cancelled

    def read(self, limit: int) -> Pieces:
        if self.finished:
            return END
        make = self._make_in_background if self.context.is_background else self._make
        make(limit, time.perf_counter() + _READ_SECONDS)
        pieces: list[Piece] = []
        while self.made:
            element, error = self.made.popleft()
            self.calls += 1
            if error is None:
                self.checksum = checksum(element, self.checksum)
                add_row(pieces, element, None)
                continue
            self.finished = self.iterator is None or isinstance(error, StopIteration)
            is_dead = inspect.isgenerator(self.iterator) and self.iterator.gi_frame is None
            if is_dead and not self.context.is_nested:
                ends_source(error)
            if not isinstance(error, StopIteration):
                pieces.append(annotated(error, self.node.label, f"element {self.calls - 1}"))
            del error  # Its traceback holds this step.
        if self.finished:
            self.close()
        return pieces

    def save(self) -> Snapshot:
        if hasattr(self.iterator, "load_state_dict") and self.request is None:
            take = partial(UserState, self.node.label, lambda: self.iterator.state_dict())
            self.own_state = self._on_its_thread(take), self.calls
        state, calls = (None, 0) if self.finished else self.own_state
        return {**super().save(), "state": state, "state_calls": calls, "checksum": self.checksum}

    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        if state["state"] is not None:
            self.own_state = state["state"], saved_number(state.get("state_calls", self.calls))
        if (self.calls or state["state"] is not None) and not self.finished:
            self._on_its_thread(self._run_again)
            # Version 1 has no checksum.
            if state["state"] is None and self.checksum != state.get("checksum", self.checksum):
                raise self._unlike("gives other elements than before the save")

    def _run_again(self) -> None:
        (state, calls), failure = self.own_state, None
        self.iterator = iter(self.node.function(*map(_protected, self.node.args)))
        if state is not None:
            self.iterator.load_state_dict(copy.deepcopy(value_of(state)))
        for done in range(calls, self.calls):
            try:
                self.checksum = checksum(self._next(), self.checksum)
            except StopIteration:
                how = f"had given {self.calls} elements, but now ends after {done}"
                raise self._unlike(how) from failure
            except Exception as error:
                failure = error  # Met before the save, too.

    def _unlike(self, how: str) -> CheckpointError:
        return CheckpointError(
            f"{self.node.label} {how}, so it cannot be resumed. Let it give the same elements "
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
