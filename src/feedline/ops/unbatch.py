"""`unbatch` and `rebatch`: stages that cut batches into rows."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from feedline._native.shuffle import AddressList
from feedline.engine import arguments
from feedline.engine.block import END, Address, Block, Snapshot, add_row, joint_address
from feedline.engine.context import Context
from feedline.engine.fetching import fetch_groups, whole_request
from feedline.engine.node import (
    ALL,
    INFINITE_CARDINALITY,
    UNKNOWN_CARDINALITY,
    Fetched,
    Node,
    with_location,
)
from feedline.engine.running import UnaryStep
from feedline.engine.saved_rows import Parent, saved_number
from feedline.engine.step import Step, rows_at_once
from feedline.engine.traits import Traits
from feedline.ops.expanding import Expanding, has_small_address, parent_of
from feedline.values import columns
from feedline.values.batching import batch_spec
from feedline.values.nest import Nest, flatten
from feedline.values.rows import concat_rows, num_rows, slice_rows, take_rows, unbatch_spec


def _fixed_rows(spec: Nest) -> int | None:
    """The number of rows in every batch of this type, if it says."""
    shapes = [getattr(leaf, "shape", None) for leaf in flatten(spec)]
    return next((shape[0] for shape in shapes if shape and shape[0] is not None), None)


class Unbatch(Expanding):
    name = "unbatch"

    def compute_spec(self) -> Nest:
        return unbatch_spec(self.input.spec)

    def open(self, context: Context) -> Step[Any]:
        return UnbatchStep(self, context)

    @property
    def keeps_count(self) -> bool:
        return _fixed_rows(self.input.certain_spec()) is not None

    def cardinality(self, needed: int = 0) -> int:
        rows = _fixed_rows(self.input.certain_spec())
        count = self.input.cardinality(-(-needed // rows) if rows else 0)
        if rows is None:
            return count if count == INFINITE_CARDINALITY else UNKNOWN_CARDINALITY
        return count if count < 0 else count * rows

    def fetch_inner(
        self, context: Context, parent: Parent, value: Any, inner: list[Address]
    ) -> Fetched:
        yield whole_request(columns.from_batch(take_rows(value, inner), len(inner)))


class RowStep(UnaryStep[Expanding]):
    """Stands at a row of one of its input's batches."""

    saved: ClassVar[tuple[str, ...]] = ("input", "parent", "row")
    parent: Parent | None = None
    batch: Nest = None
    row = 0
    rows = 0
    has_small_address = True

    def advance_to_rows(self) -> bool:
        """Makes sure that the current batch has rows left. False at the end."""
        while self.row >= self.rows:
            self.parent, self.batch, self.row, self.rows = None, None, 0, 0
            block = self.input.read(1)
            if not block:
                return False
            try:
                self._enter(*parent_of(block.values[0], block.addresses[0]))
            except Exception as error:
                raise with_location(error, self.node.name, self.node.input, block.addresses[0])  # noqa: B904
        return True

    def _enter(self, parent: Parent, batch: Nest) -> None:
        self.rows = num_rows(batch)
        self.parent, self.batch, self.has_small_address = parent, batch, has_small_address(parent)

    def save(self) -> Snapshot:
        state = super().save()
        return state if self.row < self.rows else {**state, "parent": None, "row": 0}

    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        if self.parent is not None:
            self._enter(*next(self.node.fetch_parents(self.context, [self.parent])))


class UnbatchStep(RowStep):
    usual_rows = ALL
    most_rows = 0
    """How many rows to take at once from whole batches, if those are small."""

    def _enter(self, parent: Parent, batch: Nest) -> None:
        super()._enter(parent, batch)
        self.batch = columns.from_batch(batch, self.rows)

    def read(self, limit: int) -> Block:
        count = min(limit, self.most_rows) // self.usual_rows
        if count > 1 and self._may_join() and (block := self._whole_batches(count, limit)):
            return block
        if not self.advance_to_rows():
            return END
        rows = range(self.row, min(self.row + limit, self.rows))
        self.row = rows.stop
        values = self.batch[rows.start : rows.stop]
        if not rows.start and limit > self.rows and self.node not in self.run.exact:
            self.usual_rows = self.rows
            self.most_rows = rows_at_once(Block(values, rows), self.context)
        if not self.has_small_address:
            return Block.unaddressed(values)
        return Block(values, AddressList.of_numbers(rows.start, rows.stop).labelled(self.parent))

    def _may_join(self) -> bool:
        is_addressed = self.parent is not None and self.parent.stored is None
        return self.row >= self.rows and is_addressed and not self.run.may_wait

    def _whole_batches(self, count: int, limit: int) -> Block:
        """The rows of up to `count`, until one is bad, has no address, or exceeds the limit."""
        parents, parts, addresses = self.input.read(count), [], AddressList([])
        for batch, address in zip(parents.values, parents.addresses, strict=True):
            try:
                if address is None or len(addresses) + (rows := num_rows(batch)) > limit:
                    break
                parts.append(columns.from_batch(batch, rows))
            except Exception:
                break  # It raises again when it is read by itself.
            addresses.extend(AddressList.of_numbers(0, rows).labelled(Parent(0, address)))
        if len(parts) < len(parents):
            self.input.unread([parents[len(parts) :]])
            self.most_rows = 0
        return Block(columns.concat([*filter(len, parts)]), addresses) if addresses else END


