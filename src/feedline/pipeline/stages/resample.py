"""`rejection_resample`."""

import operator
from collections.abc import Sequence
from typing import Any, SupportsIndex

import numpy as np

from feedline.pipeline import arguments
from feedline.pipeline.chunk import Address, Chunk, Snapshot
from feedline.pipeline.context import Context
from feedline.pipeline.cursor import Cursor
from feedline.pipeline.failures import raise_annotated
from feedline.pipeline.functions import Function, consult, label
from feedline.pipeline.randomness import Seed, fold, unit_interval
from feedline.pipeline.stage import Fetched, Stage, Unary, UnaryCursor
from feedline.values.nest import Nest
from feedline.values.specs import TensorSpec


class Resample(Unary):
    """Yields `(class, element)` at the address `(class, the element's address)`."""

    name = "rejection_resample"
    shown = ("target", "initial")
    keeps_endless = True
    seed: Seed

    def __init__(
        self,
        source: Stage,
        function: Function,
        target: Sequence[float],
        initial: Sequence[float] | None,
        seed: SupportsIndex | None,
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

    def compute_spec(self) -> Nest:
        return TensorSpec((), np.int64), self.input.spec

    def open(self, context: Context) -> Cursor[Any]:
        return ResampleCursor(self, context)

    def fetch(self, context: Context, addresses: Sequence[Address]) -> Fetched:
        for places, values in self.input.fetch(context, [inner for _, inner in addresses]):
            classes = [np.int64(addresses[place][0]) for place in places]
            yield places, list(zip(classes, values, strict=True))

    def locate(self, address: Address, row: int | None = None) -> str | None:
        return address and self.input.locate(address[1], row)


class ResampleCursor(UnaryCursor[Resample]):
    saved = ("input", "drawn")
    drawn = 0

    def __init__(self, stage: Resample, context: Context) -> None:
        super().__init__(stage, context)
        self.key = context.key(stage.seed)
        self.target = np.array(stage.target)
        # Without `initial_dist` the shares are counted, from ten of each class as in tf.data.
        self.shares = np.array(stage.initial or [10.0] * len(stage.target))

    def produce(self, limit: int) -> Chunk:
        while (chunk := self.input.read(1)).values:
            try:
                found = consult(self.stage.function, chunk.values[0])
                kind = int(found) if isinstance(found, np.bool_) else operator.index(found)
                if not 0 <= kind < len(self.target):
                    raise ValueError(f"class {kind} is out of range for {len(self.target)} classes")
            except Exception as error:
                raise_annotated(
                    error, self.stage.label, self.stage.input.locate(chunk.addresses[0])
                )
            if self._accepts(kind):
                return Chunk([(np.int64(kind), chunk.values[0])], chunk.labelled(kind).addresses)
        return chunk

    def _accepts(self, kind: int) -> bool:
        self.shares[kind] += self.stage.initial is None
        self.drawn += 1
        if not self.shares[kind]:
            return bool(self.target[kind])
        ratios = np.divide(
            self.target, self.shares, np.zeros_like(self.target), where=self.shares > 0
        )
        return bool(unit_interval(fold(self.key, self.drawn)) * ratios.max() < ratios[kind])

    def save(self) -> Snapshot:
        return {**super().save(), "shares": tuple(self.shares.tolist())}

    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        self.shares = np.array(state["shares"], float).reshape(self.target.shape)
