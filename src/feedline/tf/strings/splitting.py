"""Strings into their parts. A scalar gives a vector, and anything else a ragged tensor."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from feedline import strings
from feedline.strings.arrays import packing
from feedline.tf.arrays import ensure_shape
from feedline.tf.core import dtypes
from feedline.tf.core.api import api
from feedline.tf.core.blocks import as_stacked, uneven
from feedline.tf.core.conversion import convert_to_tensor, static
from feedline.tf.core.dtypes import DType
from feedline.tf.core.op import Op
from feedline.tf.core.value import Value
from feedline.tf.strings.elementwise import as_text, on_values, one_string, with_shared_rest
from feedline.values.arrays import bytes_array
from feedline.values.ragged import RaggedTensor
from feedline.values.spec_types import RaggedTensorSpec, TensorSpec


def _split_rows(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    if type(inputs[0]) is list and type(inputs[0][0]) is not bytes:
        return None
    if (lines := as_stacked(inputs[0], count)) is None or lines.ndim != 1:
        return None
    parts = kernel(lines)
    return uneven(parts.values, parts.row_splits)


def splitter(name: str, kernel: Callable[..., Any], dtype: DType) -> Op:
    def spec(*inputs: Value, **_: Any) -> Any:
        shape, kind = (*inputs[0].dims, None), dtype.in_specs
        return RaggedTensorSpec(shape, kind) if inputs[0].dims else TensorSpec(shape, kind)

    return Op(
        name, packing(kernel), spec=spec, batch=with_shared_rest(_split_rows), packs_strings=True
    )


def _split(x: Any, separator: Any, maxsplit: int) -> Any:
    at = one_string(separator)
    if not maxsplit:  # TensorFlow then keeps the string whole, even its leading whitespace.
        at = b" "
    if at or maxsplit < 0:
        return packing(strings.split)(x, at, maxsplit)
    return _with_empty_rest(strings.split(x, at, maxsplit), maxsplit)


def _with_empty_rest(parts: Any, maxsplit: int) -> Any:
    """At whitespace, TensorFlow gives what follows the last split even if that is nothing."""
    if not isinstance(parts, RaggedTensor):
        return bytes_array([*parts, b""]) if len(parts) == maxsplit else parts
    if parts.ragged_rank > 1:
        return parts.with_values(_with_empty_rest(parts.values, maxsplit))
    is_short = parts.row_lengths() == maxsplit
    values = np.insert(parts.flat_values, parts.row_limits()[is_short], b"")
    return RaggedTensor.from_row_lengths(values, parts.row_lengths() + is_short)


_SPLIT = splitter("string_split", _split, dtypes.string)
_BYTES_SPLIT = splitter("bytes_split", strings.bytes_split, dtypes.string)


@api
def split(input: Any, sep: Any = None, maxsplit: Any = -1) -> Any:
    text = as_text(input)
    if text.shape.rank is None:
        text = ensure_shape(text, [None])  # As TensorFlow assumes.
    separator = convert_to_tensor("" if sep is None else sep, dtypes.string)
    return on_values(_SPLIT, text, separator, maxsplit=static(maxsplit, "maxsplit"))


@api
def bytes_split(input: Any) -> Any:
    return on_values(_BYTES_SPLIT, as_text(input))
