"""Sources that compute each element from its position."""

from collections.abc import Sequence
from typing import Any, SupportsIndex

import numpy as np

from feedline.errors import SpecError
from feedline.pipeline.chunk import Address, Chunk
from feedline.pipeline.context import Context
from feedline.pipeline.cursor import Cursor
from feedline.pipeline.held import check_positions
from feedline.pipeline.randomness import Seed, fold
from feedline.pipeline.stage import ALL, INFINITE_CARDINALITY, Fetched, Indices, Stage
from feedline.values.arrays import in_range
from feedline.values.nest import Nest
from feedline.values.specs import TensorSpec


class Indexed(Stage):
    """An element's address is its position."""

    length: int | None = None
    """None if it never ends."""

    def values_at(self, context: Context, positions: Sequence[int]) -> list[Any]:
        raise NotImplementedError

    def open(self, context: Context) -> Cursor[Any]:
        return IndexedCursor(self, context)

    def cardinality(self, needed: int = 0) -> int:
        return INFINITE_CARDINALITY if self.length is None else self.length

    def fetch(self, context: Context, addresses: Sequence[Address]) -> Fetched:
        check_positions(addresses, ALL if self.length is None else self.length)
        yield range(len(addresses)), self.values_at(context, addresses)

    def addresses_at(self, context: Context, indices: Indices) -> list[Address]:
        addresses: list[Address] = indices.tolist()
        return addresses

    def locate(self, address: Address, row: int | None = None) -> str | None:
        return None if address is None else f"element {address} of {self.name}"


class IndexedCursor(Cursor[Indexed]):
    saved = ("position",)
    position = 0
    has_begun = False

    def produce(self, limit: int) -> Chunk:
        if not self.has_begun:
            self.has_begun = True
            self.stage.begin_pass(self.context)
        positions = self._advance(limit)
        if not positions:
            return Chunk([], [])
        return Chunk(self.stage.values_at(self.context, positions), list(positions))

    def discard(self, count: int) -> int:
        return super().discard(count) if self._front else len(self._advance(count))

    def _advance(self, count: int) -> range:
        start, length = self.position, self.stage.length
        self.position = start + count if length is None or start + count < length else length
        return range(start, self.position)


class Range(Indexed):
    name = "range"
    shown = ("start", "step", "length", "dtype_name")

    def __init__(self, start: int, step: int, length: int | None, dtype: Any) -> None:
        self.start, self.step, self.length = start, step, length
        self.dtype = np.dtype(dtype)
        if self.dtype.kind not in "iuf":
            raise TypeError(f"a range holds integers or floats, not {self.dtype}")
        if length and self.dtype.kind != "f":
            bounds, last = np.iinfo(self.dtype), start + step * (length - 1)
            if not bounds.min <= min(start, last) <= max(start, last) <= bounds.max:
                raise ValueError(f"a range from {start} to {last} does not fit in {self.dtype}")

    @property
    def dtype_name(self) -> str:
        return str(self.dtype)

    def values_at(self, context: Context, positions: Sequence[int]) -> list[Any]:
        start, step = self.start, self.step
        if self.length is None and len(positions) and self.dtype.itemsize < 8:
            in_range(start + step * max(positions), self.dtype)
        if len(positions) == 1:
            return [self.dtype.type(start + step * positions[0])]
        return list(np.array([start + step * position for position in positions], self.dtype))

    def compute_spec(self) -> Nest:
        return TensorSpec((), self.dtype)


class RandomNumbers(Indexed):
    name = "random"
    seed: Seed

    def __init__(self, seed: SupportsIndex | None, rerandomize: bool) -> None:
        super().__init__(seed=Seed(self.name, seed, reshuffles=rerandomize))

    def values_at(self, context: Context, positions: Sequence[int]) -> list[Any]:
        key = context.key(self.seed)
        # 32 bits, as in tf.data, so that the numbers are valid seeds for any generator.
        return [np.int64(fold(key, position) >> 32) for position in positions]

    def compute_spec(self) -> Nest:
        return TensorSpec((), np.int64)


class RowNumbers(Indexed):
    """The positions themselves, for a later stage to look up."""

    name = "from_tensor_slices"

    def __init__(self, length: int) -> None:
        self.length = length

    def describe(self) -> None:
        return None

    def values_at(self, context: Context, positions: Sequence[int]) -> list[Any]:
        return list(positions)

    def compute_spec(self) -> Nest:
        raise SpecError("row numbers are internal and have no type")
