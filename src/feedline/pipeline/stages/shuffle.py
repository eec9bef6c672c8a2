"""`shuffle`, through a buffer, and `global_shuffle`, through a permutation of positions."""

from collections.abc import Sequence
from typing import Any, SupportsIndex

import numpy as np

from feedline._native import shuffle as kernels
from feedline._native.records import PackedRecords
from feedline.errors import CheckpointError
from feedline.pipeline import arguments
from feedline.pipeline.chunk import Address, Chunk, Snapshot
from feedline.pipeline.context import Context
from feedline.pipeline.cursor import Cursor
from feedline.pipeline.failures import unskippable
from feedline.pipeline.held import check_positions, hold, recall
from feedline.pipeline.randomness import Seed
from feedline.pipeline.stage import (
    ALL,
    INFINITE_CARDINALITY,
    UNKNOWN_CARDINALITY,
    Fetched,
    Indices,
    NotIndexableError,
    Positional,
    Stage,
    Unary,
    UnaryCursor,
)
from feedline.pipeline.stages.one_to_one import OneToOne

_FILLED_AT_ONCE = 4096
_MOST_PACKED = 16_384
_MOST_AGE = 6
"""Packed records wait in the blocks that they were read in. One in twenty is still there when the
buffer has turned over three times, and is then copied out. The blocks so take over three times the
buffer's own size, which is why a large buffer holds plain lists."""


class Shuffle(Positional):
    name = "shuffle"
    shown = ("buffer_size",)
    seed: Seed

    def __init__(
        self, source: Stage, buffer_size: int, seed: SupportsIndex | None, reshuffles: bool
    ) -> None:
        super().__init__(source, seed=Seed(self.name, seed, source.seeds, reshuffles))
        # As in tf.data, `ds.shuffle(ds.cardinality())` buffers everything even if that is unknown.
        everything = arguments.integer("buffer_size", buffer_size) == UNKNOWN_CARDINALITY
        self.buffer_size = ALL if everything else arguments.integer("buffer_size", buffer_size, 1)

    def open(self, context: Context) -> Cursor[Any]:
        return ShuffleCursor(self, context)

    def cardinality(self, needed: int = 0) -> int:
        return self.input.cardinality(needed)


class ShuffleCursor(UnaryCursor[Shuffle]):
    """Each draw is among `buffer_size` elements: those held, and the one that is arriving."""

    saved = ("input", "drawn")
    drawn = 0
    next_ageing = 0
    last_use: tuple[int, int] | None = None

    def __init__(self, stage: Shuffle, context: Context) -> None:
        super().__init__(stage, context)
        self.key = context.key(stage.seed)
        self.held = Chunk([], [])
        self.draining = False

    def allow_packed(self) -> None:
        # An interleave may have any number of nested shuffles open.
        if self.stage.buffer_size <= _MOST_PACKED and not self.context.scope:
            self.input.allow_packed()

    def produce(self, limit: int) -> Chunk:
        held, key = self.held, self.key
        while not self.draining:
            room = self.stage.buffer_size - 1 - len(held.values)
            chunk = self.input.read(min(room, _FILLED_AT_ONCE) or limit)
            self.draining = not chunk.values
            chunk.protect_unaddressed()
            if room:
                held.extend(chunk)
            elif chunk.values:
                held.match(chunk)
                kernels.exchange(key, self.drawn, held.values, chunk.values)
                kernels.exchange(key, self.drawn, held.addresses, chunk.addresses)
                self.drawn += len(chunk.values)
                if isinstance(held.values, PackedRecords) and self.drawn >= self.next_ageing:
                    held.values.grow_older(_MOST_AGE)
                    self.next_ageing = self.drawn + len(held.values) // 2
                return chunk
        count = min(limit, len(held.values))
        kernels.draw_to_end(key, self.drawn, held.values, count)
        kernels.draw_to_end(key, self.drawn, held.addresses, count)
        self.drawn += count
        remaining = len(held.values) - count
        chunk = held[remaining:][::-1]
        del held.values[remaining:], held.addresses[remaining:]
        return chunk

    def save(self) -> Snapshot:
        return {**super().save(), "held": hold(self.held)}

    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        self.held = recall(self.stage.input, self.context, state["held"])
        if len(self.held) >= self.stage.buffer_size:
            raise CheckpointError("the saved shuffle buffer is larger than this one")

    def close(self) -> None:
        """An error that the consumer keeps would keep the buffer too, through its traceback."""
        self.last_use, self.held = self.buffer_use(), Chunk([], [])
        super().close()

    def buffer_use(self) -> tuple[int, int]:
        return self.last_use or (len(self.held), self.stage.buffer_size)


