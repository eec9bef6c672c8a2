"""`parse_example`."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from feedline.engine import arguments
from feedline.engine.node import Node
from feedline.engine.one_to_one import SHARED_WORK, OneToOne
from feedline.errors import SpecError
from feedline.io.examples.parser import ExampleParser
from feedline.io.examples.parsing import spec_key
from feedline.values import columns
from feedline.values.columns import Column, are_records
from feedline.values.nest import Nest
from feedline.values.placeholders import placeholder
from feedline.values.spec_types import TensorSpec


class ParseExample(OneToOne):
    name = "parse_example"
    traits = SHARED_WORK._replace(takes_records=True, takes_record_batches=True)

    def __init__(self, source: Node, features: Mapping[str, Any], calls: int | None) -> None:
        super().__init__(source)
        self.parser = ExampleParser(features)
        self.parallel_calls = arguments.count_or_autotune("num_parallel_calls", calls)

    @property
    def work_key(self) -> Any:
        return self._identity

    @cached_property
    def _identity(self) -> Any:
        return spec_key(self.parser.features) or self.parser

    def describe(self) -> str:
        return f"{self.name}({self.parser.describe()})"

    def compute_spec(self) -> Nest:
        records = self.input.spec
        is_strings = isinstance(records, TensorSpec) and records.dtype is bytes
        if not is_strings or records.shape is None or len(records.shape) > 1:
            raise SpecError(f"parse_example takes records or batches of them, not {records!r}")
        self.parser(placeholder(records, 0))  # Seen by whoever asks what the pipeline parses.
        return self.parser.output_spec(records.shape)

    def apply_all(self, values: Column, as_objects: bool) -> Column:
        if len(values) == 1 or not are_records(values):
            return list(map(self.parser, columns.rows(values, copies=False)))
        return self.parser.parse_each(values) if as_objects else self.parser._parse_columns(values)
