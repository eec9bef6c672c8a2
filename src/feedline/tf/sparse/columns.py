"""Sparse values in a block, where they are columns of indices, values and shapes."""

from collections.abc import Sequence
from typing import Any

from feedline.tf.core.blocks import Shared, as_column, as_stacked, as_uneven, uneven
from feedline.values.columns import SPARSE, Columns, RaggedColumn

PARTS = ("indices", "values", "dense_shape")


def part_of(sparse: Any, part: str) -> Any:
    """One of `PARTS` for all the rows."""
    if type(sparse) is Columns:
        return sparse.parts[PARTS.index(part)]
    if type(sparse) is Shared:
        return Shared(getattr(sparse.data, part))
    return [getattr(row, part) for row in sparse]


def _as_ragged_column(value: Any, count: int) -> Any:
    if type(value) is RaggedColumn:
        return value
    flat = as_uneven(as_column(value, count))
    return None if flat is None else uneven(*flat)


def joined(parts: Sequence[Any], count: int) -> Columns | None:
    """The sparse rows that have these parts, or None if they differ in rank or do not agree."""
    indices, values = (_as_ragged_column(part, count) for part in parts[:2])
    shapes = as_stacked(parts[2], count)
    if indices is None or values is None or shapes is None or shapes.ndim != 2:
        return None
    if values.values.ndim != 1 or indices.values.shape[1:] != shapes.shape[1:]:
        return None
    is_paired = (indices.lengths == values.lengths).all()
    return Columns(SPARSE, [indices, values, shapes], count) if is_paired else None
