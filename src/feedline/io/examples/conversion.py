"""Turns users' values into the lists that a Feature holds, or refuses if they would change."""

from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline import limits
from feedline.io.examples.kinds import Kind
from feedline.values.ragged import RaggedTensor
from feedline.values.sparse import SparseTensor

# Flat and contiguous: an int64 or float32 array, or a list of bytes.
Values = NDArray[Any] | list[bytes]

STRING_TYPES = (bytes, str, bytearray, memoryview)
_PYTHON_NUMBERS = frozenset([int, float, bool])
_AS_BYTES = "store it exactly as bytes with .tobytes()"


def to_list(value: Any, depth: int = 0) -> tuple[Kind, Values]:
    """Flattens a scalar, an array or nested lists. None and `[]` have no kind."""
    if isinstance(value, list | tuple):
        return _from_items(value, depth)
    if isinstance(value, STRING_TYPES) or type(value) in _PYTHON_NUMBERS:
        return _from_items([value])
    if value is None:
        return Kind.NONE, []
    if isinstance(value, RaggedTensor | SparseTensor):
        raise TypeError(
            f"a Feature is one flat list, so it cannot hold this {type(value).__name__}; "
            "write its values and its row lengths or indices under separate keys"
        )
    if isinstance(value, dict):
        raise TypeError("an Example has no nested dicts; join the keys, as in 'outer/inner'")
    array = np.asarray(value)
    if array.dtype.kind != "O":
        return _from_array(array.ravel())
    if array.ndim == 0 and array.item() is value:
        raise TypeError(f"an Example holds numbers and strings, not {type(value).__name__}")
    if array.size == 0:
        return Kind.BYTES, []
    return _from_items(array.ravel().tolist(), depth)


def join(parts: list[tuple[Kind, Values]]) -> tuple[Kind, Values]:
    """Joins lists into one. Integers among floats become floats, if that keeps them exact."""
    kinds = {kind for kind, values in parts if len(values)} or {kind for kind, _ in parts}
    kinds.discard(Kind.NONE)
    filled = [values for _, values in parts if len(values)]
    if not kinds:
        return Kind.NONE, []
    if kinds == {Kind.BYTES}:
        return Kind.BYTES, list(chain.from_iterable(filled))
    if Kind.BYTES in kinds:
        raise TypeError("strings and numbers are mixed")
    if kinds == {Kind.INT64}:
        return Kind.INT64, np.concatenate([np.empty(0, np.int64), *filled])
    floats = [_exact_float32(np.asarray(values)) for values in filled]
    return Kind.FLOAT, np.concatenate([np.empty(0, np.float32), *floats])


def rounded_float32(numbers: Any) -> NDArray[np.float32]:
    """Rounds to the nearest float32, but never from a finite number to infinity."""
    try:
        with np.errstate(over="raise", under="ignore"):
            return np.array(numbers, np.float64).astype(np.float32)
    except (FloatingPointError, OverflowError):
        raise ValueError(
            "a value is beyond the range of float32, the format's only float; "
            f"put it in a float64 array and {_AS_BYTES}"
        ) from None


def _from_items(items: list[Any] | tuple[Any, ...], depth: int = 0) -> tuple[Kind, Values]:
    types = set(map(type, items))
    if not types:
        return Kind.NONE, []
    if types == {bytes}:
        return Kind.BYTES, list(items)
    if types <= _PYTHON_NUMBERS:
        return _from_python_numbers(items, types)
    if all(issubclass(each, STRING_TYPES) for each in types):
        return Kind.BYTES, [s.encode() if isinstance(s, str) else bytes(s) for s in items]
    if type(None) in types:
        raise TypeError("a list cannot hold None")
    if len(types) == 1 and isinstance(items[0], np.generic):
        return _from_array(np.array(items))
    if depth >= limits.max_nesting:
        raise ValueError("the lists are nested deeper than feedline.limits.max_nesting")
    if types <= {list, tuple} and not (items[0] and isinstance(items[0][0], list | tuple)):
        _expect_one_length(map(len, items))
        return _from_items(list(chain.from_iterable(items)), depth + 1)
    parts = [to_list(item, depth + 1) for item in items]
    _expect_one_length(len(values) for _, values in parts)
    return join(parts)


def _expect_one_length(lengths: Any) -> None:
    if len(set(lengths)) > 1:
        raise ValueError(
            "the inner lists differ in length, and a Feature is one flat list; write the values "
            "and the row lengths under separate keys, and read them with RaggedFeature"
        )


def _from_python_numbers(items: Any, types: set[type]) -> tuple[Kind, Values]:
    if float in types:
        if int in types:
            _exact_float32(np.array([item for item in items if type(item) is int], object))
        return Kind.FLOAT, rounded_float32(items)
    try:
        return Kind.INT64, np.array(items, np.int64)
    except OverflowError:
        raise ValueError(
            "a value is beyond the range of int64, the format's only integer; "
            "store it as a string or as bytes"
        ) from None


def _from_array(flat: NDArray[Any]) -> tuple[Kind, Values]:
    dtype = flat.dtype
    if dtype.kind in "SUT":
        return Kind.BYTES, _from_items(flat.tolist())[1]
    if dtype.kind in "biu":
        if dtype.kind == "u" and dtype.itemsize == 8 and flat.size and int(flat.max()) >= 2**63:
            raise ValueError(
                f"{flat.max()} is beyond the range of int64, the format's only integer; keep its "
                "bits with .view(np.int64), and undo that after parsing with .view(np.uint64)"
            )
        return Kind.INT64, np.ascontiguousarray(flat, np.int64)
    if dtype.kind == "f" or np.can_cast(dtype, np.float32):
        return Kind.FLOAT, _exact_float32(flat)
    raise TypeError(f"an Example holds float32, int64 and bytes, not {dtype}; {_AS_BYTES}")


def _exact_float32(flat: NDArray[Any]) -> NDArray[np.float32]:
    if np.can_cast(flat.dtype, np.float32):
        return np.ascontiguousarray(flat, np.float32)
    with np.errstate(all="ignore"):
        if flat.dtype.kind == "f":
            narrow = flat.astype(np.float32)
            changed = (narrow != flat) & ~np.isnan(flat)
        else:
            # As Python numbers, which compare exactly where float64 would round.
            narrow = rounded_float32(flat)
            changed = narrow.astype(object) != flat.astype(object)
    if changed.any():
        value = flat[changed.argmax()]
        what = f"{flat.dtype} value {value}" if flat.dtype.kind == "f" else f"integer {value}"
        raise ValueError(
            f"the {what} would change as float32, the format's only float; accept the rounding "
            f"with .astype(np.float32), or {_AS_BYTES}"
        )
    return narrow
