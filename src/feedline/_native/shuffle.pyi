from collections.abc import Iterator
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

class AddressList:
    """A list of addresses that makes a Python object of a record's only when it is asked for."""

    def __init__(self, addresses: list[Any], /) -> None: ...
    @staticmethod
    def of_records(prefix: bytes, first: int, offsets: NDArray[np.int64], /) -> AddressList:
        """Each address is the prefix, then the number and the offset as little-endian int64."""
    def labelled(self, label: Any, /) -> AddressList:
        """Each address as `(label, address)`. None stays None."""
    def has_none(self) -> bool: ...
    def extend(self, more: AddressList, /) -> None: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Any]: ...
    @overload
    def __getitem__(self, span: slice, /) -> AddressList: ...
    @overload
    def __getitem__(self, index: int, /) -> Any: ...
    def __setitem__(self, span: slice, source: AddressList, /) -> None: ...
    def __delitem__(self, span: slice, /) -> None: ...

def fold(key: int, value: int, /) -> int:
    """Hashes two unsigned 64-bit numbers into one."""

def fill_draws(key: int, position: int, draws: NDArray[np.uint64]) -> None:
    """Sets `draws[i]` to `fold(key, position + i)`."""

def permute(key: int, size: int, indices: NDArray[np.int64]) -> None:
    """Replaces each index by its image under the permutation of `range(size)` that `key` picks."""

def exchange(key: int, position: int, held: Any, passing: Any, /) -> None:
    """Swaps each passing item, in turn, with a random one among the held items and itself.

    Both are lists, `AddressList`s or `PackedRecords`.
    """

def draw_to_end(key: int, position: int, held: Any, count: int, /) -> None:
    """Moves `count` random items to the end of the list, the first one drawn last."""
