"""What branches and loops share: tracing a function inside another, and joining types."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from feedline.tf.control.tensor_array import TensorArray
from feedline.tf.core import dtypes, keys, structures, tracing
from feedline.tf.core.blocks import BatchRule, Kernel, Shared, as_column, as_stacked
from feedline.tf.core.conversion import DTypeError, as_value, convert_to_tensor
from feedline.tf.core.graph import current_graph
from feedline.tf.core.op import Op
from feedline.tf.core.program import Program
from feedline.tf.core.shapes import common, size_of
from feedline.tf.core.value import Composite, Value, value_of_spec
from feedline.tf.math.operators import not_equal
from feedline.values import columns, nest
from feedline.values.arrays import Array
from feedline.values.spec_types import DatasetSpec


class Body:
    """A traced function whose outputs are still to be chosen from its `result`."""

    def __init__(self, function: Any, specs: Iterable[Any], run: Callable[..., Any]) -> None:
        def record(function: Any, values: list[Value]) -> None:
            self._graph: Any = current_graph()
            self._arguments = [each.slot for each in values]
            self.result = run(function, values)

        tracing.trace(function, specs, record)
        self.draws = self._graph.key is not None

    def compiled(self, outputs: Any) -> tuple[Program, list[Value]]:
        """Its program, and what that takes after the arguments: captures, then any key."""
        graph = self._graph
        slots = list(map(graph.slot_of, tracing.values_in(outputs)))
        inputs, extras = [*self._arguments, *graph.captures], list(graph.captures.values())
        if self.draws:
            inputs.append(graph.key.slot)
            extras.append(keys.new_key())
        return Program(graph, inputs, slots), extras


def nesting_op(name: str, kernel: Kernel, batch: BatchRule) -> Callable[..., Any]:
    """An op that runs `programs`, and gives results of `specs`. It has their effects."""

    def specs_of(*_: Any, specs: Any, **__: Any) -> Any:
        return specs

    pure = Op(name, kernel, spec=specs_of, batch=batch)
    impure = Op(f"{name} with effects", kernel, spec=specs_of, effect="outside")

    def call(*inputs: Value, programs: Sequence[Program], specs: Any, **attributes: Any) -> Any:
        op = impure if any(each.has_effects for each in programs) else pure
        return op(*inputs, programs=tuple(programs), specs=tuple(specs), **attributes)

    return call


def is_traced(value: Any) -> bool:
    return isinstance(value, Value) and value.data is None


def as_predicate(value: Any) -> Any:
    """A bool tensor of one value."""
    tensor = convert_to_tensor(value)
    if size_of(tensor.spec.shape) not in (None, 1):
        raise ValueError(f"a condition must be one value, but has the shape {tensor.shape}")
    if tensor.dtype is dtypes.bool:
        return tensor
    return not_equal(tensor, b"" if tensor.dtype is dtypes.string else 0)


def one_per_row(column: Any, count: int) -> Array:
    """The values of a condition or a count, as a vector."""
    whole = as_stacked(column, count)
    if whole is None or whole.size != count:
        raise ValueError("a condition must be one value")
    return whole.reshape(count)


def layout(structure: Any) -> Any:
    """Equal for structures whose leaves correspond. Lists and tuples count as the same."""
    if not structures.is_nested(structure):
        return None
    return {key: layout(child) for key, child in structures.entries(structure)}


def outline(structure: Any) -> Any:
    return structures.mapped(lambda leaf: leaf if leaf is None else "tensor", structure)


def joined_spec(first: Any, second: Any, role: str) -> Any:
    """The type of a value that has either."""
    if first == second:
        return first
    if type(first) is type(second) is DatasetSpec:
        pair = first.element_spec, second.element_spec
        return DatasetSpec(nest.map_structure(lambda a, b: joined_spec(a, b, role), *pair))
    if type(first) is not type(second) or first.arguments()[1:] != second.arguments()[1:]:
        raise DTypeError(f"{role} must have one type, but may be {first!r} or {second!r}")
    return first.with_shape(common(first.shape, second.shape))


def _alike(leaves: Sequence[Any], role: str) -> list[Any]:
    """As values or composites. Plain numbers take the type of a tensor among them."""
    if len({(leaf is None, isinstance(leaf, Composite)) for leaf in leaves}) > 1:
        kinds = " or ".join(dict.fromkeys(type(leaf).__name__ for leaf in leaves))
        raise DTypeError(f"{role} must have one type, but may be {kinds}")
    if leaves[0] is None or isinstance(leaves[0], Composite):
        return list(leaves)
    hint = next((leaf.dtype for leaf in leaves if isinstance(leaf, Value)), None)
    return [as_value(leaf, dtype_hint=hint) for leaf in leaves]


def _either(leaves: Sequence[Any], role: str) -> Any:
    """A leaf without a value, of the type that covers all of these."""
    parts = []
    for first, *others in zip(*map(tracing.values_in, leaves), strict=True):
        spec = first.spec
        for other in others:
            spec = joined_spec(spec, other.spec, role)
        parts.append(value_of_spec(spec))
    model = leaves[0]
    for other in leaves[1:] if isinstance(model, TensorArray) else ():
        model = model._either(other)
    return tracing.with_values(model, parts)


def joined(results: Sequence[Any], role: str) -> tuple[Any, list[list[Any]]]:
    """A structure of the types that cover all the results, and the leaves of each as values."""
    for other in results[1:]:
        if layout(other) != layout(results[0]):
            raise DTypeError(
                f"{role} must have one structure, but may be {outline(results[0])} or "
                f"{outline(other)}"
            )
    places = [_alike(each, role) for each in zip(*map(structures.leaves, results), strict=True)]
    types = iter([_either(leaves, role) for leaves in places])
    model = structures.mapped(lambda _: next(types), results[0])
    return model, [[leaves[number] for leaves in places] for number in range(len(results))]


def next_state(state: Any, result: Any) -> Any:
    """What a step of an eager loop returned, as tensors in the structure of its state."""
    leaves = iter(joined([state, result], "a loop's variables")[1][1])
    return structures.mapped(lambda _: next(leaves), state)


def specs_in(structure: Any) -> list[Any]:
    return [value.spec for value in tracing.values_in(structure)]


def settled(
    function: Any, state: Any, more: Sequence[Any], run: Callable[..., Any]
) -> tuple[Body, Any, list[Any]]:
    """Traces a loop's step with ever wider shapes, until what it gives fits what it takes.

    `run(function, state, values)` gets a value for each of `more`, and gives the next state.
    Returns the step, a structure of the state's types, and the leaves of the next state.
    """
    while True:
        specs = specs_in(state)

        def step(function: Any, values: list[Any], state: Any = state) -> Any:
            return run(
                function, tracing.with_values(state, values[len(more) :]), values[: len(more)]
            )

        body = Body(function, [*more, *specs], step)
        state, (_, outputs) = joined([state, body.result], "a loop's variables")
        if specs_in(state) == specs:
            return body, state, outputs


def in_order(pieces: Sequence[tuple[Array, Sequence[Any]]]) -> list[Any]:
    """The columns of a block, from those of some of its rows and the places of these."""
    if len(pieces) == 1:
        return list(pieces[0][1])
    order = np.argsort(np.concatenate([places for places, _ in pieces]), kind="stable")
    whole = []
    for parts in zip(*[results for _, results in pieces], strict=True):
        if all(type(part) is Shared and part.data is parts[0].data for part in parts):
            whole.append(parts[0])
            continue
        sized = zip(parts, pieces, strict=True)
        together = columns.concat([as_column(part, len(places)) for part, (places, _) in sized])
        whole.append(columns.take(together, order))
    return whole


def for_step(extras: Sequence[Any], draws: bool, step: int) -> Sequence[Any]:
    """A body's extra inputs, for one row or a block, with a key that is this step's own."""
    if not draws:
        return extras
    key = extras[-1]
    if type(key) is Shared:
        return [*extras[:-1], Shared(keys.folded(key.data, step))]
    return [*extras[:-1], keys.folded(key, step)]
