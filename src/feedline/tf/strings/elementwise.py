"""Ops that treat each string by itself."""

from collections.abc import Callable
from typing import Any

from feedline import strings
from feedline.strings.arrays import packing
from feedline.strings.re2 import compiled
from feedline.tf.core import dtypes
from feedline.tf.core.api import api
from feedline.tf.core.blocks import Shared, elementwise
from feedline.tf.core.conversion import as_integers, as_value, convert_to_tensor, static
from feedline.tf.core.dtypes import as_dtype
from feedline.tf.core.op import Op, broadcast_shape
from feedline.tf.core.tensor import Tensor
from feedline.values.arrays import as_bytes


def on_values(function: Callable[..., Any], x: Any, *more: Any, **attributes: Any) -> Any:
    """Calls an op on a dense tensor, or on the values of a ragged or sparse one."""
    if isinstance(x, Tensor):
        return function(x, *more, **attributes)
    if hasattr(type(x), "flat_values"):
        return x.with_flat_values(function(x.flat_values, *more, **attributes))
    return x.with_values(function(x.values, *more, **attributes))


def as_text(value: Any) -> Any:
    """A dense or ragged tensor of strings."""
    text = as_value(value, dtypes.string)
    if text.dtype is not dtypes.string:
        raise TypeError(f"a string tensor is needed, not {text.dtype.name}")
    return text


def as_name(value: Any) -> str:
    """An attribute that TensorFlow takes as `str` or `bytes`."""
    return str(as_bytes(value).decode())


def one_string(array: Any) -> bytes:
    if array.ndim:
        raise ValueError(f"one string is needed, not shape {array.shape}")
    return array[()]  # type: ignore[no-any-return]


def with_shared_rest(rule: Any) -> Any:
    """A batch rule for the first input, if the others are the same in all rows."""

    def first_only(kernel: Any, count: int, inputs: Any, attributes: Any) -> Any:
        if any(type(each) is not Shared for each in inputs[1:]):
            return None
        rest = [each.data for each in inputs[1:]]
        return rule(lambda x: kernel(x, *rest, **attributes), count, inputs[:1], {})

    return first_only


def each_string(name: str, kernel: Callable[..., Any], dtype: Any = dtypes.string) -> Op:
    rule = with_shared_rest(elementwise)
    return Op(name, packing(kernel), dtype=dtype, batch=rule, packs_strings=True)


_AS_STRING = each_string("as_string", strings.as_string)
_LENGTH = each_string("string_length", strings.length, dtypes.int32)
_LOWER = each_string("string_lower", strings.lower)
_UPPER = each_string("string_upper", strings.upper)
_STRIP = each_string("string_strip", strings.strip)
_TO_NUMBER = each_string(
    "string_to_number",
    lambda x, dtype: strings.to_number(x, dtype.storage),
    lambda x, dtype: dtype,
)
_HASH = each_string("to_hash_bucket", strings.to_hash_bucket, dtypes.int64)
_FAST_HASH = each_string("to_hash_bucket_fast", strings.to_hash_bucket_fast, dtypes.int64)
_STRONG_HASH = each_string("to_hash_bucket_strong", strings.to_hash_bucket_strong, dtypes.int64)
_FULL_MATCH = each_string(
    "regex_full_match",
    lambda x, pattern: strings.regex_full_match(x, one_string(pattern)),
    dtypes.bool,
)
_REPLACE = each_string(
    "regex_replace",
    lambda x, pattern, rewrite, is_global: packing(strings.regex_replace)(
        x, one_string(pattern), one_string(rewrite), is_global
    ),
)
_SUBSTR = Op(
    "substr", packing(strings.substr), shape=broadcast_shape, batch=elementwise, packs_strings=True
)


@api
def as_string(
    input: Any,
    precision: int = -1,
    scientific: bool = False,
    shortest: bool = False,
    width: int = -1,
    fill: Any = "",
) -> Any:
    style = {"scientific": scientific, "shortest": shortest, "fill": as_name(fill)}
    return on_values(_AS_STRING, as_value(input), precision=precision, width=width, **style)


@api
def length(input: Any, unit: Any = "BYTE") -> Any:
    return on_values(_LENGTH, as_text(input), unit=as_name(unit))


@api
def lower(input: Any, encoding: Any = "") -> Any:
    return on_values(_LOWER, as_text(input), encoding=as_name(encoding))


@api
def upper(input: Any, encoding: Any = "") -> Any:
    return on_values(_UPPER, as_text(input), encoding=as_name(encoding))


@api
def strip(input: Any) -> Any:
    return on_values(_STRIP, as_text(input))


@api
def to_number(input: Any, out_type: Any = dtypes.float32) -> Any:
    dtype = as_dtype(out_type)
    if not (dtype.is_integer or dtype.is_floating) or dtype.size < 4:
        raise TypeError(f"to_number makes integers and floats of 32 or 64 bits, not {dtype.name}")
    return on_values(_TO_NUMBER, as_text(input), dtype=dtype)


@api
def to_hash_bucket(input: Any, num_buckets: Any) -> Any:
    return on_values(_HASH, as_text(input), num_buckets=static(num_buckets, "num_buckets"))


@api
def to_hash_bucket_fast(input: Any, num_buckets: Any) -> Any:
    return on_values(_FAST_HASH, as_text(input), num_buckets=static(num_buckets, "num_buckets"))


@api
def to_hash_bucket_strong(input: Any, num_buckets: Any, key: Any) -> Any:
    count, halves = static(num_buckets, "num_buckets"), tuple(static(key, "key"))
    return on_values(_STRONG_HASH, as_text(input), num_buckets=count, key=halves)


def _pattern(pattern: Any) -> Tensor:
    """One that is known is checked at once, and not when the first element comes."""
    tensor = convert_to_tensor(pattern, dtypes.string)
    if tensor.data is not None:
        try:
            compiled(one_string(tensor.data))
        except ValueError as error:
            raise _REPLACE.refusal(error) from None
    return tensor


@api
def regex_full_match(input: Any, pattern: Any) -> Any:
    return on_values(_FULL_MATCH, as_text(input), _pattern(pattern))


@api
def regex_replace(input: Any, pattern: Any, rewrite: Any, replace_global: bool = True) -> Any:
    arguments = _pattern(pattern), convert_to_tensor(rewrite, dtypes.string)
    return on_values(_REPLACE, as_text(input), *arguments, is_global=bool(replace_global))


@api
def substr(input: Any, pos: Any, len: Any, unit: Any = "BYTE") -> Any:
    text, bounds = as_text(input), [as_integers(pos, "pos"), as_integers(len, "len")]
    if not isinstance(text, Tensor):
        for each in bounds:
            each.shape.assert_has_rank(0)
    return on_values(_SUBSTR, text, *bounds, unit=as_name(unit))
