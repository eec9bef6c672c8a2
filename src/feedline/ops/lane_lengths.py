"""How many elements each lane has, where that follows from the plan."""

from feedline.engine.context import Lane
from feedline.engine.node import INFINITE_CARDINALITY, UNKNOWN_CARDINALITY, Node
from feedline.ops.lane_shares import Cut, LaneRepeat, LaneTake, Switch, share_of
from feedline.ops.take import Take
from feedline.values.nest import Nest


class _Counted(Node):
    """Stands for an input of which only the length, and perhaps the type, is needed."""

    infers_spec = True

    def __init__(self, length: int, signature: Nest) -> None:
        self.length, self.signature = length, signature

    def cardinality(self, needed: int = 0) -> int:
        return self.length


class _Counter:
    def __init__(self, needed: int) -> None:
        self.needed = needed
        self.totals: dict[Node, int] = {}

    def length(self, node: Node, lane: Lane) -> int:
        if isinstance(node, Cut):
            if node not in self.totals:
                self.totals[node] = node.cardinality(self.needed)
            total = self.totals[node]
            return total if total < 0 else len(share_of(lane, total))
        if isinstance(node, Switch):
            stages = node.walk()
            is_endless = any(each.cardinality() == INFINITE_CARDINALITY for each in stages)
            is_cut_short = any(isinstance(each, Take) for each in stages)
            return INFINITE_CARDINALITY if is_endless and not is_cut_short else UNKNOWN_CARDINALITY
        if isinstance(node, LaneRepeat):
            return self._of_passes(node, lane) if node.count else node.cardinality()
        below = node.lane_below(lane) if isinstance(node, LaneTake) else lane
        counts = [self.length(each, below) for each in node.inputs]
        specs = [each.certain_spec() if node.traits.splits else None for each in node.inputs]
        copy = node.with_inputs(*map(_Counted, counts, specs))
        if isinstance(copy, LaneTake):
            copy.count = len(share_of(lane, copy.count))
        count = copy.cardinality(self.needed)
        # No stage that runs by lane ends an endless input by what its elements hold.
        is_endless = count == UNKNOWN_CARDINALITY and counts == [INFINITE_CARDINALITY]
        return INFINITE_CARDINALITY if is_endless else count

    def _of_passes(self, node: LaneRepeat, lane: Lane) -> int:
        """The shares come round again after as many passes as there are lanes."""
        total, passes = 0, range(node.count or 0)
        for number in passes[: lane.lanes]:
            if (length := self.length(node.input, node.lane_in_pass(lane, number))) < 0:
                return length
            total += length * len(passes[number :: lane.lanes])
        return total


def lane_lengths(plan: Node, lanes: int, needed: int) -> list[int]:
    """The cardinality of each lane, or just that of the first if it is not a number."""
    counter = _Counter(needed)
    if (first := counter.length(plan, Lane(0, lanes))) < 0:
        return [first]
    return [first, *(counter.length(plan, Lane(number, lanes)) for number in range(1, lanes))]
