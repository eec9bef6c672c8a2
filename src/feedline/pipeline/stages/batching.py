"""`batch` and its padded, ragged and sparse forms."""

import operator
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from feedline._native.records import PackedRecords
from feedline.backports import Self
from feedline.pipeline import arguments
from feedline.pipeline.chunk import Address, Chunk, Snapshot
from feedline.pipeline.context import Context
from feedline.pipeline.cursor import Cursor
from feedline.pipeline.failures import annotated, is_bad_data, raise_annotated
from feedline.pipeline.functions import Function, infer
from feedline.pipeline.parallel import Jobs, Pace
from feedline.pipeline.stage import (
    ALL,
    Fetched,
    Indices,
    Stage,
    Unary,
    UnaryCursor,
    fetch_groups,
)
from feedline.pipeline.stages.elements import Elements
from feedline.pipeline.stages.one_to_one import OneToOne
from feedline.values import batching
from feedline.values.aliases import detached
from feedline.values.elements import fresh, normalize
from feedline.values.nest import Nest
from feedline.values.padding import Padding


class Batch(Unary):
    """A batch's address is the tuple of its elements' addresses."""

    name = "batch"
    shown: ClassVar[tuple[str, ...]] = ("batch_size", "drop_remainder")
    ignores_values = True
    parallel_calls: int | None = None
    function: Function | None = None
    """The user's `collate`."""
    steps: tuple[OneToOne, ...] = ()
    """Stages that the planner moved in here, to be applied to the elements of each batch."""

    def __init__(
        self,
        source: Stage,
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
    def label(self) -> str:
        return " + ".join([*(step.label for step in self.steps), self.name])

    @property
    def static_size(self) -> int | None:
        return self.batch_size if self.drop_remainder else None

    @property
    def stacks(self) -> bool:
        return type(self).collate is Batch.collate and self.function is None

    def collate(self, values: list[Any]) -> Any:
        if self.function is None:
            return batching.stack(values)
        return detached([normalize(self.function([fresh(value) for value in values]))])

    def compute_spec(self) -> Nest:
        if self.function is None:
            return batching.batch_spec(self.input.spec, self.static_size)
        return collated_spec(self, self.input.spec, self.static_size)

    def with_steps(self, source: Stage, steps: Sequence[OneToOne]) -> Self:
        fused = self.with_inputs(source)
        fused.steps = tuple(steps)
        fused.takes_packed = bool(steps) and steps[0].takes_packed
        for step in steps:
            fused.parallel_calls = fused.parallel_calls or step.parallel_calls
        return fused

    def assemble(self, context: Context, values: list[Any]) -> Any:
        """The batch of these inputs. Raises if any of them is bad, without saying which."""
        if not self.steps:
            return self.collate(values)
        for step, following in pairwise(self.steps):
            apply = step.apply_packed if following.takes_packed else step.apply_all
            values = apply(context, values)
        return self.steps[-1].apply_batch(context, values)

    def open(self, context: Context) -> Cursor[Any]:
        plain = not self.steps and not self.parallel_calls
        return (PlainBatchCursor if plain else FusedBatchCursor)(self, context)

    def all_at_once(self) -> Chunk | None:
        source = self.inputs[0]
        if type(source) is not Elements or self.function or self.needs_planning:
            return None
        count = len(source.values)
        if count > self.batch_size:
            return None  # Several batches could be large, and the reader may want only the first.
        if count < (self.batch_size if self.drop_remainder else 1):
            return Chunk([], [])
        return Chunk([self.collate(source.values)], [tuple(range(count))])

    def cardinality(self, needed: int = 0) -> int:
        count = self.input.cardinality(min(needed * self.batch_size, ALL))
        if count < 0:
            return count
        return count // self.batch_size if self.drop_remainder else -(-count // self.batch_size)

    def addresses_at(self, context: Context, indices: Indices) -> list[Address]:
        size = self.batch_size
        count = self.input.cardinality((int(indices.max()) + 1) * size)
        spans = [(start, start + size) for start in (indices * size).tolist()]
        rows = [np.arange(start, stop if count < 0 else min(stop, count)) for start, stop in spans]
        return [tuple(self.input.addresses_at(context, row)) for row in rows]

    def fetch(self, context: Context, addresses: Sequence[Address]) -> Fetched:
        for places, groups in fetch_groups(self.input, context, addresses):
            yield places, [self.assemble(context, group) for group in groups]

    def locate(self, address: Address, row: int | None = None) -> str | None:
        if address is None:
            return None
        if row is not None and row < len(address):
            return self.input.locate(address[row])
        first = self.input.locate(address[0])
        return first and f"the batch that starts with {first}"


def collated_spec(stage: Batch, element_spec: Nest, size: int | None) -> Nest:
    """Probes a collate function with lists of several lengths, or of the one it will get."""
    lengths = iter([size or 1 + number % 3 for number in range(1 << 12)])

    def run(collate: Function, elements: tuple[Nest, ...]) -> Nest:
        return collate([fresh(elements[i % len(elements)]) for i in range(next(lengths))])

    return infer(stage.name, stage.function or stage.collate, run, (element_spec,) * 3)


class BatchCursor(UnaryCursor[Batch]):
    def _read_group(self) -> Chunk:
        chunk = self.input.gather(self.stage.batch_size)
        is_dropped = self.stage.drop_remainder and len(chunk.values) < self.stage.batch_size
        return Chunk([], []) if is_dropped else chunk

    def _assemble(self, chunk: Chunk) -> Chunk:
        address = chunk.joint_address()
        try:
            return Chunk([self.stage.assemble(self.context, chunk.values)], [address])
        except Exception as error:
            raise_annotated(error, self.stage.name, self.stage.locate(address))

    def produce(self, limit: int) -> Chunk:
        chunk = self._read_group()
        return self._assemble(chunk) if chunk.values else chunk


class PlainBatchCursor(BatchCursor):
    def allow_packed_batches(self) -> None:
        if self.stage.stacks:
            self.input.allow_packed()

    def _assemble(self, chunk: Chunk) -> Chunk:
        values: Any = chunk.values
        if type(values) is PackedRecords:
            # A state may have to hold a batch that has no address.
            if values.is_all_bytes() and (address := chunk.joint_address()) is not None:
                return Chunk([values], [address])
            chunk.values = values.to_list()
        return super()._assemble(chunk)


class FusedBatchCursor(BatchCursor):
    """A bad element costs only itself, as it would have before the batch."""

    def __init__(self, stage: Batch, context: Context) -> None:
        super().__init__(stage, context)
        self.pace = Pace(self.run, stage.parallel_calls, self.meter, max_size=1)
        self.jobs = Jobs(self.input, self.pace)

    def produce(self, limit: int) -> Chunk:
        self.jobs.fill(self._read_full_group, self._measured)
        if self.jobs.pending:
            try:
                batch: Chunk = self.jobs.finish_first()[1]
                return batch
            except Exception as error:
                failure, chunk = error, self._read_group()
        else:
            chunk = self._read_group()
            try:
                return self._measured(chunk) if chunk.values else chunk
            except Exception as error:
                failure = error
        raise self._isolate(failure, chunk)

    def _read_full_group(self) -> Chunk:
        """Short groups and errors wait for the jobs before them, which may yet need elements."""
        chunk = self.input.read_before_error(self.stage.batch_size)
        if len(chunk.values) == self.stage.batch_size:
            return chunk
        self.input.unread([chunk])
        return Chunk([], [])

    def _measured(self, chunk: Chunk) -> Chunk:
        batch = self.pace.measure(self._assemble, chunk, 1)
        self.pace.weigh(batch.values[0])
        return batch

    def _isolate(self, failure: Exception, chunk: Chunk) -> Exception:
        """The error to raise for a batch that failed. Its innocent elements are given back."""
        try:
            if not is_bad_data(failure):
                raise failure
            values = chunk.values
            for step in self.stage.steps:
                values, errors = step.outcomes(self.context, values)
                for index, error in errors.items():
                    self.input.unread([chunk[:index], chunk[index + 1 :]])
                    self.input.forget_mark()
                    place = self.stage.input.locate(chunk.addresses[index])
                    return annotated(error, step.label, place)
        except Exception as error:
            self.input.unread([chunk])
            return error
        return failure

    def save(self) -> Snapshot:
        return {"stage": self.stage.name, "input": self.jobs.position()}

    def close(self) -> None:
        self.jobs.cancel()
        super().close()

    def parallelism(self) -> int:
        return self.pace.widest


class PaddedBatch(Batch):
    name = "padded_batch"
    shown = (*Batch.shown, "padding")

    def __init__(self, source: Stage, size: int, padding: Padding, drop_remainder: bool) -> None:
        super().__init__(source, size, drop_remainder)
        self.padding = padding

    def collate(self, values: list[Any]) -> Any:
        return self.padding(values)

    def compute_spec(self) -> Nest:
        return self.padding.spec(self.input.spec, self.static_size)


class RaggedBatch(Batch):
    name = "ragged_batch"
    shown = (*Batch.shown, "splits_dtype")

    def __init__(self, source: Stage, size: int, drop_remainder: bool, splits_dtype: Any) -> None:
        super().__init__(source, size, drop_remainder)
        self.splits_dtype = np.dtype(splits_dtype).name
        self.given_input = source  # The planner may put a stage of another type in its place.

    @cached_property
    def _declared(self) -> Nest:
        """Found on first use, since that may open a file."""
        return self.given_input.certain_spec()

    def collate(self, values: list[Any]) -> Any:
        return batching.ragged_stack(values, self.splits_dtype, self._declared)

    def compute_spec(self) -> Nest:
        size, is_declared = self.static_size, self._declared is not None
        return batching.ragged_batch_spec(self.input.spec, size, self.splits_dtype, is_declared)


class SparseBatch(Batch):
    name = "sparse_batch"
    shown = ("batch_size", "row_shape")

    def __init__(self, source: Stage, size: int, row_shape: Sequence[int | None]) -> None:
        super().__init__(source, size)
        self.row_shape = [-1 if size is None else operator.index(size) for size in row_shape]

    def collate(self, values: list[Any]) -> Any:
        return batching.sparse_stack(values, self.row_shape)

    def compute_spec(self) -> Nest:
        return batching.sparse_batch_spec(self.input.spec, self.row_shape)
