"""The engine's stages for traced functions."""

import copy
from collections.abc import Sequence
from functools import cached_property, partial
from operator import itemgetter
from typing import Any

import numpy as np

from feedline.engine.block import Block
from feedline.engine.context import Context
from feedline.engine.handle import dataset_of, node_of
from feedline.engine.node import Node
from feedline.engine.one_to_one import USER_WORK, OneToOne
from feedline.engine.options import AUTOTUNE
from feedline.engine.randomness import Seed
from feedline.engine.step import WHOLE_BYTES
from feedline.engine.traits import Traits
from feedline.engine.work import Outcomes, Places, by_halves, each_outcome, joined
from feedline.machine.blas import with_one_blas_thread
from feedline.ops.filter import Filter
from feedline.ops.grouping import Windows
from feedline.ops.interleave import Interleave
from feedline.ops.map import Map
from feedline.ops.numbering import RandomKeys
from feedline.ops.selecting import TakeWhile
from feedline.ops.stateful import Scan
from feedline.tf.core.blocks import LARGE_ROW_BYTES, as_stacked
from feedline.tf.data.functions import KEY, ElementFunction
from feedline.values import columns
from feedline.values.batch_memory import in_places
from feedline.values.columns import Column
from feedline.values.nest import Nest

_CACHED_BYTES = 2 << 20
"""A larger value would leave the processor's cache between one op and the next."""
_LEAST_ROWS = 4
_BY_BLOCK = USER_WORK._replace(takes="columns", takes_records=True)


class ElementKeys(RandomKeys):
    """Labels each element with the key that a traced function's random ops draw from."""

    def labels(self, context: Context, numbers: Sequence[int]) -> Column:
        return np.array(self.keys(context, numbers), np.uint64)

    def compute_spec(self) -> Nest:
        return KEY, self.input.spec


class SeededKeys(ElementKeys):
    """Adds a key that is the same in every run and every stage, for ops that have a seed.

    So an image and its mask are flipped alike, wherever each is mapped.
    """

    def labels(self, context: Context, numbers: Sequence[int]) -> Column:
        stage = copy.copy(self)
        stage.seed = seed = Seed(self.name, self.seed.given or 0)
        fixed = context._replace(
            seeds={seed: (seed.value, context.seeds[self.seed][1])},
            shares={seed: context.shares.get(self.seed, 0)},
        )
        seeded = np.array(stage.keys(fixed, numbers), np.uint64)
        return columns.together(super().labels(context, numbers), seeded)

    def compute_spec(self) -> Nest:
        return (KEY, KEY), self.input.spec


class WithoutKeys(OneToOne):
    name = "drop keys"
    parallel_calls = None

    def apply_all(self, values: Column, as_objects: bool) -> Column:
        return list(map(itemgetter(1), values)) if type(values) is list else values.parts[1]

    def compute_spec(self) -> Nest:
        return self.input.spec[1]


def _advice(function: ElementFunction) -> str:
    names = ", ".join(function.ops_by_row())
    if function.program.has_effects:
        return f"The whole function runs for each element, because of {names}."
    return names and f"These ops run for each element, and the rest by block: {names}."


