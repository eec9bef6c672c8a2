"""`filter`."""

from typing import Any

import numpy as np

from feedline.engine import arguments
from feedline.engine.block import END, Pieces, has_unaddressed
from feedline.engine.context import Context
from feedline.engine.failures import fatal
from feedline.engine.node import ALL, Node
from feedline.engine.running import UnaryStep, has_effects, may_wait
from feedline.engine.step import LOOKAHEAD, rows_at_once
from feedline.engine.traits import Traits
from feedline.engine.work import Outcomes, each_outcome, kept_pieces
from feedline.ops.functions import Function, call, in_batches, judging, label
from feedline.ops.used_entries import used_entries, used_keys
from feedline.values import collating
from feedline.values.arrays import Array
from feedline.values.columns import Column
from feedline.values.elements import shared


class FilterStep(UnaryStep["Filter"]):
    size = 1

    def __init__(self, node: "Filter", context: Context) -> None:
        super().__init__(node, context)
        self.is_batched = node.traits.takes == "columns"
        self.reads_exactly = may_wait(node) or (has_effects(node.input) and not self.is_batched)

    def read(self, limit: int) -> Pieces:
        most = ALL if self.is_batched else LOOKAHEAD
        while block := self.input.read(min(max(limit, self.size), most)):
            # A batch asks for ever fewer rows as it fills. Surplus rows can wait, if by address.
            wanted = max(limit, rows_at_once(block, self.context) if self.is_batched else self.size)
            self.size = 1 if self.reads_exactly or has_unaddressed(block.addresses) else wanted
            if pieces := kept_pieces(self.node, block, *self.verdicts(block.values)):
                return pieces
        return END

    def verdicts(self, values: Column) -> Outcomes:
        return self.node.verdicts(values)


class Filter(Node):
    name = "filter"
    step_class = FilterStep
    batched = False

    def __init__(self, source: Node, predicate: Function, batched: bool = False) -> None:
        super().__init__(source)
        self.predicate = arguments.function("predicate", predicate)
        self.batched = bool(batched)

    @property
    def traits(self) -> Traits:  # type: ignore[override]
        picks = bool(used_keys(self.predicate))
        takes: Any = "columns" if self.batched else "objects" if picks else "any"
        return Traits(addresses="input's", takes=takes, picks_entries=picks, runs_user_code=True)

    @property
    def label(self) -> str:
        return label(self.name, self.predicate)

    def verdicts(self, values: Column) -> Outcomes:
        if self.batched:
            return in_batches(self._judge_batch, values, self.label)
        judge, elements = judging(self.predicate, used_entries(self.predicate, values))
        return each_outcome(lambda element: bool(judge(element)), elements, self)

    def _judge_batch(self, values: Column) -> Array:
        batch, count = shared(collating.stack(values)), len(values)
        verdicts = np.asarray(call(self.predicate, batch))
        if verdicts.shape != (count,) or verdicts.dtype != np.bool_:
            found = f"{verdicts.dtype}{list(verdicts.shape)}"
            raise fatal(ValueError(f"a batched filter must return bool[{count}], not {found}"))
        return verdicts
