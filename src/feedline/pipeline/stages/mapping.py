"""`map` and `random_map`: a user's function on each element."""

from typing import Any

from feedline.pipeline import arguments
from feedline.pipeline.context import Context
from feedline.pipeline.functions import Function, call, infer, label
from feedline.pipeline.stage import Stage
from feedline.pipeline.stages.one_to_one import OneToOne, Outcomes
from feedline.values.elements import fresh, normalize
from feedline.values.nest import Nest
from feedline.values.specs import check_value


class Map(OneToOne):
    name = "map"
    is_movable = False

    def __init__(
        self,
        source: Stage,
        function: Function,
        parallel_calls: int | None,
        signature: Nest = None,
        title: str | None = None,
    ) -> None:
        super().__init__(source)
        self.function = arguments.function("map_func", function)
        self.parallel_calls = arguments.count_or_autotune("num_parallel_calls", parallel_calls)
        self.signature = signature
        self.title = title

    @property
    def label(self) -> str:
        return f"{self.name}({self.title})" if self.title else label(self.name, self.function)

    @property
    def infers_spec(self) -> bool:  # type: ignore[override]
        return self.signature is None

    def evaluate(self, value: Any) -> Any:
        return normalize(call(self.function, value))

    def compute_spec(self) -> Nest:
        if self.signature is not None:
            return self.signature
        return infer(self.label, self.function, self.evaluate, self.input.spec)

    def apply(self, context: Context, value: Any) -> Any:
        result = self.evaluate(value)
        if self.signature is not None:
            check_value(self.signature, result)
        return result

    def outcomes(self, context: Context, values: list[Any]) -> Outcomes:
        # The function may have effects, so it is called once for each element, come what may.
        results, errors = [], {}
        for value in values:
            try:
                results.append(self.apply(context, value))
            except Exception as error:
                errors[len(results)] = error
                results.append(None)
        return results, errors


class RandomMap(Map):
    """Its input is a `RandomKeys`."""

    name = "random_map"

    def describe(self) -> None:
        return None

    def evaluate(self, value: Any) -> Any:
        from feedline.pipeline.element_rng import ElementRng  # numpy.random is slow to import

        key, element = value
        return normalize(self.function(fresh(element), ElementRng(*key)))

    def compute_spec(self) -> Nest:
        if self.signature is not None:
            return self.signature
        keys = iter(range(1 << 30))
        run = lambda element: self.evaluate(((next(keys), 0, 0), element))  # noqa: E731
        return infer(self.label, self.function, run, self.input.inputs[0].spec)
