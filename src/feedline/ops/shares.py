"""Which share of the data each random stage works on, so that no two ranks draw alike."""

from feedline.engine.context import Shares
from feedline.engine.failures import fatal
from feedline.engine.node import Node
from feedline.engine.randomness import Seed, fold
from feedline.engine.traits import Level, Portion

_ORDERS = ("shuffle", "global_shuffle", "load")


Divisions = frozenset[tuple[Portion, ...]]
"""For each path from a source to a stage, the portions that were taken on the way."""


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

    def visit(self, node: Node) -> Divisions:
        if not node.is_portioned:
            return frozenset()
        branches = [self.visit(source) for source in node.inputs]
        divisions: Divisions = frozenset().union(*branches)
        if len(branches) > 1:
            is_zip = node.traits.pairs
            lent = _as_rows(divisions) if is_zip else divisions
            for source, found in zip(node.inputs, branches, strict=True):
                for seed in () if found else source.seeds:
                    self._beside.setdefault(seed, lent)
            if is_zip:
                self._align(node)
        if node.traits.splits:
            divisions = _as_rows(divisions)
        if portion := node.portion:
            self._agreed.update(seed for source in node.inputs for seed in source.seeds)
            divisions = frozenset((*path, portion) for path in divisions or [()])
        if node.seed is not None and node.seed.kind != "passes":
            self.own[node.seed] = divisions
        return divisions

    def _align(self, node: Node) -> None:
        """Equally seeded stages in the branches of a zip keep only the share that all have."""
        alike: dict[tuple[int, int], list[Seed]] = {}
        for seed in node.seeds:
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


def require_same_order_on_all_ranks(source: Node, divider: str, for_copies: bool = False) -> None:
    """Refuses a plan in which each process would draw its own order, so that ranks overlap.

    `for_copies` is for processes that must get the very same values.
    """
    harm = "different rows where they need the same" if for_copies else "overlapping elements"
    waiting = [(source, for_copies)]
    while waiting:
        node, values_matter = waiting.pop()
        seed = node.seed
        draws = seed is not None and seed.kind == node.name and seed.given is None
        if draws and (values_matter or node.name != "random_map"):
            message = (
                f"{node.name} has no seed, so each rank would draw its own and {divider} would "
                f"give them {harm}: pass the same seed= on all ranks"
            )
            raise fatal(ValueError(message))
        waiting += [(before, values_matter or node.traits.reads_values) for before in node.inputs]


def suits_any_rank(node: Node, is_batched: bool = False) -> bool:
    """Whether the plan is distributed, and no later node keeps anything of this rank's slices."""
    traits = node.traits
    if is_distribute(node):
        return not any(map(is_distribute, node.input.walk())) or suits_any_rank(node.input)
    keeps_steps = (
        traits.passes_rows or traits.groups or traits.divides or (traits.work and traits.one_to_one)
    )
    if not keeps_steps or traits.buffers or traits.nests:
        return False
    # Work that is done ahead of a batch may leave it holding a short group.
    if traits.work == Level.BATCH or (is_batched and Level.NONE < traits.work < Level.USER):
        return False
    return all(suits_any_rank(part, is_batched or traits.groups) for part in node.inputs)


def is_distribute(node: Node) -> bool:
    return node.portion is not None and node.portion.of == "steps"
