"""Lets operators unwrap a `Dataset` and make one, though that class is built on them."""

from typing import Any, ClassVar

from feedline.engine.node import INFINITE_CARDINALITY, Node
from feedline.values.dataset_value import DatasetValue


class DatasetHandle(DatasetValue):
    """The base class of `Dataset`."""

    front: ClassVar[type["DatasetHandle"]]
    """`Dataset`, which enters itself here."""

    _stage: Node

    def _is_endless(self) -> bool:
        return self._stage.cardinality() == INFINITE_CARDINALITY

    def _identity(self) -> tuple[list[str], bytes]:
        descriptions = (node.describe() for node in self._stage.walk())
        return list(filter(None, descriptions)), self._stage.files_digest()

    def held_in_memory(self) -> tuple[Any, ...]:
        return tuple(node.held_in_memory() for node in self._stage.walk())


def dataset_of(node: Node) -> Any:
    dataset = object.__new__(DatasetHandle.front)
    dataset._stage = node
    return dataset


def node_of(dataset: Any, role: str) -> Node:
    if not isinstance(dataset, DatasetHandle):
        raise TypeError(f"{role} must be a Dataset, not {type(dataset).__name__}")
    return dataset._stage
