"""What happens to an element as it passes to and from users' code. All of it runs per element."""

import gc
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from feedline.values import nest
from feedline.values.arrays import (
    NUMBERS,
    OBJECT,
    Array,
    as_bytes,
    bytes_array,
    encode_strings,
    first_item,
    to_array,
)
from feedline.values.dataset_value import DatasetValue
from feedline.values.nest import CONTAINERS, Nest
from feedline.values.objects import copy_of
from feedline.values.ragged import RaggedTensor
from feedline.values.sparse import SparseTensor

__all__ = ["bytes_array", "copied", "fresh", "nbytes", "normalize", "owned", "shared"]

_ndarray = np.ndarray
_NUMBER_SCALARS = frozenset(np.dtype(code).type for code in "?bhilqBHILQefdgFDG")
IMMUTABLE = _NUMBER_SCALARS | {bytes}
PLAIN_LEAVES = IMMUTABLE | {_ndarray}
"""Looking a type up here is quicker than learning that it is no container."""
_CONSTANTS = IMMUTABLE | {str, int, float, bool, type(None)}
_LEAST_WASTE = 1024
_SAMPLED_ITEMS = 16
_WEIGHED_DEPTH = 3


class RaggedRow(np.ndarray[Any, Any]):
    """A row of a ragged value on its way through a pipeline. A batch of such rows is ragged."""

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array) if array.ndim else array[()]


def is_flat(entries: dict[Any, Any]) -> bool:
    """Whether a dict holds only single numbers and strings, which need no walk."""
    return IMMUTABLE.issuperset(map(type, entries.values()))


def normalize(value: Any) -> Nest:
    """What a user's function returned, as an element in new containers.

    Numbers and lists convert as NumPy converts them, strings become `bytes` and object arrays of
    them, and other objects stay as they are.
    """
    kind = type(value)
    if kind in IMMUTABLE:
        return value
    if kind is _ndarray and value.dtype.kind not in "OSUT":
        return value
    if kind is dict:
        return (
            value.copy()
            if is_flat(value)
            else {key: normalize(child) for key, child in value.items()}
        )
    if kind is tuple:
        return tuple([child if type(child) in IMMUTABLE else normalize(child) for child in value])
    if kind is int and -(2**63) <= value < 2**63:
        return np.int64(value)
    if kind is float:
        return np.float64(value)
    if kind is bool:
        return np.True_ if value else np.False_
    return _normalize_other(value)


def _normalize_other(value: Any) -> Nest:
    if isinstance(value, (str, bytes)):
        return as_bytes(value)
    if isinstance(value, _ndarray):
        array = encode_strings(np.asarray(value) if type(value) is RaggedRow else value)
        return array[()] if array.ndim == 0 and array.dtype.kind == "O" else array
    if isinstance(value, list):
        first = first_item(value)
        convertible = isinstance(first, (*NUMBERS, str, bytes, _ndarray, list))
        return to_array(value) if convertible else value
    if isinstance(value, CONTAINERS):
        return _map_children(normalize, value)
    if isinstance(value, (int, float, complex)):
        return to_array(value)[()]
    if isinstance(value, (RaggedTensor, SparseTensor)) and value.dtype.kind == "O":
        return _map_arrays(encode_strings, value)
    return value


def fresh(value: Nest) -> Nest:
    """The same leaves in new containers."""
    if type(value) is dict:
        copy = value.copy()
        for key, child in (
            () if PLAIN_LEAVES.issuperset(map(type, value.values())) else value.items()
        ):
            if type(child) not in PLAIN_LEAVES and isinstance(child, CONTAINERS):
                copy[key] = fresh(child)
        return copy
    return _map_children(fresh, value) if isinstance(value, CONTAINERS) else value


def shared(value: Nest) -> Nest:
    """For an element that is handed out more than once: new containers around read-only views.

    Other objects cannot be made read-only, so they are copied.
    """
    kind = type(value)
    if kind in _CONSTANTS:
        return value
    if kind is dict:
        return (
            value.copy() if is_flat(value) else {key: shared(child) for key, child in value.items()}
        )
    if kind is tuple:
        return tuple([child if type(child) in IMMUTABLE else shared(child) for child in value])
    if isinstance(value, _ndarray):
        # A new view even of a read-only array, whose shape could be assigned to.
        is_deep = value.dtype.hasobject and holds_objects(value)
        view = _map_items(shared, value) if is_deep else value.view()
        view.setflags(False)  # type: ignore[call-arg]  # Twice as quick as by keyword.
        return view
    return _map_parts(shared, value, copy_of)


def frozen(value: Nest) -> Nest:
    """A quicker `shared`, for an element whose arrays will only be read from now on."""
    if type(value) is not dict:
        return shared(value)
    for child in value.values():
        if type(child) is _ndarray and child.dtype is not OBJECT:
            child.setflags(False)  # type: ignore[call-arg]
        elif type(child) not in IMMUTABLE:
            return shared(value)
    return value.copy()


