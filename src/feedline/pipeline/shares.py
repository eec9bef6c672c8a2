"""Which share of the data each random stage works on, so that no two ranks draw alike."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, Protocol

from feedline.pipeline.randomness import Seed, fold

Shares = Mapping[Seed, int]
"""A number to fold into a stage's draws. The first share has none, and draws as the whole does."""

_ORDERS = ("shuffle", "global_shuffle", "load")


class Portion(NamedTuple):
    """One of `parts` shares of a source's examples, of the elements, or of each batch."""

    of: Literal["source", "elements", "steps", "rows"]
    parts: int
    number: int


Divisions = frozenset[tuple[Portion, ...]]
"""For each path from a source to a stage, the portions that were taken on the way."""


class Node(Protocol):
    name: str
    is_portioned: bool
    splits_elements: bool

    @property
    def inputs(self) -> tuple["Node", ...]: ...
    @property
    def portion(self) -> Portion | None: ...
    @property
    def seed(self) -> Seed | None: ...
    @property
    def seeds(self) -> tuple[Seed, ...]: ...


def shares_of(plan: Node, inherited: int = 0) -> Shares:
    """`inherited` is the share of the stage that holds this plan as a nested dataset."""
    if not plan.seeds or not (plan.is_portioned or inherited):
        return {}
    survey = _Survey()
    survey.visit(plan)
    shares = {}
    for seed in plan.seeds:
        share = _number(seed, survey.own.get(seed) or survey.beside(seed))
        shares[seed] = fold(inherited, share) if inherited and survey.may_borrow(seed) else share
    return shares


class _Survey:
    def __init__(self) -> None:
        self.own: dict[Seed, Divisions] = {}
        self._beside: dict[Seed, Divisions] = {}
        self._agreed: set[Seed] = set()
        """Those that all ranks must draw alike, because what they order is divided later."""

    def may_borrow(self, seed: Seed) -> bool:
        """A fixed order may split one dataset in several pipelines, so it depends on no other."""
        return seed not in self._agreed and (seed.reshuffles or seed.kind not in _ORDERS)

    def beside(self, seed: Seed) -> Divisions:
        """An undivided branch draws by the share of the branches that it is joined with."""
        found = self._beside.get(seed) if self.may_borrow(seed) else None
        return found or frozenset()

    def visit(self, stage: Node) -> Divisions:
        if not stage.is_portioned:
            return frozenset()
        branches = [self.visit(source) for source in stage.inputs]
        divisions: Divisions = frozenset().union(*branches)
        if len(branches) > 1:
            is_zip = stage.name == "zip"
            lent = _as_rows(divisions) if is_zip else divisions
            for source, found in zip(stage.inputs, branches, strict=True):
                for seed in () if found else source.seeds:
                    self._beside.setdefault(seed, lent)
            if is_zip:
                self._align(stage)
        if stage.splits_elements:
            divisions = _as_rows(divisions)
        if portion := stage.portion:
            self._agreed.update(seed for source in stage.inputs for seed in source.seeds)
            divisions = frozenset((*path, portion) for path in divisions or [()])
        if stage.seed is not None:
            self.own[stage.seed] = divisions
        return divisions

    def _align(self, stage: Node) -> None:
        """Equally seeded stages in the branches of a zip keep only the share that all have."""
        alike: dict[tuple[int, int], list[Seed]] = {}
        for seed in stage.seeds:
            if seed.given is not None:
                alike.setdefault((seed.salt, seed.given), []).append(seed)
        for seeds in alike.values():
            if len({_number(seed, self.own.get(seed, frozenset())) for seed in seeds}) > 1:
                for seed in seeds:
                    self.own[seed] = frozenset()
                    self._agreed.add(seed)


def _as_rows(divisions: Divisions) -> Divisions:
    return frozenset(
        tuple(each._replace(of="rows") if each.of == "steps" else each for each in path)
        for path in divisions
    )


def _number(seed: Seed, divisions: Divisions) -> int:
    # Whole steps are ordered alike on every rank. `RankKeys` folds in the rest for `random_map`.
    counted = ("source",) if seed.kind == "random_map" else ("source", "elements", "rows")
    paths = {tuple(each.number for each in path if each.of in counted) for path in divisions}
    share = 0
    for path in sorted(filter(any, paths)):
        for number in (len(path), *path):
            share = fold(share, number)
    return share
