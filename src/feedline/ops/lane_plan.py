"""Rewrites a plan into the one that every lane runs, with a cut after each source.

Stages that go by position (`take`, `skip`, `zip`, `enumerate`, `shard`) stay before the cut where
their input can be read by position, and so keep the meaning that they have without lanes.
"""

from typing import Any

from feedline.engine.failures import fatal
from feedline.engine.handle import dataset_of, node_of
from feedline.engine.node import ALL, INFINITE_CARDINALITY, Node
from feedline.engine.one_to_one import OneToOne
from feedline.ops.files import Files
from feedline.ops.functions import Function
from feedline.ops.lane_files import LaneFiles, is_compressed
from feedline.ops.lane_shares import (
    LaneEnumerate,
    LanePositions,
    LaneRepeat,
    LaneTake,
    Switch,
)
from feedline.ops.mixture import Choose
from feedline.ops.numbering import Enumerate, RandomKeys
from feedline.ops.repeat import Repeat
from feedline.ops.skip import Skip
from feedline.ops.take import Take
from feedline.values.spec_types import TensorSpec

_BY_POSITION = ("enumerate", "skip", "shard", "zip", "assert_cardinality")
_WHOLE_SOURCES = ("cache", "global_shuffle")


def by_lane(node: Node, lanes: int, keeps_order: bool = False) -> Node:
    """With `keeps_order`, lanes get the same positions of any two sources of one length."""
    if (cut := _cut(node, 0, ALL, keeps_order)) is not None:
        return cut
    if type(node) is Skip and not node.count:
        return by_lane(node.input, lanes, keeps_order)
    if not node.traits.runs_by_lane:
        raise _refusal(node, "it needs the whole stream")
    if node.traits.nests and _is_few_names(node.input, lanes):
        return Switch(_nested_by_lane(node, lanes), divides=False)
    if isinstance(node, Take) and any(s.kind == "shuffle" and not s.reshuffles for s in node.seeds):
        raise _refusal(node, "each lane would take other elements than a fixed shuffle holds out")
    if node.traits.pairs:
        keeps_order = _has_aligned_shuffles(node) or keeps_order
    if isinstance(node, Choose) and not (
        _is_endless(node.inputs[-1]) or all(map(_is_endless, node.branches))
    ):
        raise _refusal(node, "a lane's share of the choices would not match that of the datasets")
    copy = node.with_inputs(*[by_lane(each, lanes, keeps_order) for each in node.inputs])
    copy.__class__ = _COUNTING.get(type(copy), type(copy))
    for name, least in node.totals.items():
        if total := getattr(node, name):
            setattr(copy, name, max(-(-total // lanes), min(total, least)))
    return copy


_COUNTING: dict[Any, Any] = {Repeat: LaneRepeat, Take: LaneTake, Enumerate: LaneEnumerate}


def _is_endless(node: Node) -> bool:
    return node.cardinality() == INFINITE_CARDINALITY


def _refusal(node: Node, reason: str) -> Exception:
    message = f"{node.label} cannot run by lane, as {reason}: write it after lanes, or leave it out"
    if node.name in _BY_POSITION:
        message += ", or write it right after a source that can be read by position"
    return fatal(ValueError(message))


def _cut(node: Node, start: int, stop: int, keeps_order: bool) -> Node | None:
    """A lane's share of the node's elements from `start` to `stop`, if it is to be cut here."""
    is_sliced = (start, stop) != (0, ALL)
    if isinstance(node, Files):
        if keeps_order and (node.cycle_length > 1 or is_compressed(node)):
            return LanePositions(node, start, stop)
        return None if is_sliced and is_compressed(node) else LaneFiles(node, start, stop)
    if type(node) in (Take, Skip) and (span := node.input_span(start, stop)):
        return _cut(node.input, span[0], max(span), keeps_order)
    if node.name in _WHOLE_SOURCES or (not node.inputs and _is_indexable(node)):
        return LanePositions(node, start, stop)
    if is_sliced and is_by_row(node):
        below = _cut(node.input, start, stop, keeps_order)
        return below and node.with_inputs(below)
    # Stretches of a repeated dataset could lie side by side, so a `take` of one is divided.
    is_repeated = not start and any(each.name == "repeat" for each in node.walk())
    if (node.name in _BY_POSITION or (is_sliced and not is_repeated)) and _is_indexable(node):
        return LanePositions(node, start, stop)
    return None


def is_by_row(node: Node) -> bool:
    """Whether it does the same to an element wherever that stands."""
    return isinstance(node, OneToOne | RandomKeys) or node.traits.is_transparent


def _is_indexable(node: Node) -> bool:
    if isinstance(node, Files):
        return not is_compressed(node)
    if node.name == "cache" or node.traits.looks_up:
        return node.traits.looks_up or _is_indexable(node.input)
    is_own = type(node).addresses_at is not Node.addresses_at
    is_passed_on = node.traits.one_to_one and node.traits.addresses == "input's"
    return (is_own or is_passed_on) and all(map(_is_indexable, node.inputs))


def _has_aligned_shuffles(node: Node) -> bool:
    """For a `zip`. Refuses one whose elements may belong together, since lanes would part them."""
    ordered = [each for each in node.inputs if not _is_any_order(each)]
    if len(ordered) > 1:
        raise _refusal(node, "the shares of its datasets might not line up")
    seeds = [{seed.given for seed in each.seeds} - {None} for each in node.inputs]
    if sum(map(len, seeds)) == len(set().union(*seeds)):
        return False
    stages = [each for source in node.inputs for each in source.walk()]
    kinds = ("shuffle", "global_shuffle", "repeat")
    keeps_places = all(not e.inputs or e.traits.one_to_one or e.name in kinds for e in stages)
    lengths = {each.cardinality(ALL) for each in stages if not each.inputs}
    if not keeps_places or len(lengths - {INFINITE_CARDINALITY}) > 1:
        raise _refusal(node, "its equally seeded datasets would be cut at different places")
    return True


def _is_any_order(node: Node) -> bool:
    stages = node.walk()
    is_shuffled = any(
        each.seed and each.seed.kind not in ("nested", "random_map") for each in stages
    )
    return is_shuffled or stages[0].cardinality() in (1, INFINITE_CARDINALITY)


def _is_few_names(node: Node, lanes: int) -> bool:
    """Whether it is a list of fewer files, or numbers of datasets, than there are lanes."""
    stages = node.walk()
    if not all(each.traits.passes_rows or is_by_row(each) or not each.inputs for each in stages):
        return False
    counts = [each.cardinality() for each in stages if not each.inputs]
    if min(counts) < 0 or sum(counts) >= lanes or any(e.traits.gives_records for e in stages):
        return False
    spec = node.certain_spec()
    return isinstance(spec, TensorSpec) and spec.shape == ()


def _nested_by_lane(node: Any, lanes: int) -> Node:
    """Every lane makes all the nested datasets, and reads its share of each."""
    copy = node.with_inputs(*node.inputs)
    copy.function = _Divided(node.function, lanes)
    return copy  # type: ignore[no-any-return]


class _Divided:
    def __init__(self, function: Function, lanes: int) -> None:
        self.function, self.lanes = function, lanes
        self.__name__ = getattr(function, "__name__", type(function).__name__)

    def __call__(self, *element: Any) -> Any:
        nested = node_of(self.function(*element), "what the function returns")
        return dataset_of(Switch(by_lane(nested, self.lanes), divides=True))
