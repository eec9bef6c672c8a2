"""`unbatch` and `rebatch`: stages that cut batches into rows."""

from collections.abc import Sequence
from typing import Any, ClassVar

from feedline.pipeline import arguments
from feedline.pipeline.chunk import Address, Chunk, Snapshot
from feedline.pipeline.context import Context
from feedline.pipeline.cursor import Cursor
from feedline.pipeline.failures import raise_annotated
from feedline.pipeline.held import Outer, saved_number
from feedline.pipeline.stage import (
    INFINITE_CARDINALITY,
    UNKNOWN_CARDINALITY,
    Fetched,
    Stage,
    Unary,
    UnaryCursor,
    fetch_groups,
)
from feedline.pipeline.stages.expanding import Expanding, lends_address, outer_of
from feedline.pipeline.stages.slices import separate_rows
from feedline.values.batching import batch_spec
from feedline.values.nest import Nest, flatten
from feedline.values.rows import concat_rows, num_rows, slice_rows, take_rows, unbatch_spec


def _fixed_rows(spec: Nest) -> int | None:
    """The number of rows in every batch of this type, if it says."""
    shapes = [getattr(leaf, "shape", None) for leaf in flatten(spec)]
    return next((shape[0] for shape in shapes if shape and shape[0] is not None), None)


class Unbatch(Expanding):
    name = "unbatch"
    ignores_values = True

    def compute_spec(self) -> Nest:
        return unbatch_spec(self.input.spec)

    def open(self, context: Context) -> Cursor[Any]:
        return UnbatchCursor(self, context)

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
        self, context: Context, outer: Outer, value: Any, addresses: list[Address]
    ) -> Fetched:
        yield range(len(addresses)), separate_rows(take_rows(value, addresses))


class RowCursor(UnaryCursor[Expanding]):
    """Stands at a row of one of its input's batches."""

    saved: ClassVar[tuple[str, ...]] = ("input", "outer", "row")
    outer: Outer | None = None
    batch: Nest = None
    row = 0
    rows = 0
    lends_address = True

    def advance_to_rows(self) -> bool:
        """Makes sure that the current batch has rows left. False at the end."""
        while self.row >= self.rows:
            self.outer, self.batch, self.row, self.rows = None, None, 0, 0
            chunk = self.input.read(1)
            if not chunk.values:
                return False
            try:
                self._enter(*outer_of(chunk.values[0], chunk.addresses[0]))
            except Exception as error:
                raise_annotated(error, self.stage.name, self.stage.input.locate(chunk.addresses[0]))
        return True

    def _enter(self, outer: Outer, batch: Nest) -> None:
        self.rows = num_rows(batch)
        self.outer, self.batch, self.lends_address = outer, batch, lends_address(outer)

    def save(self) -> Snapshot:
        state = super().save()
        return state if self.row < self.rows else {**state, "outer": None, "row": 0}

    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        if self.outer is not None:
            self._enter(*next(self.stage.fetch_outer(self.context, [self.outer])))


class UnbatchCursor(RowCursor):
    def produce(self, limit: int) -> Chunk:
        if not self.advance_to_rows():
            return Chunk([], [])
        rows = range(self.row, min(self.row + limit, self.rows))
        self.row = rows.stop
        values = separate_rows(self.batch, rows.start, rows.stop)
        if not self.lends_address:
            return Chunk.unaddressed(values)
        return Chunk(values, [(self.outer, row) for row in rows])


class Runs(Expanding):
    """The first half of `rebatch`: stretches of rows, cut wherever a new batch will begin."""

    name = "rebatch"
    ignores_values = keeps_endless = True

    def __init__(self, source: Stage, sizes: list[int]) -> None:
        super().__init__(source)
        self.sizes = sizes

    def describe(self) -> None:
        return None

    def open(self, context: Context) -> Cursor[Any]:
        return RunsCursor(self, context)

    def fetch_inner(
        self, context: Context, outer: Outer, value: Any, addresses: list[Address]
    ) -> Fetched:
        yield range(len(addresses)), [slice_rows(value, *span) for span in addresses]


class RunsCursor(RowCursor):
    saved = (*RowCursor.saved, "batches", "filled")
    stage: Runs
    batches = 0
    filled = 0

    def produce(self, limit: int) -> Chunk:
        if not self.advance_to_rows():
            return Chunk([], [])
        size = self.stage.sizes[self.batches % len(self.stage.sizes)]
        start, self.row = self.row, min(self.rows, self.row + size - self.filled)
        self.filled += self.row - start
        if self.filled == size:
            self.batches, self.filled = self.batches + 1, 0
        address = (self.outer, (start, self.row)) if self.lends_address else None
        return Chunk([slice_rows(self.batch, start, self.row)], [address])

    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        saved_number(self.filled, self.stage.sizes[self.batches % len(self.stage.sizes)] - 1)


class Rebatch(Unary):
    name = "rebatch"
    shown = ("sizes", "drop_remainder")
    ignores_values = keeps_endless = True

    def __init__(self, source: Stage, batch_size: Any, drop_remainder: bool) -> None:
        sizes = (
            batch_size
            if getattr(batch_size, "ndim", isinstance(batch_size, list | tuple))
            else [batch_size]
        )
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

    def open(self, context: Context) -> Cursor[Any]:
        return RebatchCursor(self, context)

    def fetch(self, context: Context, addresses: Sequence[Address]) -> Fetched:
        for places, groups in fetch_groups(self.input, context, addresses):
            yield places, [concat_rows(runs) for runs in groups]

    def locate(self, address: Address, row: int | None = None) -> str | None:
        return address and self.input.locate(address[0])


class RebatchCursor(UnaryCursor[Rebatch]):
    saved = ("input", "batches")
    batches = 0

    def produce(self, limit: int) -> Chunk:
        missing = self.stage.sizes[self.batches % len(self.stage.sizes)]
        runs = Chunk([], [])
        try:
            while missing and (run := self.input.read(1)):
                runs.extend(run)
                missing -= num_rows(run.values[0])
        except Exception:
            self.input.unread([runs])
            raise
        if not runs or (missing and self.stage.drop_remainder):
            return Chunk([], [])
        self.batches += 1
        try:
            return Chunk([concat_rows(runs.values)], [runs.joint_address()])
        except Exception as error:
            raise_annotated(error, self.stage.name, self.stage.locate(runs.joint_address()))
