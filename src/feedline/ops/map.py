"""`map` and `random_map`: a user's function on each element, or on many at once."""

import functools
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np

from feedline._native.records import PackedRecords
from feedline.backports import add_note
from feedline.engine import arguments
from feedline.engine.context import Context
from feedline.engine.failures import fatal
from feedline.engine.node import Node
from feedline.engine.one_to_one import USER_WORK, OneToOne
from feedline.engine.options import AUTOTUNE
from feedline.engine.tasks import width_of
from feedline.engine.traits import Traits
from feedline.engine.work import Outcomes, each_outcome
from feedline.errors import SpecError, WorkerLostError
from feedline.ops.functions import Function, call, in_batches, infer, label
from feedline.ops.only_parsing import only_parses, parse_at_once
from feedline.ops.used_entries import used_entries, used_keys
from feedline.values import collating, columns, nest
from feedline.values.aliases import detached
from feedline.values.batch_memory import in_places
from feedline.values.batching import batch_spec
from feedline.values.columns import Column, are_records
from feedline.values.elements import fresh, normalize
from feedline.values.nest import Nest
from feedline.values.rows import num_rows, unbatch_spec
from feedline.values.specs import check_value

_LEAST_PARSED_AT_ONCE = 8
_BATCHED = USER_WORK._replace(takes="columns")
_PARSING = USER_WORK._replace(takes="columns", takes_records=True, takes_record_batches=True)
_OF_RECORD_BATCHES = USER_WORK._replace(takes_record_batches=True)


class Map(OneToOne):
    name = "map"
    infers_spec = True
    batched = False
    remote: Callable[[list[Any]], Outcomes] | None = None
    """What worker processes run, if there are any: this node, without those upstream."""
    tries = 1
    """How often the same elements go to a worker, if it dies."""

    def __init__(
        self,
        source: Node,
        function: Function,
        parallel_calls: int | None,
        signature: Nest = None,
        title: str | None = None,
        executor: str = "thread",
        batched: bool = False,
    ) -> None:
        super().__init__(source)
        self.function = arguments.function("map_func", function)
        self.parallel_calls = arguments.count_or_autotune("num_parallel_calls", parallel_calls)
        self.signature, self.title, self.batched = signature, title, bool(batched)
        if arguments.choice("executor", executor, "thread", "process") == "process":
            self.use_processes(self.parallel_calls or AUTOTUNE)

    def use_processes(self, count: int, tries: int = 1) -> None:
        """For a node that is in no plan yet."""
        self.remote = partial(self.with_inputs().outcomes, None)  # type: ignore[arg-type]
        self.parallel_calls, self.tries = count, tries

    @property
    def traits(self) -> Traits:  # type: ignore[override]
        return self._traits

    @cached_property
    def _traits(self) -> Traits:
        if self.remote is not None:
            return USER_WORK
        if self.batched or self._may_parse:
            return _BATCHED if self.batched else _PARSING
        return _OF_RECORD_BATCHES._replace(picks_entries=bool(used_keys(self.function)))

    @property
    def takes_places(self) -> bool:  # type: ignore[override]
        return self.remote is None and self.traits.takes == "objects"

    @cached_property
    def _may_parse(self) -> bool:
        return self.signature is None and only_parses(self.function)

    @property
    def label(self) -> str:
        return f"{self.name}({self.title})" if self.title else label(self.name, self.function)

    def compute_spec(self) -> Nest:
        if not self.batched:
            return infer(self.label, self.function, call, self.input.spec)
        batches = batch_spec(self.input.spec, None)
        return unbatch_spec(infer(self.label, self.function, call, batches))

    def evaluate(self, value: Any) -> Any:
        if type(value) is PackedRecords:
            # Made, used and freed by one thread, the records stay in one core's cache.
            value = collating.stack(value)
        return detached([call(self.function, value)], value)

    def apply(self, value: Any) -> Any:
        result = self.evaluate(value)
        if self.signature is not None:
            check_value(self.signature, result)
        return result

    def apply_to_batch(self, values: Column) -> Column:
        """The function gets arrays of its own, as it may edit them and then be called again."""
        batch, count = collating.stack(columns.read_only(values)), len(values)
        result = detached([nest.map_structure(_as_rows, call(self.function, batch))], batch)
        try:
            if (returned := num_rows(result)) != count:
                raise ValueError(f"it was given {count} rows, and returned {returned}")
            rows = columns.from_batch(result, count)
            if self.signature is not None:
                for first in [alike[0] for alike in collating.alike_rows(rows) or ()] or [0]:
                    check_value(self.signature, columns.rows(rows[first : first + 1])[0])
        except (ValueError, SpecError) as error:
            add_note(error, f"in stage {self.label}, which must return a row for each that it gets")
            raise fatal(error) from None
        return rows

    def outcomes(self, context: Context, values: Column, as_objects: bool = True) -> Outcomes:
        if self.remote is not None:
            from feedline.engine.processes import call_in_worker

            limit = width_of(context.run, self.parallel_calls)
            call = partial(call_in_worker, context.run, self.remote, columns.rows(values), limit)
            for _ in range(self.tries - 1):
                with suppress(WorkerLostError):
                    return call(self.label)
            return call(self.label)
        if self.batched:
            return in_batches(self.apply_to_batch, values, self.label)
        is_worth_tracing = len(values) >= _LEAST_PARSED_AT_ONCE or not as_objects
        if self._may_parse and is_worth_tracing and are_records(values):
            if (parsed := parse_at_once(self.function, values, as_objects)) is not None:
                return parsed, {}
        elif self._may_parse and _are_batches(values) and only_parses(self.function):
            # It can return only the parser's new arrays.
            return each_outcome(self.function, values, self)
        elif self.traits.picks_entries:
            values = used_entries(self.function, values)
        function = self.evaluate if self.signature is None else self.apply
        return each_outcome(in_places(function, context and context.places), values, self)


def _are_batches(values: Column) -> bool:
    return type(values) is list and {*map(type, values)} <= {PackedRecords, np.ndarray}


def _as_rows(leaf: Any) -> Any:
    """Each item of a list is converted by itself, as a tokenizer's lists differ in length."""
    return np.fromiter(map(normalize, leaf), object, len(leaf)) if type(leaf) is list else leaf


class RandomMap(Map):
    name = "random_map"
    traits = USER_WORK
    _may_parse = False

    def describe(self) -> None:
        return None

    def evaluate(self, value: Any) -> Any:
        key, element = value
        return detached([_element_rng().with_rng(self.function, fresh(element), key)], element)

    def compute_spec(self) -> Nest:
        keys, rng = iter(range(1 << 30)), _element_rng().ProbingRng
        run = lambda function, element: function(element, rng(next(keys), 0, 0))  # noqa: E731
        return infer(self.label, self.function, run, self.input.input.spec)


@functools.cache
def _element_rng() -> Any:
    from feedline.ops import element_rng  # numpy.random is slow to import.

    return element_rng
