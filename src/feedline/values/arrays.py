"""Dtypes and dense arrays, with strings held as `bytes` in object arrays."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline import limits
from feedline._native.padding import holds_only_bytes, join_small

Array = NDArray[Any]
DType = Any
"""An `np.dtype`, `bytes` for strings, or `object` for other Python objects."""

OBJECT = np.dtype(object)
STRING_KINDS = "SUT"
NUMBERS = (int, float, complex, np.generic)
_WRAPS_INTEGERS = np.__version__.startswith("1.")


def as_dtype(dtype: Any) -> DType:
    """The dtype of a spec for any spelling of one.

    `bytes`, `str`, `"string"`, NumPy's string dtypes and the dtype of an object array all give
    `bytes`. Only the Python type `object` gives `object`.
    """
    if dtype is bytes or dtype is object:
        return dtype
    if isinstance(dtype, str) and dtype in ("string", "object"):
        return bytes if dtype == "string" else object
    if dtype is None:
        raise TypeError("a dtype is needed, such as np.float32 or bytes, not None")
    found = np.dtype(getattr(dtype, "as_numpy_dtype", dtype))
    return bytes if found.kind in "OSUT" else found


def dtype_name(dtype: DType) -> str:
    return str(dtype.__name__ if isinstance(dtype, type) else dtype)


def storage_dtype(dtype: DType) -> np.dtype[Any]:
    """The NumPy dtype of arrays that hold a spec's dtype."""
    return OBJECT if dtype is bytes or dtype is object else np.dtype(dtype)


def dtype_of(array: Array) -> DType:
    """A spec's dtype for an array. An empty object array counts as strings."""
    if array.dtype.kind != "O":
        return as_dtype(array.dtype)
    strings = all(issubclass(kind, bytes | str) for kind in set(map(type, array.flat)))
    return bytes if strings else object


def is_untyped(array: Array) -> bool:
    """Whether `array` is what `[]` converts to, whose dtype says nothing."""
    return array.size == 0 and array.dtype == np.float64


def bytes_array(items: Sequence[Any]) -> Array:
    """A one-dimensional object array of `items`, which are not looked into."""
    return np.fromiter(items, OBJECT, len(items))


def as_bytes(item: Any) -> Any:
    """A string of any kind as `bytes`; anything else as it is."""
    if isinstance(item, str):
        return item.encode()
    return bytes(item) if type(item) is np.bytes_ else item


def copy_of_array(array: Array) -> Array:
    """NumPy would give up the GIL even for a small one."""
    copy = join_small((array,))
    return array.copy() if copy is None else copy


def copy_of_pixels(view: Array) -> Array:
    """NumPy is several times slower if its inner loop runs over a few channels."""
    if view.shape[-1] > 4 or view.strides[-2:] == (view.shape[-1] * view.itemsize, view.itemsize):
        return view.copy()
    out = np.empty(view.shape, view.dtype)
    for channel in range(view.shape[-1]):
        out[..., channel] = view[..., channel]
    return out


def encode_strings(array: Array) -> Array:
    """`array` with its strings as `bytes` objects; the same array if they already are."""
    kind = array.dtype.kind
    if (kind != "O" and kind not in STRING_KINDS) or holds_only_bytes(array):
        return array
    items = array.ravel().tolist()
    if kind == "O" and not any(t is np.bytes_ or issubclass(t, str) for t in set(map(type, items))):
        return array
    return bytes_array([as_bytes(item) for item in items]).reshape(array.shape)


def to_array(value: Any) -> Array:
    """Like `np.asarray`, but strings keep every byte and are never mixed with numbers."""
    if isinstance(value, np.ndarray):
        return encode_strings(value)
    first = first_item(value)
    try:
        if isinstance(first, np.ndarray):
            strings = first.dtype.kind in "OSUT"
        else:
            strings = isinstance(first, (bytes, str))
        array = np.array(value, OBJECT if strings else None)
    except ValueError as error:
        raise _uneven_rows() from error
    if strings:
        kinds = set(map(type, array.ravel().tolist()))
        if any(issubclass(kind, (list, tuple, np.ndarray)) for kind in kinds):
            raise _uneven_rows()
        if not any(issubclass(kind, (int, float, np.number)) for kind in kinds):
            return encode_strings(array)
    elif array.dtype.kind not in STRING_KINDS:
        return _unrounded(value, array) if type(first) is int else array
    raise ValueError("a list mixes strings and numbers; use a tuple or a dict to keep them apart")


def _unrounded(value: Any, array: Array) -> Array:
    """NumPy makes floats of `[1, 2**63]`, which would change a list of 64-bit hashes."""
    large = array.dtype.kind in "fu" and array.min() >= 0 and array.max() >= 2**63
    if large and all(type(item) is int for item in np.array(value, OBJECT).flat):
        return np.array(value, np.uint64)
    return array


