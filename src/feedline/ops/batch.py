"""`batch` and its padded, ragged and sparse forms."""

import itertools
import operator
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import Any, ClassVar

import numpy as np

from feedline._native.records import PackedRecords
from feedline.engine import arguments
from feedline.engine.block import (
    END,
    Address,
    Block,
    Pending,
    Pieces,
    has_unaddressed,
    joint_address,
    joint_addresses,
)
from feedline.engine.context import Context
from feedline.engine.failures import annotated
from feedline.engine.fetching import fetch_groups, whole_request
from feedline.engine.node import ALL, Fetched, Node, Parts, place_of
from feedline.engine.running import UnaryStep
from feedline.engine.saved_rows import restore_groups
from feedline.engine.step import bytes_at_once
from feedline.engine.traits import Level, Traits
from feedline.engine.work import (
    Outcomes,
    Work,
    Worker,
    as_pieces,
    batch_memory_of,
    each_outcome,
    finished_values,
    takes_places,
)
from feedline.ops.functions import Function, infer
from feedline.values import batching, collating, columns
from feedline.values.aliases import detached
from feedline.values.columns import Column, Indices
from feedline.values.elements import fresh
from feedline.values.nest import Nest
from feedline.values.padding import Padding

_STACKING = Traits(addresses="own", takes="columns", reads_values=False, groups=True)


class BatchStep(UnaryStep["Batch"]):
    def __init__(self, node: "Batch", context: Context) -> None:
        super().__init__(node, context)
        self.is_deferred = bool(node.parallel_calls) or context.demand.defers == Level.BATCH
        # An exact state would list the batches that wait, and so be tied to their size.
        self.makes_one = self.is_deferred or bool(node.traits.divides) or node in self.run.exact

    def read_group(self, batches: int = 1) -> Block:
        """The rows of from one to that many batches."""
        size = self.node.batch_size
        group = self.input.gather(size, (batches - 1) * size)
        if (count := len(group.addresses)) < size:
            return END if self.node.drop_remainder else group
        if odd := count % size:
            self.input.unread([group[count - odd :]])
        return group[: count - odd] if odd else group

    def read(self, limit: int) -> Pieces:
        most = 1 if self.makes_one or self.run.may_wait else self.node._at_once
        if not (group := self.read_group(min(limit, most))):
            return END
        node = self.node
        if limit > 1 and not self.makes_one:
            # Rows that wait for the next batch are in a state, and must be there by address.
            size = columns.row_bytes(group.values) * node.batch_size + 1
            fits = not has_unaddressed(group.addresses) and bytes_at_once(self.context) // size
            node._at_once = max(1, fits)
        if len(group.addresses) > node.batch_size:
            return self._several(group)
        address = joint_address(group.addresses)
        if self.is_deferred:
            if address is not None:
                return Block([group], [address], (Work(node, ((),)),))
            # A state may hold the group by value, so it must be plain data.
            if len(set(recipes := group.recipes())) == 1 and not any(group.addresses):
                return Block([(tuple(group.rows()), None)], [None], (Work(node, (recipes[0],)),))
        if self._stays_packed(group):
            return Block([group.values], [address])
        try:
            return Block([self.assemble(group)], [address])
        except Exception as error:
            raise annotated(error, node.name, place_of(node, address))  # noqa: B904

    def _several(self, group: Block) -> Pieces:
        node, values, size = self.node, group.values, self.node.batch_size
        spans = [slice(start, start + size) for start in range(0, len(group), size)]
        addresses = joint_addresses(group.addresses, spans)
        if node.stacks and columns.holds_only_arrays(values):
            return Block(columns.rows(columns.stacked_by(size, values)), addresses)
        parts = [values[span] for span in spans]
        if self._stays_packed(group):
            return Block(parts, addresses)
        return as_pieces(node, addresses, each_outcome(node.collate, parts, node))

    def _stays_packed(self, group: Block) -> bool:
        is_wanted = type(group.values) is PackedRecords and self.context.demand.wants_packed
        is_plain = is_wanted and not group.pending and not has_unaddressed(group.addresses)
        return is_plain and group.values.is_all_bytes()

    def assemble(self, group: Block) -> Any:
        return self.node.assemble(self.context, group)


