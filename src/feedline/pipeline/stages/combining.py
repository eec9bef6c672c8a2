"""`zip` and `concatenate`."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from feedline.errors import SpecError
from feedline.pipeline.chunk import Address, Chunk
from feedline.pipeline.context import Context
from feedline.pipeline.cursor import Cursor
from feedline.pipeline.failures import is_bad_data
from feedline.pipeline.handle import stage_of
from feedline.pipeline.held import saved_number
from feedline.pipeline.stage import (
    ALL,
    INFINITE_CARDINALITY,
    UNKNOWN_CARDINALITY,
    Fetched,
    Indices,
    Stage,
    group_by_label,
    placed,
)
from feedline.values import nest
from feedline.values.nest import Nest
from feedline.values.specs import merge_specs


class Zip(Stage):
    name = "zip"
    ignores_values = True

    def __init__(self, datasets: Nest) -> None:
        stages = [stage_of(leaf, "each input of zip") for leaf in nest.flatten(datasets)]
        if not stages:
            raise ValueError("zip needs at least one dataset")
        super().__init__(*stages)
        self.layout = nest.pack_sequence_as(datasets, range(len(stages)))
        self.is_flat = type(self.layout) is tuple and self.layout == tuple(range(len(stages)))

    def describe(self) -> str:
        return f"{self.name}({[path for path, _ in nest.flatten_with_paths(self.layout)]})"

    def arrange(self, columns: Sequence[list[Any]]) -> list[Any]:
        rows = zip(*columns, strict=False)
        if self.is_flat:
            return list(rows)
        return [nest.map_structure(row.__getitem__, self.layout) for row in rows]

    def compute_spec(self) -> Nest:
        return self.arrange([[stage.spec] for stage in self.inputs])[0]

    def open(self, context: Context) -> Cursor[Any]:
        return ZipCursor(self, context)

    def cardinality(self, needed: int = 0) -> int:
        counts = [stage.cardinality() for stage in self.inputs]
        # Files are counted no further than the shortest known input lets them be read.
        if needed := min([needed, *(count for count in counts if count >= 0)]):
            counts = [stage.cardinality(needed) for stage in self.inputs]
        elif 0 in counts:
            return 0
        finite = [count for count in counts if count != INFINITE_CARDINALITY]
        return min(finite, default=INFINITE_CARDINALITY)

    def addresses_at(self, context: Context, indices: Indices) -> list[Address]:
        return list(zip(*[s.addresses_at(context, indices) for s in self.inputs], strict=True))

    def fetch(self, context: Context, addresses: Sequence[Address]) -> Fetched:
        parts = zip(self.inputs, zip(*addresses, strict=True), strict=False)
        yield range(len(addresses)), self.arrange([s.fetch_all(context, at) for s, at in parts])

    def locate(self, address: Address, row: int | None = None) -> str | None:
        places = [
            stage.locate(at, row) for stage, at in zip(self.inputs, address or (), strict=False)
        ]
        return " and ".join(filter(None, places)) or None


class BranchesCursor(Cursor[Any]):
    saved: ClassVar[tuple[str, ...]] = ("inputs",)

    def __init__(self, stage: Stage, context: Context) -> None:
        super().__init__(stage, context)
        self.inputs = [source.open(context) for source in stage.inputs]

    def saved_inputs(self, numbers: Any) -> tuple[int, ...]:
        return tuple(saved_number(number, len(self.inputs) - 1) for number in numbers)


class ZipCursor(BranchesCursor):
    saved = ("inputs", "owed")
    owed: tuple[int, ...] = ()
    """Inputs that must still drop the partner of an element that failed."""

    def produce(self, limit: int) -> Chunk:
        self._drop_owed()
        chunks: list[Chunk] = []
        for number, source in enumerate(self.inputs):
            try:
                chunks.append(source.read(len(chunks[-1].values) if chunks else limit))
            except Exception as error:
                self._give_back(chunks, 0)
                if is_bad_data(error):
                    self.owed = tuple(n for n in range(len(self.inputs)) if n != number)
                raise
            if not chunks[-1].values:
                break
        count = len(chunks[-1].values)
        self._give_back(chunks, count)
        if not count:
            return Chunk([], [])
        addresses = zip(*[chunk.addresses for chunk in chunks], strict=False)
        values = self.stage.arrange([chunk.values for chunk in chunks])
        return Chunk(values, [None if None in address else address for address in addresses])

    def _give_back(self, chunks: list[Chunk], used: int) -> None:
        for source, chunk in zip(self.inputs, chunks, strict=False):
            if len(chunk.values) > used:
                source.unread([chunk[used:]])

    def _drop_owed(self) -> None:
        while self.owed:
            try:
                self.inputs[self.owed[0]].read(1)
            except Exception as error:
                if not is_bad_data(error):
                    raise
            self.owed = self.owed[1:]

    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        self.owed = self.saved_inputs(self.owed)


class Branches(Stage):
    """Yields elements of several inputs of one type, at the address `(input, its address)`."""

    @property
    def branches(self) -> tuple[Stage, ...]:
        return self.inputs

    def compute_spec(self) -> Nest:
        spec = self.branches[0].spec
        for number, branch in enumerate(self.branches[1:], 1):
            other = branch.spec
            try:
                spec = merge_specs(spec, other)
            except SpecError as error:
                raise SpecError(
                    f"dataset {number} of {self.name} is unlike those before it: {error}"
                ) from None
        return spec

    def fetch(self, context: Context, addresses: Sequence[Address]) -> Fetched:
        for number, (places, inner) in group_by_label(addresses).items():
            yield from placed(self.inputs[number].fetch(context, inner), places)

    def locate(self, address: Address, row: int | None = None) -> str | None:
        if address is None:
            return None
        branch: Stage = self.inputs[address[0]]
        return branch.locate(address[1], row)


def total_cardinality(counts: list[int]) -> int:
    if INFINITE_CARDINALITY in counts:
        return INFINITE_CARDINALITY
    return UNKNOWN_CARDINALITY if UNKNOWN_CARDINALITY in counts else sum(counts)


class Concatenate(Branches):
    name = "concatenate"
    ignores_values = True

    def __init__(self, first: Stage, second: Stage) -> None:
        # One flat stage, so that a chain of a thousand is not a thousand calls deep.
        super().__init__(*(first.inputs if isinstance(first, Concatenate) else [first]), second)

    def describe(self) -> str:
        return f"{self.name}(datasets={len(self.inputs)})"

    def open(self, context: Context) -> Cursor[Any]:
        return ConcatenateCursor(self, context)

    def cardinality(self, needed: int = 0) -> int:
        counts, total = [], 0
        for stage in self.inputs:
            counts.append(stage.cardinality(needed))
            total += max(counts[-1], 0)
            if needed and total >= needed:
                break  # Later files will not be read, so a fault in them is not to be raised.
        return total_cardinality(counts)

    def addresses_at(self, context: Context, indices: Indices) -> list[Address]:
        addresses: list[Address] = [None] * len(indices)
        start = 0
        for number, stage in enumerate(self.inputs):
            count = stage.cardinality(ALL)
            stop = start + count if count >= 0 else ALL
            places = np.flatnonzero((indices >= start) & (indices < stop))
            found = stage.addresses_at(context, indices[places] - start) if len(places) else []
            for place, address in zip(places.tolist(), found, strict=True):
                addresses[place] = (number, address)
            if count < 0:
                break
            start = stop
        return addresses


class ConcatenateCursor(BranchesCursor):
    saved = ("inputs", "current")
    current = 0

    def produce(self, limit: int) -> Chunk:
        while self.current < len(self.inputs):
            chunk = self.inputs[self.current].read(limit)
            if chunk.values:
                return chunk.labelled(self.current)
            self.current += 1
        return Chunk([], [])
