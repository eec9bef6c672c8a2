"""`choose_from_datasets` and `sample_from_datasets`."""

import operator
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, SupportsIndex

import numpy as np

from feedline.engine import arguments
from feedline.engine.block import END, Block
from feedline.engine.context import Context
from feedline.engine.failures import fatal, is_bad_data
from feedline.engine.meter import meter_of
from feedline.engine.node import INFINITE_CARDINALITY, UNKNOWN_CARDINALITY, Node, with_location
from feedline.engine.randomness import Seed, draws, unit_interval
from feedline.engine.step import Step
from feedline.engine.traits import Traits
from feedline.engine.work import finish, workers_of
from feedline.errors import SpecError
from feedline.ops.concatenate import Branches, BranchesStep, total_cardinality
from feedline.ops.forecasts import reads_slowly
from feedline.ops.mixture_forecast import MixtureForecast
from feedline.values import columns, nest
from feedline.values.arrays import is_untyped
from feedline.values.columns import Indices

_ANY_KIND = "empty"
"""Of None and of what `[]` converts to, which a batch takes along with any dtype."""


class Mixture(Branches):
    """Its inputs are the branches, and after them the dataset that guides the choice, if any."""

    count: int
    stop_on_empty: bool
    names: tuple[str, ...] | None = None

    @property
    def traits(self) -> Traits:  # type: ignore[override]
        # A state is to open without a source that was removed, so it cannot be left to replay.
        return Branches.traits._replace(
            reads_values=len(self.inputs) > self.count,
            buffers=True,
            wants_exact_marks=self.names is not None,
        )

    @property
    def source_names(self) -> tuple[str, ...]:
        return self.names or tuple(map(str, range(self.count)))

    def describe(self) -> str:
        plain = super().describe() or ""
        return f"{plain[:-1]}, names={list(self.names)})" if self.names else plain

    @property
    def branches(self) -> tuple[Node, ...]:
        return self.inputs[: self.count]


class MixtureStep(BranchesStep):
    """A subclass says which branches come next, and is then told how many choices were used."""

    saved: ClassVar[tuple[str, ...]] = ("inputs", "ended", "finished")
    ended: tuple[int, ...] = ()
    finished = False

    def __init__(self, node: Mixture, context: Context) -> None:
        super().__init__(node, context)
        self.outlines: dict[int, Any] = {}
        self.meter = meter_of(context.meters, node)

    def choose(self, limit: int) -> list[int]:
        raise NotImplementedError

    def use(self, count: int) -> None:
        raise NotImplementedError

    def note(self, blocks: dict[int, Block]) -> None:
        """For the rows of each branch that the next choices are about to take."""

    def read(self, limit: int) -> Block:
        while not self.finished and (choices := self.choose(limit)):
            first = choices[0]
            try:
                lead = self.inputs[first].read(choices.count(first))
            except Exception as error:
                self.use(int(is_bad_data(error)))
                raise
            if lead:
                return self._follow(choices, lead)
            self.use(1)
            self.ended = tuple(sorted({*self.ended, first}))
            self.finished = self.node.stop_on_empty or len(self.ended) == self.node.count
        return END

    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        self.ended = self.saved_inputs(self.ended)

    def _follow(self, choices: list[int], lead: Block) -> Block:
        """The chosen elements, up to the first that its branch cannot give at once."""
        blocks, stop = {choices[0]: lead}, len(choices)
        chosen = np.array(choices) if stop > 1 else None
        for branch in dict.fromkeys(choices):
            places = [0] if chosen is None else np.flatnonzero(chosen[:stop] == branch)
            if not len(places):
                break
            if branch not in blocks:
                blocks[branch] = self.inputs[branch].read_before_error(len(places))
            count = len(blocks[branch])
            if (
                count
                and branch not in self.outlines
                and (unlike := self._compare(branch, blocks[branch]))
            ):
                if not places[0]:
                    self.finished = True
                    raise fatal(unlike)
                count = 0
            stop = min(stop, places[count]) if count < len(places) else stop
        used, parts = Counter(choices[:stop]), {}
        for branch, block in sorted(blocks.items()):
            if used[branch] < len(block):
                self.inputs[branch].unread([block[used[branch] :]])
                block = block[: used[branch]]
            if used[branch]:
                parts[branch] = block.labelled(branch)
        self.note(parts)
        self.use(int(stop))
        if self.meter is not None:
            self.meter.chosen.update(used)
        return Block.merged(list(parts.values()), None if chosen is None else chosen[:stop])

    def _compare(self, choice: int, block: Block) -> SpecError | None:
        """Checks a branch's first element against another branch's, if that calls no function."""
        first = block[:1]
        if any(worker.traits.runs_user_code for worker in workers_of(first.recipes()[0])):
            return None
        elements = finish(self.context.unmetered(), first.values, first.pending, True)[0]
        if not len(elements):
            return None
        leaves = nest.flatten_with_paths(columns.rows(elements)[0])
        outline = {nest.format_path(path): _kind_of(leaf) for path, leaf in leaves}
        other, expected = next(iter(self.outlines.items()), (choice, outline))
        path = next((p for p in outline | expected if _differ(outline.get(p), expected.get(p))), "")
        if not path:
            self.outlines[choice] = outline
            return None
        names = self.node.source_names
        return SpecError(
            f"dataset {names[choice]} of {self.node.name} is unlike dataset {names[other]}: "
            f"{path} is {outline.get(path, 'absent')}, not {expected.get(path, 'absent')}"
        )


