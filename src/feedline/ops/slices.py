"""`from_tensor_slices`: row numbers, and a lookup that can be left until a batch needs it."""

import functools
from typing import Any

import numpy as np

from feedline.engine.block import Block
from feedline.engine.one_to_one import LIBRARY_WORK, OneToOne
from feedline.engine.step import LOOKAHEAD, WHOLE_BYTES
from feedline.ops.indexed import RowNumbers
from feedline.values import columns, nest
from feedline.values.columns import Column
from feedline.values.digest import digest_of
from feedline.values.elements import copied, holds_objects, nbytes, normalize, root_of
from feedline.values.memory import is_large
from feedline.values.nest import Nest
from feedline.values.ragged import RaggedTensor
from feedline.values.rows import num_rows, slice_rows, take_rows, unbatch_spec
from feedline.values.sparse import SparseTensor
from feedline.values.spec_types import spec_of
from feedline.values.specs import merge_specs


class Slices(OneToOne):
    name = "from_tensor_slices"
    parallel_calls = None

    def __init__(self, tensors: Nest) -> None:
        self.columns = nest.map_structure(lambda leaf: kept(_as_column(leaf)), normalize(tensors))
        super().__init__(RowNumbers(num_rows(self.columns)))
        self.holds_objects, self.own_bytes = False, 0
        for leaf in nest.flatten(self.columns):
            if not isinstance(leaf, np.ndarray):
                self.own_bytes += nbytes(leaf)
                continue
            self.own_bytes += leaf.nbytes
            self.holds_objects = self.holds_objects or _holds_objects(leaf)
            if is_large(leaf) and is_large(leaf[:1]):
                self.traits = LIBRARY_WORK._replace(copies_large_rows=True)

    def describe(self) -> str:
        return f"{self.name}(rows={num_rows(self.columns)}, data={digest_of(self.columns)})"

    def held_in_memory(self) -> Nest:
        return self.columns

    def compute_spec(self) -> Nest:
        return nest.map_structure(_row_spec, self.columns)

    def apply_all(self, values: Column, as_objects: bool) -> Column:
        if as_objects and self.traits.copies_large_rows:
            # Gathering them first would copy them twice.
            views = [slice_rows(self.columns, row, row + 1) for row in values]
            found = [columns.rows(columns.from_batch(each, 1))[0] for each in views]
        else:
            found = columns.from_batch(take_rows(self.columns, values), len(values))
        return self._elements(found)

    def whole_block(self, will_copy: bool = False) -> Block | None:
        count = self.input.cardinality()
        if count > LOOKAHEAD or self.own_bytes > WHOLE_BYTES:
            return None
        return Block(self._elements(columns.from_batch(self.columns, count)), [*range(count)])

    def _elements(self, found: Column) -> Column:
        return list(map(normalize, columns.rows(found))) if self.holds_objects else found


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
    if isinstance(leaf, (np.ndarray, np.generic, RaggedTensor, SparseTensor)):
        return leaf
    if isinstance(leaf, list):
        return np.fromiter(leaf, object, len(leaf))
    if isinstance(leaf, range):
        return np.arange(leaf.start, leaf.stop, leaf.step)
    # Columns of a data frame and other libraries' tensors.
    return normalize(np.asarray(leaf)) if hasattr(leaf, "__array__") else leaf


def _holds_objects(column: Any) -> bool:
    return isinstance(column, np.ndarray) and column.ndim == 1 and holds_objects(column)


def _row_spec(column: Any) -> Nest:
    if _holds_objects(column):
        return functools.reduce(merge_specs, (spec_of(normalize(item)) for item in column))
    return unbatch_spec(spec_of(column))
