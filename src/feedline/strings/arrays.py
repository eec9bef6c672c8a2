"""How the string functions take one string, an array of them, or a ragged value.

Inside, strings are packed end to end. A public function unpacks its result, and `packing` gives
the form of it that does not, for a caller that hands the result to another.
"""

import functools
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, ParamSpec

import numpy as np

from feedline._native import strings as native
from feedline._native.strings import Texts
from feedline.values.arrays import OBJECT, Array, DType, bytes_array, to_array
from feedline.values.packed_strings import PackedStrings
from feedline.values.placeholders import maker_of
from feedline.values.ragged import RaggedTensor, unpacked
from feedline.values.specs import TensorSpec

P = ParamSpec("P")


def packed(value: Any) -> PackedStrings:
    kind = type(value)
    if kind is PackedStrings:
        return value  # type: ignore[no-any-return]
    if kind is bytes:
        return PackedStrings(native.pack(value), ())
    if kind is np.ndarray and value.dtype == OBJECT:
        # Looking for `str` beforehand would take longer than packing.
        with suppress(TypeError):
            return PackedStrings(native.pack(value.ravel()), value.shape)
    array = to_array(value)
    return PackedStrings(native.pack(array.astype(OBJECT, copy=False).ravel()), array.shape)


def public(function: Callable[P, Any]) -> Callable[P, Any]:
    @functools.wraps(function)
    def unpacking(*args: P.args, **kwargs: P.kwargs) -> Any:
        result = function(*args, **kwargs)
        return result.__array__()[()] if type(result) is PackedStrings else unpacked(result)

    return unpacking


def packing(function: Callable[P, Any]) -> Callable[P, Any]:
    return getattr(function, "__wrapped__", function)


def shaped(values: Texts | Array, shape: tuple[int, ...]) -> Any:
    return PackedStrings(values, shape) if isinstance(values, Texts) else values.reshape(shape)[()]


def map_strings(convert: Callable[[Texts], Texts | Array], value: Any, dtype: DType) -> Any:
    """Runs `convert` on all the strings at once, and gives its results the shape of `value`."""
    if isinstance(value, RaggedTensor):
        return value.with_flat_values(map_strings(convert, value.flat_values, dtype))
    strings = packed(value)
    if maker := maker_of(value):
        return maker.make(TensorSpec(strings.shape, dtype))
    return shaped(convert(strings.texts), strings.shape)


def listed(texts: Texts) -> list[bytes]:
    return texts.to_array().tolist()  # type: ignore[no-any-return]


def texts_of(strings: list[bytes]) -> Texts:
    return native.pack(bytes_array(strings))


def edit_strings(edit: Callable[[bytes], bytes], value: Any) -> Any:
    """For work that has no native loop."""

    def convert(texts: Texts) -> Array:
        return bytes_array(list(map(edit, listed(texts))))

    return map_strings(convert, value, bytes)


def broadcast(strings: PackedStrings, shape: tuple[int, ...]) -> PackedStrings:
    if strings.size == math.prod(shape):
        return strings.reshape(shape)
    return strings.take(np.broadcast_to(strings.places(), shape))


def int64s(numbers: Any) -> Array:
    """As the native loops take them."""
    return np.asarray(numbers, np.int64).ravel()


def nest_rows(rows: RaggedTensor, shape: Sequence[int]) -> Any:
    """One row for each place in `shape`, under uniform dimensions of that shape."""
    if not shape:
        return rows.values
    for axis in reversed(range(1, len(shape))):
        rows = RaggedTensor.from_uniform_row_length(rows, shape[axis], math.prod(shape[:axis]))
    return rows


def even_splits(shape: Sequence[int]) -> Array:
    """Those of the rows along the last axis."""
    return np.arange(math.prod(shape[:-1]) + 1, dtype=np.int64) * shape[-1]


def join_rows(join: Callable[[Any, Array], Texts], value: Any) -> Any:
    """`value` without its last axis. `join` gets the values and their row splits."""
    if not isinstance(value, RaggedTensor):
        return shaped(join(value, even_splits(value.shape)), value.shape[:-1])
    if value.ndim > 2:
        return value.with_values(join_rows(join, value.values))
    return PackedStrings(join(value.values, int64s(value.row_splits)))
