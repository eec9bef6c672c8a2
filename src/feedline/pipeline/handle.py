"""What stages need of `Dataset`, which itself is built on them: to unwrap one, and to make one."""

from typing import Any, ClassVar

from feedline.pipeline.stage import Stage
from feedline.values.dataset_value import DatasetValue


class DatasetHandle(DatasetValue):
    """The base class of `Dataset`."""

    front: ClassVar[type["DatasetHandle"]]
    """`Dataset`, which enters itself here."""

    _stage: Stage

    def held_in_memory(self) -> tuple[Any, ...]:
        return tuple(stage.held_in_memory() for stage in self._stage.walk())


def dataset_of(stage: Stage) -> Any:
    dataset = object.__new__(DatasetHandle.front)
    dataset._stage = stage
    return dataset


def stage_of(dataset: Any, role: str) -> Stage:
    if not isinstance(dataset, DatasetHandle):
        raise TypeError(f"{role} must be a Dataset, not {type(dataset).__name__}")
    return dataset._stage
