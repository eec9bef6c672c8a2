"""`take_while`, `unique` and `rejection_resample`, which judge a row by those before it."""

from typing import Any

import numpy as np

from feedline.engine import arguments
from feedline.engine.block import END, Block, Snapshot
from feedline.engine.context import Context
from feedline.engine.node import Node, with_location
from feedline.engine.randomness import Seed, fold, unit_interval
from feedline.engine.running import UnaryStep
from feedline.engine.traits import Traits
from feedline.engine.work import Outcomes, each_outcome
from feedline.ops.filter import Filter, FilterStep
from feedline.ops.functions import Function, as_integer, judge, label
from feedline.ops.numbering import Labelling
from feedline.values.codec import encode_value
from feedline.values.columns import Column

_JUDGING = Traits(addresses="input's", runs_user_code=True)


class TakeWhileStep(UnaryStep["TakeWhile"]):
    saved = ("input", "finished")
    finished = False

    def read(self, limit: int) -> Block:
        # One at a time, so that elements past the last one are never asked for.
        if not self.finished and (block := self.input.read(1)):
            try:
                self.finished = not judge(self.node.predicate, block.values[0])
            except Exception as error:
                raise with_location(error, self.node.label, self.node, block.addresses[0])  # noqa: B904
            return END if self.finished else block
        return END


class TakeWhile(Filter):
    name = "take_while"
    traits = _JUDGING._replace(needs_whole=True)
    step_class = TakeWhileStep  # type: ignore[assignment]


class UniqueStep(FilterStep):
    def __init__(self, node: Filter, context: Context) -> None:
        super().__init__(node, context)
        self.seen: dict[Any, None] = {}

    def verdicts(self, values: Column) -> Outcomes:
        if type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind in "iu":
            return list(map(self._is_new_key, values.tolist())), {}
        return each_outcome(self._is_new, values, self.node)

    def _is_new(self, value: Any) -> bool:
        if isinstance(value, np.ndarray) and value.ndim == 0:
            value = value[()]
        if isinstance(value, np.integer):
            return self._is_new_key(int(value))
        return self._is_new_key(value if isinstance(value, bytes) else (encode_value(value),))

    def _is_new_key(self, key: Any) -> bool:
        is_new = key not in self.seen
        self.seen[key] = None
        return is_new

    def save(self) -> Snapshot:
        return {**super().save(), "seen": tuple(self.seen)}

    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        self.seen = dict.fromkeys(state["seen"])


class Unique(Node):
    name = "unique"
    traits = Traits(addresses="input's", takes="any", needs_whole=True)
    step_class = UniqueStep
    batched = False


class ResampleStep(UnaryStep["Resample"]):
    saved = ("input", "drawn")
    drawn = 0

    def __init__(self, node: "Resample", context: Context) -> None:
        super().__init__(node, context)
        self.key = context.key(node.seed)
        self.target = np.array(node.target)
        # Without `initial_dist` the shares are counted, from ten of each class as in tf.data.
        self.shares = np.array(node.initial or [10.0] * len(node.target))

    def read(self, limit: int) -> Block:
        while block := self.input.read(1):
            try:
                kind = as_integer(judge(self.node.function, block.values[0]), "class_func")
                if not 0 <= kind < len(self.target):
                    raise ValueError(f"class {kind} is out of range for {len(self.target)} classes")
            except Exception as error:
                raise with_location(error, self.node.label, self.node.input, block.addresses[0])  # noqa: B904
            if self._accepts(kind):
                return Block([(np.int64(kind), block.values[0])], block.labelled(kind).addresses)
        return END

    def _accepts(self, kind: int) -> bool:
        self.shares[kind] += self.node.initial is None
        self.drawn += 1
        if not self.shares[kind]:
            return bool(self.target[kind])
        ratios = self.target / np.where(self.shares > 0, self.shares, np.inf)
        return bool(unit_interval(fold(self.key, self.drawn)) * ratios.max() < ratios[kind])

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
