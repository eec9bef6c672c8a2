"""Functions that pass a tensor on, ask about it, or give its value in another form."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.tf.arrays.creating import constant
from feedline.tf.arrays.rules import rows_from
from feedline.tf.arrays.shaping import ensure_shape
from feedline.tf.core import dtypes
from feedline.tf.core.api import api
from feedline.tf.core.blocks import as_uneven, stacked
from feedline.tf.core.conversion import DTypeError, as_value, convert_to_tensor
from feedline.tf.core.dtypes import DType, as_dtype
from feedline.tf.core.op import UNKNOWN, Op
from feedline.tf.core.tensor import Tensor
from feedline.tf.core.value import Composite, Value
from feedline.values.arrays import bytes_array

_IDENTITY = Op("identity", lambda x: x, batch=lambda kernel, count, inputs, _: inputs[0], moves=1)


@api
def identity(input: Any) -> Any:
    if isinstance(input, Composite):
        return input
    value = as_value(input)
    # The result is a tensor of its own, so that its `set_shape` leaves the input be.
    return _IDENTITY(value) if isinstance(value, Tensor) else value


@api
def identity_n(input: Any) -> Any:
    return list(map(identity, input))


@api
def stop_gradient(input: Any) -> Any:
    return identity(input)


@api
def guarantee_const(input: Any) -> Any:
    return identity(input)


def is_tensor(x: Any) -> bool:
    return isinstance(x, Value)


def is_symbolic_tensor(tensor: Any) -> bool:
    return isinstance(tensor, Tensor) and tensor.data is None


def get_static_value(tensor: Any, partial: bool = False) -> Any:
    if not isinstance(tensor, Tensor):
        return None if isinstance(tensor, Value) else tensor
    if tensor.data is not None:
        return tensor.numpy()
    if not partial or tensor.known is None or (tensor.known == UNKNOWN).all():
        return None
    return np.where(tensor.known == UNKNOWN, None, tensor.known)


def make_tensor_proto(
    values: Any,
    dtype: Any = None,
    shape: Any = None,
    verify_shape: bool = False,
    allow_broadcast: bool = False,
) -> Any:
    """Numbers are always in `tensor_content`, where TensorFlow lists a single one by its type."""
    from feedline.io.codecs.tensors import serialize_tensor
    from feedline.io.examples.protos import message_classes

    message = message_classes()["TensorProto"]
    if isinstance(values, message):
        return values
    tensor = constant(values, dtype)
    tensor = ensure_shape(tensor, shape) if verify_shape else constant(tensor, shape=shape)
    return message.FromString(serialize_tensor(tensor.concrete("made into a TensorProto")))


def make_ndarray(tensor: Any) -> Any:
    from feedline.io.codecs.tensors import parse_tensor

    dtype = as_dtype(tensor.dtype)
    return np.array(parse_tensor(tensor.SerializeToString(), dtype.in_specs), dtype.storage)


def _bitcast_shape(sizes: Sequence[int | None], source: int, target: int) -> Any:
    """`source` and `target` are the types' sizes in bytes."""
    if source >= target:
        return sizes if source == target else (*sizes, source // target)
    if not sizes or sizes[-1] not in (None, target // source):
        raise ValueError(f"the last size of {tuple(sizes)} must be {target // source}")
    return sizes[:-1]


def _bitcast(x: Any, dtype: DType) -> Any:
    shape = _bitcast_shape(x.shape, x.itemsize, dtype.size)
    return x.ravel().view(dtype.storage).reshape(shape)


def _bitcast_rows(x: Any, dtype: DType) -> Any:
    _bitcast_shape(x.shape[1:], x.itemsize, dtype.size)
    return _bitcast(x, dtype)


_BITCAST = Op(
    "bitcast",
    _bitcast,
    shape=lambda x, dtype: _bitcast_shape(x.dims, x.dtype.size, dtype.size),
    dtype=lambda x, dtype: dtype,
    batch=stacked(_bitcast_rows),
)


@api
def bitcast(input: Any, type: Any) -> Any:
    tensor, dtype = convert_to_tensor(input), as_dtype(type)
    if not (tensor.dtype.is_numeric and dtype.is_numeric):
        raise DTypeError(f"bitcast takes numbers, not {tensor.dtype.name} and {dtype.name}")
    return _BITCAST(tensor, dtype=dtype)


def _farmhash(strings: Any) -> Any:
    from feedline.strings.hashing import fingerprints

    return fingerprints(strings)


def _fingerprint(data: Any) -> Any:
    if not data.ndim:
        raise ValueError("the data cannot be a scalar")
    rows = data.reshape(len(data), math.prod(data.shape[1:]))
    if rows.dtype == object and rows.shape[1] == 1:
        hashes = _farmhash(rows[:, 0])
    else:
        rows = _farmhash(rows) if rows.dtype == object else rows
        hashes = _farmhash(bytes_array([row.tobytes() for row in rows]))
    return hashes.view(np.uint8).reshape(len(data), 8)


def _fingerprint_rows(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    flat = as_uneven(inputs[0])
    return flat and rows_from(kernel(flat[0]), np.diff(flat[1]))


_FINGERPRINT = Op(
    "fingerprint",
    _fingerprint,
    shape=lambda data: (data.shape.with_rank_at_least(1)[0], 8),
    dtype=dtypes.uint8,
    batch=_fingerprint_rows,
)


@api
def fingerprint(data: Any, method: str = "farmhash64") -> Any:
    if method != "farmhash64":
        raise ValueError(f"the only method is 'farmhash64', not {method!r}")
    return _FINGERPRINT(convert_to_tensor(data))
