"""Calling a function once, on tensors that have types but no values, to learn what it does."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from feedline.tf.core import structures
from feedline.tf.core.conversion import as_value
from feedline.tf.core.graph import Graph, recording
from feedline.tf.core.program import Program
from feedline.tf.core.value import Composite, Value
from feedline.tf.errors import OperatorNotAllowedInGraphError


def as_values(structure: Any) -> Any:
    """The structure with tensors for its plain leaves. None stays None."""

    def convert(leaf: Any) -> Any:
        return leaf if leaf is None or isinstance(leaf, Composite) else as_value(leaf)

    return structures.mapped(convert, structure)


def values_in(structure: Any) -> list[Value]:
    """The values in a structure, and in its composites. Other leaves are passed over."""
    found: list[Value] = []
    for leaf in structures.leaves(structure):
        if isinstance(leaf, Value | Composite):
            found += leaf._parts() if isinstance(leaf, Composite) else [leaf]
    return found


def with_values(structure: Any, values: Iterable[Any]) -> Any:
    """The inverse of `values_in`."""
    remaining = iter(values)

    def replace(leaf: Any) -> Any:
        if isinstance(leaf, Composite):
            return leaf._with_parts([next(remaining) for _ in leaf._parts()])
        return next(remaining) if isinstance(leaf, Value) else leaf

    return structures.mapped(replace, structure)


class Trace(NamedTuple):
    program: Program
    """It takes the arguments, then the captures, then a key if it draws. It gives `values_in`
    of the result."""
    result: Any
    """What the function returned, for its structure and types."""
    captures: list[Value]
    """The traced values of enclosing functions that it uses."""
    draws: bool


def trace(function: Callable[..., Any], specs: Iterable[Any], run: Callable[..., Any]) -> Trace:
    """Records `run(function, values)`, with a value of each spec.

    `run` arranges the arguments, calls the function, and returns a structure of values. A function
    that branches or loops on a tensor is converted to control-flow ops, and called a second time.
    """
    specs = list(specs)
    try:
        return _record(function, specs, run)
    except OperatorNotAllowedInGraphError:
        from feedline.tf.autograph import converted

    return _record(converted(function), specs, run)


def _record(function: Callable[..., Any], specs: list[Any], run: Callable[..., Any]) -> Trace:
    graph = Graph()
    arguments = list(map(graph.new_value, specs))
    with recording(graph):
        result = run(function, list(arguments))
    outputs = list(map(graph.slot_of, values_in(result)))
    key = [] if graph.key is None else [graph.key.slot]
    program = Program(graph, [*[each.slot for each in arguments], *graph.captures, *key], outputs)
    return Trace(program, result, list(graph.captures.values()), bool(key))
