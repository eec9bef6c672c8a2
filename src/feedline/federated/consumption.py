"""How much of its records a finished round has consumed, given that `take` may end it early.

The answer comes from the plan, never from how far a reader happened to be ahead. Where counting
gives it, it is a number of records. Behind a stage such as `shuffle` or `filter` it is a `Cut`:
that stage's output is one stream, in which each round goes on where the last one ended.
"""

import re
from collections.abc import Callable, Mapping
from itertools import islice
from typing import NamedTuple

from feedline.federated.resumed import Resumed, SideRun, State, draws_with
from feedline.pipeline.context import Context, Seeds
from feedline.pipeline.failures import is_bad_data
from feedline.pipeline.iterator import context_for
from feedline.pipeline.stage import ALL, INFINITE_CARDINALITY, Stage
from feedline.pipeline.stages.batching import Batch
from feedline.pipeline.stages.combining import Zip
from feedline.pipeline.stages.numbering import Numbering
from feedline.pipeline.stages.one_to_one import OneToOne
from feedline.pipeline.stages.prefetch import Prefetch
from feedline.pipeline.stages.repeat import Repeat
from feedline.pipeline.stages.selecting import TakeWhile
from feedline.pipeline.stages.slicing import Skip, Take
from feedline.pipeline.stages.stateful import Scan
from feedline.pipeline.stages.with_options import WithOptions

_ENDS_EARLY = (Take, TakeWhile, Zip)
_ONE_FOR_ONE = (OneToOne, Numbering, Prefetch, Scan, WithOptions)


class Cut(NamedTuple):
    """A place in the output of one stage."""

    state: State
    passed: int
    seeds: list[tuple[int, int]]
    """The seed and the round's epoch for each random stage up to there."""
    pass_length: int = 0
    """Behind a `repeat`, the elements in one pass, once they have been counted."""


def rebuilt(stage: Stage, change: Callable[[Stage], Stage], leaf: Stage, new_leaf: Stage) -> Stage:
    """The plan with another leaf, and with `change` applied to each stage that follows that."""
    if stage is leaf:
        return change(new_leaf)
    if leaf not in stage.walk():
        return stage
    inputs = [rebuilt(each, change, leaf, new_leaf) for each in stage.inputs]
    return change(stage.with_inputs(*inputs))


