"""Takes an epoch's seeds from a plan's random stages, and hands restored ones back to them."""

from feedline.pipeline.epochs import FEW_ELEMENTS, Count, Division, Draws, Pass
from feedline.pipeline.stage import Stage
from feedline.pipeline.stages.slicing import Take


def division_of(plan: Stage) -> Division:
    """Empty unless ranks must agree on the plan's draws."""
    stages = plan.walk() if plan.is_portioned else []
    portions = [stage.portion for stage in stages if stage.inputs and stage.seeds]
    return tuple(sorted({(each.parts, each.number) for each in portions if each}))


def preview_size(plan: Stage) -> int | None:
    """How many of its divided elements it takes, if that is a few, once."""
    stage = plan
    while len(stage.inputs) == 1 and stage.is_portioned and not stage.portion:
        if isinstance(stage, Take):
            return stage.count if stage.count <= FEW_ELEMENTS else None
        if stage.name == "repeat":
            break
        stage = stage.inputs[0]
    return None


def _counts(plan: Stage, division: Division) -> list[Count]:
    return [seed.counts.setdefault(division, Count()) for seed in plan.seeds]


def _with_epochs(plan: Stage, epochs: list[int]) -> Draws:
    seeds = [(seed.value, epoch) for seed, epoch in zip(plan.seeds, epochs, strict=True)]
    return Draws(seeds, all(seed.by_share for seed in plan.seeds))


def draws_at(plan: Stage, epoch: int) -> Draws:
    return _with_epochs(plan, [epoch] * len(plan.seeds))


def upcoming_draws(plan: Stage) -> Draws:
    return _with_epochs(plan, [count.upcoming for count in _counts(plan, division_of(plan))])


def begin_epoch(plan: Stage, use: Pass) -> Draws:
    division = division_of(plan)
    counts = _counts(plan, division)
    if division and (size := preview_size(plan)) is not None:
        return _with_epochs(plan, [count.preview(size) for count in counts])
    use = use if division else Pass()
    return _with_epochs(plan, [count.begin(use) for count in counts])


def set_upcoming(plan: Stage, draws: Draws) -> None:
    division = division_of(plan)
    for seed, (value, epoch) in zip(plan.seeds, draws.seeds, strict=True):
        seed.value, seed.by_share, seed.counts[division] = value, draws.by_share, Count(epoch)
