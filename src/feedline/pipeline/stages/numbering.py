"""Stages that pair each element with something derived from its position."""

from collections.abc import Sequence
from typing import Any, SupportsIndex

import numpy as np

from feedline.pipeline import arguments
from feedline.pipeline.chunk import Address, Chunk
from feedline.pipeline.context import Context
from feedline.pipeline.cursor import Cursor
from feedline.pipeline.failures import is_bad_data
from feedline.pipeline.randomness import Seed, fold
from feedline.pipeline.stage import Fetched, Indices, Stage, Unary, UnaryCursor
from feedline.values.nest import Nest
from feedline.values.specs import TensorSpec


class Numbering(Unary):
    """Yields `(label, element)` at the address `(position, the element's address)`."""

    ignores_values = True

    def labels(self, context: Context, positions: Sequence[int]) -> list[Any]:
        raise NotImplementedError

    def open(self, context: Context) -> Cursor[Any]:
        return NumberingCursor(self, context)

    def cardinality(self, needed: int = 0) -> int:
        return self.input.cardinality(needed)

    def addresses_at(self, context: Context, indices: Indices) -> list[Address]:
        return list(zip(indices.tolist(), self.input.addresses_at(context, indices), strict=True))

    def fetch(self, context: Context, addresses: Sequence[Address]) -> Fetched:
        for places, values in self.input.fetch(context, [inner for _, inner in addresses]):
            labels = self.labels(context, [addresses[place][0] for place in places])
            yield places, list(zip(labels, values, strict=True))

    def locate(self, address: Address, row: int | None = None) -> str | None:
        return None if address is None else self.input.locate(address[1], row)


class NumberingCursor(UnaryCursor[Numbering]):
    saved = ("input", "position")
    position = 0

    def produce(self, limit: int) -> Chunk:
        try:
            chunk = self.input.read(limit)
        except Exception as error:
            # An element that failed keeps its number, so that the others keep theirs.
            self.position += is_bad_data(error)
            raise
        positions = range(self.position, self.position + len(chunk.values))
        self.position = positions.stop
        labels = self.stage.labels(self.context, positions)
        chunk.values = list(zip(labels, chunk.values, strict=True))
        return chunk.labelled_each(positions)


class Enumerate(Numbering):
    name = "enumerate"
    shown = ("start",)

    def __init__(self, source: Stage, start: int) -> None:
        super().__init__(source)
        self.start = arguments.integer("start", start)

    def labels(self, context: Context, positions: Sequence[int]) -> list[Any]:
        return [np.int64(self.start + position) for position in positions]

    def compute_spec(self) -> Nest:
        return TensorSpec((), np.int64), self.input.spec


class RandomKeys(Numbering):
    """The first half of `random_map`: labels each element with what its generator is made of."""

    name = "random_map"
    seed: Seed

    def __init__(self, source: Stage, seed: SupportsIndex | None) -> None:
        super().__init__(source, seed=Seed(self.name, seed, source.seeds))

    def labels(self, context: Context, positions: Sequence[int]) -> list[Any]:
        key, epoch = context.key(self.seed), context.epoch(self.seed)
        return [(fold(key, position), epoch, position) for position in positions]
