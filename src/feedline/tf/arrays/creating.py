"""Ops that make a tensor from a few numbers."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.tf.arrays.rules import (
    places_in_rows,
    rows_from,
    shared_if_alike,
    uneven_shapes,
)
from feedline.tf.arrays.shaping import reshape
from feedline.tf.core import dtypes
from feedline.tf.core.api import api, unsupported
from feedline.tf.core.blocks import Shared, as_data, as_stacked, elementwise
from feedline.tf.core.conversion import (
    DTypeError,
    as_integers,
    convert_to_tensor,
    static,
)
from feedline.tf.core.dtypes import DType, as_dtype
from feedline.tf.core.op import Op, known_sizes
from feedline.tf.core.tensor import Tensor
from feedline.tf.core.value import Value, value_of
from feedline.tf.math.casting import cast
from feedline.tf.math.operators import ELEMENTWISE
from feedline.values.arrays import Array


def constant(value: Any, dtype: Any = None, shape: Any = None, name: Any = "Const") -> Any:
    tensor = convert_to_tensor(value, dtype)
    if shape is None:
        return tensor
    sizes = static(shape, "shape")
    if tensor.shape.num_elements() == 1:
        return fill(sizes, reshape(tensor, []))
    return reshape(tensor, sizes)


def full(shape: Sequence[int], value: Array) -> Array:
    """Quicker than `np.full`, and it keeps the value's type."""
    result = np.empty(shape, value.dtype)
    result[...] = value
    return result


def _fill(dims: Any, value: Any) -> Any:
    if value.shape not in ((), (1,)) or dims.ndim > 1:
        raise ValueError("a shape and one value are needed")
    return full(dims.ravel().tolist(), value.reshape(()))


def _fill_rows(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    dims, values = shared_if_alike(inputs[0], count), as_stacked(inputs[1], count)
    if values is None or values.ndim != 1:
        return None
    if type(dims) is Shared and dims.data.ndim < 2:
        sizes = dims.data.ravel().tolist()
        return full([count, *sizes], values.reshape(count, *[1] * len(sizes)))
    shapes = as_stacked(dims, count)
    if shapes is None or shapes.ndim > 2:
        return None
    if (found := uneven_shapes(shapes.reshape(count, -1).astype(np.int64))) is None:
        return None
    lengths, rest = found
    repeated = np.repeat(values, lengths * math.prod(rest))
    return rows_from(repeated.reshape(lengths.sum(), *rest), lengths)


def given_shape(shape: Value) -> Any:
    """For a shape rule: the sizes in an argument, none of which may be negative."""
    sizes = known_sizes(shape)
    if any(size is not None and size < 0 for size in sizes):
        raise ValueError(f"the shape {list(sizes)} has a negative size")
    return sizes


_FILL = Op(
    "fill",
    _fill,
    shape=lambda dims, value: given_shape(dims),
    dtype=lambda dims, value: value.dtype,
    batch=_fill_rows,
)


@api
def fill(dims: Any, value: Any, name: Any = None, layout: Any = None) -> Any:
    unsupported("fill", layout=layout is not None)
    return _FILL(as_integers(dims, "a shape"), convert_to_tensor(value))


def scalar(number: int, dtype: DType) -> Array:
    """Zero or one of any type. The strings' zero is the empty one."""
    if dtype is dtypes.string and number:
        raise DTypeError("there are no ones among strings")
    found: Array = as_data(b"") if dtype is dtypes.string else np.array(number, dtype.storage)
    return found


@api
def zeros(shape: Any, dtype: Any = dtypes.float32, name: Any = None, layout: Any = None) -> Any:
    return fill(shape, value_of(scalar(0, as_dtype(dtype))), layout=layout)


@api
def ones(shape: Any, dtype: Any = dtypes.float32, name: Any = None, layout: Any = None) -> Any:
    return fill(shape, value_of(scalar(1, as_dtype(dtype))), layout=layout)


_FILL_LIKE = Op(
    "fill_like",
    lambda x, value: full(x.shape, value),
    dtype=lambda x, value: value.dtype,
    batch=elementwise,
)


def _like(input: Any, number: int, dtype: Any) -> Any:
    tensor = convert_to_tensor(input)
    value = value_of(scalar(number, tensor.dtype if dtype is None else as_dtype(dtype)))
    return (
        fill(tensor.shape, value) if tensor.shape.is_fully_defined() else _FILL_LIKE(tensor, value)
    )


@api
def zeros_like(input: Any, dtype: Any = None, name: Any = None, layout: Any = None) -> Any:
    unsupported("zeros_like", layout=layout is not None)
    return _like(input, 0, dtype)


@api
def ones_like(input: Any, dtype: Any = None, name: Any = None, layout: Any = None) -> Any:
    unsupported("ones_like", layout=layout is not None)
    return _like(input, 1, dtype)


ELEMENTWISE.extend([zeros_like, ones_like])


def _range_lengths(start: Any, limit: Any, delta: Any) -> Any:
    if ((delta == 0) | np.where(delta > 0, start > limit, start < limit)).any():
        raise ValueError(f"steps of {delta} do not lead from {start} to {limit}")
    if start.dtype.kind == "i":
        return -((start.astype(np.int64) - limit) // delta)
    lengths = np.ceil(np.abs((limit - start) / delta))
    if not np.isfinite(lengths).all():
        raise ValueError(f"the range from {start} to {limit} has no end")
    return lengths.astype(np.int64)


def _range(start: Any, limit: Any, delta: Any) -> Any:
    if start.ndim or limit.ndim or delta.ndim:
        start, limit, delta = (each.reshape(()) for each in (start, limit, delta))
    if start.dtype.kind == "i" and (step := int(delta)) > 0 and int(start) <= int(limit):
        return np.arange(int(start), int(limit), step, dtype=start.dtype)
    return start + np.arange(_range_lengths(start, limit, delta)).astype(start.dtype) * delta


def _ranges(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    arrays: list[Any] = [as_stacked(each, count) for each in inputs]
    if any(each is None or each.ndim != 1 for each in arrays):
        return None
    start, _, delta = arrays
    lengths = _range_lengths(*arrays)
    steps = places_in_rows(lengths).astype(start.dtype)
    return rows_from(np.repeat(start, lengths) + steps * np.repeat(delta, lengths), lengths)


_RANGE = Op("range", _range, shape=lambda *_: [None], batch=_ranges)
_WIDER = [dtypes.int32, dtypes.int64, dtypes.bfloat16, dtypes.float16]
_WIDER += [dtypes.float32, dtypes.float64]


@api
def range_(start: Any, limit: Any = None, delta: Any = 1, dtype: Any = None) -> Any:
    given = (0, start, delta) if limit is None else (start, limit, delta)
    tensors = [x if isinstance(x, Tensor) else convert_to_tensor(x, dtype) for x in given]
    types = [each.dtype for each in tensors] if dtype is None else [as_dtype(dtype)]
    if unfit := [each.name for each in types if each not in _WIDER]:
        raise DTypeError(f"range does not take {unfit[0]} values")
    return _RANGE(*[cast(each, max(types, key=_WIDER.index)) for each in tensors])
