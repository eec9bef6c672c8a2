"""Sources that compute each element from its position, which is its address."""

from collections.abc import Sequence
from typing import Any, ClassVar, SupportsIndex

import numpy as np

from feedline.engine.block import END, Address, Block
from feedline.engine.context import Context
from feedline.engine.fetching import whole_request
from feedline.engine.node import ALL, INFINITE_CARDINALITY, Fetched, Node
from feedline.engine.randomness import Seed, fold
from feedline.engine.saved_rows import check_positions
from feedline.engine.step import LOOKAHEAD, Step
from feedline.engine.traits import SOURCE
from feedline.values.arrays import in_range
from feedline.values.columns import Column, Indices, as_indices
from feedline.values.nest import Nest
from feedline.values.spec_types import TensorSpec


class IndexedStep(Step["Indexed"]):
    saved = ("position",)
    position = 0
    has_begun = False

    def read(self, limit: int) -> Block:
        if not self.has_begun:
            self.has_begun = True
            self.node.begin_pass(self.context)
        start = self.position
        positions = range(start, start + self.discard(max(limit, self.node.least_rows)))
        return (
            Block(self.node.values_at(self.context, positions), [*positions]) if positions else END
        )

    def discard(self, count: int) -> int:
        length = self.node.length
        count = count if length is None else max(0, min(count, length - self.position))
        self.position += count
        return count


class Indexed(Node):
    traits = SOURCE
    step_class: ClassVar[Any] = IndexedStep
    length: int | None = None
    """None if it never ends."""
    least_rows = 1

    def values_at(self, context: Context, positions: Sequence[int]) -> Column:
        raise NotImplementedError

    def cardinality(self, needed: int = 0) -> int:
        return INFINITE_CARDINALITY if self.length is None else self.length

    def fetch(self, context: Context, addresses: Sequence[Address]) -> Fetched:
        check_positions(addresses, ALL if self.length is None else self.length)
        yield whole_request(self.values_at(context, addresses))

    def addresses_at(self, context: Context, indices: Indices) -> list[Address]:
        return indices.tolist()  # type: ignore[no-any-return]

    def locate(self, address: Address, row: int | None = None) -> str | None:
        return f"element {address} of {self.name}"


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

    def whole_block(self, will_copy: bool = False) -> Block | None:
        if not self.length or self.length > LOOKAHEAD:
            return None
        return Block(self._numbers(range(self.length)), [*range(self.length)])

    def values_at(self, context: Context, positions: Sequence[int]) -> Column:
        return self._numbers(positions)

    def _numbers(self, positions: Sequence[int]) -> Column:
        start, step = self.start, self.step
        if self.length is None and self.dtype.itemsize < 8:
            in_range(start + step * max(positions), self.dtype)
        if len(positions) == 1:
            return [self.dtype.type(start + step * positions[0])]
        if type(positions) is range and abs(start) + abs(step) * positions.stop < ALL:
            return (as_indices(positions) * step + start).astype(self.dtype, copy=False)
        return np.array([start + step * position for position in positions], self.dtype)

    def compute_spec(self) -> Nest:
        return TensorSpec((), self.dtype)


class RandomNumbers(Indexed):
    name = "random"
    seed: Seed

    def __init__(self, seed: SupportsIndex | None, rerandomize: bool) -> None:
        super().__init__(seed=Seed(self.name, seed, reshuffles=rerandomize))

    def values_at(self, context: Context, positions: Sequence[int]) -> Column:
        key = context.key(self.seed)
        # 32 bits, as in tf.data, so that the numbers are valid seeds for any generator.
        return np.array([fold(key, position) >> 32 for position in positions], np.int64)

    def compute_spec(self) -> Nest:
        return TensorSpec((), np.int64)


class RowNumbers(Indexed):
    """The positions themselves, for a later node to look up."""

    name = "from_tensor_slices"

    def __init__(self, length: int) -> None:
        self.length = length

    def describe(self) -> None:
        return None

    def values_at(self, context: Context, positions: Sequence[int]) -> Column:
        return as_indices(positions)
