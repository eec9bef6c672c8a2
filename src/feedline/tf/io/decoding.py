"""Tensors to and from strings: raw, compressed, CSV, base64 and TensorProto."""

import base64
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline import io
from feedline.strings.arrays import edit_strings
from feedline.tf.core import dtypes
from feedline.tf.core.api import api
from feedline.tf.core.blocks import LARGE_ROW_BYTES, as_stacked, elementwise, stacked, uneven
from feedline.tf.core.conversion import DTypeError, as_integers, convert_to_tensor, static
from feedline.tf.core.dtypes import DType, as_dtype
from feedline.tf.core.op import Op, known_sizes
from feedline.tf.core.value import Value
from feedline.values.arrays import Array, as_bytes, splits_from_lengths

_BASE64 = re.compile(rb"(?:[\w-]{4})*(?:[\w-]{2}(?:==)?|[\w-]{3}=?)?")


def _numbers(content: bytes | bytearray, dtype: DType, little_endian: bool) -> Array:
    if len(content) % dtype.size:
        raise ValueError(f"{len(content):,} bytes are not a whole number of {dtype.name} values")
    if dtype.is_bool:
        return np.frombuffer(content, np.uint8) != 0  # type: ignore[no-any-return]
    values = np.frombuffer(content, dtype.storage)
    return values if little_endian == np.little_endian else values.byteswap()


def _decode_raw(strings: Any, *length: Any, dtype: DType, little_endian: bool) -> Array:
    if not length and not strings.ndim:
        return _numbers(strings[()], dtype, little_endian)
    return io.decode_raw(strings, dtype.storage, little_endian, *map(int, length))


def _small_strings(value: Any, count: int) -> list[bytes] | None:
    """The rows, if they are single strings that are worth copying together."""
    strings = as_stacked(value, count)
    if strings is None or strings.ndim != 1 or len(strings[0]) >= LARGE_ROW_BYTES:
        return None
    return strings.tolist()  # type: ignore[no-any-return]


