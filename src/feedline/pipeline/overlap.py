"""Refuses plans that use one random dataset twice, where the two uses would not be as meant."""

from collections.abc import Iterator, Sequence

from feedline.pipeline.epochs import FEW_ELEMENTS
from feedline.pipeline.functions import Function
from feedline.pipeline.randomness import Seed, is_inside_pipeline
from feedline.pipeline.stage import ALL, Stage
from feedline.pipeline.stages.batching import Batch
from feedline.pipeline.stages.numbering import Enumerate, Numbering
from feedline.pipeline.stages.one_to_one import OneToOne
from feedline.pipeline.stages.prefetch import Prefetch
from feedline.pipeline.stages.slicing import AssertCardinality, Skip, Take
from feedline.pipeline.stages.with_options import WithOptions
from feedline.values.inference import probing

_KEEPS_POSITIONS = (OneToOne, Numbering, Prefetch, WithOptions, AssertCardinality)
_KEEPS_ORDER = ("random_map", "random")
_FIXES = {
    "load": "pass shuffle_files=False and slice the split, as in split='train[:80%]'",
    "sample_from_datasets": "pass rerandomize_each_iteration=False",
    "rejection_resample": "split before it",
}


def _redrawn(stage: Stage, stops: tuple[str, ...]) -> Iterator[Seed]:
    """The seeds that give the stage other elements in each epoch."""
    waiting = [stage]
    while waiting:
        stage = waiting.pop()
        if stage.seeds and stage.name not in stops:
            waiting += stage.inputs
            seed = stage.seed
            is_idle = getattr(stage, "buffer_size", None) == 1
            if seed is not None and seed.reshuffles and seed.kind != "nested" and not is_idle:
                yield seed


def refuse_zip_with_itself(branches: Sequence[Stage]) -> None:
    for stage in branches:
        if branches.count(stage) > 1 and (seed := next(_redrawn(stage, ("cache",)), None)):
            raise ValueError(
                f"zip was given the same dataset twice, whose {seed.kind} would draw alike for "
                f"both, and pair each element with itself. For two different draws, call "
                f"{seed.kind} once for each, with different seeds or none. For two copies, use "
                "map(lambda x: (x, x))"
            )


class Slices:
    """What has been cut from one dataset so far."""

    def __init__(self) -> None:
        self.first_stop = ALL
        self.last_start = 0
        self.starts: set[int] = set()
        self.previews: set[int] = set()

    def add(self, start: int, stop: int, is_preview: bool) -> bool:
        """Notes one more slice, unless it shares no position with an earlier one."""
        # A preview and a `skip` that resumes a run are no split, unless they meet exactly.
        ends_before_another = stop in self.starts if is_preview else stop <= self.last_start
        if ends_before_another or start >= self.first_stop or start in self.previews:
            return False
        self.last_start = max(self.last_start, start)
        self.starts.add(start)
        if is_preview:
            self.previews.add(stop)
        else:
            self.first_stop = min(self.first_stop, stop)
        return True


def _is_preview(cut: Take) -> bool:
    """A few batches may be much of a small dataset."""
    if not 1 < cut.count <= FEW_ELEMENTS:
        return cut.count <= 1
    return not 0 <= cut.input.cardinality() < FEW_ELEMENTS * cut.count


def unless_it_leaks(cut: Take | Skip) -> Stage:
    """Returns the stage, unless it and an earlier one split a dataset that reshuffles."""
    stage: Stage = cut
    start, stop = 0, ALL
    while stage.seeds:
        if isinstance(stage, Take):
            stop = min(stop, stage.count)
        elif isinstance(stage, Skip):
            start, stop = start + stage.count, min(stop + stage.count, ALL)
        elif isinstance(stage, Batch):
            start, stop = start * stage.batch_size, min(stop * stage.batch_size, ALL)
        elif not isinstance(stage, _KEEPS_POSITIONS):
            break
        stage = stage.inputs[0]
    if start >= stop or (seed := _new_order(stage)) is None or probing():
        return cut
    is_preview = isinstance(cut, Take) and not start and _is_preview(cut)
    slices: Slices = vars(stage).setdefault("_slices", Slices())
    # The datasets that a pipeline's function makes of one element all draw in one epoch.
    if slices.add(start, stop, is_preview) or is_inside_pipeline():
        return cut
    raise _leak("take and skip", seed)


def refuse_split_by_number(source: Stage, predicate: Function) -> None:
    """Two different filters of one `enumerate` cut it by position."""
    if not isinstance(source, Enumerate) or (seed := _new_order(source)) is None or probing():
        return
    code = getattr(predicate, "__code__", None)
    text = code and (code.co_code, code.co_names)
    if vars(source).setdefault("_first_filter", text) != text and not is_inside_pipeline():
        raise _leak("enumerate and filter", seed)


def _new_order(stage: Stage) -> Seed | None:
    # Slices of a repeated dataset are stretches of one run, and hold nothing out.
    seeds = _redrawn(stage, ("cache", "repeat"))
    return next((seed for seed in seeds if seed.kind not in _KEEPS_ORDER), None)


def _leak(what: str, seed: Seed) -> ValueError:
    fix = _FIXES.get(seed.kind, "pass reshuffle_each_iteration=False, and shuffle again after them")
    return ValueError(
        f"{what} split a dataset whose {seed.kind} gives a new order on each pass, so "
        f"held-out elements would also be trained on: {fix}"
    )
