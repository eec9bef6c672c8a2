"""`ignore_errors`."""

from collections.abc import Iterable
from typing import Any

from feedline.backports import add_note
from feedline.engine.block import Block, Snapshot
from feedline.engine.context import Context
from feedline.engine.failures import (
    came_before_division,
    fatal,
    has_ended_source,
    is_bad_data,
    is_fatal,
)
from feedline.engine.meter import meter_of
from feedline.engine.node import INFINITE_CARDINALITY, Node
from feedline.engine.running import UnaryStep
from feedline.engine.step import Step
from feedline.engine.traits import Traits
from feedline.errors import CheckpointError
from feedline.fingerprints.reads import report_gap
from feedline.ops import error_kinds
from feedline.wording import with_notes

_MOST_IN_A_ROW = 10_000
"""Where no element has come yet, or the input has no end at which to give up."""

_MOST_TRIES = 3
"""Of a read that fails and stays where it was."""

ErrorKinds = type[BaseException] | Iterable[type[BaseException]]


class IgnoreErrors(Node):
    name = "ignore_errors"
    traits = Traits(addresses="input's", takes="any")
    errors: error_kinds.Kinds = ()

    def __init__(self, source: Node, log_warning: bool, errors: ErrorKinds) -> None:
        super().__init__(source)
        self.log_warning = log_warning
        self.errors = tuple(errors) if isinstance(errors, list | tuple | set) else (errors,)  # type: ignore[assignment]
        for kind in self.errors:
            if not (isinstance(kind, type) and issubclass(kind, BaseException)):
                raise TypeError(f"errors must be an exception type or several, not {kind!r}")

    def open(self, context: Context) -> Step[Any]:
        return IgnoreErrorsStep(self, context._replace(skips_errors=True))


class IgnoreErrorsStep(UnaryStep[IgnoreErrors]):
    def __init__(self, node: IgnoreErrors, context: Context) -> None:
        super().__init__(node, context)
        self.error_count = context.errors_of(node)
        self.failed_reads: list[str] = []

    def read(self, limit: int) -> Block:
        while True:
            try:
                block = self.input.read(limit)
            except Exception as error:
                if not self._may_skip(error):
                    raise
                self._skip(error)
                continue
            if block:
                self.error_count.note_element()
                self.failed_reads.clear()
            elif not self.context.is_nested:
                self.error_count.refuse_only_errors(is_share=self.context.lane is not None)
            return block

    def _may_skip(self, error: Exception) -> bool:
        is_outage = error_kinds.is_outage(error)
        if error_kinds.is_named(error, self.node.errors):
            if isinstance(error, CheckpointError) or (is_fatal(error) and not is_outage):
                return False
            if not is_bad_data(error) and not self._is_worth_another_read(error):
                return False
        elif not is_bad_data(error):
            return False
        elif is_outage or error_kinds.is_mistake(error):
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
        if not came_before_division(error) and self.node.is_portioned:
            portions = [node.portion for node in self.node.walk()]
            if any(each and each.of == "steps" and each.parts > 1 for each in portions):
                return "only this one would lose a step. Call ignore_errors before distribute"
        return None

    def _skip(self, error: Exception) -> None:
        error_count = self.error_count
        error_count.note_error(error)
        if error_count.in_a_row % _MOST_IN_A_ROW == 0:
            lengths = (node.cardinality() for node in self.node.walk())
            if not error_count.has_passed or INFINITE_CARDINALITY in lengths:
                error_count.give_up()
        self.run.skipped_errors += 1
        if meter := meter_of(self.context.meters, self.node):
            meter.skipped_errors += 1
        if self.node.log_warning:
            import logging

            details = with_notes(error)
            logging.getLogger("feedline").warning("skipped %s: %s", type(error).__name__, details)

    def save(self) -> Snapshot:
        state = super().save()
        return state if self.error_count.has_passed else {**state, "none_passed": True}

    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        if not state.get("none_passed"):
            self.error_count.note_element()
