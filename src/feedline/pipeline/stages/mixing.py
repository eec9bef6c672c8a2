"""`choose_from_datasets` and `sample_from_datasets`."""

import operator
from collections import Counter
from collections.abc import Sequence
from typing import Any, ClassVar, SupportsIndex

import numpy as np

from feedline.errors import SpecError
from feedline.pipeline import arguments
from feedline.pipeline.chunk import Chunk
from feedline.pipeline.context import Context
from feedline.pipeline.cursor import Cursor
from feedline.pipeline.failures import fatal, is_bad_data, raise_annotated
from feedline.pipeline.randomness import Seed, draws, unit_interval
from feedline.pipeline.stage import INFINITE_CARDINALITY, UNKNOWN_CARDINALITY, Stage
from feedline.pipeline.stages.combining import Branches, BranchesCursor, total_cardinality
from feedline.values import nest
from feedline.values.arrays import is_untyped
from feedline.values.nest import Nest

_ANY_KIND = "empty"
"""Of None and of what `[]` converts to, which a batch takes along with any dtype."""


class Mixture(Branches):
    """Its inputs are the branches, and after them the dataset that guides the choice, if any."""

    count: int
    stop_on_empty: bool

    @property
    def branches(self) -> tuple[Stage, ...]:
        return self.inputs[: self.count]


