"""Stages whose state is the user's: `scan`, and `process` with a `Processor`."""

import copy
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from feedline.engine import arguments
from feedline.engine.block import Piece, Snapshot, add_row
from feedline.engine.context import Context
from feedline.engine.node import Node, with_location
from feedline.engine.running import UnaryStep
from feedline.engine.saved_rows import Stored, UserState, value_of
from feedline.engine.step import LOOKAHEAD, Step
from feedline.engine.traits import Traits
from feedline.errors import SpecError
from feedline.ops.functions import Function, infer, label
from feedline.values.aliases import detached
from feedline.values.digest import digest_of
from feedline.values.elements import copied, fresh, normalize, shared
from feedline.values.nest import Nest
from feedline.values.specs import conform, merge_specs, spec_of

_MOST_WIDENINGS = 16


class Scan(Node):
    name = "scan"
    traits = Traits(runs_user_code=True, one_to_one=True)
    infers_spec = True

    def __init__(self, source: Node, initial_state: Nest, function: Function) -> None:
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

    def open(self, context: Context) -> Step[Any]:
        return ScanStep(self, context)


def _step(function: Function, pair: tuple[Nest, Nest]) -> tuple[Nest, Nest]:
    result = function(pair[0], fresh(pair[1]))
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise TypeError("scan_func must return a pair: the new state and an element")
    return result[0], result[1]


def widen(state: Nest, following: Nest) -> Nest:
    try:
        return merge_specs(state, following)
    except SpecError as error:
        raise SpecError(f"give initial_state the type of the later states: {error}") from None


class StatefulStep(UnaryStep[Any]):
    """Its elements depend on all that came before, so they have no address."""

    def outputs(self, value: Any) -> Iterable[Any]:
        raise NotImplementedError

    def read(self, limit: int) -> list[Piece]:
        pieces: list[Piece] = []
        while not pieces and (block := self.input.read(min(limit, LOOKAHEAD))):
            for value, address in zip(block.values, block.addresses, strict=True):
                self.collect(pieces, partial(self.outputs, value), address)
        return pieces

    def collect(self, pieces: list[Piece], make: Callable[[], Iterable[Any]], address: Any) -> None:
        try:
            for output in make():
                add_row(pieces, output, None)
        except Exception as error:
            pieces.append(with_location(error, self.node.label, self.node.input, address))


class ScanStep(StatefulStep):
    saved = ("input", "state")

    def __init__(self, node: Scan, context: Context) -> None:
        super().__init__(node, context)
        self.state = Stored(node.initial_state)

    def outputs(self, value: Any) -> Iterable[Any]:
        pair = copied(self.state.value), value  # A snapshot may hold the state that it edits.
        state, output = detached([_step(self.node.function, pair)], pair)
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


class Process(Node):
    name = "process"
    traits = Traits(runs_user_code=True)

    def __init__(self, source: Node, factory: Callable[[], Processor], signature: Nest) -> None:
        super().__init__(source)
        self.factory = arguments.function("make_processor", factory)
        self.signature = signature

    @property
    def label(self) -> str:
        return label(self.name, self.factory)

    def compute_spec(self) -> Nest:
        raise SpecError(f"the type of {self.label} is unknown: pass output_signature=")

    def open(self, context: Context) -> Step[Any]:
        return ProcessStep(self, context)


def as_element(value: Any, signature: Nest) -> Nest:
    """What a user's stateful code gave, in memory of its own: that code may reuse its arrays."""
    return copied(normalize(value)) if signature is None else conform(signature, value)


class ProcessStep(StatefulStep):
    saved = ("input", "flushed")
    flushed = False

    def __init__(self, node: Process, context: Context) -> None:
        super().__init__(node, context)
        self.processor = node.factory()

    def _elements(self, values: Iterable[Any] | None) -> Iterable[Any]:
        if isinstance(values, dict | bytes | str):
            raise TypeError("a processor returns or yields elements, not one bare element")
        for value in () if values is None else values:
            yield as_element(value, self.node.signature)

    def outputs(self, value: Any) -> Iterable[Any]:
        return self._elements(self.processor.process(fresh(value)))

    def read(self, limit: int) -> list[Piece]:
        pieces = super().read(limit)
        if not (pieces or self.flushed):
            self.flushed = True
            self.collect(pieces, lambda: self._elements(self.processor.flush()), None)
        return pieces

    def save(self) -> Snapshot:
        return {**super().save(), "state": UserState(self.node.label, self.processor.state_dict)}

    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        self.processor.load_state_dict(copy.deepcopy(value_of(state["state"])))
