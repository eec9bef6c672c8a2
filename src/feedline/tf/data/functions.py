"""A function of a dataset's elements, traced once."""

import copy
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from feedline._native.records import PackedRecords
from feedline.backports import Self
from feedline.engine import arguments
from feedline.tf.core import keys, tracing
from feedline.tf.core.blocks import Shared, as_column
from feedline.tf.core.graph import current_graph
from feedline.tf.core.value import Value
from feedline.tf.data import elements
from feedline.values import columns, nest
from feedline.values.columns import Column, Columns, RaggedColumn
from feedline.values.elements import root_of, shared
from feedline.values.nest import Nest
from feedline.values.ragged import RaggedTensor
from feedline.values.sparse import SparseTensor
from feedline.values.spec_types import TensorSpec
from feedline.values.specs import merge_specs

KEY = TensorSpec((), np.uint64)
_MOST_WIDENINGS = 16


class ElementFunction:
    """The engine calls it as it would a user's function, or gives it blocks.

    If it draws random numbers, its elements must come as `(key, element)`. If it `has_seeds`, the
    key is a pair, whose second part is for the ops that have a seed of their own.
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
        is_nested = current_graph() is not None
        # A nested stage is built for each element, and draws from what holds it.
        self.seed = None if is_nested else keys.global_seed()

        def run(function: Any, values: list[Value]) -> Nest:
            seeded_key = values.pop()
            current_graph().seeded_key = None if is_nested else seeded_key  # type: ignore[union-attr]
            element = nest.pack_sequence_as(spec, map(elements.as_argument, values))
            result = function(*element) if type(element) is tuple else function(element)
            return elements.as_element(finish(tuple(result) if type(result) is list else result))

        trace = tracing.trace(function, [*map(_of_argument, nest.flatten(spec)), KEY], run)
        paths = elements.paths_of(spec)
        self.program, self.has_seeds = trace.program, trace.program.used_inputs[len(paths)]
        self.draws = trace.draws or self.has_seeds
        if self.seed is None and not (is_nested or trace.draws):
            self.seed = 0  # Its ops have their own, so all ranks agree.
        self.key_paths = [(0, 0) if self.has_seeds else (0,)] * trace.draws
        self.result_spec = elements.specs_of(trace.result)
        shapes = [getattr(leaf, "shape", None) for leaf in nest.flatten(self.result_spec)]
        is_fixed = not self.ops_by_row() and all(s is not None and None not in s for s in shapes)
        self.result_bytes = max(self.program.row_bytes, 1) * len(shapes) if is_fixed else None
        """At most about this many for a row, if it runs by block and its shapes are fixed."""
        self.captured: list[Any] = trace.captures
        """Values of an enclosing function, and once it runs their data."""
        self.unpacks = type(spec) is tuple or self.draws
        used = zip(paths, self.program.used_inputs, strict=False)
        self.paths = [(1,) * self.draws + path if is_used else None for path, is_used in used]
        self.paths.append((0, 1) if self.has_seeds else None)
        places = iter(range(len(self.program.outputs)))
        leaves = [-1 if leaf is None else next(places) for leaf in nest.flatten(trace.result)]
        self.layout = nest.pack_sequence_as(trace.result, leaves)
        """The result, with the number of an output for each leaf. The last output is None."""

    def with_captured(self, captured: Sequence[Any]) -> Self:
        bound = copy.copy(self)
        bound.captured = list(map(shared, captured))  # Any element may hold them.
        return bound

    def __call__(self, *args: Any) -> Nest:
        return self.on_element(args if self.unpacks else args[0])

    def on_element(self, element: Nest) -> Nest:
        inputs = [None if path is None else elements.leaf_at(element, path) for path in self.paths]
        key = [elements.leaf_at(element, path) for path in self.key_paths]
        outputs = self.program.run([*inputs, *self.captured, *key])
        return elements.arranged(self.layout, [*_unaliased(outputs, shared), None])

    def on_block(self, values: Column) -> Column:
        count, opened = len(values), dict[Any, Any]()
        paths = [*self.paths, *self.key_paths]
        inputs = [None if p is None else elements.column_at(values, p, opened) for p in paths]
        inputs[len(self.paths) : len(self.paths)] = map(Shared, self.captured)
        outputs = [as_column(each, count) for each in self.program.run_block(count, inputs)]
        outputs = [each.to_list() if type(each) is PackedRecords else each for each in outputs]
        outputs = _unaliased(outputs, columns.read_only)
        return columns.arranged(self.layout, [*outputs, [None] * count], count)

    def scalars_of(self, values: Column) -> list[int] | None:
        """Its integer or truth value for each row, or None if they must be tried one by one."""
        if self.program.has_effects or len(values) < 2:
            return None
        try:
            found = self.on_block(values)
        except Exception:  # One by one, the error is that of its own row.
            return None
        found = columns.from_rows(found)
        is_integers = type(found) is np.ndarray and found.ndim == 1 and found.dtype.kind in "biu"
        return found.tolist() if is_integers else None

    def takes_packed(self) -> bool:
        """Whether its element is a batch of records that only parsers look at."""
        program = self.program
        if self.paths != [(), None] or program.inputs[0] in program.outputs:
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


def _of_argument(spec: Any) -> Any:
    """To a function, the row of a ragged tensor is a dense one like any other."""
    return spec.with_shape(spec.shape) if getattr(spec, "is_ragged_row", False) else spec


def _arrays_in(output: Any) -> list[Any]:
    """Of a value or a column. The first row of a list stands for all."""
    kind = type(output)
    if kind is np.ndarray:
        return [output]
    if kind is list:
        return _arrays_in(output[0])
    if kind is RaggedTensor:
        return [output.row_splits, *_arrays_in(output.values)]
    if kind is SparseTensor:
        return [output.indices, output.values, output.dense_shape]
    if kind is Columns:
        return [array for part in output.parts for array in _arrays_in(part)]
    return [output.values] if kind is RaggedColumn else []


def _unaliased(outputs: list[Any], protect: Callable[[Any], Any]) -> list[Any]:
    """Outputs that share memory become read-only, so that the engine copies them."""
    if len(outputs) < 2:
        return outputs
    sharing: dict[int, list[tuple[Any, int]]] = {}
    for place, output in enumerate(outputs):
        for array in _arrays_in(output):
            sharing.setdefault(id(root_of(array)), []).append((array, place))
    for group in sharing.values():
        if len(group) < 2:
            continue
        # A parser's columns are parts of one array, and do not overlap.
        group.sort(key=lambda pair: pair[0].__array_interface__["data"][0])
        if any(np.may_share_memory(a, b) for (a, _), (b, _) in pairwise(group)):
            for _, place in group:
                outputs[place] = protect(outputs[place])
    return outputs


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
