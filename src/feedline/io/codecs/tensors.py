"""Whole arrays as TensorProto messages, with their dtype and shape."""

import functools
import math
from itertools import pairwise
from typing import Any

import numpy as np

from feedline.errors import ParseError
from feedline.io.codecs.checks import Contents, check_array_bytes, one_string
from feedline.io.examples.protos import message_classes
from feedline.values.arrays import (
    Array,
    DType,
    as_dtype,
    bytes_array,
    dtype_name,
    dtype_of,
    filled,
    in_range,
    storage_dtype,
    to_array,
)
from feedline.values.placeholders import maker_of
from feedline.values.specs import TensorSpec

# TensorFlow's number for each dtype, and the field that lists its values.
_TYPES = {
    "float32": (1, "float_val"),
    "float64": (2, "double_val"),
    "int32": (3, "int_val"),
    "uint8": (4, "int_val"),
    "int16": (5, "int_val"),
    "int8": (6, "int_val"),
    "bytes": (7, "string_val"),
    "complex64": (8, "scomplex_val"),
    "int64": (9, "int64_val"),
    "bool": (10, "bool_val"),
    "bfloat16": (14, "half_val"),
    "uint16": (17, "int_val"),
    "complex128": (18, "dcomplex_val"),
    "float16": (19, "half_val"),
    "uint32": (22, "uint32_val"),
    "uint64": (23, "uint64_val"),
}
_MAX_RANK = 64


@functools.cache
def _type_of(dtype: DType) -> tuple[int, str]:
    name = dtype.name if isinstance(dtype, np.dtype) else dtype_name(dtype)
    if name not in _TYPES:
        raise TypeError(f"A TensorProto cannot hold {name}")
    return _TYPES[name]


def serialize_tensor(tensor: Any) -> bytes:
    """An array, a number or a string as the TensorProto that TensorFlow writes."""
    array = to_array(tensor)
    dtype = dtype_of(array)
    message = message_classes()["TensorProto"](dtype=_type_of(dtype)[0])
    message.tensor_shape.SetInParent()
    for size in array.shape:
        message.tensor_shape.dim.add(size=size)
    if dtype is bytes:
        message.string_val.extend(map(bytes, array.flat))
    else:
        message.tensor_content = array.astype(dtype.newbyteorder("<"), copy=False).tobytes()
    return bytes(message.SerializeToString())


def parse_tensor(serialized: Contents, out_type: DType) -> Any:
    """The array in a TensorProto, whose dtype must be `out_type`. Rank 0 gives a scalar."""
    from google.protobuf.message import DecodeError

    data, dtype = one_string(serialized), as_dtype(out_type)
    number, field = _type_of(dtype)
    if maker := maker_of(data):
        return maker.make(TensorSpec(None, dtype))
    try:
        message = message_classes()["TensorProto"].FromString(data)
    except (DecodeError, UnicodeDecodeError):
        raise ParseError(f"These {len(data):,} bytes are not a serialized tensor") from None
    if message.dtype != number:
        names = [name for name, (each, _) in _TYPES.items() if each == message.dtype]
        found = names[0] if names else f"TensorFlow's type {message.dtype}"
        raise ParseError(f"The serialized tensor holds {found}, not {dtype_name(dtype)}")
    shape = [dim.size for dim in message.tensor_shape.dim[: _MAX_RANK + 1]]
    if message.tensor_shape.unknown_rank or len(shape) > _MAX_RANK or min(shape, default=0) < 0:
        raise ParseError(f"The serialized tensor has an unknown or impossible shape: {shape}")
    check_array_bytes(math.prod(filter(None, shape)) * storage_dtype(dtype).itemsize)
    if content := message.tensor_content:
        values = _from_content(content, dtype, math.prod(shape))
    else:
        values = _from_list(list(getattr(message, field)), dtype, math.prod(shape))
    return values.reshape(shape) if shape else values[0]


def _from_content(content: bytes, dtype: DType, count: int) -> Array:
    if dtype is bytes:
        return bytes_array(packed_strings(content, count))
    if len(content) != count * dtype.itemsize:
        raise ParseError(
            f"The serialized tensor has {len(content):,} bytes for {count:,} values of {dtype}"
        )
    stored = np.uint8 if dtype.kind == "b" else dtype.newbyteorder("<")
    return np.frombuffer(content, stored).astype(dtype)


def packed_strings(content: bytes, count: int) -> list[bytes]:
    """TensorFlow packs strings as all their lengths, in varints, and then all their bytes."""
    ends, size, shift, start = [0], 0, 0, 0
    while len(ends) <= count and start < len(content) and shift < 64:
        size, shift = size | (content[start] & 0x7F) << shift, shift + 7
        if content[start] < 0x80:
            ends.append(ends[-1] + size)
            size = shift = 0
        start += 1
    if len(ends) <= count or start + ends[-1] != len(content):
        raise ParseError(
            f"The serialized tensor's {len(content):,} bytes are not {count:,} strings"
        )
    return [content[start + first : start + last] for first, last in pairwise(ends)]


def dtype_numbered(number: int) -> DType:
    """The dtype that TensorFlow's messages mean by a number."""
    for name, (each, _) in _TYPES.items():
        if each == number:
            return as_dtype(bytes if name == "bytes" else name)
    raise ParseError(f"TensorFlow's type {number} has no dtype here")


def _from_list(listed: list[Any], dtype: DType, count: int) -> Array:
    try:
        if dtype is bytes:
            values = bytes_array(listed)
        elif dtype.kind == "c":
            values = np.array(listed).view(complex).astype(dtype)
        elif _type_of(dtype)[1] == "half_val":
            values = np.array(in_range(listed, np.dtype("u2")), np.uint16).view(dtype)
        else:
            values = np.array(in_range(listed, dtype), dtype)
    except (OverflowError, ValueError):
        raise ParseError(f"The serialized tensor lists values that are not {dtype}") from None
    if len(values) > count:
        raise ParseError(f"The serialized tensor lists {len(values):,} values, not {count:,}")
    # The list may leave out the repeats of its last value.
    whole = filled([count], values.dtype, values[-1] if len(values) else None)
    whole[: len(values)] = values
    return whole