class Batch(Node, Worker):
    """A batch's address is the tuple of its elements' addresses."""

    name = "batch"
    shown: ClassVar[tuple[str, ...]] = ("batch_size", "drop_remainder")
    adjustable: ClassVar[tuple[str, ...]] = shown
    step_class = BatchStep
    parallel_calls: int | None = None
    function: Function | None = None
    """The user's `collate`."""
    _at_once = 1
    """How many batches to read the rows of together, if the reader asks for as many."""

    def __init__(
        self,
        source: Node,
        batch_size: int,
        drop_remainder: bool = False,
        parallel_calls: int | None = None,
        collate: Function | None = None,
    ) -> None:
        self.batch_size = arguments.integer("batch_size", batch_size, at_least=1)
        self.drop_remainder = bool(drop_remainder)
        if parallel_calls is not None:
            self.parallel_calls = arguments.count_or_autotune("num_parallel_calls", parallel_calls)
        if collate is not None:
            self.function, self.infers_spec = arguments.function("collate", collate), True
        super().__init__(source)

    @property
    def traits(self) -> Traits:  # type: ignore[override]
        traits = _STACKING._replace(work=Level.BATCH) if self.parallel_calls else _STACKING
        if self.function:
            return traits._replace(takes="objects", runs_user_code=True)
        return traits._replace(is_plain_batch=True) if self.name == "batch" else traits

    @property
    def stacks(self) -> bool:
        """Whether it neither pads its rows nor hands them to a function."""
        return self.function is None and type(self).collate is Batch.collate

    @property
    def static_size(self) -> int | None:
        return self.batch_size if self.drop_remainder else None

    def collate(self, values: Column) -> Any:
        if self.function is None:
            return collating.stack(values)
        return detached([self.function(list(map(fresh, columns.rows(values))))])

    def assemble(self, context: Context, group: Block) -> Any:
        return self.collate(self.finished_rows(context, group))

    def finished_rows(self, context: Context, group: Block) -> Column:
        places = None
        if self.stacks and takes_places(group.pending):
            places = batch_memory_of(context, self).places(0, len(group), len(group))
        return finished_values(context, self.input, group, self.function is not None, places)

    def outcomes_within(
        self, context: Context, values: Column, as_objects: bool, inner: Sequence[Pending]
    ) -> Outcomes:
        def assemble(group: Any) -> Any:
            if type(group) is not Block:
                group = Block(list(group[0]), [None] * len(group[0]), inner[0])
            return self.assemble(context, group)

        return each_outcome(assemble, values, self)

    def compute_spec(self) -> Nest:
        return self.batch_spec(self.static_size)

    def batch_spec(self, size: int | None) -> Nest:
        """A collate function is tried on lists of several lengths, or of the one it will get."""
        if self.function is None:
            return batching.batch_spec(self.input.spec, size)
        lengths = itertools.cycle([size] if size else [1, 2, 3])

        def run(collate: Function, elements: tuple[Nest, ...]) -> Nest:
            return collate([fresh(elements[n % len(elements)]) for n in range(next(lengths))])

        return infer(self.name, self.function, run, (self.input.spec,) * 3)

    def whole_block(self, will_copy: bool = False) -> Block | None:
        # Several batches could be large, and the reader may want only the first.
        group = None if self.function or self.is_portioned else self.inputs[0].whole_block(True)
        if group is None or (count := len(group.addresses)) > self.batch_size:
            return None
        if count < (self.batch_size if self.drop_remainder else 1):
            return END
        try:
            return Block([self.collate(group.values)], [tuple(group.addresses)])
        except Exception:
            return None

    def cardinality(self, needed: int = 0) -> int:
        count = self.input.cardinality(min(needed * self.batch_size, ALL))
        if count < 0:
            return count
        return count // self.batch_size if self.drop_remainder else -(-count // self.batch_size)

    def input_span(self, start: int, stop: int) -> tuple[int, int]:
        return start * self.batch_size, min(stop * self.batch_size, ALL)

    def addresses_at(self, context: Context, indices: Indices) -> list[Address]:
        size = self.batch_size
        count = self.input.cardinality((int(indices.max()) + 1) * size)
        spans = [(start, start + size) for start in (indices * size).tolist()]
        rows = [np.arange(start, stop if count < 0 else min(stop, count)) for start, stop in spans]
        return [tuple(self.input.addresses_at(context, row)) for row in rows]

    def fetch(self, context: Context, addresses: Sequence[Address]) -> Fetched:
        if context.demand.defers < Level.BATCH:
            return self.fetch_finished(context, addresses)
        groups = restore_groups(
            self.input, context, (map(len, addresses), ([*chain(*addresses)], None))
        )
        return iter([whole_request(groups, (Work(self, ((),)),))])

    def fetch_finished(self, context: Context, addresses: Sequence[Address]) -> Fetched:
        return fetch_groups(self.input, context, addresses, lambda _, rows: self.collate(rows))

    def parts(self, addresses: Sequence[Address]) -> Parts:
        return [(self.input, [*chain(*addresses)])]

    def locate(self, address: Address, row: int | None = None) -> str | None:
        if row is not None and row < len(address):
            return self.input.locate(address[row])
        first = self.input.locate(address[0])
        return first and f"the batch that starts with {first}"


class PaddedBatch(Batch):
    name = "padded_batch"
    shown = (*Batch.shown, "padding")

    def __init__(self, source: Node, size: int, padding: Padding, drop_remainder: bool) -> None:
        super().__init__(source, size, drop_remainder)
        self.padding = padding

    def collate(self, values: Column) -> Any:
        return self.padding(values)

    def compute_spec(self) -> Nest:
        return self.padding.spec(self.input.spec, self.static_size)


class RaggedBatch(Batch):
    name = "ragged_batch"
    shown = (*Batch.shown, "splits_dtype")

    def __init__(self, source: Node, size: int, drop_remainder: bool, splits_dtype: Any) -> None:
        super().__init__(source, size, drop_remainder)
        self.splits_dtype = np.dtype(splits_dtype).name

    @cached_property
    def _declared(self) -> Nest:
        """Found on first use, since that may open a file."""
        return self.input.certain_spec()

    def collate(self, values: Column) -> Any:
        return collating.ragged_stack(values, self.splits_dtype, self._declared)

    def compute_spec(self) -> Nest:
        size, is_declared = self.static_size, self._declared is not None
        return batching.ragged_batch_spec(self.input.spec, size, self.splits_dtype, is_declared)


class SparseBatch(Batch):
    name = "sparse_batch"
    shown = ("batch_size", "row_shape")
    adjustable = ("batch_size",)

    def __init__(self, source: Node, size: int, row_shape: Sequence[int | None]) -> None:
        super().__init__(source, size)
        self.row_shape = [-1 if size is None else operator.index(size) for size in row_shape]

    def collate(self, values: Column) -> Any:
        return batching.sparse_stack(columns.rows(values, copies=False), self.row_shape)

    def compute_spec(self) -> Nest:
        return batching.sparse_batch_spec(self.input.spec, self.row_shape)
