"""Stages that keep elements by position: `take`, `skip` and `shard`, and the check of a count."""

from typing import Any

from feedline.errors import DataLossError
from feedline.pipeline import arguments
from feedline.pipeline.chunk import Address, Chunk
from feedline.pipeline.context import Context
from feedline.pipeline.cursor import LOOKAHEAD, Cursor
from feedline.pipeline.failures import before_division, fatal
from feedline.pipeline.shares import Portion
from feedline.pipeline.stage import (
    ALL,
    INFINITE_CARDINALITY,
    UNKNOWN_CARDINALITY,
    Indices,
    Positional,
    Stage,
    UnaryCursor,
)


class Take(Positional):
    name = "take"
    shown = ("count",)

    def __init__(self, source: Stage, count: int) -> None:
        super().__init__(source)
        self.count = count

    def open(self, context: Context) -> Cursor[Any]:
        return TakeCursor(self, context)

    def cardinality(self, needed: int = 0) -> int:
        if self.count == 0:
            return 0
        available = self.input.cardinality(min(needed, self.count))
        return self.count if available == INFINITE_CARDINALITY else min(available, self.count)

    def addresses_at(self, context: Context, indices: Indices) -> list[Address]:
        return self.input.addresses_at(context, indices)


class TakeCursor(UnaryCursor[Take]):
    saved = ("input", "taken")
    taken = 0

    def produce(self, limit: int) -> Chunk:
        if self.taken >= self.stage.count:
            return Chunk([], [])
        chunk = self.input.read(min(limit, self.stage.count - self.taken))
        self.taken += len(chunk.values)
        return chunk


class Skip(Positional):
    name = "skip"
    shown = ("count",)

    def __init__(self, source: Stage, count: int) -> None:
        super().__init__(source)
        self.count = count

    def open(self, context: Context) -> Cursor[Any]:
        return SkipCursor(self, context)

    def cardinality(self, needed: int = 0) -> int:
        available = self.input.cardinality(needed and needed + self.count)
        return available if available < 0 else max(0, available - self.count)

    def addresses_at(self, context: Context, indices: Indices) -> list[Address]:
        return self.input.addresses_at(context, indices + self.count)


class SkipCursor(UnaryCursor[Skip]):
    saved = ("input", "skipped")
    skipped = 0

    def produce(self, limit: int) -> Chunk:
        while self.skipped < self.stage.count:
            dropped = self.input.discard(self.stage.count - self.skipped)
            if not dropped:
                break
            self.skipped += dropped
        return self.input.read(limit)


class Shard(Positional):
    name = "shard"
    shown = ("num_shards", "index")

    def __init__(self, source: Stage, num_shards: int, index: int) -> None:
        super().__init__(source)
        self.num_shards = arguments.integer("num_shards", num_shards, at_least=1)
        self.index = arguments.integer("index", index, at_least=0)
        if self.index >= self.num_shards:
            raise ValueError(f"index must be below num_shards, {num_shards}, but is {index}")
        if self.num_shards > 1:
            self.is_portioned = True
            require_same_order_on_all_ranks(source, self.name)

    @property
    def portion(self) -> Portion | None:
        return Portion("elements", self.num_shards, self.index) if self.num_shards > 1 else None

    def open(self, context: Context) -> Cursor[Any]:
        return ShardCursor(
            self, context.divided(self.num_shards) if self.num_shards > 1 else context
        )

    def cardinality(self, needed: int = 0) -> int:
        available = self.input.cardinality(min(needed * self.num_shards, ALL))
        return available if available < 0 else len(range(self.index, available, self.num_shards))

    def addresses_at(self, context: Context, indices: Indices) -> list[Address]:
        return self.input.addresses_at(context, indices * self.num_shards + self.index)


class ShardCursor(UnaryCursor[Shard]):
    saved = ("input", "position")
    position = 0

    def produce(self, limit: int) -> Chunk:
        stride = self.stage.num_shards
        while True:
            first = (self.stage.index - self.position) % stride
            chunk = self.read_input(min(first + 1 + (limit - 1) * stride, max(limit, LOOKAHEAD)))
            self.position += len(chunk.values)
            if not chunk.values or first < len(chunk.values):
                return chunk[first::stride]

    def read_input(self, limit: int) -> Chunk:
        try:
            return self.input.read(limit)
        except Exception as error:
            if self.stage.num_shards > 1:
                before_division(error)
            raise


def require_same_order_on_all_ranks(source: Stage, divider: str) -> None:
    """Refuses a plan in which each process would draw its own order, so that ranks overlap."""
    waiting = [(source, False)]
    while waiting:
        stage, values_matter = waiting.pop()
        seed = stage.seed
        draws = seed is not None and seed.kind == stage.name and seed.given is None
        if draws and (values_matter or stage.name != "random_map"):
            message = (
                f"{stage.name} has no seed, so each rank would draw its own and {divider} would "
                "give them overlapping elements: pass the same seed= on all ranks"
            )
            raise fatal(ValueError(message))
        values_matter = values_matter or not stage.ignores_values
        waiting += [(before, values_matter) for before in stage.inputs]


class AssertCardinality(Positional):
    name = "assert_cardinality"
    shown = ("expected",)

    def __init__(self, source: Stage, expected: int) -> None:
        super().__init__(source)
        self.expected = arguments.integer("expected_cardinality", expected, UNKNOWN_CARDINALITY)

    def open(self, context: Context) -> Cursor[Any]:
        return AssertCardinalityCursor(self, context)

    def cardinality(self, needed: int = 0) -> int:
        return self.expected

    def addresses_at(self, context: Context, indices: Indices) -> list[Address]:
        available = self.input.cardinality(ALL)
        if available not in (UNKNOWN_CARDINALITY, self.expected):
            raise DataLossError(f"expected {self.expected} elements, but there are {available}")
        return self.input.addresses_at(context, indices)


class AssertCardinalityCursor(UnaryCursor[AssertCardinality]):
    saved = ("input", "count", "finished")
    count = 0
    finished = False

    def produce(self, limit: int) -> Chunk:
        if self.finished:
            return Chunk([], [])
        expected = self.stage.expected
        chunk = self.input.read(limit if expected < 0 else min(limit, expected - self.count or 1))
        self.count += len(chunk.values)
        too_many = 0 <= expected < self.count
        self.finished = too_many or not chunk.values
        if self.finished and expected not in (self.count, UNKNOWN_CARDINALITY):
            wanted = "infinitely many" if expected == INFINITE_CARDINALITY else expected
            found = "are more" if too_many else f"are only {self.count}"
            raise DataLossError(f"expected {wanted} elements, but there {found}")
        return chunk