class MixtureCursor(BranchesCursor):
    """A subclass says which branches come next, and is then told how many choices were used."""

    saved: ClassVar[tuple[str, ...]] = ("inputs", "ended", "finished")
    ended: tuple[int, ...] = ()
    finished = False

    def __init__(self, stage: Mixture, context: Context) -> None:
        super().__init__(stage, context)
        self.outlines: dict[int, Any] = {}

    def choose(self, limit: int) -> list[int]:
        raise NotImplementedError

    def use(self, count: int) -> None:
        raise NotImplementedError

    def produce(self, limit: int) -> Chunk:
        while not self.finished and (choices := self.choose(limit)):
            first = choices[0]
            try:
                lead = self.inputs[first].read(choices.count(first))
            except Exception as error:
                self.use(int(is_bad_data(error)))
                raise
            if lead.values:
                return self._follow(choices, lead)
            self.use(1)
            self.ended = tuple(sorted({*self.ended, first}))
            self.finished = self.stage.stop_on_empty or len(self.ended) == self.stage.count
        return Chunk([], [])

    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        self.ended = self.saved_inputs(self.ended)

    def _follow(self, choices: list[int], lead: Chunk) -> Chunk:
        """The chosen elements, up to the first that its branch cannot give at once."""
        chunks, used = {choices[0]: lead}, Counter[int]()
        output = Chunk([], [])
        for choice in choices:
            if choice not in chunks:
                chunks[choice] = self.inputs[choice].read_before_error(choices.count(choice))
            chunk, index = chunks[choice], used[choice]
            if index == len(chunk.values):
                break
            if choice not in self.outlines and (
                unlike := self._compare(choice, chunk.values[index])
            ):
                if not output.values:
                    self.finished = True
                    raise fatal(unlike)
                break
            used[choice] += 1
            address = chunk.addresses[index]
            output.values.append(chunk.values[index])
            output.addresses.append(None if address is None else (choice, address))
        for choice, chunk in chunks.items():
            if used[choice] < len(chunk.values):
                self.inputs[choice].unread([chunk[used[choice] :]])
        self.use(len(output.values))
        return output

    def _compare(self, choice: int, element: Nest) -> SpecError | None:
        """Checks a branch's first element against another branch's."""
        leaves = nest.flatten_with_paths(element)
        outline = {nest.format_path(path): _kind_of(leaf) for path, leaf in leaves}
        other, expected = next(iter(self.outlines.items()), (choice, outline))
        path = next((p for p in outline | expected if _differ(outline.get(p), expected.get(p))), "")
        if not path:
            self.outlines[choice] = outline
            return None
        return SpecError(
            f"dataset {choice} of {self.stage.name} is unlike dataset {other}: {path} is "
            f"{outline.get(path, 'absent')}, not {expected.get(path, 'absent')}"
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

    def __init__(self, branches: list[Stage], choices: Stage, stop_on_empty: bool) -> None:
        super().__init__(*branches, choices)
        self.count = arguments.integer("the number of datasets", len(branches), at_least=1)
        self.stop_on_empty = bool(stop_on_empty)

    def open(self, context: Context) -> Cursor[Any]:
        return ChooseCursor(self, context)

    @property
    def keeps_count(self) -> bool:
        return False

    def cardinality(self, needed: int = 0) -> int:
        is_endless = all(stage.cardinality() == INFINITE_CARDINALITY for stage in self.inputs)
        return INFINITE_CARDINALITY if is_endless else UNKNOWN_CARDINALITY


class GuidedCursor(MixtureCursor):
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
                raise_annotated(error, self.stage.name, self.stage.inputs[-1].locate(address))
            choices.append(choice)
        return choices

    def use(self, count: int) -> None:
        self.inputs[-1].unread([self.guides[count:]])


class ChooseCursor(GuidedCursor):
    def interpret(self, value: Any, ahead: int) -> int:
        choice = operator.index(value)
        if not 0 <= choice < self.stage.count:
            raise ValueError(f"choice {choice} is out of range for {self.stage.count} datasets")
        return choice


class Sample(Mixture):
    name = "sample_from_datasets"
    shown = ("count", "weights", "stop_on_empty")
    seed: Seed

    def __init__(
        self,
        branches: list[Stage],
        weights: Sequence[float] | Stage | None,
        seed: SupportsIndex | None,
        stop_on_empty: bool,
        rerandomize: bool,
    ) -> None:
        self.count = arguments.integer("the number of datasets", len(branches), at_least=1)
        self.stop_on_empty = bool(stop_on_empty)
        self.weights: list[float] | None = None
        if isinstance(weights, Stage):
            branches = [*branches, weights]
        else:
            given = [1.0] * self.count if weights is None else weights
            self.weights = arguments.weights("weights", given, self.count).tolist()
        upstream = [seed for branch in branches for seed in branch.seeds]
        super().__init__(*branches, seed=Seed(self.name, seed, upstream, rerandomize))
        self.ignores_values = self.weights is not None

    def open(self, context: Context) -> Cursor[Any]:
        return (GuidedSampleCursor if self.weights is None else SampleCursor)(self, context)

    def cardinality(self, needed: int = 0) -> int:
        pairs = zip(self.branches, self.weights or (), strict=False)
        counts = [branch.cardinality() for branch, weight in pairs if weight]
        may_stop = self.stop_on_empty and len(counts) > 1 and set(counts) != {INFINITE_CARDINALITY}
        if not counts or may_stop:
            return UNKNOWN_CARDINALITY
        return total_cardinality(counts)


class SampleCursor(MixtureCursor):
    saved = (*MixtureCursor.saved, "drawn")
    drawn = 0

    def __init__(self, stage: Sample, context: Context) -> None:
        super().__init__(stage, context)
        self.key = context.key(stage.seed)

    def pick(self, weights: Any, ahead: int, count: int) -> list[int]:
        """Draws among the branches that have not ended."""
        live = np.array(weights, np.float64)
        live[list(self.ended)] = 0
        bounds = live.cumsum()
        if not bounds[-1]:
            return []
        points = unit_interval(draws(self.key, self.drawn + ahead, count))
        choices: list[int] = (bounds / bounds[-1]).searchsorted(points, side="right").tolist()
        return choices

    def choose(self, limit: int) -> list[int]:
        return self.pick(self.stage.weights, 0, min(limit, 1024))

    def use(self, count: int) -> None:
        self.drawn += count


class GuidedSampleCursor(GuidedCursor, SampleCursor):
    def interpret(self, value: Any, ahead: int) -> int:
        weights = arguments.weights("each element of weights", value, self.stage.count)
        # Later weights may favour a branch that still has elements.
        return (self.pick(weights, ahead, 1) or [int(weights.argmax())])[0]

    def use(self, count: int) -> None:
        GuidedCursor.use(self, count)
        SampleCursor.use(self, count)
