"""`map` and `random_map`: a user's function on each element."""

import functools
from collections.abc import Callable
from typing import Any

from feedline._native.records import PackedRecords
from feedline.pipeline import arguments
from feedline.pipeline.context import Context, Run
from feedline.pipeline.functions import Function, call, infer, label
from feedline.pipeline.meter import Meter
from feedline.pipeline.options import AUTOTUNE
from feedline.pipeline.parallel import Pace, width
from feedline.pipeline.stage import Stage
from feedline.pipeline.stages.distribute import keys_by_rank
from feedline.pipeline.stages.numbering import RandomKeys
from feedline.pipeline.stages.one_to_one import OneToOne, Outcomes
from feedline.values.aliases import detached
from feedline.values.batching import stack
from feedline.values.elements import fresh, normalize
from feedline.values.nest import Nest
from feedline.values.specs import check_value

_NO_CONTEXT: Any = None
_LONGER_TASKS = 10
"""How many times longer a task for a process is than one for a thread."""


class Map(OneToOne):
    name = "map"
    is_movable = False
    infers_spec = True
    remote: Callable[[list[Any]], Outcomes] | None = None
    """What worker processes run, if there are any: this stage, without those before it."""

    def __init__(
        self,
        source: Stage,
        function: Function,
        parallel_calls: int | None,
        signature: Nest = None,
        title: str | None = None,
        executor: str = "thread",
    ) -> None:
        super().__init__(source)
        self.function = arguments.function("map_func", function)
        self.parallel_calls = arguments.count_or_autotune("num_parallel_calls", parallel_calls)
        self.signature = signature
        self.title = title
        if arguments.choice("executor", executor, "thread", "process") == "process":
            self.remote = functools.partial(self.with_inputs().outcomes, _NO_CONTEXT)
            self.parallel_calls = self.parallel_calls or AUTOTUNE
        self.takes_packed_batches = self.remote is None

    @property
    def label(self) -> str:
        return f"{self.name}({self.title})" if self.title else label(self.name, self.function)

    def evaluate(self, value: Any) -> Any:
        return detached([normalize(call(self.function, value))], value)

    def compute_spec(self) -> Nest:
        return infer(self.label, self.function, call, self.input.spec)

    def apply(self, context: Context, value: Any) -> Any:
        if type(value) is PackedRecords:
            # Made, used and freed by one thread, the records stay in one core's cache.
            value = stack(value.to_list())
        result = self.evaluate(value)
        if self.signature is not None:
            check_value(self.signature, result)
        return result

    def outcomes(self, context: Context, values: list[Any]) -> Outcomes:
        if self.remote is not None:
            from feedline.pipeline.processes import call_in_worker

            limit = width(context.run, self.parallel_calls)
            return call_in_worker(context.run, self.remote, values, limit, self.label)
        # The function may have effects, so it is called once for each element, come what may.
        results, errors = [], {}
        for value in values:
            try:
                results.append(self.apply(context, value))
            except Exception as error:
                errors[len(results)] = error
                results.append(None)
        return results, errors

    def make_pace(self, run: Run, meter: Meter | None) -> Pace:
        if self.remote is None:
            return super().make_pace(run, meter)
        return ProcessPace(run, width(run, self.parallel_calls), meter)


class ProcessPace(Pace):
    """However cheap the function, its calls go out in tasks, as each task costs a round trip."""

    def width(self) -> int:
        self.widest = self._allowed
        return 2 * self._allowed  # A worker that finishes finds its next task waiting.

    def record(self, calls: int, seconds: float) -> None:
        super().record(calls, seconds / _LONGER_TASKS)


class RandomMap(Map):
    name = "random_map"

    def __init__(self, keys: RandomKeys, *settings: Any) -> None:
        super().__init__(keys_by_rank(keys), *settings)

    def describe(self) -> None:
        return None

    def evaluate(self, value: Any) -> Any:
        from feedline.pipeline.element_rng import ElementRng  # numpy.random is slow to import

        key, element = value
        return detached([normalize(self.function(fresh(element), ElementRng(*key)))], element)

    def compute_spec(self) -> Nest:
        from feedline.pipeline.element_rng import ProbingRng

        keys = iter(range(1 << 30))
        run = lambda function, element: function(element, ProbingRng(next(keys), 0, 0))  # noqa: E731
        return infer(self.label, self.function, run, self.input.inputs[0].spec)
