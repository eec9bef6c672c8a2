"""What `Dataset.explain` reports."""

import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from feedline.engine.node import Node, gives_batches
from feedline.engine.planner import Planned, Rules, survey
from feedline.engine.traits import Traits
from feedline.ops.prefetch import options_of
from feedline.ops.workers import late_functions


class StagePlan(NamedTuple):
    name: str
    runs: str
    gives: str
    """The form in which rows leave the stage: "records", "columns" or "objects"."""
    advice: str


class Explanation:
    """The stages as they were written, source first. It prints as a table."""

    def __init__(self, plan: Node) -> None:
        rules: Rules = "none" if options_of(plan.walk()).planner is False else "all"
        planned = survey(plan, rules)
        self._readers = {source: each.node for each in planned for source in each.node.inputs}
        self._planned = {each.node: each for each in planned}
        self.stages = [self._row(each) for each in planned if self._is_written(each.node)]

    def __iter__(self) -> Iterator[StagePlan]:
        return iter(self.stages)

    def __str__(self) -> str:
        rows = [("stage", "runs", "gives", ""), *self.stages]
        widths = [max(len(row[column]) for row in rows) for column in range(3)]
        lines = []
        for *cells, advice in rows:
            lines.append("  ".join(map(str.ljust, cells, widths)).rstrip())
            lines += textwrap.wrap(advice, 96, initial_indent="  ^ ", subsequent_indent="    ")
        return "\n".join(lines)

    __repr__ = __str__

    def _is_written(self, node: Node) -> bool:
        """A stage of two nodes is shown by its second."""
        if node.traits.is_transparent:
            return node.traits.reads_ahead
        if node.name in ("switch", "share of a lane"):
            return False
        reader = self._readers.get(node)
        is_twin = reader is not None and reader.name == node.name
        return not (is_twin and any(each and not each.describe() for each in (node, reader)))

    def _row(self, planned: Planned) -> StagePlan:
        node, runs = planned.node, _runs(planned, self._is_written(planned.finisher))
        hints = self._batching_advice(node), self._order_advice(planned), _division_advice(node)
        advice = " ".join(filter(None, [*hints, self._error_advice(node)]))
        return StagePlan(node.label, runs, self._form(node), advice)

    def _later(self, node: Node) -> Iterator[Node]:
        while node := self._readers.get(node):  # type: ignore[assignment]
            yield node

    def _form(self, node: Node) -> str:
        planned, traits = self._planned[node], node.traits
        if traits.gives_records or (traits.nests and planned.finisher is not node):
            return "records"
        if planned.finisher is not node:
            return self._form(node.input) if node.inputs else "columns"
        works = [each.node.traits for each in self._planned.values() if each.finisher is node]
        if planned.demand.wants_objects or traits.groups or any(map(_makes_objects, works)):
            return "objects"
        is_passed_on = node.inputs and not (planned.choice.finishes or traits.splits)
        return self._form(node.input) if is_passed_on else "columns"

    def _batching_advice(self, node: Node) -> str:
        if node.advice is not None:
            return node.advice
        is_by_row = node.name in ("map", "filter") and node.traits.takes != "columns"
        is_by_row = is_by_row and not gives_batches(node.input)
        is_batched_later = any(each.traits.groups for each in self._later(node))
        return "If the function can take a batch, pass batched=True." * (
            is_by_row and is_batched_later
        )

    def _error_advice(self, node: Node) -> str:
        is_skipped = any(each.name == "ignore_errors" for each in self._later(node))
        if not (getattr(node, "workers", 0) and is_skipped and (late := late_functions(node))):
            return ""
        return (
            f"ignore_errors needs each error in its place, so each worker runs {late[0].label} on "
            f"all the elements. {_advice_on_lanes(node)}"
        )

    def _order_advice(self, planned: Planned) -> str:
        node, traits = planned.node, planned.node.traits
        if planned.finisher is not node or traits.groups or traits.passes_rows or not node.inputs:
            return ""
        done = [each for each in self._planned.values() if each.finisher in (node, *node.inputs)]
        works = [each.node for each in done if each.node.traits.work and each.node is not node]
        later = list(self._later(node))
        costly = dict.fromkeys(each.label for each in works + [node] * traits.runs_user_code)
        divider = next((each for each in later if _divides(each)), None)
        if costly and not traits.work and divider and divider.name != "lanes":
            who = "worker" if divider.traits.is_transparent else "rank"
            return (
                f"{node.label} needs all the elements, so each {who} runs "
                f"{' and '.join(costly)} on all of them. {_advice_on_lanes(divider)}"
            )
        waiting = [each.label for each in works if not each.traits.runs_user_code]
        buffers = [each.name for each in later if each.traits.by_position and each.traits.buffers]
        if waiting and buffers and traits.addresses == "input's":
            return (
                f"{node.label} needs the results of {waiting[0]}, so {buffers[0]} holds those in "
                f"place of records. Write {buffers[0]} first if you can."
            )
        return ""


def _divides(node: Node) -> bool:
    return bool(node.traits.divides or node.name == "lanes" or getattr(node, "workers", 0))


def _advice_on_lanes(divider: Node) -> str:
    place = "prefetch" if divider.traits.is_transparent else divider.name
    whole = [each for each in divider.input.walk() if each.inputs and not each.traits.runs_by_lane]
    unless = f", which {whole[0].label} must not come before" if whole else ""
    return f"To divide that work, write lanes before {place}{unless}."


def _division_advice(node: Node) -> str:
    """For a `distribute` or workers whose lanes, or lack of them, leave work undivided."""
    if node.name == "lanes" and any(each.name == "cache" for each in node.walk()):
        return "Every rank fills the whole cache, and then reads its lanes' shares of it."
    if not node.traits.divides or node.traits.divides_lanes:
        return ""
    stages = node.input.walk()
    if any(each.name == "lanes" for each in stages):
        return "Every rank runs all the lanes. Write distribute right after lanes."
    is_looked_up = any(each.traits.looks_up for each in stages)
    if any(each.reads_files for each in stages) and not is_looked_up:
        return "Every rank reads all the records. To divide that, write lanes before distribute."
    return ""


def _makes_objects(traits: Traits) -> bool:
    makes_rows = traits.work or (traits.addresses != "input's" and not traits.splits)
    return traits.takes == "objects" and bool(makes_rows)


def _runs(planned: Planned, is_finisher_shown: bool) -> str:
    node, traits, finisher = planned.node, planned.node.traits, planned.finisher
    if workers := getattr(node, "workers", 0):
        return f"in {workers} workers" if workers > 0 else "in a worker for each core"
    if traits.reads_ahead:
        return "on another thread"
    is_by_row = traits.takes == "objects" and not traits.splits
    is_by_row = traits.takes != "columns" if traits.runs_user_code else is_by_row
    how = "for each element" if is_by_row else "on blocks"
    if traits.runs_user_code and traits.takes_records and node.advice is None:
        how = "as a batch parse"
    if getattr(node, "remote", None):
        how += ", in processes"
    elif getattr(node, "parallel_calls", None) or getattr(node, "parallel", False):
        how += ", on threads"
    if finisher is node or not (traits.work and is_finisher_shown):
        return how
    return f"{how}, {'after' if finisher.traits.passes_rows else 'within'} {finisher.name}"