def _decode_raw_rows(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    if len(inputs) > 1:
        return stacked(varying=1)(kernel, count, inputs, attributes)
    if (strings := _small_strings(inputs[0], count)) is None:
        return None
    sizes, size = set(map(len, strings)), attributes["dtype"].size
    if any(each % size for each in sizes):
        return None
    values = _numbers(bytearray().join(strings), **attributes)
    if len(sizes) == 1:
        return values.reshape(count, len(values) // count)
    return uneven(values, splits_from_lengths(np.fromiter(map(len, strings), np.int64) // size))


def _raw_shape(strings: Value, *length: Value, dtype: DType, little_endian: bool) -> Any:
    (size,) = known_sizes(length[0]) if length else [None]
    return (*strings.dims, size and size // dtype.size)


_DECODE_RAW = Op(
    "decode_raw",
    _decode_raw,
    shape=_raw_shape,
    dtype=lambda *inputs, dtype, little_endian: dtype,
    batch=_decode_raw_rows,
)


@api
def decode_raw(
    input_bytes: Any, out_type: Any, little_endian: bool = True, fixed_length: Any = None
) -> Any:
    if (dtype := as_dtype(out_type)) in (dtypes.string, dtypes.variant):
        raise DTypeError(f"decode_raw cannot make {dtype.name} values")
    length = [] if fixed_length is None else [as_integers(fixed_length, "fixed_length")]
    strings = convert_to_tensor(input_bytes, dtypes.string)
    return _DECODE_RAW(strings, *length, dtype=dtype, little_endian=bool(little_endian))


def _decode_csv(records: Any, parser: Any) -> Any:
    if not hasattr(records, "shape"):
        return parser.parse_batch(records, packs=True)
    if not records.ndim:
        return parser(records[()])
    columns = parser.parse_batch(np.ravel(records).tolist(), packs=True)
    return [column.reshape(records.shape) for column in columns]


_DECODE_CSV = Op(
    "decode_csv",
    _decode_csv,
    spec=lambda records, parser: parser.output_spec(records.spec.shape),
    batch=stacked(),
    takes_packed=True,
    packs_strings=True,
)


def _csv_default(default: Any) -> Any:
    if isinstance(default, DType):
        return np.empty(0, default.storage)
    tensor = convert_to_tensor(default)
    static(tensor, "record_defaults")
    return tensor.data


@api
def decode_csv(
    records: Any,
    record_defaults: Any,
    field_delim: Any = ",",
    use_quote_delim: bool = True,
    na_value: Any = "",
    select_cols: Any = None,
) -> list[Any]:
    from feedline.io.tabular.csv_parser import csv_layout, parser_for

    defaults, columns = list(map(_csv_default, record_defaults)), static(select_cols, "select_cols")
    parser = parser_for(csv_layout(defaults, field_delim, use_quote_delim, na_value, columns))
    return list(_DECODE_CSV(convert_to_tensor(records, dtypes.string), parser=parser))


_DECODE_COMPRESSED = Op(
    "decode_compressed", lambda x, kind: io.decode_compressed(x, kind), batch=elementwise
)


@api
def decode_compressed(bytes: Any, compression_type: Any = "") -> Any:
    kind = as_bytes(compression_type or "").decode()
    return _DECODE_COMPRESSED(convert_to_tensor(bytes, dtypes.string), kind=kind)


def _from_base64(text: bytes) -> bytes:
    if not _BASE64.fullmatch(text):
        raise ValueError(f"{text[:40]!r} is not web-safe base64, which has - and _ for + and /")
    return base64.urlsafe_b64decode(text + b"==")


def _encode_base64(strings: Any, pad: bool) -> Any:
    padding = b"" if pad else b"="
    return edit_strings(lambda text: base64.urlsafe_b64encode(text).rstrip(padding), strings)


_DECODE_BASE64 = Op("decode_base64", lambda x: edit_strings(_from_base64, x), batch=elementwise)
_ENCODE_BASE64 = Op("encode_base64", _encode_base64, batch=elementwise)


@api
def decode_base64(input: Any) -> Any:
    return _DECODE_BASE64(convert_to_tensor(input, dtypes.string))


@api
def encode_base64(input: Any, pad: bool = False) -> Any:
    return _ENCODE_BASE64(convert_to_tensor(input, dtypes.string), pad=bool(pad))


def _parse_tensor(serialized: Any, dtype: DType) -> Any:
    if serialized.ndim:
        raise ValueError(f"one serialized tensor is a scalar, not of shape {serialized.shape}")
    return io.parse_tensor(serialized[()], dtype.in_specs)


def _parse_tensors(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    """Tensors of one shape differ only in their last bytes, so only the first is parsed."""
    strings, dtype = _small_strings(inputs[0], count), attributes["dtype"]
    if strings is None or not dtype.is_numeric or len(set(map(len, strings))) > 1:
        return None
    first = np.asarray(io.parse_tensor(strings[0], dtype.in_specs))
    if not first.size or io.serialize_tensor(first) != strings[0]:
        return None
    table = np.frombuffer(b"".join(strings), np.uint8).reshape(count, -1)
    headers, contents = np.hsplit(table, [-first.nbytes])
    if (headers != headers[0]).any():
        return None
    return contents.copy().view(first.dtype.newbyteorder("<")).reshape(count, *first.shape)


_PARSE_TENSOR = Op(
    "parse_tensor",
    _parse_tensor,
    shape=lambda serialized, dtype: None,
    dtype=lambda serialized, dtype: dtype,
    batch=_parse_tensors,
)
_SERIALIZE_TENSOR = Op(
    "serialize_tensor", lambda x: io.serialize_tensor(x), shape=lambda x: (), dtype=dtypes.string
)


@api
def parse_tensor(serialized: Any, out_type: Any) -> Any:
    return _PARSE_TENSOR(convert_to_tensor(serialized, dtypes.string), dtype=as_dtype(out_type))


@api
def serialize_tensor(tensor: Any) -> Any:
    return _SERIALIZE_TENSOR(convert_to_tensor(tensor))
