"""The large arrays of a batch, made before its rows so that each is written straight into them.

A row that is copied later has left the processor's cache by then, and one thread copies them all.
"""

import math
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from feedline._native import memory as native
from feedline.values import memory, nest
from feedline.values.arrays import Array
from feedline.values.elements import root_of
from feedline.values.memory import is_large, recycled_empty
from feedline.values.nest import Nest

Layout = list[tuple[tuple[int, ...], np.dtype[Any]]]

_MOST_RESERVED_BYTES = 1 << 30
"""A larger batch size may only stand for "all the elements"."""

_unfinished: "weakref.WeakValueDictionary[int, Array]" = weakref.WeakValueDictionary()
"""The memory of batches whose rows are on their way to `stacked`, by its id."""


class BatchMemory:
    """Gives the places of one stage's rows. The first row tells which arrays a batch needs."""

    def __init__(self) -> None:
        self.layouts: list[Layout] = []
        """Several threads may each find one at the start, and the first holds."""
        self.offers_rows = True
        """Until the stage's function keeps one, and with it the memory of a whole batch."""
        self._open: dict[int, dict[int, Array]] = {}
        """The arrays of an unfinished batch, by its first free row. One caller alone pops them."""

    @property
    def leaves(self) -> Layout:
        """The shape and dtype of each large array of a row."""
        return self.layouts[0] if self.layouts else []

    def places(self, first: int, count: int, batch_size: int) -> list["Place"] | None:
        """For `count` rows from row `first` of a batch on. None if they hold nothing large."""
        if self.layouts and not self.leaves:
            return None
        arrays, places = self._open.pop(first, {}), []
        for row in range(first, first + count):
            arrays = arrays if row % batch_size else {}
            places.append(Place(self, arrays, row % batch_size, batch_size))
        free = (first + count) % batch_size
        self._open = {free: arrays} if free else {}
        return places


class Place:
    """One row of a batch's arrays, which all its rows share."""

    __slots__ = ("arrays", "batch_size", "lent", "met", "owner", "row")

    def __init__(self, owner: BatchMemory, arrays: dict[int, Array], row: int, size: int) -> None:
        self.owner, self.arrays, self.row, self.batch_size = owner, arrays, row, size
        self.lent: dict[int, weakref.ref[Array]] = {}
        self.met = 0

    def filled(self, function: Callable[[Any], Nest], value: Any) -> Nest:
        """`function(value)`, with its large arrays in this row. None that is writable is shared."""
        owner, earlier = self.owner, memory.offers.lend
        memory.offers.lend = self._lend if owner.offers_rows else None
        try:
            result = function(value)
        finally:
            memory.offers.lend = earlier
        if not owner.layouts:
            found: list[Any] = []
            nest.map_structure(found.append, result)
            owner.layouts.append(
                [(each.shape, each.dtype) for each in found if self._belongs(each)]
            )
        return nest.map_structure(self._moved, result) if owner.leaves else result

    def _belongs(self, leaf: Any) -> bool:
        is_array = type(leaf) is np.ndarray and is_large(leaf)
        return is_array and leaf.nbytes * self.batch_size <= _MOST_RESERVED_BYTES

    def _batch(self, number: int) -> Array:
        if number not in self.arrays:
            shape, dtype = self.owner.leaves[number]
            whole = native.recycled_bytes(self.batch_size * math.prod(shape) * dtype.itemsize)
            _unfinished[id(whole)] = whole
            self.arrays.setdefault(number, np.ndarray((self.batch_size, *shape), dtype, whole))
        return self.arrays[number]

    def _in_use(self, number: int) -> Array | None:
        return self.lent[number]() if number in self.lent else None

    def _lend(self, size: int) -> Array | None:
        """A new image of the size of a leaf may well be that leaf."""
        for number, (shape, dtype) in enumerate(self.owner.leaves):
            if size == math.prod(shape) * dtype.itemsize and self._in_use(number) is None:
                part = native.part_of(self._batch(number).base, self.row * size, size)
                self.lent[number] = weakref.ref(part)
                return part
        return None

    def _moved(self, leaf: Any) -> Any:
        if not self._belongs(leaf):
            return leaf
        number, self.met = self.met, self.met + 1
        if self.owner.leaves[number : number + 1] != [(leaf.shape, leaf.dtype)]:
            return leaf
        row, user = self._batch(number)[self.row], self._in_use(number)
        if user is not None and (user is not root_of(leaf) or not leaf.flags.writeable):
            self.owner.offers_rows = False
            return leaf
        if user is None or not leaf.flags.c_contiguous:
            row[...] = leaf
        return row


def in_places(function: Callable[[Any], Nest], places: Iterable[Place] | None) -> Any:
    """The function, for one call with each of the places in turn."""
    if places is None:
        return function
    remaining = iter(places)
    return lambda value: next(remaining).filled(function, value)


def stacked(rows: Sequence[Array], dtype: np.dtype[Any]) -> Array:
    """Arrays of one shape, as the rows of one that nothing else shares."""
    shape, whole = (len(rows), *rows[0].shape), rows[0].base
    if id(whole) in _unfinished and native.are_rows_of(tuple(rows), whole):
        del _unfinished[id(whole)]
        return np.ndarray(shape, dtype, whole)
    batch = recycled_empty(shape, dtype)
    if native.copy_rows(tuple(rows), batch):
        return batch
    if not is_large(batch):
        return np.array(rows, dtype)
    batch[...] = rows
    return batch
