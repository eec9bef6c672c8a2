"""Ops that read or change a tensor's shape, and leave its values in order."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.tf.core import dtypes
from feedline.tf.core.api import api
from feedline.tf.core.blocks import Shared, as_stacked, stacked
from feedline.tf.core.conversion import as_integers, convert_to_tensor
from feedline.tf.core.op import UNKNOWN, Op, known_sizes
from feedline.tf.core.shapes import size_of
from feedline.tf.core.value import Value
from feedline.values.columns import RaggedColumn


def _shapes(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    (rows,) = inputs
    if type(rows) is RaggedColumn:
        shapes = np.tile(rows.values.shape, (count, 1))
        shapes[:, 0] = rows.lengths
    elif type(rows) is list:
        shapes = np.array([getattr(row, "shape", ()) for row in rows], object)
        if shapes.ndim != 2:
            return None
    else:
        whole = as_stacked(rows, count)
        return None if whole is None else Shared(whole.shape[1:])
    return Shared(shapes[0]) if (shapes == shapes[0]).all() else shapes


_SHAPE = Op(
    "shape",
    lambda x, dtype: x.shape,
    shape=lambda x, dtype: [x.shape.rank],
    dtype=lambda x, dtype: dtype,
    batch=_shapes,
)


@api
def shape(input: Any, out_type: Any = None) -> Any:
    tensor, dtype = convert_to_tensor(input), dtypes.as_dtype(out_type or dtypes.int32)
    if tensor.shape.is_fully_defined():
        return convert_to_tensor(tensor.shape, dtype)
    result = _SHAPE(tensor, dtype=dtype)
    if tensor.shape:
        result.known = np.array([UNKNOWN if n is None else n for n in tensor.dims], dtype.storage)
    return result


def _reshaped(tensor: Value, shape: Value) -> Any:
    sizes, total = known_sizes(shape), size_of(tensor.spec.shape)
    rest = size_of(tuple(size for size in sizes if size != -1))
    if total is None or not rest:
        return sizes
    if total % rest if -1 in sizes else total != rest:
        raise ValueError(f"{total} values cannot have the shape {list(sizes)}")
    return [total // rest if size == -1 else size for size in sizes]


def _reshape(x: Any, shape: Any) -> Any:
    if (shape < -1).any():
        raise ValueError(f"the shape {shape.tolist()} has a negative size")
    return x.reshape(shape.ravel().tolist())


_RESHAPE = Op(
    "reshape",
    _reshape,
    shape=_reshaped,
    batch=stacked(lambda x, shape: x.reshape(len(x), *_reshape(x[0, ...], shape).shape), 1),
    moves=1,
)


@api
def reshape(tensor: Any, shape: Any) -> Any:
    return _RESHAPE(convert_to_tensor(tensor), as_integers(shape, "shape"))
