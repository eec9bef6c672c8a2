"""`tf.cast` and `tf.saturate_cast`."""

import functools
from typing import Any

import numpy as np

from feedline.tf.core.blocks import elementwise
from feedline.tf.core.conversion import DTypeError, convert_to_tensor, require_kind
from feedline.tf.core.dtypes import DType, as_dtype, string
from feedline.tf.core.op import Op
from feedline.tf.math.folding import is_float, widened
from feedline.tf.math.operators import REALS, elementwise_api


@functools.cache
def _bounds(source: np.dtype[Any], target: DType) -> tuple[Any, Any]:
    """The least and greatest values of one type that also fit in another."""
    own = as_dtype(source)
    ends = [(int(each.min), int(each.max)) for each in (own, target)]
    low, high = max(ends[0][0], ends[1][0]), min(ends[0][1], ends[1][1])
    if own.is_integer:
        return source.type(low), source.type(high)
    least, greatest = source.type(float(low)), source.type(float(high))
    return least, np.nextafter(greatest, source.type(0)) if int(greatest) > high else greatest


def _saturate_cast(x: Any, dtype: DType) -> Any:
    return np.asarray(x.clip(*_bounds(x.dtype, dtype))).astype(dtype.storage)


def _cast(x: Any, dtype: DType) -> Any:
    if x.dtype.kind == "c" and not (dtype.is_complex or dtype.is_bool):
        x = x.real
    if dtype.is_integer and dtype.size <= 2 and is_float(x.dtype):
        # TensorFlow's vector code saturates, so that a pixel of 256.3 turns white, not black.
        return _saturate_cast(widened(x), dtype)
    return x.astype(dtype.storage)


def _second(x: Any, dtype: DType) -> DType:
    return dtype


_CAST = Op("cast", _cast, dtype=_second, batch=elementwise, moves=1)
_SATURATE_CAST = Op("saturate_cast", _saturate_cast, dtype=_second, batch=elementwise)


@elementwise_api
def cast(x: Any, dtype: Any) -> Any:
    x, dtype = convert_to_tensor(x), as_dtype(dtype)
    if x.dtype is dtype:
        return x
    if string in (x.dtype, dtype):
        raise DTypeError(f"{x.dtype.name} cannot be cast to {dtype.name}: see tf.strings")
    return _CAST(x, dtype=dtype)


@elementwise_api
def saturate_cast(value: Any, dtype: Any) -> Any:
    require_kind(x := convert_to_tensor(value), REALS, "saturate_cast")
    dtype = as_dtype(dtype)
    return cast(_SATURATE_CAST(x, dtype=dtype.real_dtype), dtype)