def owned(value: Nest) -> Nest:
    """New containers around writable arrays: those that are read-only are copied."""
    kind = type(value)
    if kind in _CONSTANTS:
        return value
    if kind is _ndarray and not value.dtype.hasobject:
        return value if value.flags.writeable else value.copy()
    if kind is tuple:
        return tuple([child if type(child) in IMMUTABLE else owned(child) for child in value])
    if kind is dict:
        copy = value.copy()
        for key, child in () if is_flat(value) else value.items():
            if type(child) is not _ndarray or child.dtype is OBJECT or not child.flags.writeable:
                copy[key] = owned(child)
        return copy
    if isinstance(value, _ndarray):
        if value.dtype.hasobject and holds_objects(value):
            return _map_items(owned, value)
        array = np.asarray(value) if kind is RaggedRow else value
        return array if array.flags.writeable else array.copy()
    return _map_parts(owned, value, lambda leaf: leaf)


def copied(value: Nest) -> Nest:
    """An element that shares nothing with `value`."""
    kind = type(value)
    if kind in _CONSTANTS:
        return value
    if kind is dict:
        return {key: copied(child) for key, child in value.items()}
    if isinstance(value, _ndarray):
        if value.dtype.hasobject and holds_objects(value):
            return _map_items(copied, value)
        return np.array(value) if kind is np.memmap else value.copy()
    return _map_parts(copied, value, copy_of)


def root_of(leaf: Any) -> Any:
    """The array that this is a view of, or else itself."""
    while isinstance(leaf, _ndarray) and isinstance(leaf.base, _ndarray):
        leaf = leaf.base
    return leaf


def is_crop(value: Nest) -> bool:
    """Whether an element holds a view that alone keeps a much larger array alive."""
    if type(value) is _ndarray:
        return value.base is not None and _view_bytes(value) > 2 * value.nbytes + _LEAST_WASTE
    if type(value) in IMMUTABLE or not isinstance(value, CONTAINERS):
        return False
    return any(map(is_crop, nest.children(value)))


def holds_objects(array: Array) -> bool:
    """Whether an object array is more than strings, as its first item tells."""
    return array.dtype.kind == "O" and array.size > 0 and not isinstance(array.item(0), bytes)


def _map_items(function: Callable[[Any], Any], array: Array) -> Array:
    return np.fromiter(map(function, array.flat), object, array.size).reshape(array.shape)


def _map_parts(function: Callable[[Any], Any], value: Any, otherwise: Callable[[Any], Any]) -> Any:
    if isinstance(value, CONTAINERS):
        return _map_children(function, value)
    if isinstance(value, (RaggedTensor, SparseTensor)):
        return _map_arrays(function, value)
    return list(map(function, value)) if type(value) is list else otherwise(value)


def _map_children(function: Callable[[Any], Any], container: Any) -> Nest:
    if type(container) is tuple:
        return tuple([function(child) for child in container])
    return nest.rebuild(container, [function(child) for child in nest.children(container)])


def _map_arrays(function: Callable[[Array], Array], value: RaggedTensor | SparseTensor) -> Any:
    if isinstance(value, SparseTensor):
        parts = function(value.indices), function(value.values), function(value.dense_shape)
        return SparseTensor(*parts)
    inner = value.values
    values = _map_arrays(function, inner) if isinstance(inner, RaggedTensor) else function(inner)
    return RaggedTensor(values, function(value.row_splits), value.uniform_row_length)


def nbytes(value: Nest, depth: int = _WEIGHED_DEPTH) -> int:
    """Roughly the memory that an element's data takes. Long lists and object arrays are sampled.

    Other objects are weighed by their attributes, `depth` levels down.
    """
    kind = type(value)
    if kind is bytes:
        return len(value)
    if kind in _NUMBER_SCALARS:
        return 8
    if isinstance(value, _ndarray):
        if value.dtype.kind != "O":
            return value.nbytes if value.base is None else _view_bytes(value)
        return value.nbytes + _sampled_bytes(value.flat, value.size, depth)
    if isinstance(value, list):
        return _sampled_bytes(value, len(value), depth)
    if isinstance(value, CONTAINERS):
        return sum([nbytes(child, depth) for child in nest.children(value)])
    if isinstance(value, RaggedTensor):
        return nbytes(value.values) + value.row_splits.nbytes
    if isinstance(value, SparseTensor):
        return nbytes(value.values) + value.indices.nbytes
    return _object_bytes(value, depth)


def _view_bytes(view: Array) -> int:
    """A crop keeps its whole picture alive, together with the other views of that picture."""
    if not (view.flags.writeable and isinstance(view.base, _ndarray)):
        return view.nbytes  # It is lent by a source or a cache.
    return max(view.nbytes, view.base.nbytes // max(sys.getrefcount(view.base) - 1, 1))


def _sampled_bytes(items: Any, count: int, depth: int) -> int:
    sample = [nbytes(item, depth) for item in items[:: count // _SAMPLED_ITEMS + 1]]
    return sum(sample) * count // max(len(sample), 1)


def _object_bytes(value: Any, depth: int) -> int:
    if isinstance(value, DatasetValue):
        return sys.getsizeof(value) + nbytes(value.held_in_memory(), depth)
    # Other libraries' arrays say how large they are.
    with suppress(RuntimeError):  # PyTorch's sparse tensors do not.
        if isinstance(size := getattr(value, "nbytes", None), int):
            return size
    if hasattr(value, "getbands"):  # A picture of Pillow's.
        return int(value.width * value.height * len(value.getbands()))
    parts = gc.get_referents(value) if depth and not callable(value) else []
    data = [part for part in parts[: 4 * _SAMPLED_ITEMS] if type(part) is not type(sys)]
    return sys.getsizeof(value) + sum([nbytes(part, depth - 1) for part in data])
