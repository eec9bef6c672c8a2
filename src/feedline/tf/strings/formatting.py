"""`tf.strings.format`, which writes tensors as `tf.print` does."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from feedline.tf.core import dtypes
from feedline.tf.core.api import api
from feedline.tf.core.blocks import as_stacked
from feedline.tf.core.conversion import convert_to_tensor, require_kind
from feedline.tf.core.op import Op
from feedline.tf.core.value import Value
from feedline.values.arrays import Array, as_bytes, bytes_array

_NEEDS_ESCAPE = re.compile(rb"[\0-\x1f\x7f\"'\\]")
_ESCAPES = {b"\n": rb"\n", b"\r": rb"\r", b"\t": rb"\t", b'"': rb"\"", b"'": rb"\'", b"\\": rb"\\"}


def _quoted(text: bytes) -> bytes:
    return b'"%b"' % _NEEDS_ESCAPE.sub(lambda c: _ESCAPES.get(c[0]) or b"\\%03o" % c[0][0], text)


def _writer(dtype: np.dtype[Any]) -> Callable[[Any], bytes]:
    if dtype.kind in "biuO":
        return _quoted if dtype.kind == "O" else b"%d".__mod__
    kind, few, all_digits = (float, 15, 17) if dtype.itemsize == 8 else (np.float32, 6, 9)

    def write(number: Any) -> bytes:
        short = b"%.*g" % (few, number)
        return short if kind(float(short)) == kind(number) else b"%.*g" % (all_digits, number)

    return write


def summary(array: Array, summarize: int) -> bytes:
    """With only the first and last `summarize` entries of each axis, or all if it is negative."""
    write = _writer(array.dtype)
    ends = array.size if summarize < 0 else min(summarize, array.size)

    def of_part(part: Any, depth: int) -> bytes:
        if depth == array.ndim:
            return write(part)
        inner = array.ndim - depth - 1
        space = b"\n" * inner + b" " * (depth + 1) if inner else b" "
        if len(part) <= 2 * ends:
            return b"[%b]" % space.join([of_part(each, depth + 1) for each in part])
        head = space.join([of_part(each, depth + 1) for each in part[:ends]])
        tail = [of_part(each, depth + 1) for each in part[len(part) - ends :]]
        return b"[%b]" % space.join([head, b"...", *tail])

    return of_part(array[()], 0)


def _format(*arrays: Array, template: bytes, summarize: int) -> bytes:
    return template % tuple(summary(array, summarize) for array in arrays)


def _format_scalars(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    columns: list[Any] = [as_stacked(each, count) for each in inputs]
    if any(each is None or each.ndim != 1 for each in columns):
        return None
    rows = zip(*[map(_writer(each.dtype), each.tolist()) for each in columns], strict=True)
    return bytes_array(list(map(attributes["template"].__mod__, rows)))


_FORMAT = Op(
    "string_format", _format, shape=lambda *_, **__: (), dtype=dtypes.string, batch=_format_scalars
)


@api
def format(template: Any, inputs: Any, placeholder: Any = "{}", summarize: int = 3) -> Any:
    tensors = list(map(convert_to_tensor, [inputs] if isinstance(inputs, Value) else inputs))
    pieces = as_bytes(template).split(as_bytes(placeholder))
    if len(pieces) != len(tensors) + 1:
        raise ValueError(f"the template has {len(pieces) - 1} places for {len(tensors)} tensors")
    for tensor in tensors:
        require_kind(tensor, "biufO", "format")
    form = b"%b".join([piece.replace(b"%", b"%%") for piece in pieces])
    return _FORMAT(*tensors, template=form, summarize=summarize)
