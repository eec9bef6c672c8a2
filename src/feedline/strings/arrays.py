"""How the string functions take one string, an array of them, or a ragged value."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from feedline.values.arrays import Array, DType, bytes_array, dtype_of, to_array
from feedline.values.placeholders import maker_of
from feedline.values.ragged import RaggedTensor
from feedline.values.specs import TensorSpec


def as_strings(value: Any) -> Array:
    is_objects = type(value) is np.ndarray and value.dtype == object
    if is_objects and {bytes}.issuperset(map(type, value.ravel().tolist())):
        return value  # type: ignore[no-any-return]
    strings = to_array(value)
    if strings.size and dtype_of(strings) is not bytes:
        found = next(item for item in strings.flat if not isinstance(item, bytes))
        raise TypeError(f"Expected strings, not {type(found).__name__}")
    return strings


def map_strings(convert: Callable[[list[bytes]], Array], value: Any, dtype: DType) -> Any:
    """Runs `convert` on all the strings at once, and gives its results the shape of `value`."""
    if isinstance(value, RaggedTensor):
        return value.with_flat_values(map_strings(convert, value.flat_values, dtype))
    strings = as_strings(value)
    if maker := maker_of(strings):
        return maker.make(TensorSpec(strings.shape, dtype))
    return convert(strings.ravel().tolist()).reshape(strings.shape)[()]


def edit_strings(edit: Callable[[bytes], bytes], value: Any) -> Any:
    return map_strings(lambda strings: bytes_array(list(map(edit, strings))), value, bytes)


def nest_rows(rows: RaggedTensor, shape: Sequence[int]) -> Any:
    """One row for each place in `shape`, under uniform dimensions of that shape."""
    if not shape:
        return rows.values
    for axis in reversed(range(1, len(shape))):
        rows = RaggedTensor.from_uniform_row_length(rows, shape[axis], math.prod(shape[:axis]))
    return rows


def join_rows(join_row: Callable[[list[Any]], bytes], value: Array | RaggedTensor) -> Any:
    """`value` without its last axis."""
    if not isinstance(value, RaggedTensor):
        shape = value.shape[:-1]
        rows = value.reshape(math.prod(shape), value.shape[-1]).tolist()
    elif isinstance(value.values, RaggedTensor) or value.values.ndim > 1:
        return value.with_values(join_rows(join_row, value.values))
    else:
        shape, items = (len(value),), value.values.tolist()
        rows = [items[start:end] for start, end in pairwise(value.row_splits.tolist())]
    return bytes_array(list(map(join_row, rows))).reshape(shape)[()]
