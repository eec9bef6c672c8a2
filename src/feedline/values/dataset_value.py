"""What the value functions need to know of a dataset that is a leaf of an element."""

from collections.abc import Iterator
from typing import Any

from feedline.values.nest import Nest


class DatasetValue:
    """The base class of `Dataset`. It has no metaclass, so that `isinstance` stays cheap."""

    __slots__ = ()

    @property
    def element_spec(self) -> Nest:
        """The type of the elements, as a nest of specs."""
        return self.infer_spec()

    def infer_spec(self) -> Nest:
        """Works `element_spec` out afresh, calling the user's functions again."""
        raise NotImplementedError

    def _identity(self) -> tuple[list[str], bytes]:
        """The descriptions of its stages, and a fingerprint of its files."""
        raise NotImplementedError

    def _is_endless(self) -> bool:
        return False

    def held_in_memory(self) -> Nest:
        """The values that the dataset keeps alive, by which a buffer weighs it."""
        return ()

    def __iter__(self) -> Iterator[Any]:
        raise NotImplementedError
