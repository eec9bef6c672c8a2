"""`take_while`, `unique` and `rejection_resample`, which judge a row by those before it."""

from typing import Any

import numpy as np

from feedline.engine import arguments
from feedline.engine.block import END, Piece, Pieces, Snapshot, add_row
from feedline.engine.context import Context
from feedline.engine.node import Node, with_location
from feedline.engine.randomness import Seed, fold, unit_interval
from feedline.engine.running import UnaryStep, has_effects, may_wait
from feedline.engine.step import LOOKAHEAD
from feedline.engine.traits import Traits
from feedline.engine.work import Failures, Outcomes, each_outcome
from feedline.ops.filter import Filter, FilterStep
from feedline.ops.functions import Function, as_integer, judging, label
from feedline.ops.numbering import Labelling
from feedline.values.arrays import Array
from feedline.values.codec import encode_value
from feedline.values.columns import Column

_JUDGING = Traits(addresses="input's", runs_user_code=True)


class TakeWhileStep(UnaryStep["TakeWhile"]):
    saved = ("input", "finished")
    finished = False

    def __init__(self, node: "TakeWhile", context: Context) -> None:
        super().__init__(node, context)
        # Elements past the last one must not be asked for, if anyone could tell.
        self.most = 1 if may_wait(node) or has_effects(node.input) else LOOKAHEAD

    def read(self, limit: int) -> Pieces:
        if self.finished or not (block := self.input.read(min(limit, self.most))):
            return END
        predicate, elements = judging(self.node.predicate, block.values)
        for place, element in enumerate(elements):
            try:
                self.finished = not predicate(element)
            except Exception as error:
                self.input.unread([block[place + 1 :]])
                failure = with_location(error, self.node.label, self.node, block.addresses[place])
                return [block[:place], failure]
            if self.finished:
                return block[:place]
        return block


class TakeWhile(Filter):
    name = "take_while"
    traits = _JUDGING._replace(needs_whole=True)
    step_class = TakeWhileStep  # type: ignore[assignment]


class UniqueStep(FilterStep):
    def __init__(self, node: Filter, context: Context) -> None:
        super().__init__(node, context)
        self.seen: dict[Any, bool] = {}

    def verdicts(self, values: Column) -> Outcomes:
        if type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind in "iu":
            keys, failures = values.tolist(), Failures()
        else:
            keys, failures = each_outcome(_key_of, values, self.node)
        seen = self.seen
        return [key not in seen and seen.setdefault(key, True) for key in keys], failures

    def save(self) -> Snapshot:
        return {**super().save(), "seen": tuple(self.seen)}

    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        self.seen = dict.fromkeys(state["seen"], True)


def _key_of(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if isinstance(value, np.integer):
        return int(value)
    return value if isinstance(value, bytes) else (encode_value(value),)


class Unique(Node):
    name = "unique"
    traits = Traits(addresses="input's", takes="any", needs_whole=True)
    step_class = UniqueStep


class ResampleStep(UnaryStep["Resample"]):
    saved = ("input", "drawn")
    drawn = 0
    ratios: tuple[Array, float] | None = None
    """Each class's target over its share, and the largest of those, until a share changes."""

    def __init__(self, node: "Resample", context: Context) -> None:
        super().__init__(node, context)
        self.key = context.key(node.seed)
        self.target = np.array(node.target)
        # Without `initial_dist` the shares are counted, from ten of each class as in tf.data.
        self.shares = np.array(node.initial or [10.0] * len(node.target))

    def read(self, limit: int) -> Pieces:
        node = self.node
        pieces: list[Piece] = []
        while not pieces and (block := self.input.read(min(limit, LOOKAHEAD))):
            classify, elements = judging(node.function, block.values)
            for value, address, element in zip(
                block.values, block.addresses, elements, strict=True
            ):
                try:
                    kind = as_integer(classify(element), "class_func")
                    if not 0 <= kind < len(self.target):
                        raise ValueError(
                            f"class {kind} is out of range for {len(self.target)} classes"
                        )
                except Exception as error:
                    pieces.append(with_location(error, node.label, node.input, address))
                    continue
                if self._accepts(kind):
                    at = None if address is None else (kind, address)
                    add_row(pieces, (np.int64(kind), value), at)
        return pieces

    def _accepts(self, kind: int) -> bool:
        if self.node.initial is None:
            self.shares[kind] += 1
            self.ratios = None
        self.drawn += 1
        if not self.shares[kind]:
            return bool(self.target[kind])
        if self.ratios is None:
            ratios = self.target / np.where(self.shares > 0, self.shares, np.inf)
            self.ratios = ratios, ratios.max()
        ratios, largest = self.ratios
        return bool(unit_interval(fold(self.key, self.drawn)) * largest < ratios[kind])

    def save(self) -> Snapshot:
        return {**super().save(), "shares": tuple(self.shares.tolist())}

    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        self.shares = np.array(state["shares"], float).reshape(self.target.shape)


class Resample(Labelling):
    """Labels each element that it keeps with its class."""

    name = "rejection_resample"
    shown = ("target", "initial")
    traits = _JUDGING._replace(addresses="own", keeps_endless=True)
    step_class = ResampleStep
    seed: Seed

    def __init__(
        self, source: Node, function: Function, target: Any, initial: Any, seed: Any
    ) -> None:
        super().__init__(source, seed=Seed(self.name, seed, source.seeds))
        self.function = arguments.function("class_func", function)
        self.target: list[float] = arguments.weights("target_dist", target).tolist()
        self.initial: list[float] | None = None
        if initial is not None:
            self.initial = arguments.weights("initial_dist", initial, len(self.target)).tolist()

    @property
    def label(self) -> str:
        return label(self.name, self.function)