class Runs(Expanding):
    """The first half of `rebatch`: stretches of rows, cut wherever a new batch will begin."""

    name = "rebatch"
    traits = Expanding.traits._replace(keeps_endless=True)

    def __init__(self, source: Node, sizes: list[int]) -> None:
        super().__init__(source)
        self.sizes = sizes

    def describe(self) -> None:
        return None

    def open(self, context: Context) -> Step[Any]:
        return RunsStep(self, context)

    def fetch_inner(
        self, context: Context, parent: Parent, value: Any, inner: list[Address]
    ) -> Fetched:
        yield whole_request([slice_rows(value, *span) for span in inner])


class RunsStep(RowStep):
    saved = (*RowStep.saved, "batches", "filled")
    node: Runs
    batches = 0
    filled = 0

    def read(self, limit: int) -> Block:
        if not self.advance_to_rows():
            return END
        size = self.node.sizes[self.batches % len(self.node.sizes)]
        start, self.row = self.row, min(self.rows, self.row + size - self.filled)
        self.filled += self.row - start
        if self.filled == size:
            self.batches, self.filled = self.batches + 1, 0
        address = (self.parent, (start, self.row)) if self.has_small_address else None
        return Block([slice_rows(self.batch, start, self.row)], [address])

    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        saved_number(self.filled, self.node.sizes[self.batches % len(self.node.sizes)] - 1)


class Rebatch(Node):
    name = "rebatch"
    shown = ("sizes", "drop_remainder")
    traits = Traits(addresses="own", reads_values=False, keeps_endless=True)

    def __init__(self, source: Node, batch_size: Any, drop_remainder: bool) -> None:
        sizes = batch_size if np.ndim(batch_size) else [batch_size]
        self.sizes = [arguments.integer("batch_size", size, at_least=1) for size in sizes]
        if not self.sizes:
            raise ValueError("batch_size is empty")
        self.drop_remainder = bool(drop_remainder)
        super().__init__(Runs(source, self.sizes))

    def compute_spec(self) -> Nest:
        rows = _fixed_rows(self.input.spec)
        is_even = self.drop_remainder or (rows is not None and rows % self.sizes[0] == 0)
        is_fixed = is_even and len(set(self.sizes)) == 1
        return batch_spec(unbatch_spec(self.input.spec), self.sizes[0] if is_fixed else None)

    def open(self, context: Context) -> Step[Any]:
        return RebatchStep(self, context)

    def fetch(self, context: Context, addresses: Sequence[Address]) -> Fetched:
        return fetch_groups(self.input, context, addresses, lambda _, runs: concat_rows(runs))

    def locate(self, address: Address, row: int | None = None) -> str | None:
        return self.input.locate(address[0])


class RebatchStep(UnaryStep[Rebatch]):
    saved = ("input", "batches")
    batches = 0

    def read(self, limit: int) -> Block:
        missing = self.node.sizes[self.batches % len(self.node.sizes)]
        runs = Block([], [])
        try:
            while missing and (run := self.input.read(1)):
                add_row([runs], run.values[0], run.addresses[0])
                missing -= num_rows(run.values[0])
        except Exception:
            self.input.unread([runs])
            raise
        if not runs or (missing and self.node.drop_remainder):
            return END
        self.batches += 1
        try:
            return Block([concat_rows(runs.values)], [joint_address(runs.addresses)])
        except Exception as error:
            raise with_location(error, self.node.name, self.node, joint_address(runs.addresses))  # noqa: B904