class GlobalShuffle(Unary):
    """Runs as a `Permutation` of its input's addresses, followed by their `Lookup`."""

    name = "global_shuffle"
    needs_planning = True
    ignores_values = True
    seed: Seed

    def __init__(self, source: Stage, seed: SupportsIndex | None, reshuffles: bool) -> None:
        super().__init__(source, seed=Seed(self.name, seed, source.seeds, reshuffles))
        if source.cardinality() == INFINITE_CARDINALITY:
            raise NotIndexableError("an endless dataset cannot be shuffled globally: repeat after")

    def expanded(self, source: Stage) -> "Lookup":
        return Lookup(Permutation(source, self.seed), source)

    def open(self, context: Context) -> Cursor[Any]:
        return self.expanded(self.input).open(context)

    def cardinality(self, needed: int = 0) -> int:
        return self.input.cardinality(needed)

    def addresses_at(self, context: Context, indices: Indices) -> list[Address]:
        return Permutation(self.input, self.seed).addresses_at(context, indices)


class Permutation(Unary):
    """Yields its input's addresses in a random order, without reading the input."""

    name = "global_shuffle"
    seed: Seed
    _length: int | None = None

    def __init__(self, source: Stage, seed: Seed) -> None:
        super().__init__(source, seed=seed)

    @property
    def length(self) -> int:
        if self._length is None:
            self._length = known_length(self.input)
        return self._length

    def begin_pass(self, context: Context) -> None:
        self._length = None  # Its files may have changed since the last.

    def open(self, context: Context) -> Cursor[Any]:
        return PermutationCursor(self, context)

    def cardinality(self, needed: int = 0) -> int:
        return self.input.cardinality(needed)

    def addresses_at(self, context: Context, indices: Indices) -> list[Address]:
        permuted = np.array(indices, np.int64)
        kernels.permute(context.key(self.seed), self.length, permuted)
        return self.input.addresses_at(context, permuted)

    def fetch(self, context: Context, addresses: Sequence[Address]) -> Fetched:
        if type(self.addresses_at(context, np.zeros(1, np.int64))[0]) is int:
            check_positions(addresses, ALL)
        yield range(len(addresses)), list(addresses)


class PermutationCursor(Cursor[Permutation]):
    saved = ("position",)
    position = 0
    has_begun = False

    def _begin(self) -> None:
        if not self.has_begun:
            for stage in self.stage.walk():
                stage.begin_pass(self.context)
            self.has_begun = True

    def produce(self, limit: int) -> Chunk:
        with unskippable():
            self._begin()
            positions = np.arange(self.position, min(self.position + limit, self.stage.length))
            addresses = self.stage.addresses_at(self.context, positions) if len(positions) else []
        self.position += len(addresses)
        return Chunk(addresses, addresses.copy())

    def discard(self, count: int) -> int:
        if self._front:
            return super().discard(count)
        with unskippable():
            self._begin()
            count = min(count, self.stage.length - self.position)
        self.position += count
        return count


class Lookup(OneToOne):
    """Reads the elements of `source` whose addresses its input yields."""

    name = "lookup"

    def __init__(self, addresses: Stage, source: Stage) -> None:
        super().__init__(addresses)
        self.source = source
        self.depends_on_epoch = bool(source.seeds)
        steps = [stage for stage in source.walk() if isinstance(stage, OneToOne)]
        if not source.reads_files or any(step.parallel_calls is None for step in steps):
            self.parallel_calls = None

    def apply(self, context: Context, value: Any) -> Any:
        return self.source.fetch_all(context, [value])[0]

    def apply_all(self, context: Context, values: list[Any]) -> list[Any]:
        return self.source.fetch_all(context, values)

    def apply_packed(self, context: Context, values: list[Any]) -> list[Any]:
        return self.source.fetch_packed(context, values)


def known_length(stage: Stage) -> int:
    length = stage.cardinality(ALL)
    if length == INFINITE_CARDINALITY:
        raise NotIndexableError("the dataset is infinite")
    if length == UNKNOWN_CARDINALITY:
        causes = [part for part in stage.walk() if not part.keeps_count]
        raise NotIndexableError(
            f"the length is unknown after {(causes or [stage])[0].name}: count, index or shuffle "
            "globally before it"
        )
    return length
