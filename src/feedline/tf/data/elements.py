"""Elements on their way between the engine, which has arrays, and TensorFlow code."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.engine.handle import DatasetHandle
from feedline.tf.core.blocks import as_data, as_leaf
from feedline.tf.core.conversion import as_value
from feedline.tf.core.specs import NoneSpec
from feedline.tf.core.tensor import Tensor
from feedline.tf.core.value import Composite, Value, value_of
from feedline.values import columns, nest
from feedline.values.arrays import first_item
from feedline.values.columns import RAGGED_ROW, Column, Columns
from feedline.values.elements import RaggedRow
from feedline.values.nest import Nest
from feedline.values.ragged import RaggedTensor
from feedline.values.sparse import SparseTensor
from feedline.values.spec_types import DatasetSpec

_TENSOR_DATA = (np.ndarray, np.generic, bytes, RaggedTensor, SparseTensor)


def as_tensors(element: Nest) -> Nest:
    """An element as TensorFlow code expects it. Objects that no tensor holds stay as they are."""
    return nest.map_structure(_as_tensor, element)


def _as_tensor(leaf: Any) -> Any:
    if type(leaf) is np.ndarray:
        is_none = leaf.dtype.hasobject and leaf.size and leaf.item(0) is None
        return None if is_none else value_of(leaf)  # As in tf.data, a batch of None is None.
    if isinstance(leaf, _TENSOR_DATA):
        return value_of(as_data(leaf))
    return _dataset_class()(leaf) if isinstance(leaf, DatasetHandle) else leaf


def _dataset_class() -> Any:
    from feedline.tf.data.dataset import Dataset  # It is built on this module.

    return Dataset


def as_argument(value: Value) -> Any:
    """One leaf of an element, for a function that is being traced."""
    if type(value.spec) is DatasetSpec:
        return _dataset_class()._of_value(value)
    return None if type(value.spec) is NoneSpec else value


def as_element(result: Any) -> Nest:
    """What a function returned, as a nest of values and None. As in tf.data, lists are stacked."""

    def convert(leaf: Any) -> Any:
        if isinstance(leaf, DatasetHandle) and not isinstance(leaf, Composite):
            leaf = _dataset_class()(leaf)
        if isinstance(leaf, Composite):
            if not isinstance(leaf, DatasetHandle):
                raise TypeError(f"an element cannot hold a {type(leaf).__name__}")
            return leaf._parts()[0]
        return None if leaf is None else as_value(leaf, _common_dtype(leaf))

    return nest.map_structure(convert, result)


def _common_dtype(leaf: Any) -> Any:
    """In an element, though nowhere else, a list of arrays of one type keeps that type."""
    if type(leaf) is not list or not isinstance(first_item(leaf), np.ndarray):
        return None
    found = {row.dtype if isinstance(row, np.ndarray) else _common_dtype(row) for row in leaf}
    return found.pop() if len(found) == 1 else None


def specs_of(element: Nest) -> Nest:
    return nest.map_structure(lambda v: NoneSpec((), object) if v is None else v.spec, element)


def numbered(structure: Nest) -> Nest:
    """The structure with each leaf's place in `nest.flatten`."""
    return nest.pack_sequence_as(structure, range(len(nest.flatten(structure))))


def paths_of(structure: Nest) -> list[nest.Path]:
    return [path for path, _ in nest.flatten_with_paths(structure)]


def leaf_at(element: Nest, path: nest.Path) -> Any:
    for key in path:
        element = (element if type(element) in (dict, tuple) else nest.opened(element))[key]
    return as_data(element)


def column_at(values: Column, path: nest.Path, opened: dict[Any, Any]) -> Column:
    """One leaf of all the rows. `opened` keeps the containers that were looked into."""
    for depth, key in enumerate(path):
        if not columns.is_container(values):
            rows = columns.rows(values, copies=False)
            values = [
                row[key] for row in (rows if type(rows[0]) is dict else map(nest.opened, rows))
            ]
            continue
        if (parts := opened.get(path[:depth])) is None:
            keys = nest.keys(nest.opened(values.model))
            parts = opened[path[:depth]] = dict(zip(keys, values.parts, strict=True))
        values = parts[key]
    if type(values) is Columns and values.model == RAGGED_ROW:
        values = values.parts[0]
    if type(values) is list and not {RaggedRow, np.memmap}.isdisjoint(map(type, values)):
        return list(map(np.asarray, values))
    return values


def arranged(layout: Nest, outputs: Sequence[Any]) -> Nest:
    """The element that has, for each number in the layout, that output."""
    if type(layout) is int:
        return as_leaf(outputs[layout])
    if type(layout) is dict:
        return {key: arranged(child, outputs) for key, child in layout.items()}
    return nest.rebuild(layout, map(arranged, nest.children(layout), itertools.repeat(outputs)))


def plain(value: Value) -> Any:
    """A value that is here, as an argument of feedline's own methods."""
    return as_leaf(value.data) if isinstance(value, Tensor) else value.data
