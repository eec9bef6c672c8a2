"""Takes an epoch's seeds from a plan's random stages, and hands restored ones back to them."""

from feedline.engine.epochs import FEW_ELEMENTS, Count, Division, Draws, Pass
from feedline.engine.node import Node
from feedline.ops.take import Take


def division_of(plan: Node) -> Division:
    """Empty unless ranks must agree on the plan's draws."""
    stages = plan.walk() if plan.is_portioned else []
    portions = [node.portion for node in stages if node.inputs and node.seeds]
    return tuple(sorted({(each.parts, each.number) for each in portions if each}))


def preview_size(plan: Node) -> int | None:
    """How many of its divided elements it takes, if that is a few, once."""
    node = plan
    while len(node.inputs) == 1 and node.is_portioned and not node.portion:
        if isinstance(node, Take):
            return node.count if node.count <= FEW_ELEMENTS else None
        if node.name == "repeat":
            break
        node = node.inputs[0]
    return None


def _counts(plan: Node, division: Division) -> list[Count]:
    return [seed.counts.setdefault(division, Count()) for seed in plan.seeds]


def _with_epochs(plan: Node, epochs: list[int]) -> Draws:
    seeds = [(seed.value, epoch) for seed, epoch in zip(plan.seeds, epochs, strict=True)]
    return Draws(seeds, all(seed.by_share for seed in plan.seeds))


def draws_at(plan: Node, epoch: int) -> Draws:
    return _with_epochs(plan, [epoch] * len(plan.seeds))


def upcoming_draws(plan: Node) -> Draws:
    return _with_epochs(plan, [count.upcoming for count in _counts(plan, division_of(plan))])


def begin_epoch(plan: Node, use: Pass) -> Draws:
    division = division_of(plan)
    counts = _counts(plan, division)
    if division and (size := preview_size(plan)) is not None:
        return _with_epochs(plan, [count.preview(size) for count in counts])
    use = use if division else Pass()
    return _with_epochs(plan, [count.begin(use) for count in counts])


def set_upcoming(plan: Node, draws: Draws) -> None:
    division = division_of(plan)
    for seed, (value, epoch) in zip(plan.seeds, draws.seeds, strict=True):
        seed.value, seed.by_share, seed.counts[division] = value, draws.by_share, Count(epoch)
