"""`interleave` and `flat_map`: datasets made by a function, read in turn."""

from typing import Any

from feedline.errors import CheckpointError, SpecError
from feedline.pipeline import arguments
from feedline.pipeline.chunk import Address, Chunk, Piece, Snapshot
from feedline.pipeline.context import Context
from feedline.pipeline.cursor import LOOKAHEAD, Cursor
from feedline.pipeline.failures import Tally, annotated
from feedline.pipeline.functions import Function, call, infer, label
from feedline.pipeline.handle import stage_of
from feedline.pipeline.held import Outer
from feedline.pipeline.options import AUTOTUNE
from feedline.pipeline.planner import plan
from feedline.pipeline.randomness import Seed
from feedline.pipeline.stage import Fetched, Stage
from feedline.pipeline.stages.cycle import AUTOMATIC_CYCLE_LENGTH, CycleCursor
from feedline.pipeline.stages.expanding import Expanding, lends_address, outer_of
from feedline.pipeline.stages.slicing import require_same_order_on_all_ranks
from feedline.values.nest import Nest
from feedline.values.specs import DatasetSpec


class Interleave(Expanding):
    shown = ("cycle_length", "block_length")
    infers_spec = True
    defers = False
    _last_deferred = False
    seed: Seed

    def __init__(
        self,
        name: str,
        source: Stage,
        function: Function,
        cycle_length: int | None = 1,
        block_length: int | None = 1,
        parallel_calls: int | None = None,
        signature: Nest = None,
    ) -> None:
        super().__init__(source, seed=Seed("nested", None, source.seeds))
        self.name, self.keeps_endless = name, name == "reduce_window"
        self.function = arguments.function("map_func", function)
        cycle = arguments.count_or_autotune("cycle_length", cycle_length)
        self.cycle_length = AUTOMATIC_CYCLE_LENGTH if cycle is None or cycle == AUTOTUNE else cycle
        block_length = 1 if block_length is None else block_length
        self.block_length = arguments.integer("block_length", block_length, at_least=1)
        calls = arguments.count_or_autotune("num_parallel_calls", parallel_calls)
        self.parallel = calls not in (None, 1)
        self.signature = signature

    @property
    def label(self) -> str:
        return label(self.name, self.function)

    def compute_spec(self) -> Nest:
        spec = infer(self.label, self.function, call, self.input.spec)
        if not isinstance(spec, DatasetSpec):
            raise SpecError(f"the function of {self.name} must return a Dataset, not {spec!r}")
        return spec.element_spec

    def deferring(self) -> Stage | None:
        if not any(stage.holds_lazy_datasets for stage in self.input.walk()):
            return None
        copy = self.with_inputs(self.input)
        copy.defers = True
        return copy

    def open(self, context: Context) -> Cursor[Any]:
        is_flat = self.cycle_length == 1 and not self.parallel
        return (FlatMapCursor if is_flat else InterleaveCursor)(self, context)

    def expand(self, context: Context, outer: Outer, value: Any) -> tuple[Stage, Context]:
        """The plan that the function makes of an outer element, and the context to run it in."""
        inner = stage_of(call(self.function, value), "what the function returns")
        if context.run.purity_checks:
            context.run.purity_checks -= 1
            self._require_same_dataset(inner, value)
        if inner.seeds:
            if context.is_divided:
                require_same_order_on_all_ranks(inner, "a later shard or distribute")
            context = context.in_nested(self.seed, outer.position, inner)
        elif context.meters is not None:
            context = context._replace(meters=None)
        if inner.needs_planning and context.run.uses_planner:
            inner = plan(inner)
        if self.defers:
            # Without an address, an element could be saved only by value.
            deferring = None if outer.address is None else inner.deferring()
            inner, self._last_deferred = deferring or inner, deferring is not None
        if inner.reads_files:
            if outer.digest is not None and outer.digest != inner.files_digest():
                names = [name for stage in inner.walk() for name, _ in stage.file_digests()]
                raise CheckpointError(f"changed since the state was saved: {', '.join(names[:3])}")
            outer.origin = inner
        return inner, context

    def _require_same_dataset(self, first: Stage, value: Any) -> None:
        second = stage_of(call(self.function, value), "what the function returns")
        if [each.describe() for each in first.walk()] != [e.describe() for e in second.walk()]:
            raise CheckpointError(
                f"{self.label} makes another dataset each time that it is given the same element, "
                "so what it had given cannot be made again"
            )

    def blame(self, error: Exception, outer: Outer) -> Exception:
        return annotated(error, self.label, self.input.locate(outer.address))

    def fetch_inner(
        self, context: Context, outer: Outer, value: Any, addresses: list[Address]
    ) -> Fetched:
        inner, context = self.expand(context, outer, value)
        return inner.fetch(context, addresses)


