"""What happens to an element as it passes to and from users' code. All of it runs per element."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from feedline.values import nest
from feedline.values.arrays import (
    NUMBERS,
    Array,
    as_bytes,
    bytes_array,
    encode_strings,
    first_item,
    to_array,
)
from feedline.values.nest import CONTAINERS, Nest
from feedline.values.ragged import RaggedTensor
from feedline.values.sparse import SparseTensor

__all__ = ["bytes_array", "fresh", "nbytes", "normalize", "owned", "shared"]

_ndarray = np.ndarray
_NUMBER_SCALARS = frozenset(np.dtype(code).type for code in "?bhilqBHILQefdgFDG")
_IMMUTABLE = _NUMBER_SCALARS | {bytes}
_SAMPLED_ITEMS = 16


def normalize(value: Any) -> Nest:
    """What a user's function returned, as an element in new containers.

    Numbers and lists convert as NumPy converts them, strings become `bytes` and object arrays of
    them, and other objects stay as they are.
    """
    kind = type(value)
    if kind in _IMMUTABLE:
        return value
    if kind is _ndarray and value.dtype.kind not in "OSUT":
        return value
    if kind is dict:
        return {key: normalize(child) for key, child in value.items()}
    if kind is tuple:
        return tuple([normalize(child) for child in value])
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
        array = encode_strings(value)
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
        for key, child in value.items():
            if isinstance(child, CONTAINERS):
                copy[key] = fresh(child)
        return copy
    return _map_children(fresh, value) if isinstance(value, CONTAINERS) else value


def shared(value: Nest) -> Nest:
    """New containers around read-only views, for an element that is handed out more than once."""
    kind = type(value)
    if kind in _IMMUTABLE:
        return value
    if kind is dict:
        return {key: shared(child) for key, child in value.items()}
    if isinstance(value, _ndarray):
        # A new view even of a read-only array, whose shape could be assigned to.
        view = value.view()
        view.setflags(False)  # type: ignore[call-arg]  # Twice as quick as by keyword.
        return view
    return _map_parts(shared, value)


def owned(value: Nest) -> Nest:
    """New containers around writable arrays: those that are read-only are copied."""
    kind = type(value)
    if kind in _IMMUTABLE:
        return value
    if kind is dict:
        return {key: owned(child) for key, child in value.items()}
    if isinstance(value, _ndarray):
        return value if value.flags.writeable else value.copy()
    return _map_parts(owned, value)


def _map_parts(function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, CONTAINERS):
        return _map_children(function, value)
    if isinstance(value, (RaggedTensor, SparseTensor)):
        return _map_arrays(function, value)
    return value


def _map_children(function: Callable[[Any], Any], container: Any) -> Nest:
    if type(container) is tuple:
        return tuple([function(child) for child in container])
    children = container.values() if isinstance(container, dict) else container
    return nest.rebuild(container, [function(child) for child in children])


def _map_arrays(function: Callable[[Array], Array], value: RaggedTensor | SparseTensor) -> Any:
    if isinstance(value, SparseTensor):
        parts = function(value.indices), function(value.values), function(value.dense_shape)
        return SparseTensor(*parts)
    inner = value.values
    values = _map_arrays(function, inner) if isinstance(inner, RaggedTensor) else function(inner)
    return RaggedTensor(values, function(value.row_splits), value.uniform_row_length)


def nbytes(value: Nest) -> int:
    """Roughly the memory that an element's data takes. Long object arrays are sampled."""
    kind = type(value)
    if kind is bytes:
        return len(value)
    if kind in _NUMBER_SCALARS:
        return 8
    if isinstance(value, _ndarray):
        if value.dtype.kind != "O" or not value.size:
            return value.nbytes
        sample = value.flat[:: value.size // _SAMPLED_ITEMS + 1].tolist()
        return value.nbytes + sum(map(nbytes, sample)) * value.size // len(sample)
    if isinstance(value, dict):
        return sum(map(nbytes, value.values()))
    if isinstance(value, (tuple, list)):
        return sum(map(nbytes, value))
    if isinstance(value, RaggedTensor):
        return nbytes(value.values) + value.row_splits.nbytes
    if isinstance(value, SparseTensor):
        return nbytes(value.values) + value.indices.nbytes
    # Other libraries' arrays say how large they are.
    size = getattr(value, "nbytes", None)
    return size if isinstance(size, int) else sys.getsizeof(value)
