"""Operators that pair each element with a label, such as its position."""

from collections.abc import Sequence
from itertools import repeat
from typing import SupportsIndex

import numpy as np

from feedline._native.shuffle import AddressList
from feedline.engine import arguments
from feedline.engine.block import Address, Block, Pending, zipped_addresses
from feedline.engine.context import Context
from feedline.engine.failures import is_bad_data
from feedline.engine.fetching import fetch
from feedline.engine.node import Fetched, Node, Parts
from feedline.engine.randomness import Seed, fold
from feedline.engine.running import UnaryStep
from feedline.engine.traits import PASSING
from feedline.engine.work import Outcomes, Worker, finish_parts, side_by_side
from feedline.values import columns
from feedline.values.columns import Column, Indices, as_indices
from feedline.values.nest import Nest
from feedline.values.spec_types import TensorSpec


class Labelling(Node, Worker):
    """Yields `(label, element)` at the address `(number, the element's address)`."""

    parallel_calls = None

    def labels(self, context: Context, numbers: Sequence[int]) -> Column:
        return np.array(numbers, np.int64)

    def compute_spec(self) -> Nest:
        return TensorSpec((), np.int64), self.input.spec

    def paired(self, context: Context, numbers: Sequence[int], block: Block) -> Block:
        labels = self.labels(context, numbers)
        labels = columns.rows(labels) if type(block.values) is list else labels
        return side_by_side(self, [Block(labels, block.addresses), block], block.addresses)

    def outcomes_within(
        self, context: Context, values: Column, as_objects: bool, inner: Sequence[Pending]
    ) -> Outcomes:
        parts, failures = finish_parts(context, values, as_objects, inner)
        return columns.together(*parts), failures

    def fetch(self, context: Context, addresses: Sequence[Address]) -> Fetched:
        for block in fetch(self.input, context, [inner for _, inner in addresses]):
            yield self.paired(context, [addresses[place][0] for place in block.addresses], block)

    def parts(self, addresses: Sequence[Address]) -> Parts:
        return [(self.input, [inner for _, inner in addresses])]

    def locate(self, address: Address, row: int | None = None) -> str | None:
        return self.input.locate(address[1], row)


class NumberingStep(UnaryStep["Numbering"]):
    saved = ("input", "position")
    position = 0

    def read(self, limit: int) -> Block:
        try:
            block = self.input.read(limit)
        except Exception as error:
            # An element that failed keeps its number, so that the others keep theirs.
            self.position += is_bad_data(error)
            raise
        positions = range(self.position, self.position + len(block))
        self.position = positions.stop
        addresses = zipped_addresses(
            AddressList.of_numbers(positions.start, positions.stop), block.addresses
        )
        return block and self.node.paired(self.context, positions, block).at(addresses)


class Numbering(Labelling):
    traits = PASSING._replace(addresses="own", one_to_one=True)
    step_class = NumberingStep

    def addresses_at(self, context: Context, indices: Indices) -> list[Address]:
        return list(zip(indices.tolist(), self.input.addresses_at(context, indices), strict=True))


class Enumerate(Numbering):
    name = "enumerate"
    shown = ("start",)

    def __init__(self, source: Node, start: int) -> None:
        super().__init__(source)
        self.start = arguments.integer("start", start)

    def labels(self, context: Context, numbers: Sequence[int]) -> Column:
        return as_indices(numbers) + self.start


class RandomKeys(Numbering):
    """The first half of `random_map`: labels each element with what its generator is made of."""

    name = "random_map"
    seed: Seed
    dividers: Sequence[Node] = ()
    """The nodes upstream that divide the data. Ranks count alike, but each draws its own."""

    def __init__(self, source: Node, seed: SupportsIndex | None) -> None:
        super().__init__(source, seed=Seed(self.name, seed, source.seeds))
        self.refresh()

    def refresh(self) -> None:
        self.dividers = [node for node in self.input.walk() if node.name in ("distribute", "shard")]

    def labels(self, context: Context, numbers: Sequence[int]) -> Column:
        return list(zip(self.keys(context, numbers), repeat(context.epoch(self.seed)), numbers))

    def keys(self, context: Context, numbers: Sequence[int]) -> list[int]:
        keys = list(map(fold, repeat(context.key(self.seed)), numbers))
        for place, divider in enumerate(self.dividers):
            # The first rank draws as an undivided pipeline does.
            if divider.portion and (rank := divider.portion.number):
                keys = [fold(fold(each, place), rank) for each in keys]
        return keys
