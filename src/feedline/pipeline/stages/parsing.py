"""`parse_example`."""

from collections.abc import Mapping
from typing import Any

from feedline.errors import SpecError
from feedline.io.examples import ExampleParser
from feedline.pipeline import arguments
from feedline.pipeline.context import Context
from feedline.pipeline.stage import Stage
from feedline.pipeline.stages.one_to_one import OneToOne
from feedline.values.nest import Nest
from feedline.values.placeholders import placeholder
from feedline.values.specs import TensorSpec


class ParseExample(OneToOne):
    name = "parse_example"
    takes_packed = takes_packed_batches = True

    def __init__(self, source: Stage, features: Mapping[str, Any], calls: int | None) -> None:
        super().__init__(source)
        self.parser = ExampleParser(features)
        self.parallel_calls = arguments.count_or_autotune("num_parallel_calls", calls)

    def describe(self) -> str:
        return f"{self.name}({self.parser.describe()})"

    def compute_spec(self) -> Nest:
        records = self.input.spec
        is_strings = isinstance(records, TensorSpec) and records.dtype is bytes
        if not is_strings or records.shape is None or len(records.shape) > 1:
            raise SpecError(f"parse_example takes records or batches of them, not {records!r}")
        self.parser(placeholder(records, 0))  # Seen by whoever asks what the pipeline parses.
        return self.parser.output_spec(records.shape)

    def apply(self, context: Context, value: Any) -> Any:
        return self.parser(value)

    def apply_all(self, context: Context, values: list[Any]) -> list[Any]:
        if type(values[0]) is bytes:
            return self.parser.parse_each(values)
        return super().apply_all(context, values)

    def apply_batch(self, context: Context, values: list[Any]) -> Any:
        if type(values[0]) is bytes and self.parser.stackable:
            return self.parser.parse_batch(values)
        return super().apply_batch(context, values)
