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
    @staticmethod
    def of_numbers(start: int, stop: int, /) -> AddressList: ...
    @staticmethod
    def decoded(shared: tuple[Any, ...], numbers: bytes, /) -> AddressList: ...
    def encoded(self) -> tuple[list[Any], bytes]:
        """The objects that entries share, and three int64 for each entry."""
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
    def take(self, indices: NDArray[np.int64], /) -> AddressList: ...

def fold(key: int, value: int, /) -> int:
    """Hashes two unsigned 64-bit numbers into one."""

def fill_draws(key: int, position: int, draws: NDArray[np.uint64]) -> None:
    """Sets `draws[i]` to `fold(key, position + i)`."""

def permute(key: int, size: int, indices: NDArray[np.int64]) -> None:
    """Replaces each index by its image under the permutation of `range(size)` that `key` picks."""

def draw_places(key: int, position: int, bound: int, places: NDArray[np.int64], /) -> None:
    """Sets `places[i]` to the draw at `position + i`, scaled to below `bound`."""

def draw_to_end(key: int, position: int, order: NDArray[np.int64], count: int, /) -> None:
    """Moves `count` random items to the end, the first one drawn last."""

def exchange(places: NDArray[np.int64], held: Any, passing: Any, /) -> None:
    """Swaps each passing item, in turn, with the held one at its place, if there is one.

    Both are lists, `AddressList`s or `PackedRecords`.
    """

def exchange_rows(places: NDArray[np.int64], held: NDArray[Any], passing: NDArray[Any], /) -> None:
    """As `exchange`, for the rows of two contiguous arrays."""

def take(items: list[Any], indices: NDArray[np.int64], /) -> list[Any]: ...
def generator_state(key: int, /) -> tuple[bytes, bytes]:
    """The state and the increment of `numpy.random.PCG64(key)`, as little-endian integers."""