def _differ(first: str | None, second: str | None) -> bool:
    kinds = {first, second}
    return len(kinds) > 1 and (None in kinds or _ANY_KIND not in kinds)


def _kind_of(leaf: Any) -> str:
    if leaf is None or (isinstance(leaf, np.ndarray) and is_untyped(leaf)):
        return _ANY_KIND
    dtype = getattr(leaf, "dtype", np.dtype(object))
    return "bytes or an object" if dtype == np.dtype(object) else str(dtype)


class Choose(Mixture):
    name = "choose_from_datasets"
    shown = ("count", "stop_on_empty")

    def __init__(self, branches: list[Node], choices: Node, stop_on_empty: bool) -> None:
        super().__init__(*branches, choices)
        self.count = arguments.integer("the number of datasets", len(branches), at_least=1)
        self.stop_on_empty = bool(stop_on_empty)

    def open(self, context: Context) -> Step[Any]:
        return ChooseStep(self, context)

    @property
    def keeps_count(self) -> bool:
        return False

    def cardinality(self, needed: int = 0) -> int:
        is_endless = all(node.cardinality() == INFINITE_CARDINALITY for node in self.inputs)
        return INFINITE_CARDINALITY if is_endless else UNKNOWN_CARDINALITY


class GuidedStep(MixtureStep):
    """Makes each choice from one element of the last input."""

    def interpret(self, value: Any, ahead: int) -> int:
        """The branch for the guide that is `ahead` of the next."""
        raise NotImplementedError

    def choose(self, limit: int) -> list[int]:
        self.guides = self.inputs[-1].read(limit)
        choices: list[int] = []
        for value, address in zip(self.guides.values, self.guides.addresses, strict=True):
            try:
                choice = self.interpret(value, len(choices))
            except Exception as error:
                if choices:
                    break
                self.use(1)
                raise with_location(error, self.node.name, self.node.inputs[-1], address)  # noqa: B904
            choices.append(choice)
        return choices

    def use(self, count: int) -> None:
        self.inputs[-1].unread([self.guides[count:]])


class ChooseStep(GuidedStep):
    def interpret(self, value: Any, ahead: int) -> int:
        choice = operator.index(value)
        if not 0 <= choice < self.node.count:
            raise ValueError(f"choice {choice} is out of range for {self.node.count} datasets")
        return choice


