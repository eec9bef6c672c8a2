"""Between encoded strings and their code points."""

import codecs
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from feedline import strings
from feedline.tf.core import dtypes
from feedline.tf.core.api import api, unsupported
from feedline.tf.core.blocks import first_of, stacked
from feedline.tf.core.conversion import as_value, require_kind
from feedline.tf.core.op import Op
from feedline.tf.strings.elementwise import as_name, as_text, each_string, on_values
from feedline.tf.strings.joining import as_ragged, without_last_axis
from feedline.tf.strings.splitting import splitter

_WRITTEN = "UTF-8", "UTF-16-BE", "UTF-32-BE"
_READ = "utf-8", "utf-16-be", "utf-16-le", "utf-32-be", "utf-32-le", "iso8859-1", "ascii"
"""Those on which Python and ICU, which TensorFlow uses, agree."""


def _read(encoding: Any, op: str) -> str:
    name = ""
    with suppress(LookupError):
        name = codecs.lookup(as_name(encoding)).name
    unsupported(f"strings.{op}", input_encoding=name not in _READ)
    return name


def _written(encoding: Any) -> str:
    if (name := as_name(encoding)) not in _WRITTEN:
        raise ValueError(f"the encoding must be one of {', '.join(_WRITTEN)}, not {name!r}")
    return name


def _encode_vectors(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    rows = as_ragged(inputs[0])
    return None if rows is None else kernel(rows, **attributes)


def _encode_matrices(points: Any, **settings: Any) -> Any:
    return strings.unicode_encode(points, **settings) if points.ndim > 1 else None


_DECODE = splitter("unicode_decode", strings.unicode_decode, dtypes.int32)
_SPLIT = splitter("unicode_split", strings.unicode_split, dtypes.string)
_OFFSETS = splitter("unicode_offsets", strings.unicode_offsets, dtypes.int64)
_TRANSCODE = each_string("unicode_transcode", strings.unicode_transcode)
_ENCODE = Op(
    "unicode_encode",
    strings.unicode_encode,
    spec=without_last_axis,
    batch=first_of(_encode_vectors, stacked(_encode_matrices)),
)


@api
def unicode_decode(
    input: Any,
    input_encoding: Any,
    errors: Any = "replace",
    replacement_char: int = 0xFFFD,
    replace_control_characters: bool = False,
) -> Any:
    return on_values(
        _DECODE,
        as_text(input),
        input_encoding=_read(input_encoding, "unicode_decode"),
        errors=as_name(errors),
        replacement_char=replacement_char,
        replace_control_characters=replace_control_characters,
    )


def _offsets(text: Any, encoding: Any, errors: Any, controls: bool) -> Any:
    settings = {"input_encoding": _read(encoding, "unicode_decode"), "errors": as_name(errors)}
    return on_values(_OFFSETS, as_text(text), replace_control_characters=controls, **settings)


@api
def unicode_decode_with_offsets(
    input: Any,
    input_encoding: Any,
    errors: Any = "replace",
    replacement_char: int = 0xFFFD,
    replace_control_characters: bool = False,
) -> Any:
    arguments = input, input_encoding, errors
    points = unicode_decode(*arguments, replacement_char, replace_control_characters)
    return points, _offsets(*arguments, replace_control_characters)


@api
def unicode_split(
    input: Any, input_encoding: Any, errors: Any = "replace", replacement_char: int = 0xFFFD
) -> Any:
    settings = {"input_encoding": _written(input_encoding), "errors": as_name(errors)}
    return on_values(_SPLIT, as_text(input), replacement_char=replacement_char, **settings)


@api
def unicode_split_with_offsets(
    input: Any, input_encoding: Any, errors: Any = "replace", replacement_char: int = 0xFFFD
) -> Any:
    arguments = input, input_encoding, errors
    return unicode_split(*arguments, replacement_char), _offsets(*arguments, False)


@api
def unicode_transcode(
    input: Any,
    input_encoding: Any,
    output_encoding: Any,
    errors: Any = "replace",
    replacement_char: int = 0xFFFD,
    replace_control_characters: bool = False,
) -> Any:
    return on_values(
        _TRANSCODE,
        as_text(input),
        input_encoding=_read(input_encoding, "unicode_transcode"),
        output_encoding=_written(output_encoding),
        errors=as_name(errors),
        replacement_char=replacement_char,
        replace_control_characters=replace_control_characters,
    )


@api
def unicode_encode(
    input: Any, output_encoding: Any, errors: Any = "replace", replacement_char: int = 0xFFFD
) -> Any:
    require_kind(points := as_value(input, dtype_hint=dtypes.int32), "iu", "unicode_encode")
    points.shape.with_rank_at_least(1)
    settings = {"output_encoding": _written(output_encoding), "errors": as_name(errors)}
    return _ENCODE(points, replacement_char=replacement_char, **settings)
