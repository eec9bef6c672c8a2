"""The type that a function of datasets gives, and the check of elements against it."""

from collections.abc import Callable
from typing import Any

from feedline.dataset.dataset import Dataset
from feedline.engine.context import Context
from feedline.engine.handle import dataset_of, node_of
from feedline.engine.node import Node
from feedline.engine.one_to_one import USER_WORK, OneToOne
from feedline.engine.step import Step
from feedline.ops.functions import infer, label
from feedline.values.nest import Nest
from feedline.values.specs import DatasetSpec, TensorSpec, check_value

RECORD = TensorSpec((), bytes)


class _NeedsData(BaseException):
    """Not an `Exception`, so that neither a stage nor a user's function takes it for bad data."""


class _NoData(Node):
    name = "records"

    def __init__(self, spec: Nest) -> None:
        self.element_spec = spec

    def compute_spec(self) -> Nest:
        return self.element_spec

    def open(self, context: Context) -> Step[Any]:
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
    traits = USER_WORK
    parallel_calls = None

    def __init__(self, source: Node, signature: Nest) -> None:
        super().__init__(source)
        self.signature = signature

    def compute_spec(self) -> Nest:
        return self.signature

    def apply(self, value: Any) -> Any:
        check_value(self.signature, value)
        return value


def checked(dataset: Dataset, element_spec: Nest) -> Dataset:
    result: Dataset = dataset_of(_Checked(node_of(dataset, "dataset"), element_spec))
    return result