class Consumption:
    """A round's plan with its earlier `cuts` in place, over `bound` records of `source`."""

    def __init__(self, root: Stage, source: Stage, bound: int, cuts: Mapping[str, Cut]) -> None:
        # The bound hides records that arrive later, of which the cuts' states know nothing.
        self.records = Take(source, bound)
        self.cuts = cuts
        self.resumed: dict[str, Resumed] = {}
        self.root = rebuilt(root, self._resume, source, self.records)

    def _resume(self, stage: Stage) -> Stage:
        name = self._name(stage)
        if name not in self.cuts:
            return stage
        self.resumed[name] = Resumed(stage, self.cuts[name].state, self.cuts[name].passed)
        return self.resumed[name]

    def _name(self, stage: Stage) -> str:
        """The stages from the records to this one. Seeds are left out: a cut keeps its own."""
        hidden = set(self.records.walk())
        parts = [each for each in stage.walk() if not (each in hidden or isinstance(each, Resumed))]
        names = (re.sub(r"seed=\w+", "seed", each.describe() or each.name) for each in parts)
        return ".".join(["records", *names])

    def measure(
        self,
        seeds: Seeds,
        *,
        had_errors: bool,
        can_count: bool,
        has_limit: bool,
        has_grown: Callable[[], bool],
    ) -> int | dict[str, Cut]:
        """The number of records consumed, which is `ALL` if none is left, or the next cuts.

        `can_count` says whether a number below that is of any use.
        """
        self.had_errors, self.can_count = had_errors, can_count
        self.has_limit, self.has_grown = has_limit, has_grown
        return self._consumed(
            self.root, ALL, context_for(self.root, draws_with(self.root, 0, seeds))
        )

    def _consumed(self, stage: Stage, count: int, context: Context) -> int | dict[str, Cut]:
        """By the first `count` elements of the stage."""
        if stage is self.records:
            if count >= self.records.count:
                return ALL
            return count if self.can_count else self._cut(stage, count, context)
        if self.records not in stage.walk():
            return ALL if stage is self.root else 0
        wanted = self._inputs_read(stage, count, context)
        if wanted is None:
            return self._cut(stage, count, context)
        if isinstance(stage, Repeat):
            context = stage.in_pass(context, 0)
        branches = [each for each in stage.inputs if self.records in each.walk()]
        found = [self._consumed(each, wanted, context) for each in branches]
        numbers = [each for each in found if isinstance(each, int)]
        if len(numbers) == len(found) or ALL in numbers:
            return max(numbers)
        if all(each == found[0] for each in found):
            return found[0]
        raise ValueError(
            f"no token can say what this round has consumed, since the branches of {stage.name} "
            "each take a different part of the records: take before the branches part, or give "
            "the selector a limit in place of the takes"
        )

    def _inputs_read(self, stage: Stage, count: int, context: Context) -> int | None:
        """How many elements of each input go into `count` of the stage's, if counting can tell."""
        if isinstance(stage, Take):
            return min(count, stage.count)
        if self.had_errors and count < ALL:
            return None  # An error takes an element and gives none.
        if isinstance(stage, TakeWhile):
            return _length(stage, count, context)
        if isinstance(stage, Zip):
            others = [each for each in stage.inputs if self.records not in each.walk()]
            is_plain = len(stage.inputs) - len(others) == 1 and all(map(_is_endless, others))
            return count if is_plain else _length(stage, count, context)
        if count == ALL or isinstance(stage, _ONE_FOR_ONE):
            return count
        if isinstance(stage, Skip):
            return min(count + stage.count, ALL)
        return min(count * stage.batch_size, ALL) if isinstance(stage, Batch) else None

    def _cut(self, stage: Stage, count: int, context: Context) -> int | dict[str, Cut]:
        name = self._name(stage)
        earlier = self.cuts.get(name) if stage is self.resumed.get(name) else None
        with SideRun(stage, _seeds(context)) as run:
            elements = run.skipping(is_bad_data)
            passed = sum(1 for _ in islice(elements, count)) + (earlier.passed if earlier else 0)
            state = earlier.state if earlier and not count else run.state_dict()
            try:
                next(run)
            except StopIteration:
                return self._consumed(stage, ALL, context)
            except Exception:
                pass  # The next round meets this error in its turn.
        seeds = [context.seeds[seed] for seed in stage.seeds]
        cut = Cut(state, passed, seeds, earlier.pass_length if earlier else 0)
        written = stage.inputs[0] if earlier else stage
        if (repeat := self._repeat_before(written)) is not None:
            # Records that wait behind the repeated ones get their turn after one whole pass.
            parts = set(repeat.walk()) - set(self.records.walk())
            is_part = self.has_limit or any(isinstance(each, _ENDS_EARLY) for each in parts)
            if is_part or (repeat.count is None and self.has_grown()):
                once = rebuilt(written, lambda each: each, repeat, repeat.input)
                cut = cut._replace(pass_length=cut.pass_length or _length(once, ALL, context))
                if passed >= cut.pass_length:
                    return self._consumed(repeat, ALL, context) if is_part else 0
        before = set(written.walk())
        kept = {key: self.cuts[key] for key, each in self.resumed.items() if each in before}
        return {**kept, name: cut}

    def _repeat_before(self, stage: Stage) -> Repeat | None:
        while len(stage.inputs) == 1 and not isinstance(stage, Take | Resumed):
            if isinstance(stage, Repeat):
                return stage
            stage = stage.inputs[0]
        return None


def _is_endless(stage: Stage) -> bool:
    return stage.cardinality() == INFINITE_CARDINALITY


def _seeds(context: Context) -> Seeds:
    """With which a stage draws by itself as it did in the first pass of each later `repeat`."""
    return {seed: (value, context.epoch(seed)) for seed, (value, _) in context.seeds.items()}


def _length(stage: Stage, most: int, context: Context) -> int:
    if _is_endless(stage):
        return most
    with SideRun(stage, _seeds(context)) as run:
        return sum(1 for _ in islice(run.skipping(is_bad_data), most))
