"""The form in which an item's stored values wait in a buffer until they are decoded."""

import math
from typing import Any

import numpy as np

from feedline.features.columns import rows_of
from feedline.features.tensor_info import TensorInfo
from feedline.values import nest
from feedline.values.arrays import bytes_array
from feedline.values.elements import owned, shared
from feedline.values.nest import Nest

Row = tuple[Any, ...]

_MOST_PACKED_VALUES = 1024
"""Packing copies a tensor twice more, which for a larger one costs more than an array does."""


class RowFormat:
    """A row is one string of all small numeric leaves, and then the other leaves.

    A robot's step has dozens of such leaves, and an array for each would take most of the time
    and memory that the step does apart from its images.
    """

    def __init__(self, infos: Nest) -> None:
        self.infos = infos
        leaves = {str(place): info for place, info in enumerate(nest.flatten(infos))}
        self.packed = {name: info for name, info in leaves.items() if _is_packed(info)}
        self.others = {name: info for name, info in leaves.items() if name not in self.packed}
        self.names = list(leaves)
        self.record = np.dtype([(name, i.dtype, i.shape) for name, i in self.packed.items()])

    def rows(self, columns: Nest, count: int) -> list[Row]:
        """Rows with memory of their own."""
        leaves = dict(zip(self.names, nest.flatten(columns), strict=True))
        records = np.empty(count, self.record)
        for name in self.packed:
            records[name] = leaves[name]
        strings = records.view(f"V{records.itemsize}").tolist() if self.packed else [b""] * count
        others = [rows_of(leaves[name], count) for name in self.others]
        return list(zip(strings, *others, strict=True))

    def columns(self, rows: list[Row]) -> Nest:
        """The inverse of `rows`, in new arrays."""
        strings, *others = zip(*rows, strict=True)
        leaves = dict(zip(self.others, map(_column_of, self.others.values(), others), strict=True))
        if self.packed:
            records = np.frombuffer(b"".join(strings), self.record)
            leaves.update({name: records[name].copy() for name in self.packed})
        return nest.pack_sequence_as(self.infos, [leaves[name] for name in self.names])


def _is_packed(info: TensorInfo) -> bool:
    size = math.prod(length or 0 for length in info.shape)
    return info.dtype is not bytes and not info.sequence_rank and 0 < size <= _MOST_PACKED_VALUES


def _column_of(info: TensorInfo, rows: tuple[Any, ...]) -> Any:
    if info.sequence_rank or None in info.shape:
        return [owned(shared(row)) for row in rows]
    return bytes_array(rows) if type(rows[0]) is bytes else np.array(rows)
