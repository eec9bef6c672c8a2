"""Stored values of many records or items at once: a column, or a dict of columns.

A column is an array, a ragged value or a list, with one row for each value.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from feedline.errors import ParseError
from feedline.features.tensor_info import no_items
from feedline.values import nest
from feedline.values.batching import stack
from feedline.values.columns import RaggedColumn, rows
from feedline.values.elements import normalize, owned, shared
from feedline.values.nest import Nest
from feedline.values.ragged import RaggedTensor


def rows_of(columns: Nest, count: int) -> list[Any]:
    """Rows with memory of their own, so that one in a buffer does not keep the others alive."""
    if isinstance(columns, np.ndarray):
        return rows(np.asarray(columns))
    if isinstance(columns, RaggedColumn):
        return rows(columns)
    if isinstance(columns, dict):
        return dicts_of({key: rows_of(child, count) for key, child in columns.items()}, count)
    if isinstance(columns, RaggedTensor):
        return [owned(row) for row in shared(columns)]
    return list(columns)


def dicts_of(lists: dict[str, list[Any]], count: int) -> list[dict[str, Any]]:
    dicts: list[dict[str, Any]] = [{} for _ in range(count)]
    for key, values in lists.items():
        for each, value in zip(dicts, values, strict=True):
            each[key] = value
    return dicts


def decode_rows(decode: Callable[[Any], Any], columns: Nest, infos: Callable[[], Nest]) -> Nest:
    """The stacked results for each row. `infos` gives their type if there are no rows."""
    leaves = nest.flatten(columns)
    if len(lengths := sorted(set(map(len, leaves)))) > 1:
        raise ParseError(f"the stored lists of a sequence must be equally long, not {lengths}")
    if not leaves or not len(leaves[0]):
        return no_items(infos())
    items = [normalize(decode(row)) for row in rows_of(columns, len(leaves[0]))]
    try:
        return stack(items)
    except ValueError as error:
        raise UnequalItemsError from error


def decode_ragged(decode_batch: Callable[[Any], Any], ragged: Nest, depth: int | None) -> Nest:
    """Decodes the items that lie `depth` ragged dimensions down, by default the innermost."""
    leaves = nest.flatten(ragged)
    if depth == 0 or not leaves or not all(isinstance(leaf, RaggedTensor) for leaf in leaves):
        return decode_batch(ragged)
    inner = nest.map_structure(lambda leaf: leaf.values, ragged)
    decoded = decode_ragged(decode_batch, inner, depth and depth - 1)
    splits = leaves[0].row_splits
    return nest.map_structure(lambda values: RaggedTensor(values, splits.copy()), decoded)


class UnequalItemsError(ValueError):
    def __str__(self) -> str:
        return (
            "the items of a Sequence must decode to one shape. Read them with SkipDecoding or a "
            "decoder that resizes them, or declare the feature as a Dataset"
        )
