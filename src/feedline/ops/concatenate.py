"""`concatenate`, and what operators of several inputs share."""

from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any, ClassVar

import numpy as np

from feedline.engine.block import END, Address, Block
from feedline.engine.context import Context
from feedline.engine.fetching import fetch, fetch_by_label, group_by_label
from feedline.engine.node import (
    ALL,
    INFINITE_CARDINALITY,
    UNKNOWN_CARDINALITY,
    Fetched,
    Node,
    Parts,
    place_of,
)
from feedline.engine.running import open_node
from feedline.engine.saved_rows import saved_number
from feedline.engine.step import Step
from feedline.engine.traits import PASSING
from feedline.errors import SpecError
from feedline.values.columns import Indices
from feedline.values.nest import Nest
from feedline.values.specs import merge_specs


class BranchesStep(Step[Any]):
    saved: ClassVar[tuple[str, ...]] = ("inputs",)

    def __init__(self, node: Node, context: Context) -> None:
        super().__init__(node, context)
        # An input after the branches guides the choice among them, and is read as values.
        count = len(getattr(node, "branches", node.inputs))
        self.inputs = [open_node(source, context) for source in node.inputs[:count]]
        self.inputs += [open_node(source, context.asking()) for source in node.inputs[count:]]

    def saved_inputs(self, numbers: Any) -> tuple[int, ...]:
        return tuple(saved_number(number, len(self.inputs) - 1) for number in numbers)


class Branches(Node):
    """Yields elements of several inputs of one type, at the address `(input, its address)`."""

    traits = PASSING._replace(addresses="own", merges=True)

    @property
    def branches(self) -> tuple[Node, ...]:
        return self.inputs

    def compute_spec(self) -> Nest:
        spec = self.branches[0].spec
        for number, branch in enumerate(self.branches[1:], 1):
            other = branch.spec
            try:
                spec = merge_specs(spec, other)
            except SpecError as error:
                message = f"dataset {number} of {self.name} is unlike those before it: {error}"
                raise SpecError(message) from None
        return spec

    def fetch(self, context: Context, addresses: Sequence[Address]) -> Fetched:
        return fetch_by_label(addresses, lambda at, inner: fetch(self.inputs[at], context, inner))

    def parts(self, addresses: Sequence[Address]) -> Parts:
        return [(self.inputs[at], inner) for at, (_, inner) in group_by_label(addresses).items()]

    def locate(self, address: Address, row: int | None = None) -> str | None:
        return place_of(self.inputs[address[0]], address[1], row)


def total_cardinality(counts: list[int]) -> int:
    if INFINITE_CARDINALITY in counts:
        return INFINITE_CARDINALITY
    return UNKNOWN_CARDINALITY if UNKNOWN_CARDINALITY in counts else sum(counts)


def labelled_addresses(
    labels: Indices, addresses_of: Callable[..., list[Address]]
) -> list[Address]:
    """Each `(label, address)`, from `addresses_of(label, the places that have it)`."""
    addresses: list[Address] = [None] * len(labels)
    for label in np.unique(labels).tolist():
        places = np.flatnonzero(labels == label)
        for place, address in zip(places.tolist(), addresses_of(label, places), strict=True):
            addresses[place] = label, address
    return addresses


class ConcatenateStep(BranchesStep):
    saved = ("inputs", "current")
    current = 0

    def read(self, limit: int) -> Block:
        while self.current < len(self.inputs):
            if block := self.inputs[self.current].read(limit):
                return block.labelled(self.current)
            self.current += 1
        return END


class Concatenate(Branches):
    name = "concatenate"
    traits = Branches.traits._replace(keeps_order=True)
    step_class = ConcatenateStep

    def __init__(self, first: Node, second: Node) -> None:
        # One flat node, so that a chain of a thousand is not a thousand calls deep.
        super().__init__(*(first.inputs if first.name == self.name else [first]), second)

    def describe(self) -> str:
        return self.of_count(len(self.inputs))

    @classmethod
    def of_count(cls, datasets: int) -> str:
        return f"{cls.name}(datasets={datasets})"

    def cardinality(self, needed: int = 0) -> int:
        counts, total = [], 0
        for node in self.inputs:
            counts.append(node.cardinality(needed))
            total += max(counts[-1], 0)
            if needed and total >= needed:
                break  # Later files will not be read, so a fault in them is not to be raised.
        return total_cardinality(counts)

    def addresses_at(self, context: Context, indices: Indices) -> list[Address]:
        counts = takewhile((0).__le__, (node.cardinality(ALL) for node in self.inputs))
        starts = np.cumsum([0, *counts])
        return labelled_addresses(
            starts.searchsorted(indices, side="right") - 1,
            lambda at, places: self.inputs[at].addresses_at(context, indices[places] - starts[at]),
        )
