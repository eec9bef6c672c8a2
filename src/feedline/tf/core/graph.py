"""The graph that ops enter themselves in while a function is traced."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from feedline.tf.core.value import Value, value_of_spec
from feedline.values.spec_types import TensorSpec


class Call(NamedTuple):
    """One use of an op. Its inputs and outputs are slots of the graph."""

    op: Any
    inputs: tuple[int, ...]
    attributes: Mapping[str, Any]
    outputs: tuple[int, ...]
    is_single: bool
    """Whether the kernel returns one value, and not a sequence."""


class _Current(threading.local):
    graph: "Graph | None" = None


_current = _Current()


def current_graph() -> "Graph | None":
    return _current.graph


@contextmanager
def recording(graph: "Graph | None") -> Iterator[None]:
    """Ops in the block enter themselves in this graph, or with None run at once."""
    outer, _current.graph = _current.graph, graph
    try:
        yield
    finally:
        _current.graph = outer


class Graph:
    def __init__(self) -> None:
        self.outer = current_graph()
        self.calls: list[Call] = []
        self.specs: list[Any] = []
        self.constants: dict[int, Any] = {}
        self.promised_shapes: dict[int, Any] = {}
        self.captures: dict[int, Value] = {}
        """By slot, the values of enclosing graphs that this one uses."""
        self.key: Value | None = None
        """The input that its random ops draw from."""
        self.seeded_key: Value | None = None
        """Where there is one, the input that ops with a seed of their own draw from."""
        self.is_branch = False
        """Whether it runs at most once each time that the outer graph does."""
        self.draws = 0
        self._slots: dict[int, tuple[int, Value]] = {}

    def new_value(self, spec: Any) -> Any:
        value = value_of_spec(spec)
        value.graph, value.slot = self, len(self.specs)
        self.specs.append(value.spec)
        return value

    def slot_of(self, value: Value) -> int:
        if value.graph is self:
            return value.slot
        if id(value) not in self._slots:
            slot = self.new_value(value.spec).slot
            self._slots[id(value)] = slot, value  # Holding it keeps its id its own.
            if value.data is not None:
                self.constants[slot] = value.data
            elif self._is_inside(value.graph):
                self.captures[slot] = value
            else:
                raise TypeError("a tensor from another traced function has no value here")
        return self._slots[id(value)][0]

    def _is_inside(self, graph: "Graph") -> bool:
        return self.outer is not None and (self.outer is graph or self.outer._is_inside(graph))

    def record(
        self, op: Any, inputs: Sequence[Value], attributes: Mapping[str, Any], specs: Any
    ) -> list[Any]:
        is_single = not isinstance(specs, tuple | list)
        slots = tuple(map(self.slot_of, inputs))
        outputs = list(map(self.new_value, [specs] if is_single else specs))
        self.calls.append(Call(op, slots, attributes, tuple(v.slot for v in outputs), is_single))
        return outputs

    def promise_shape(self, value: Value) -> None:
        if current_graph() is self:  # What one branch says need not hold in the other.
            self.promised_shapes[value.slot] = value.spec.shape

    def key_input(self, is_seeded: bool = False) -> Value:
        graph = self
        while graph.is_branch and graph.outer is not None:
            graph = graph.outer
        if is_seeded and graph.seeded_key is not None:
            return graph.seeded_key
        if self.key is None:
            self.key = self.new_value(TensorSpec((), np.uint64))
        return self.key
