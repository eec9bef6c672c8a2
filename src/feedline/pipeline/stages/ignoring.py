"""`ignore_errors`."""

from collections.abc import Iterable
from typing import Any

from feedline.backports import add_note
from feedline.errors import CheckpointError
from feedline.pipeline import skipping
from feedline.pipeline.chunk import Chunk, Snapshot
from feedline.pipeline.context import Context
from feedline.pipeline.cursor import Cursor
from feedline.pipeline.failures import (
    Tally,
    came_before_division,
    fatal,
    has_ended_source,
    is_bad_data,
    is_fatal,
)
from feedline.pipeline.reads import report_gap
from feedline.pipeline.stage import INFINITE_CARDINALITY, Stage, Unary, UnaryCursor
from feedline.pipeline.stages.distribute import Distribute
from feedline.wording import with_notes

_MOST_IN_A_ROW = 10_000
"""Where no element has come yet, or the input has no end at which to give up."""

_MOST_TRIES = 3
"""Of a read that fails and stays where it was."""

ErrorKinds = type[BaseException] | Iterable[type[BaseException]]


class IgnoreErrors(Unary):
    name = "ignore_errors"
    errors: skipping.Kinds = ()

    def __init__(self, source: Stage, log_warning: bool, errors: ErrorKinds) -> None:
        super().__init__(source)
        self.log_warning = log_warning
        self.errors = tuple(errors) if isinstance(errors, list | tuple | set) else (errors,)  # type: ignore[assignment]
        for kind in self.errors:
            if not (isinstance(kind, type) and issubclass(kind, BaseException)):
                raise TypeError(f"errors must be an exception type or several, not {kind!r}")

    def open(self, context: Context) -> Cursor[Any]:
        return IgnoreErrorsCursor(self, context)


class IgnoreErrorsCursor(UnaryCursor[IgnoreErrors]):
    def __init__(self, stage: IgnoreErrors, context: Context) -> None:
        super().__init__(stage, context)
        # One of many nested datasets may well be all bad, so their holder judges them together.
        self.tally = context.tally or Tally()
        self.failed_reads: list[str] = []

    def produce(self, limit: int) -> Chunk:
        while True:
            try:
                chunk = self.input.read(limit)
            except Exception as error:
                if not self._may_skip(error):
                    raise
                self._skip(error)
                continue
            if chunk.values:
                self.tally.note_element()
                self.failed_reads.clear()
            elif not self.context.is_nested:
                self.tally.refuse_only_errors()
            return chunk

    def _may_skip(self, error: Exception) -> bool:
        is_outage = skipping.is_outage(error)
        if skipping.is_named(error, self.stage.errors):
            if isinstance(error, CheckpointError) or (is_fatal(error) and not is_outage):
                return False
            if not is_bad_data(error) and not self._is_worth_another_read(error):
                return False
        elif not is_bad_data(error):
            return False
        elif is_outage or skipping.is_mistake(error):
            name = type(error).__name__
            add_note(error, f"ignore_errors takes no {name} for bad data, unless errors= names it")
            return False
        elif has_ended_source(error):
            add_note(error, "ignore_errors would lose the rest of the generator: catch it in there")
            return False
        if reason := self._drift(error, is_outage):
            add_note(error, f"ignore_errors cannot skip this, or the ranks would drift: {reason}")
            fatal(error)
            return False
        if is_outage:
            report_gap()
        return True

    def _is_worth_another_read(self, error: Exception) -> bool:
        self.failed_reads = [*self.failed_reads[1 - _MOST_TRIES :], repr(error) + str(error)]
        return self.failed_reads.count(self.failed_reads[-1]) < _MOST_TRIES

    def _drift(self, error: Exception, is_outage: bool) -> str | None:
        if is_outage and (self.context.has_peers or came_before_division(error)):
            return "the others may not meet it. Call shard before the stage that raised it"
        if not came_before_division(error) and self.stage.is_portioned:
            stages = self.stage.walk()
            if any(isinstance(each, Distribute) and each.world_size > 1 for each in stages):
                return "only this one would lose a step. Call ignore_errors before distribute"
        return None

    def _skip(self, error: Exception) -> None:
        tally = self.tally
        tally.note_error(error)
        if tally.in_a_row % _MOST_IN_A_ROW == 0:
            lengths = (stage.cardinality() for stage in self.stage.walk())
            if not tally.has_passed or INFINITE_CARDINALITY in lengths:
                tally.give_up()
        self.run.skipped_errors += 1
        if self.meter is not None:
            self.meter.skipped_errors += 1
        if self.stage.log_warning:
            import logging

            details = with_notes(error)
            logging.getLogger("feedline").warning("skipped %s: %s", type(error).__name__, details)

    def save(self) -> Snapshot:
        state = super().save()
        return state if self.tally.has_passed else {**state, "none_passed": True}

    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        if not state.get("none_passed"):
            self.tally.note_element()
