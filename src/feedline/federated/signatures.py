"""The type that a function of datasets gives, and the check of elements against it."""

from collections.abc import Callable
from typing import Any

from feedline.pipeline.context import Context
from feedline.pipeline.cursor import Cursor
from feedline.pipeline.dataset import Dataset
from feedline.pipeline.functions import infer, label
from feedline.pipeline.handle import dataset_of, stage_of
from feedline.pipeline.stage import Stage
from feedline.pipeline.stages.one_to_one import OneToOne
from feedline.values.nest import Nest
from feedline.values.specs import DatasetSpec, TensorSpec, check_value

RECORD = TensorSpec((), bytes)


class _NeedsData(BaseException):
    """Not an `Exception`, so that neither a stage nor a user's function takes it for bad data."""


class _NoData(Stage):
    name = "records"

    def __init__(self, spec: Nest) -> None:
        self.element_spec = spec

    def compute_spec(self) -> Nest:
        return self.element_spec

    def open(self, context: Context) -> Cursor[Any]:
        raise _NeedsData

    def cardinality(self, needed: int = 0) -> int:
        raise _NeedsData


def result_spec(function: Callable[[Dataset], Dataset] | None, element_spec: Nest) -> Nest:
    """The type of the elements that `function` makes of a dataset of `element_spec`."""
    if function is None:
        return element_spec

    def prepare(function: Callable[[Dataset], Dataset], dataset: Dataset) -> Dataset:
        return dataset.apply(function)

    try:
        return prepare(function, dataset_of(_NoData(element_spec))).element_spec
    except _NeedsData:
        # It asks for the length, say, so it is tried on made-up datasets of several lengths.
        name = label("preprocess", function)
        return infer(name, function, prepare, DatasetSpec(element_spec)).element_spec


class _Checked(OneToOne):
    name = "type_signature"
    is_movable = False
    parallel_calls = None

    def __init__(self, source: Stage, signature: Nest) -> None:
        super().__init__(source)
        self.signature = signature

    def compute_spec(self) -> Nest:
        return self.signature

    def apply(self, context: Context, value: Any) -> Any:
        check_value(self.signature, value)
        return value


def checked(dataset: Dataset, element_spec: Nest) -> Dataset:
    result: Dataset = dataset_of(_Checked(stage_of(dataset, "dataset"), element_spec))
    return result
