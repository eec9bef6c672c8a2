"""Stages that turn each element into one other, on the pool if that pays."""

from collections.abc import Sequence
from typing import Any

from feedline.errors import CheckpointError, ParseError
from feedline.pipeline.chunk import Address, Backlog, Chunk, Piece, Snapshot, advanced
from feedline.pipeline.context import Context, Run
from feedline.pipeline.cursor import Cursor
from feedline.pipeline.failures import annotated, is_bad_data
from feedline.pipeline.meter import Meter
from feedline.pipeline.options import AUTOTUNE
from feedline.pipeline.parallel import Jobs, Pace, map_in_slices, width
from feedline.pipeline.stage import Fetched, Indices, Stage, Unary, UnaryCursor
from feedline.values.batching import stack

Outcomes = tuple[list[Any], dict[int, Exception]]
"""A result for each element, and by place the errors of those that have none."""

_FETCHED_AT_ONCE = 1024


class OneToOne(Unary):
    """The base class suits the library's own work: pure, thread-safe, and free to be moved.

    A subclass implements `apply` and `compute_spec`, and the other `apply_*` methods where it
    can do better than one element at a time.
    """

    needs_planning = True
    ignores_values = True
    is_movable = True
    depends_on_epoch = False
    parallel_calls: int | None = AUTOTUNE

    def apply(self, context: Context, value: Any) -> Any:
        raise NotImplementedError

    def apply_all(self, context: Context, values: list[Any]) -> list[Any]:
        return [self.apply(context, value) for value in values]

    def apply_packed(self, context: Context, values: list[Any]) -> list[Any]:
        """As `apply_all`, for a stage that `takes_packed`."""
        return self.apply_all(context, values)

    def apply_batch(self, context: Context, values: list[Any]) -> Any:
        return stack(self.apply_all(context, values))

    def outcomes(self, context: Context, values: list[Any]) -> Outcomes:
        """Raises only what is no element's fault, so that all of them can be tried again."""
        try:
            if len(values) == 1:
                return [self.apply(context, values[0])], {}
            return self.apply_all(context, values), {}
        except Exception as error:
            if not is_bad_data(error):
                raise
            if len(values) == 1:
                return [None], {0: error}
        half = len(values) // 2
        return _join([self.outcomes(context, part) for part in (values[:half], values[half:])])

    def parallel_outcomes(
        self, context: Context, values: list[Any], meter: Meter | None = None
    ) -> Outcomes:
        count = width(context.run, self.parallel_calls)
        work = lambda part: self.outcomes(context, part)  # noqa: E731
        return _join(
            map_in_slices(context.run, count, meter.timed(work) if meter else work, values)
        )

    def blame(self, error: Exception, address: Address) -> Exception:
        if isinstance(error, CheckpointError):
            return error  # The address is what is wrong.
        row = error.index if isinstance(error, ParseError) else None
        return annotated(error, self.label, self.locate(address, row))

    def make_pace(self, run: Run, meter: Meter | None) -> Pace:
        return Pace(run, self.parallel_calls, meter)

    def open(self, context: Context) -> Cursor[Any]:
        return OneToOneCursor(self, context)

    def cardinality(self, needed: int = 0) -> int:
        return self.input.cardinality(needed)

    def addresses_at(self, context: Context, indices: Indices) -> list[Address]:
        return self.input.addresses_at(context, indices)

    def fetch(self, context: Context, addresses: Sequence[Address]) -> Fetched:
        for places, inputs in self.input.fetch(context, addresses):
            for start in range(0, len(inputs), _FETCHED_AT_ONCE):
                part = slice(start, start + _FETCHED_AT_ONCE)
                values, errors = self.parallel_outcomes(context, inputs[part])
                for index, error in errors.items():
                    raise self.blame(error, addresses[places[start + index]])
                yield places[part], values


def _join(parts: Sequence[Outcomes]) -> Outcomes:
    values: list[Any] = []
    errors: dict[int, Exception] = {}
    for part_values, part_errors in parts:
        errors.update({len(values) + index: error for index, error in part_errors.items()})
        values += part_values
    return values, errors


class OneToOneCursor(UnaryCursor[OneToOne]):
    def __init__(self, stage: OneToOne, context: Context) -> None:
        super().__init__(stage, context)
        self.pace = stage.make_pace(self.run, self.meter)
        self.jobs = Jobs(self.input, self.pace)
        self.ready = Backlog()

    def produce(self, limit: int) -> Chunk:
        if self.ready.entries:
            return self.ready.pop(limit)
        if self.stage.parallel_calls:
            self.jobs.fill(lambda: self.input.read(self.pace.size), self._measured)
        if not self.jobs.pending:
            return self._produce_here(limit)
        before, pieces = self.jobs.finish_first()
        done = 0
        for piece in pieces:
            self.ready.append(piece, advanced(before, done))
            done += len(piece) if isinstance(piece, Chunk) else 1
        return self.ready.pop(limit)

    def _produce_here(self, limit: int) -> Chunk:
        chunk = self.input.read(min(limit, self.pace.size))
        if not chunk.values:
            return chunk
        try:
            # With nothing to decide, a lone element is not worth timing.
            plain = limit == 1 and self.pace.is_settled()
            pieces = self._transform(chunk) if plain else self._measured(chunk)
        except Exception:
            self.input.unread([chunk])
            raise
        return self.emit(pieces, limit)

    def _measured(self, chunk: Chunk) -> list[Piece]:
        pieces = self.pace.measure(self._transform, chunk, len(chunk.values))
        self.pace.weigh(
            chunk.values[0], *(pieces[0].values[:1] if isinstance(pieces[0], Chunk) else ())
        )
        return pieces

    def _transform(self, chunk: Chunk) -> list[Piece]:
        values, errors = self.stage.outcomes(self.context, chunk.values)
        output = Chunk(values, chunk.addresses)
        if not errors:
            return [output]
        pieces: list[Piece] = []
        start = 0
        for index, error in errors.items():
            pieces += [output[start:index], self.stage.blame(error, chunk.addresses[index])]
            start = index + 1
        return [*pieces, output[start:]]

    def save(self) -> Snapshot:
        position = self.ready.position() if self.ready.entries else self.jobs.position()
        return {"stage": self.stage.name, "input": position}

    def close(self) -> None:
        self.jobs.cancel()
        super().close()

    def parallelism(self) -> int:
        return self.pace.widest


class Labelled(OneToOne):
    """Applies another stage to the second of each pair, so that it can move behind a labelling."""

    def __init__(self, source: Stage, step: OneToOne) -> None:
        super().__init__(source)
        self.step = step
        self.name = step.name
        self.is_movable = step.is_movable
        self.depends_on_epoch = step.depends_on_epoch
        self.parallel_calls = step.parallel_calls

    @property
    def label(self) -> str:
        return self.step.label

    def make_pace(self, run: Run, meter: Meter | None) -> Pace:
        return self.step.make_pace(run, meter)

    def apply(self, context: Context, value: Any) -> Any:
        return value[0], self.step.apply(context, value[1])

    def outcomes(self, context: Context, values: list[Any]) -> Outcomes:
        results, errors = self.step.outcomes(context, [value for _, value in values])
        return [(pair[0], result) for pair, result in zip(values, results, strict=True)], errors
