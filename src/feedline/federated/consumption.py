"""How much of its records a finished round has consumed, given that `take` may end it early.

The answer comes from the plan, never from how far a reader happened to be ahead. Where counting
gives it, it is a number of records. Behind a stage such as `shuffle` or `filter` it is a `Cut`:
that stage's output is one stream, in which each round goes on where the last one ended.
"""

import re
from collections.abc import Callable, Mapping
from itertools import islice
from typing import NamedTuple

from feedline.dataset.iterator import context_for
from feedline.engine.context import Context, Seeds
from feedline.engine.failures import is_bad_data
from feedline.engine.node import ALL, INFINITE_CARDINALITY, Node
from feedline.federated.resumed import Resumed, SideRun, State, draws_with
from feedline.ops.repeat import Repeat
from feedline.ops.selecting import TakeWhile
from feedline.ops.take import Take
from feedline.ops.zip import Zip

_ENDS_EARLY = (Take, TakeWhile, Zip)


class Cut(NamedTuple):
    """A place in the output of one stage."""

    state: State
    passed: int
    seeds: list[tuple[int, int]]
    """The seed and the round's epoch for each random stage up to there."""
    pass_length: int = 0
    """Behind a `repeat`, the elements in one pass, once they have been counted."""


def rebuilt(node: Node, change: Callable[[Node], Node], leaf: Node, new_leaf: Node) -> Node:
    """The plan with another leaf, and with `change` applied to each stage that follows that."""
    if node is leaf:
        return change(new_leaf)
    if leaf not in node.walk():
        return node
    inputs = [rebuilt(each, change, leaf, new_leaf) for each in node.inputs]
    return change(node.with_inputs(*inputs))


class Consumption:
    """A round's plan with its earlier `cuts` in place, over `bound` records of `source`."""

    def __init__(self, root: Node, source: Node, bound: int, cuts: Mapping[str, Cut]) -> None:
        # The bound hides records that arrive later, of which the cuts' states know nothing.
        self.records = Take(source, bound)
        self.cuts = cuts
        self.resumed: dict[str, Resumed] = {}
        self.root = rebuilt(root, self._resume, source, self.records)

    def _resume(self, node: Node) -> Node:
        name = self._name(node)
        if name not in self.cuts:
            return node
        self.resumed[name] = Resumed(node, self.cuts[name].state, self.cuts[name].passed)
        return self.resumed[name]

    def _name(self, node: Node) -> str:
        """The stages from the records to this one. Seeds are left out: a cut keeps its own."""
        hidden = set(self.records.walk())
        parts = [each for each in node.walk() if not (each in hidden or isinstance(each, Resumed))]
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

    def _consumed(self, node: Node, count: int, context: Context) -> int | dict[str, Cut]:
        """By the first `count` elements of the stage."""
        if node is self.records:
            if count >= self.records.count:
                return ALL
            return count if self.can_count else self._cut(node, count, context)
        if self.records not in node.walk():
            return ALL if node is self.root else 0
        wanted = self._inputs_read(node, count, context)
        if wanted is None:
            return self._cut(node, count, context)
        if isinstance(node, Repeat):
            context = node.in_pass(context, 0)
        branches = [each for each in node.inputs if self.records in each.walk()]
        found = [self._consumed(each, wanted, context) for each in branches]
        numbers = [each for each in found if isinstance(each, int)]
        if len(numbers) == len(found) or ALL in numbers:
            return max(numbers)
        if all(each == found[0] for each in found):
            return found[0]
        raise ValueError(
            f"no token can say what this round has consumed, since the branches of {node.name} "
            "each take a different part of the records: take before the branches part, or give "
            "the selector a limit in place of the takes"
        )

    def _inputs_read(self, node: Node, count: int, context: Context) -> int | None:
        """How many elements of each input go into `count` of the stage's, if counting can tell."""
        if isinstance(node, Take):
            return min(count, node.count)
        if self.had_errors and count < ALL:
            return None  # An error takes an element and gives none.
        if isinstance(node, TakeWhile):
            return _length(node, count, context)
        if isinstance(node, Zip):
            others = [each for each in node.inputs if self.records not in each.walk()]
            is_plain = len(node.inputs) - len(others) == 1 and all(map(_is_endless, others))
            return count if is_plain else _length(node, count, context)
        span = (0, ALL) if count == ALL else node.input_span(0, count)
        return span and span[1]

    def _cut(self, node: Node, count: int, context: Context) -> int | dict[str, Cut]:
        name = self._name(node)
        earlier = self.cuts.get(name) if node is self.resumed.get(name) else None
        with SideRun(node, _seeds(context)) as run:
            elements = run.skipping(is_bad_data)
            passed = sum(1 for _ in islice(elements, count)) + (earlier.passed if earlier else 0)
            state = earlier.state if earlier and not count else run.state_dict()
            try:
                next(run)
            except StopIteration:
                return self._consumed(node, ALL, context)
            except Exception:
                pass  # The next round meets this error in its turn.
        seeds = [context.seeds[seed] for seed in node.seeds]
        cut = Cut(state, passed, seeds, earlier.pass_length if earlier else 0)
        written = node.inputs[0] if earlier else node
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

    def _repeat_before(self, node: Node) -> Repeat | None:
        while len(node.inputs) == 1 and not isinstance(node, Take | Resumed):
            if isinstance(node, Repeat):
                return node
            node = node.inputs[0]
        return None


def _is_endless(node: Node) -> bool:
    return node.cardinality() == INFINITE_CARDINALITY


def _seeds(context: Context) -> Seeds:
    """With which a stage draws by itself as it did in the first pass of each later `repeat`."""
    return {seed: (value, context.epoch(seed)) for seed, (value, _) in context.seeds.items()}


def _length(node: Node, most: int, context: Context) -> int:
    if _is_endless(node):
        return most
    with SideRun(node, _seeds(context)) as run:
        return sum(1 for _ in islice(run.skipping(is_bad_data), most))