class InterleaveCursor(CycleCursor):
    saved = ("input", "position")
    position = 0

    def __init__(self, stage: Interleave, context: Context) -> None:
        super().__init__(stage, context, stage.cycle_length, stage.block_length, stage.parallel)
        self.input = stage.input.open(context)
        self.slot_context = self.slot_context._replace(
            is_background=context.is_background or stage.parallel, tally=context.tally or Tally()
        )

    def produce(self, limit: int) -> Chunk:
        chunk = self._read_nested(limit)
        if not chunk.values and not self.context.is_nested and self.slot_context.tally:
            self.slot_context.tally.refuse_only_errors()
        return chunk

    _read_nested = CycleCursor.produce

    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        if self.position and self.slot_context.tally:
            self.slot_context.tally.note_element()

    def next_source(self) -> tuple[Any, Cursor[Any]] | None:
        chunk = self.input.read(1)
        if not chunk.values:
            return None
        outer, value = outer_of(chunk.values[0], chunk.addresses[0], self.position)
        self.position += 1
        # Datasets that leave their work undone are not worth a thread each.
        self.parallel = self.stage.parallel and not self.stage._last_deferred
        return outer, NestedCursor(self.stage, self.slot_context, outer, value)

    def defer(self, error: Exception) -> None:
        self.input.unread([error])

    def reopen(self, keys: list[Any]) -> list[Cursor[Any]]:
        values = dict(self.stage.fetch_outer(self.context, keys))
        return [NestedCursor(self.stage, self.slot_context, key, values[key]) for key in keys]


class FlatMapCursor(InterleaveCursor):
    """Passes small nested datasets, such as windows, on whole, without opening a cursor on each."""

    outers_at_once = 1

    def _read_nested(self, limit: int) -> Chunk:
        pieces: list[Piece] = []
        while not pieces:
            if slot := self.slots[0]:
                chunk = slot.read(limit)
                if chunk.values:
                    return chunk
                self.vacate(0)
            outers = self.input.read(min(limit, self.outers_at_once))
            if not outers.values:
                return outers
            self._expand(outers, pieces, limit)
        return self.emit(pieces, limit)

    def _expand(self, outers: Chunk, pieces: list[Piece], limit: int) -> None:
        """Takes outer elements until one needs a cursor, or `limit` elements are ready."""
        stage, used, ready = self.stage, 0, Chunk([], [])
        for value, address in zip(outers.values, outers.addresses, strict=True):
            outer, value = outer_of(value, address, self.position + used)
            used += 1
            try:
                inner, context = stage.expand(self.slot_context, outer, value)
                chunk = inner.all_at_once() if address is not None else None
                if chunk is None:
                    nested = NestedCursor(stage, self.slot_context, outer, None)
                    nested.inner = inner.open(context)
                    self.occupy(0, outer, nested)
                    break
            except Exception as error:
                pieces.append(stage.blame(error, outer))
                break
            ready.values += chunk.values
            for at in chunk.addresses:
                ready.addresses.append((outer, at))
            if len(ready.values) >= limit:
                break
        if ready.values:
            pieces.insert(0, ready)
        self.position += used
        self.outers_at_once = 1 if self.slots[0] else min(2 * used, LOOKAHEAD)
        if used < len(outers.values):
            self.input.unread([outers[used:]])


class NestedCursor(Cursor[Interleave]):
    """One nested dataset. The function is called at the first read, so on the reading thread."""

    inner: Cursor[Any] | None = None
    has_failed = False

    def __init__(self, stage: Interleave, context: Context, outer: Outer, value: Any) -> None:
        super().__init__(stage, context)
        self.outer = outer
        self.value = value
        self.lends_address = lends_address(outer)

    def _open_inner(self) -> Cursor[Any]:
        self.has_failed = True
        stage, context = self.stage.expand(self.context, self.outer, self.value)
        self.inner, self.value, self.has_failed = stage.open(context), None, False
        self.pass_on_packing(self.inner)
        return self.inner

    def allow_packed(self) -> None:
        super().allow_packed()
        if self.inner is not None:
            self.inner.allow_packed()

    def produce(self, limit: int) -> Chunk:
        if self.has_failed:
            return Chunk([], [])
        try:
            chunk = (self.inner or self._open_inner()).read(limit)
        except Exception as error:
            raise self.stage.blame(error, self.outer)  # noqa: B904  # It is the same error.
        if not chunk.values:
            return chunk
        return chunk.labelled(self.outer) if self.lends_address else Chunk.unaddressed(chunk.values)

    def save(self) -> Snapshot:
        inner = self.inner and self.inner.snapshot()
        return {"stage": self.stage.name, "inner": inner, "has_failed": self.has_failed}

    def load(self, state: dict[str, Any]) -> None:
        if state["inner"] is not None:
            self._open_inner().restore(state["inner"])
        self.has_failed = state["has_failed"]

    def close(self) -> None:
        if self.inner is not None:
            self.inner.close()