class TracedMap(Map):
    function: ElementFunction
    infers_spec = False

    def __init__(
        self, source: Node, function: ElementFunction, calls: Any, title: Any, executor: str
    ) -> None:
        is_pure = not function.program.has_effects
        # Like TensorFlow, it runs a function that has no effects in parallel without being asked.
        calls = AUTOTUNE if calls is None and is_pure else calls
        if function.draws:
            self.name = RandomKeys.name  # The two nodes are one stage.
        super().__init__(source, function, calls, None, title, executor, is_pure)

    @cached_property
    def _traits(self) -> Traits:
        if not self.batched or self.remote is not None:
            return USER_WORK
        return _BY_BLOCK._replace(takes_record_batches=self.function.takes_packed())

    @property
    def label(self) -> str:
        return f"map({self.title or self.function.__name__})"

    @property
    def advice(self) -> str:
        return _advice(self.function)

    def describe(self) -> str | None:
        return None if self.function.draws else super().describe()

    def compute_spec(self) -> Nest:
        return self.function.result_spec

    def outcomes(self, context: Context, values: Column, as_objects: bool = True) -> Outcomes:
        if self.remote is not None:
            return super().outcomes(context, values, as_objects)
        return with_one_blas_thread(partial(self._outcomes, values, context and context.places))

    def whole_block(self, will_copy: bool = False) -> Block | None:
        size = self.function.result_bytes if self.batched and self.remote is None else None
        block = None if size is None else self.input.whole_block()
        if not block or size * len(block) > WHOLE_BYTES:  # type: ignore[operator]
            return None
        values, failures = self._outcomes(block.values, None)
        return None if failures else Block(values, block.addresses)

    @property
    def takes_places(self) -> bool:  # type: ignore[override]
        """A function with effects could keep a part of the batch."""
        return self.batched and self.remote is None and self._cached_rows < _LEAST_ROWS

    @cached_property
    def _cached_rows(self) -> int:
        return _CACHED_BYTES // max(self.function.program.row_bytes, 1)

    def _outcomes(self, values: Column, places: Places) -> Outcomes:
        size = self._cached_rows
        is_by_row = not self.batched or len(values) == 1 or size < _LEAST_ROWS
        if is_by_row or columns.row_bytes(values) > LARGE_ROW_BYTES:
            return each_outcome(in_places(self.function.on_element, places), _rows(values), self)
        parts = [values[start : start + size] for start in range(0, len(values), size)]
        return joined([by_halves(self.function.on_block, part, self.label) for part in parts])


def _rows(values: Column) -> list[Any]:
    return columns.rows(values, copies=False)


class TracedFilter(Filter):
    predicate: ElementFunction

    @property
    def advice(self) -> str:
        return _advice(self.predicate)

    def verdicts(self, values: Column) -> Outcomes:
        if not self.batched or len(values) == 1:
            return each_outcome(self.predicate.on_element, _rows(values), self)
        return by_halves(self._judge_batch, values, self.label)

    def _judge_batch(self, values: Column) -> Any:
        return as_stacked(self.predicate.on_block(values), len(values))


class TracedScan(Scan):
    function: Any
    infers_spec = False

    def compute_spec(self) -> Nest:
        return self.function.traced.result_spec[1]


class _ScanFunction:
    def __init__(self, traced: ElementFunction) -> None:
        self.traced, self.__name__ = traced, traced.__name__

    def __call__(self, state: Nest, element: Nest) -> Nest:
        pair = (element[0], (state, element[1])) if self.traced.draws else (state, element)
        return self.traced.on_element(pair)


def _input(dataset: Any, function: ElementFunction) -> Node:
    source = node_of(dataset, "dataset")
    if not function.draws:
        return source
    return (SeededKeys if function.has_seeds else ElementKeys)(source, function.seed)


def _chosen(node: Node, function: ElementFunction) -> Any:
    return dataset_of(WithoutKeys(node) if function.draws else node)


def mapped(dataset: Any, function: ElementFunction, calls: Any, title: Any, executor: str) -> Any:
    return dataset_of(TracedMap(_input(dataset, function), function, calls, title, executor))


def filtered(dataset: Any, function: ElementFunction) -> Any:
    is_pure = not function.program.has_effects
    return _chosen(TracedFilter(_input(dataset, function), function, is_pure), function)


def taken_while(dataset: Any, function: ElementFunction) -> Any:
    return _chosen(TakeWhile(_input(dataset, function), function), function)


def scanned(dataset: Any, state: Nest, function: ElementFunction) -> Any:
    return dataset_of(TracedScan(_input(dataset, function), state, _ScanFunction(function)))


def interleaved(dataset: Any, function: ElementFunction, name: str, *settings: Any) -> Any:
    spec = function.result_spec.element_spec
    node = Interleave(name, _input(dataset, function), function, *settings)
    node.signature = spec
    return dataset_of(node)


def windows(dataset: Any, key: ElementFunction, size: Any, size_function: Any) -> Any:
    return dataset_of(Windows(node_of(dataset, "dataset"), key, size, size_function, None))