def first_item(value: Any) -> Any:
    """The first item of nested lists, or the first empty list."""
    for _ in range(limits.max_nesting + 1):
        if not isinstance(value, (list, tuple)) or not value:
            return value
        value = value[0]
    raise ValueError(f"lists are nested deeper than limits.max_nesting ({limits.max_nesting})")


def _uneven_rows() -> ValueError:
    return ValueError(
        "the rows of a list differ in length, so it is not an array; "
        "use RaggedTensor.constant(rows), or a tuple to keep the rows apart"
    )


def cast(value: Any, dtype: DType) -> Array:
    """`value` as a new array of a spec's dtype. Floats may be rounded; any other change raises."""
    array = to_array(value)
    target = storage_dtype(dtype)
    if array.dtype == target and target.kind != "O":
        return np.array(array, target)
    if array.size == 0 or dtype is object:
        return np.array(array, target) if array.size else np.empty(array.shape, target)
    source = dtype_of(array)
    if source is dtype:
        return np.array(array)
    kinds = array.dtype.kind + target.kind
    if "O" in kinds or (kinds[0] == "c" and kinds[1] != "c"):
        raise ValueError(_refusal(source, dtype))
    with np.errstate(all="ignore"):
        converted = np.array(array, target)
        if target.kind in "biu" or "int" in target.type.__name__:
            changed = converted != array
        else:
            changed = np.isfinite(array) & ~np.isfinite(converted)
    if changed.any():
        raise ValueError(f"{_refusal(source, dtype)}: {array[changed].flat[0]} would change")
    return converted


def _refusal(source: DType, target: DType) -> str:
    return f"{dtype_name(source)} values cannot be converted to {dtype_name(target)}"


def integers(value: Any, name: str, dtype: Any = None) -> Array:
    """An argument that lists positions, as int64 unless it is an int32 array or `dtype` says so."""
    array = np.asarray(value)
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold integers, not {array.dtype}")
    if dtype is None:
        dtype = np.int32 if array.dtype == np.int32 else np.int64
    return array if array.dtype == dtype else cast(array, np.dtype(dtype))


def in_range(numbers: Any, dtype: np.dtype[Any]) -> Any:
    """The same numbers, if they fit. NumPy 1 wraps a Python integer that NumPy 2 refuses."""
    if _WRAPS_INTEGERS and dtype.kind in "iu":
        bounds = np.iinfo(dtype)
        for each in np.array(numbers, OBJECT).flat:
            if type(each) is int and not bounds.min <= each <= bounds.max:
                raise OverflowError(f"Python integer {each} out of bounds for {dtype}")
    return numbers


def axis_number(axis: Any, rank: int) -> int:
    """Counted from the start. NumPy's own function has moved between its versions."""
    if not -rank <= axis < rank:
        raise getattr(np, "exceptions", np).AxisError(axis, rank)
    return range(rank)[operator.index(axis)]


def unfilled(shape: Sequence[int], dtype: np.dtype[Any], make: Any = np.empty) -> Array:
    """A new array, within the padding limit."""
    size = math.prod(shape) * dtype.itemsize
    if size > limits.max_padded_bytes:
        raise ValueError(
            f"a {dtype} array of shape {tuple(shape)} would take {size} bytes, "
            f"more than limits.max_padded_bytes ({limits.max_padded_bytes})"
        )
    array: Array = make(shape, dtype)
    return array


def filled(shape: Sequence[int], dtype: np.dtype[Any], value: Any = None) -> Array:
    """A new array of `value`, by default zeros or empty strings, within the padding limit."""
    if value is None and dtype.kind != "O":
        return unfilled(shape, dtype, np.zeros)
    array = unfilled(shape, dtype)
    if isinstance(value, np.ndarray):
        array[...] = value
    else:
        array.fill(b"" if value is None else in_range(value, dtype))
    return array


def splits_from_lengths(lengths: Any, dtype: Any = np.int64) -> Array:
    """Zero, then the running totals of `lengths`."""
    splits = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, out=splits[1:], dtype=np.int64)
    if splits.dtype != dtype and splits[-1] > np.iinfo(dtype).max:
        raise ValueError(f"{splits[-1]} values are too many for {np.dtype(dtype)} row splits")
    return splits.astype(dtype, copy=False)


def concatenated_ranges(starts: Any, lengths: Array, step: int = 1) -> Array:
    """For each `i` in turn, `lengths[i]` positions that begin at `starts[i]`."""
    splits = splits_from_lengths(lengths)
    positions: Array = np.repeat(starts - splits[:-1] * step, lengths)
    positions += np.arange(0, splits[-1] * step, step)
    return positions
