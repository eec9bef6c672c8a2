"""`repeat`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.pipeline.chunk import Address, Chunk
from feedline.pipeline.context import Context
from feedline.pipeline.cursor import Cursor
from feedline.pipeline.failures import fatal
from feedline.pipeline.held import saved_number
from feedline.pipeline.stage import (
    ALL,
    INFINITE_CARDINALITY,
    UNKNOWN_CARDINALITY,
    Fetched,
    Indices,
    Positional,
    Stage,
    group_by_label,
    placed,
)
from feedline.pipeline.stages.indexed import Indexed

_EMPTY_PASSES_BY_CHANCE = 1000
"""More in a row mean that a random input has run dry, as a generator that is used up does."""


class Repeat(Positional):
    """Addresses name their pass only if the input is random, as otherwise all passes are alike."""

    name = "repeat"
    shown = ("count",)

    def __init__(self, source: Stage, count: int | None) -> None:
        super().__init__(source)
        self.count = count

    def in_pass(self, context: Context, number: int) -> Context:
        return context.in_pass(number, self.count) if self.seeds else context

    def open(self, context: Context) -> Cursor[Any]:
        if isinstance(self.input, Indexed) and self.input.length and not self.seeds:
            return CyclingCursor(self, context, self.input, self.input.length)
        return RepeatCursor(self, context)

    def cardinality(self, needed: int = 0) -> int:
        if self.count == 0:
            return 0
        each = self.input.cardinality(needed and (-(-needed // self.count) if self.count else 1))
        if each == UNKNOWN_CARDINALITY and self.count is None:
            return INFINITE_CARDINALITY  # As in tf.data, though the input might be empty.
        if each <= 0:
            return each
        return INFINITE_CARDINALITY if self.count is None else each * self.count

    def addresses_at(self, context: Context, indices: Indices) -> list[Address]:
        each = self.input.cardinality(ALL)
        passes, indices = np.divmod(indices, each if each > 0 else ALL)
        if not self.seeds:
            return self.input.addresses_at(context, indices)
        addresses: list[Address] = [None] * len(indices)
        for number in np.unique(passes).tolist():
            places = np.flatnonzero(passes == number)
            found = self.input.addresses_at(self.in_pass(context, number), indices[places])
            for place, address in zip(places.tolist(), found, strict=True):
                addresses[place] = (number, address)
        return addresses

    def fetch(self, context: Context, addresses: Sequence[Address]) -> Fetched:
        if not self.seeds:
            yield from self.input.fetch(context, addresses)
            return
        for number, (places, inner) in group_by_label(addresses).items():
            yield from placed(self.input.fetch(self.in_pass(context, number), inner), places)

    def locate(self, address: Address, row: int | None = None) -> str | None:
        return super().locate(address[1] if self.seeds and address else address, row)


class CyclingCursor(Cursor[Repeat]):
    """Repeats a source that is indexed by position, so that a chunk can span many passes."""

    saved = ("position",)
    position = 0

    def __init__(self, stage: Repeat, context: Context, source: Indexed, length: int) -> None:
        super().__init__(stage, context)
        self.source, self.length = source, length
        self.end = ALL if stage.count is None else stage.count * length

    def produce(self, limit: int) -> Chunk:
        start, self.position = self.position, min(self.position + limit, self.end)
        indices = [position % self.length for position in range(start, self.position)]
        return Chunk(self.source.values_at(self.context, indices) if indices else [], indices)


class RepeatCursor(Cursor[Repeat]):
    saved = ("input", "passes", "last_filled")
    passes = 0
    last_filled = -1
    """The latest pass that gave an element."""

    def __init__(self, stage: Repeat, context: Context) -> None:
        super().__init__(stage, context)
        self._open_pass()

    def _open_pass(self) -> None:
        self.input = self.stage.input.open(self.stage.in_pass(self.context, self.passes))
        self.pass_on_packing(self.input)

    def allow_packed(self) -> None:
        super().allow_packed()
        self.input.allow_packed()

    def produce(self, limit: int) -> Chunk:
        while self.passes != self.stage.count:
            chunk = self.input.read(limit)
            if chunk.values:
                self.last_filled = self.passes
                return chunk.labelled(self.passes) if self.stage.seeds else chunk
            if self._is_last_pass():
                self._refuse_empty_share()
                break
            self.input.close()
            self.passes += 1
            self._open_pass()
        return Chunk([], [])

    def _refuse_empty_share(self) -> None:
        if self.stage.count is not None or self.last_filled >= 0 or not self.run.by_share:
            return
        stages = self.stage.walk() if self.stage.is_portioned else []
        for portion in (stage.portion for stage in stages):
            if portion and portion.of != "steps":
                message = (
                    f"share {portion.number} of {portion.parts} is empty, so this rank would stop, "
                    "or leave the dataset out of a mixture, while the others repeat for ever: "
                    "call repeat on the whole dataset, and shard or distribute after it"
                )
                raise fatal(ValueError(message))

    def _is_last_pass(self) -> bool:
        if self.stage.count is not None:
            return self.passes + 1 == self.stage.count
        # As in tf.data, repeating nothing for ever ends.
        may_be_chance = self.stage.seeds and self.last_filled >= 0
        return self.passes - self.last_filled > (_EMPTY_PASSES_BY_CHANCE if may_be_chance else 0)

    def load(self, state: dict[str, Any]) -> None:
        self.passes = saved_number(state["passes"], self.stage.count or ALL)
        self._open_pass()
        super().load(state)
