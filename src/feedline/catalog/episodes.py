"""Flattening episodes into steps that stay encoded for as long as possible.

The planner cannot see into the function of `interleave` or `flat_map`, so the nested datasets would
decode each step at once, and a shuffle after them would hold pixels. Here the flattening passes the
steps on as they are stored, to a stage of their own that the planner is free to defer.
"""

import itertools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from feedline import features
from feedline.features.decoding import Decoding
from feedline.features.stages import DecodeItems, ItemNumbers
from feedline.pipeline.context import Context
from feedline.pipeline.cursor import Cursor
from feedline.pipeline.dataset import Dataset
from feedline.pipeline.held import Outer
from feedline.pipeline.stage import Stage
from feedline.pipeline.stages.expanding import lends_address
from feedline.pipeline.stages.indexed import Indexed
from feedline.pipeline.stages.interleave import Interleave, InterleaveCursor
from feedline.pipeline.stages.one_to_one import OneToOne
from feedline.values import nest
from feedline.values.elements import nbytes
from feedline.values.nest import Nest


class EpisodeDataset(Dataset):
    """What `load` gives for features that hold nested datasets. It yields what a `Dataset` does."""

    def _then(self, stage: Stage) -> Self:
        if type(stage) is Interleave:
            stage = _DecodeSteps(_Flatten(stage))
        return super()._then(stage)


def holds_episodes(feature: Any) -> bool:
    if isinstance(feature, features.FeaturesDict):
        return any(map(holds_episodes, feature.values()))
    return isinstance(feature, features.Dataset)


class _Step:
    """One row of each stored column. It does not keep the rest of its episode in memory."""

    __slots__ = ("decoding", "number", "row")

    def __init__(self, decoding: Decoding, number: int, row: tuple[Any, ...]) -> None:
        self.decoding = decoding
        self.number = number
        self.row = row

    @property
    def nbytes(self) -> int:
        return nbytes(self.row)


class _StoredSteps(Indexed):
    name = "steps"

    def __init__(self, decoding: Decoding, columns: list[Any]) -> None:
        self.decoding = decoding
        self.columns = columns
        self.length = len(columns[0])
        self._steps: list[_Step] = []

    def values_at(self, context: Context, positions: Sequence[int]) -> list[Any]:
        if not self._steps:
            parts = [each if each.ndim == 1 else map(np.copy, each) for each in self.columns]
            rows = enumerate(zip(*parts, strict=True))
            self._steps, self.columns = [_Step(self.decoding, *row) for row in rows], []
        return [self._steps[position] for position in positions]


class _Flatten(Interleave):
    _only_stored = False
    """Whether the latest nested dataset had no work to do that would be worth a thread."""

    def __init__(self, plain: Interleave) -> None:
        vars(self).update(vars(plain))

    def open(self, context: Context) -> Cursor[Any]:
        return _FlattenCursor(self, context) if self.parallel else super().open(context)

    def expand(self, context: Context, outer: Outer, value: Any) -> tuple[Stage, Context]:
        inner, context = super().expand(context, outer, value)
        # A step with no address could be saved only by value, and so must be a real element.
        if isinstance(inner, DecodeItems) and _can_wait(inner) and lends_address(outer):
            inner = _StoredSteps(inner.decoding, nest.flatten(inner.columns))
        self._only_stored = isinstance(inner, _StoredSteps)
        return inner, context


def _can_wait(items: DecodeItems) -> bool:
    """Whether it is all steps in order, decoded by no user's code, and of a shape that stacks."""
    if not isinstance(items.input, ItemNumbers) or not items.is_movable:
        return False
    return all(None not in info.shape for info in nest.flatten(items.decoding.stored))


class _FlattenCursor(InterleaveCursor):
    def next_source(self) -> tuple[Any, Cursor[Any]] | None:
        self.parallel = not self.stage._only_stored
        return super().next_source()


class _DecodeSteps(OneToOne):
    """Lets anything that is not a stored step pass."""

    name = "decode"

    def apply(self, context: Context, value: Any) -> Any:
        try:
            return self.apply_all(context, [value])[0]
        except Exception as error:
            error.add_note(f"in item {value.number} of {'/'.join(value.decoding.path)!r}")
            raise

    def apply_all(self, context: Context, values: list[Any]) -> list[Any]:
        results: list[Any] = []
        for decoding, group in itertools.groupby(values, _decoding_of):
            run = list(group)
            results += run if decoding is None else decoding.each(_columns(run), len(run))
        return results

    def apply_batch(self, context: Context, values: list[Any]) -> Any:
        decoding, *others = set(map(_decoding_of, values))
        if decoding is None or others:
            return super().apply_batch(context, values)
        return decoding.batch(_columns(values), len(values))


def _decoding_of(value: Any) -> Decoding | None:
    return value.decoding if type(value) is _Step else None


def _columns(steps: list[_Step]) -> Nest:
    stored = steps[0].decoding.stored
    rows = zip(*[step.row for step in steps], strict=True)
    # Left to choose, NumPy would give bytes a fixed width, and drop trailing NULs.
    columns = [np.array(row, getattr(row[0], "dtype", object)) for row in rows]
    return nest.pack_sequence_as(stored, columns)
