"""Refuses plans that use one random dataset twice, where the two uses would not be as meant."""

from collections.abc import Iterator, Sequence

from feedline.engine.epochs import FEW_ELEMENTS
from feedline.engine.node import ALL, Node
from feedline.engine.randomness import Seed, is_inside_pipeline
from feedline.ops.functions import Function
from feedline.ops.numbering import Enumerate
from feedline.ops.take import Take
from feedline.values.placeholders import probing

_KEEPS_ORDER = ("random_map", "random")
_NO_DRAWS = ("nested", "passes")
_FIXES = {
    "load": "pass shuffle_files=False and slice the split, as in split='train[:80%]'",
    "sample_from_datasets": "pass rerandomize_each_iteration=False",
    "rejection_resample": "split before it",
}


def _redrawn(node: Node, stops: tuple[str, ...]) -> Iterator[Seed]:
    """The seeds that give the stage other elements in each epoch."""
    waiting = [node]
    while waiting:
        node = waiting.pop()
        if node.seeds and node.name not in stops:
            waiting += node.inputs
            seed = node.seed
            is_idle = getattr(node, "buffer_size", None) == 1
            if seed is not None and seed.reshuffles and seed.kind not in _NO_DRAWS and not is_idle:
                yield seed


def refuse_zip_with_itself(branches: Sequence[Node]) -> None:
    for node in branches:
        if branches.count(node) > 1 and (seed := next(_redrawn(node, ("cache",)), None)):
            raise ValueError(
                f"zip was given the same dataset twice, whose {seed.kind} would draw alike for "
                f"both, and pair each element with itself. For two different draws, call "
                f"{seed.kind} once for each, with different seeds or none. For two copies, use "
                "map(lambda x: (x, x))"
            )


class Cuts:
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


def unless_it_leaks(cut: Node) -> Node:
    """Returns the stage, unless it and an earlier one split a dataset that reshuffles."""
    node = cut
    start, stop = 0, ALL
    while node.seeds and (span := node.input_span(start, stop)):
        (start, stop), node = span, node.input
    if start >= stop or (seed := _new_order(node)) is None or probing():
        return cut
    is_preview = isinstance(cut, Take) and not start and _is_preview(cut)
    cuts: Cuts = vars(node).setdefault("_cuts", Cuts())
    # The datasets that a pipeline's function makes of one element all draw in one epoch.
    if cuts.add(start, stop, is_preview) or is_inside_pipeline():
        return cut
    raise _leak("take and skip", seed)


def refuse_split_by_number(source: Node, predicate: Function) -> None:
    """Two different filters of one `enumerate` cut it by position."""
    if not isinstance(source, Enumerate) or (seed := _new_order(source)) is None or probing():
        return
    code = getattr(predicate, "__code__", None)
    text = code and (code.co_code, code.co_names)
    if vars(source).setdefault("_first_filter", text) != text and not is_inside_pipeline():
        raise _leak("enumerate and filter", seed)


def _new_order(node: Node) -> Seed | None:
    # Slices of a repeated dataset are stretches of one run, and hold nothing out.
    seeds = _redrawn(node, ("cache", "repeat"))
    return next((seed for seed in seeds if seed.kind not in _KEEPS_ORDER), None)


def _leak(what: str, seed: Seed) -> ValueError:
    fix = _FIXES.get(seed.kind, "pass reshuffle_each_iteration=False, and shuffle again after them")
    return ValueError(
        f"{what} split a dataset whose {seed.kind} gives a new order on each pass, so "
        f"held-out elements would also be trained on: {fix}"
    )
