"""Stages whose state is the user's: `scan`, and `process` with a `Processor`."""

import copy
from collections.abc import Callable, Iterable
from typing import Any

from feedline.errors import SpecError
from feedline.pipeline import arguments
from feedline.pipeline.chunk import Chunk, Piece, Snapshot, add_element
from feedline.pipeline.context import Context
from feedline.pipeline.cursor import LOOKAHEAD, Cursor
from feedline.pipeline.digest import digest_of
from feedline.pipeline.failures import annotated
from feedline.pipeline.functions import Function, infer, label
from feedline.pipeline.held import Stored, UserState, value_of
from feedline.pipeline.stage import Stage, Unary, UnaryCursor
from feedline.values.aliases import detached
from feedline.values.elements import copied, fresh, normalize, shared
from feedline.values.nest import Nest
from feedline.values.specs import conform, merge_specs, spec_of

_MOST_WIDENINGS = 16


class Scan(Unary):
    name = "scan"
    infers_spec = True

    def __init__(self, source: Stage, initial_state: Nest, function: Function) -> None:
        super().__init__(source)
        self.initial_state = shared(copied(normalize(initial_state)))
        self.function = arguments.function("scan_func", function)

    @property
    def label(self) -> str:
        return label(self.name, self.function)

    def describe(self) -> str:
        return f"{self.name}(initial_state={digest_of(self.initial_state)})"

    def compute_spec(self) -> Nest:
        state = spec_of(self.initial_state)
        for _ in range(_MOST_WIDENINGS):
            following, output = infer(self.label, self.function, _step, (state, self.input.spec))
            widened = widen(state, following)
            if widened == state:
                return output
            state = widened
        raise SpecError(f"the type of the state of {self.label} keeps changing")

    def cardinality(self, needed: int = 0) -> int:
        return self.input.cardinality(needed)

    def open(self, context: Context) -> Cursor[Any]:
        return ScanCursor(self, context)

    def locate(self, address: Any, row: int | None = None) -> None:
        return None


def _step(function: Function, pair: tuple[Nest, Nest]) -> tuple[Nest, Nest]:
    result = function(pair[0], fresh(pair[1]))
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise TypeError("scan_func must return a pair: the new state and an element")
    return normalize(result[0]), normalize(result[1])


def widen(state: Nest, following: Nest) -> Nest:
    try:
        return merge_specs(state, following)
    except SpecError as error:
        raise SpecError(f"give initial_state the type of the later states: {error}") from None


class StatefulCursor(UnaryCursor[Any]):
    """Its elements depend on all that came before, so they have no address."""

    def outputs(self, value: Any) -> Iterable[Any]:
        raise NotImplementedError

    def produce(self, limit: int) -> Chunk:
        pieces: list[Piece] = []
        while not pieces and (chunk := self.input.read(min(limit, LOOKAHEAD))).values:
            for value, address in zip(chunk.values, chunk.addresses, strict=True):
                self.collect(pieces, lambda value=value: self.outputs(value), address)  # type: ignore[misc]
        return self.emit(pieces, limit)

    def collect(self, pieces: list[Piece], make: Callable[[], Iterable[Any]], address: Any) -> None:
        try:
            for output in make():
                add_element(pieces, output, None)
        except Exception as error:
            pieces.append(annotated(error, self.stage.label, self.stage.input.locate(address)))


class ScanCursor(StatefulCursor):
    saved = ("input", "state")

    def __init__(self, stage: Scan, context: Context) -> None:
        super().__init__(stage, context)
        self.state = Stored(stage.initial_state)

    def outputs(self, value: Any) -> Iterable[Any]:
        pair = copied(self.state.value), value  # A snapshot may hold the state that it edits.
        state, output = detached([_step(self.stage.function, pair)], pair)
        self.state = Stored(state)
        return [shared(output)]

    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        self.state = Stored(value_of(self.state))


class Processor:
    """A stage of your own with state, for `Dataset.process`.

    The state is saved by value, so it should be small: nests, lists, arrays, strings and numbers.
    """

    def process(self, element: Any) -> Iterable[Any]:
        """Takes the next element, and returns or yields any number of elements."""
        raise NotImplementedError

    def flush(self) -> Iterable[Any]:
        """The elements that remain when the input has ended."""
        return ()

    def state_dict(self) -> Any:
        """By default, the instance's attributes."""
        return vars(self)

    def load_state_dict(self, state: Any) -> None:
        """Continues from what `state_dict` returned."""
        vars(self).update(state)


class Process(Unary):
    name = "process"

    def __init__(self, source: Stage, factory: Callable[[], Processor], signature: Nest) -> None:
        super().__init__(source)
        self.factory = arguments.function("make_processor", factory)
        self.signature = signature

    @property
    def label(self) -> str:
        return label(self.name, self.factory)

    def compute_spec(self) -> Nest:
        raise SpecError(f"the type of {self.label} is unknown: pass output_signature=")

    def open(self, context: Context) -> Cursor[Any]:
        return ProcessCursor(self, context)


def as_element(value: Any, signature: Nest) -> Nest:
    """What a user's stateful code gave, in memory of its own: that code may reuse its arrays."""
    return copied(normalize(value)) if signature is None else conform(signature, value)


class ProcessCursor(StatefulCursor):
    saved = ("input", "flushed")
    flushed = False

    def __init__(self, stage: Process, context: Context) -> None:
        super().__init__(stage, context)
        self.processor = stage.factory()

    def _elements(self, values: Iterable[Any] | None) -> Iterable[Any]:
        if isinstance(values, dict | bytes | str):
            raise TypeError("a processor returns or yields elements, not one bare element")
        for value in () if values is None else values:
            yield as_element(value, self.stage.signature)

    def outputs(self, value: Any) -> Iterable[Any]:
        return self._elements(self.processor.process(fresh(value)))

    def produce(self, limit: int) -> Chunk:
        chunk = super().produce(limit)
        if chunk.values or self.flushed:
            return chunk
        self.flushed = True
        pieces: list[Piece] = []
        self.collect(pieces, lambda: self._elements(self.processor.flush()), None)
        return self.emit(pieces, limit)

    def save(self) -> Snapshot:
        return {**super().save(), "state": UserState(self.stage.label, self.processor.state_dict)}

    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        self.processor.load_state_dict(copy.deepcopy(value_of(state["state"])))
