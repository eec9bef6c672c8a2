"""`from_tensor_slices`: row numbers, and a lookup that the planner can move behind a batch."""

import functools
from typing import Any

import numpy as np

from feedline.pipeline.context import Context
from feedline.pipeline.digest import digest_of
from feedline.pipeline.stages.indexed import RowNumbers
from feedline.pipeline.stages.one_to_one import OneToOne
from feedline.values import nest
from feedline.values.elements import RaggedRow, copied, holds_objects, normalize, root_of
from feedline.values.nest import Nest
from feedline.values.ragged import RaggedTensor
from feedline.values.rows import num_rows, take_rows, unbatch_spec, unstack
from feedline.values.sparse import SparseTensor
from feedline.values.specs import merge_specs, spec_of


class Slices(OneToOne):
    name = "from_tensor_slices"
    parallel_calls = None

    def __init__(self, tensors: Nest) -> None:
        self.columns = nest.map_structure(lambda leaf: kept(_as_column(leaf)), normalize(tensors))
        super().__init__(RowNumbers(num_rows(self.columns)))
        leaves = nest.flatten(self.columns)
        self.holds_objects = any(map(_holds_objects, leaves))
        # Whether stacking rows gives a piece of the columns back. A ragged row may be dense.
        self.is_stacked = not self.holds_objects and RaggedTensor not in map(type, leaves)

    def describe(self) -> str:
        return f"{self.name}(rows={num_rows(self.columns)}, data={digest_of(self.columns)})"

    def held_in_memory(self) -> Nest:
        return self.columns

    def compute_spec(self) -> Nest:
        return nest.map_structure(_row_spec, self.columns)

    def apply(self, context: Context, value: Any) -> Any:
        return self.apply_all(context, [value])[0]

    def apply_all(self, context: Context, values: list[Any]) -> list[Any]:
        rows = separate_rows(take_rows(self.columns, values))
        return list(map(normalize, rows)) if self.holds_objects else rows

    def apply_batch(self, context: Context, values: list[Any]) -> Any:
        if not self.is_stacked:
            return super().apply_batch(context, values)
        return take_rows(self.columns, values)


def separate_rows(batch: Nest, start: int = 0, stop: int | None = None) -> list[Nest]:
    """Rows with memory of their own, so that one in a buffer does not keep the others alive."""
    if type(batch) is np.ndarray and batch.ndim == 1 and not holds_objects(batch):
        return list(batch[start:stop])
    rows = list(map(copied, unstack(batch, start, stop)))
    if not any(isinstance(leaf, RaggedTensor) for leaf in nest.flatten(batch)):
        return rows
    return [_marked(batch, row) for row in rows]


def _marked(column: Nest, row: Nest) -> Nest:
    if nest.is_nested(column):
        return nest.rebuild(row, map(_marked, nest.children(column), nest.children(row)))
    return (
        row.view(RaggedRow) if isinstance(column, RaggedTensor) and column.ragged_rank == 1 else row
    )


def kept(leaf: Any) -> Any:
    """A leaf for a plan to hold, which the caller's later edits do not reach.

    An array that is read-only, or is mapped from a file, is taken as it is.
    """
    if not isinstance(leaf, np.ndarray):
        return copied(leaf)
    root = root_of(leaf)
    array = leaf.view() if isinstance(root, np.memmap) or not root.flags.writeable else leaf.copy()
    array.flags.writeable = False
    return array


def _as_column(leaf: Any) -> Any:
    if isinstance(leaf, list):
        return np.fromiter(leaf, object, len(leaf))
    if isinstance(leaf, range):
        return np.arange(leaf.start, leaf.stop, leaf.step)
    # Columns of a data frame and other libraries' tensors.
    is_own = isinstance(leaf, np.ndarray | np.generic | RaggedTensor | SparseTensor)
    is_foreign = not is_own and hasattr(leaf, "__array__")
    return normalize(np.asarray(leaf)) if is_foreign else leaf


def _holds_objects(column: Any) -> bool:
    is_list = isinstance(column, np.ndarray) and column.dtype == object and column.ndim == 1
    return is_list and len(column) > 0 and not isinstance(column[0], bytes)


def _row_spec(column: Any) -> Nest:
    if _holds_objects(column):
        return functools.reduce(merge_specs, (spec_of(normalize(item)) for item in column))
    return unbatch_spec(spec_of(column))
