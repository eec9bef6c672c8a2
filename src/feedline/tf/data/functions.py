"""A function of a dataset's elements, traced once."""

import copy
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from feedline._native.records import PackedRecords
from feedline.backports import Self
from feedline.engine import arguments
from feedline.tf.core import tracing
from feedline.tf.core.blocks import Shared, as_column
from feedline.tf.core.value import Value
from feedline.tf.data import elements
from feedline.values import columns, nest
from feedline.values.columns import Column
from feedline.values.elements import root_of
from feedline.values.nest import Nest
from feedline.values.specs import merge_specs

_MOST_WIDENINGS = 16


class ElementFunction:
    """The engine calls it as it would a user's function, or gives it blocks.

    If it draws random numbers, its elements must come as `(key, element)`.
    """

    state_spec: Nest = None
    """For a function that also takes and gives a state: a type that covers all the states."""

    def __init__(
        self, function: Any, spec: Nest, finish: Callable[[Any], Any] = lambda result: result
    ) -> None:
        """`finish` checks what the function returned, and makes a nest of it."""
        function = arguments.function("the function", function)
        target = getattr(function, "func", function)
        self.__name__ = getattr(target, "__name__", type(target).__name__)

        def run(function: Any, values: list[Value]) -> Nest:
            element = nest.pack_sequence_as(spec, map(elements.as_argument, values))
            result = function(*element) if type(element) is tuple else function(element)
            return elements.as_element(finish(tuple(result) if type(result) is list else result))

        trace = tracing.trace(function, nest.flatten(spec), run)
        self.program, self.draws = trace.program, trace.draws
        self.result_spec = elements.specs_of(trace.result)
        self.captured: list[Any] = trace.captures
        """Values of an enclosing function, and once it runs their data."""
        self.unpacks = type(spec) is tuple or self.draws
        used = zip(elements.paths_of(spec), self.program.used_inputs, strict=False)
        self.paths = [(1,) * self.draws + path if is_used else None for path, is_used in used]
        places = iter(range(len(self.program.outputs)))
        leaves = [-1 if leaf is None else next(places) for leaf in nest.flatten(trace.result)]
        self.layout = nest.pack_sequence_as(trace.result, leaves)
        """The result, with the number of an output for each leaf. The last output is None."""

    def with_captured(self, captured: Sequence[Any]) -> Self:
        bound = copy.copy(self)
        bound.captured = list(captured)
        return bound

    def __call__(self, *args: Any) -> Nest:
        return self.on_element(args if self.unpacks else args[0])

    def on_element(self, element: Nest) -> Nest:
        inputs = [None if path is None else elements.leaf_at(element, path) for path in self.paths]
        key = [np.asarray(element[0])] if self.draws else []
        outputs = self.program.run([*inputs, *self.captured, *key])
        return elements.arranged(self.layout, [*_unaliased(outputs), None])

    def on_block(self, values: Column) -> Column:
        count, opened = len(values), dict[Any, Any]()
        paths = [*self.paths, *[(0,)] * self.draws]
        inputs = [None if p is None else elements.column_at(values, p, opened) for p in paths]
        inputs[len(self.paths) : len(self.paths)] = map(Shared, self.captured)
        outputs = [as_column(each, count) for each in self.program.run_block(count, inputs)]
        outputs = [each.to_list() if type(each) is PackedRecords else each for each in outputs]
        return columns.arranged(self.layout, [*_unaliased(outputs), [None] * count], count)

    def takes_packed(self) -> bool:
        """Whether its element is a batch of records that only parsers look at."""
        program = self.program
        if self.paths != [()] or program.inputs[0] in program.outputs:
            return False
        return all(
            call.op.takes_packed for call in program.calls if program.inputs[0] in call.inputs
        )

    def ops_by_row(self) -> list[str]:
        """The ops that keep it from running wholly by block."""
        calls = list(self.program.all_calls())
        outside = [call for call in calls if call.op.effect == "outside"]
        found = outside or [call for call in calls if not call.op.batch]
        return list(dict.fromkeys(call.op.name for call in found))


def _unaliased(outputs: list[Any]) -> list[Any]:
    """Outputs that share memory become read-only, so that the engine copies them."""
    if len(outputs) < 2:
        return outputs
    arrays = [each[0] if type(each) is list else each for each in outputs]
    roots = [id(root_of(each)) if type(each) is np.ndarray else None for each in arrays]
    if len(set(roots) - {None}) == len(roots) - roots.count(None):
        return outputs
    sharing: dict[int | None, list[int]] = {}
    for place, root in enumerate(roots):
        sharing.setdefault(root, []).append(place)
    sharing.pop(None, None)
    for places in sharing.values():
        # A parser's columns are parts of one array, and do not overlap.
        places.sort(key=lambda place: arrays[place].__array_interface__["data"][0])
        if any(np.may_share_memory(arrays[a], arrays[b]) for a, b in pairwise(places)):
            for place in places:
                outputs[place] = _read_only(outputs[place])
    return outputs


def _read_only(output: Any) -> Any:
    if type(output) is list:
        return list(map(_read_only, output))
    view = output.view()
    view.setflags(write=False)
    return view


def with_state(
    function: Any, state: Nest, spec: Nest, next_state: Callable[[Nest], Nest]
) -> ElementFunction:
    """Traces `function(state, element)`, again whenever the state it gives has a wider shape."""
    for _ in range(_MOST_WIDENINGS):
        traced = ElementFunction(function, (state, spec))
        try:
            widened = merge_specs(state, next_state(traced.result_spec))
        except TypeError as error:
            raise TypeError(f"the new state must have the initial state's type: {error}") from None
        if widened == state:
            traced.state_spec = state
            return traced
        state = widened
    raise TypeError(f"the type of the state of {traced.__name__} keeps changing")