class Sample(Mixture):
    name = "sample_from_datasets"
    shown = ("count", "weights", "stop_on_empty")
    adjustable = (*shown, "names")
    seed: Seed

    def __init__(
        self,
        branches: list[Node],
        names: Sequence[str] | None,
        weights: Sequence[float] | Mapping[str, float] | Node | None,
        seed: SupportsIndex | None,
        stop_on_empty: bool,
        rerandomize: bool,
    ) -> None:
        if names is not None:
            self.names = tuple(names)
            if not all(type(name) is str for name in names):
                raise TypeError(f"the names of datasets must be strings, not {list(names)}")
        if isinstance(weights, Mapping):
            if names is None or set(weights) != set(names):
                found = "have no names: pass a dict" if names is None else f"are {list(names)}"
                raise ValueError(f"weights are for {list(weights)}, but the datasets {found}")
            weights = [weights[name] for name in names]
        self.count = arguments.integer("the number of datasets", len(branches), at_least=1)
        self.stop_on_empty = bool(stop_on_empty)
        self.weights: list[float] | None = None
        if isinstance(weights, Node):
            branches = [*branches, weights]
        else:
            given = [1.0] * self.count if weights is None else weights
            self.weights = arguments.weights("weights", given, self.count).tolist()
        upstream = [seed for branch in branches for seed in branch.seeds]
        super().__init__(*branches, seed=Seed(self.name, seed, upstream, rerandomize))

    def open(self, context: Context) -> Step[Any]:
        return (GuidedSampleStep if self.weights is None else SampleStep)(self, context)

    def cardinality(self, needed: int = 0) -> int:
        pairs = zip(self.branches, self.weights or (), strict=False)
        counts = [branch.cardinality() for branch, weight in pairs if weight]
        may_stop = self.stop_on_empty and len(counts) > 1 and set(counts) != {INFINITE_CARDINALITY}
        if not counts or may_stop:
            return UNKNOWN_CARDINALITY
        return total_cardinality(counts)


class SampleStep(MixtureStep):
    saved = (*MixtureStep.saved, "drawn")
    drawn = 0
    forecast: MixtureForecast | None = None
    ended_in_forecast: tuple[int, ...] = ()

    def __init__(self, node: Sample, context: Context) -> None:
        may_foresee = context.has_peers and node.weights is not None and not context.is_nested
        self.foresees = may_foresee and reads_slowly(node)
        super().__init__(node, context._replace(is_foreseen=True) if self.foresees else context)
        self.key = context.key(node.seed)

    def pick(self, weights: Any, ahead: int, count: int) -> list[int]:
        """Draws among the branches that have not ended."""
        choices: list[int] = _drawn(
            self.key, weights, self.ended, self.drawn + ahead, count
        ).tolist()
        return choices

    def note(self, blocks: dict[int, Block]) -> None:
        if not self.foresees:
            return
        if self.forecast is None or self.ended != self.ended_in_forecast:
            choices = partial(_drawn, self.key, self.node.weights, self.ended)
            self.forecast = MixtureForecast(self.context, self.drawn, choices)
            self.ended_in_forecast = self.ended
        self.forecast.note(self.drawn, self.drawn + sum(map(len, blocks.values())), blocks)

    def choose(self, limit: int) -> list[int]:
        return self.pick(self.node.weights, 0, min(limit, 1024))

    def use(self, count: int) -> None:
        self.drawn += count


def _drawn(key: int, weights: Any, ended: Sequence[int], start: int, count: int) -> Indices:
    live = np.array(weights, np.float64)
    live[list(ended)] = 0
    bounds = live.cumsum()
    if not bounds[-1]:
        return columns.as_indices([])
    points = unit_interval(draws(key, start, count))
    choices: Indices = (bounds / bounds[-1]).searchsorted(points, side="right")
    return choices


class GuidedSampleStep(GuidedStep, SampleStep):
    def interpret(self, value: Any, ahead: int) -> int:
        weights = arguments.weights("each element of weights", value, self.node.count)
        # Later weights may favour a branch that still has elements.
        return (self.pick(weights, ahead, 1) or [int(weights.argmax())])[0]

    def use(self, count: int) -> None:
        GuidedStep.use(self, count)
        SampleStep.use(self, count)
