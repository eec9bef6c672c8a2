"""Strings into their parts. One string gives an array, and several give a ragged value."""

import operator
from collections.abc import Callable
from typing import Any

from feedline._native import strings as native
from feedline._native.strings import Texts
from feedline.strings.arrays import nest_rows, packed, public
from feedline.values.arrays import Array, DType, as_bytes
from feedline.values.packed_strings import PackedStrings
from feedline.values.placeholders import maker_of
from feedline.values.ragged import RaggedTensor
from feedline.values.specs import RaggedTensorSpec, TensorSpec

Parts = tuple[Texts | Array, Array]
"""The parts of all the strings, and their row splits."""


@public
def split(input: Any, sep: bytes | str | None = None, maxsplit: int = -1) -> Any:
    """Splits at `sep`, or without one at runs of ASCII whitespace, like `bytes.split`."""
    separator, most = as_bytes(sep) or b"", operator.index(maxsplit)
    return split_with(lambda texts: native.split(texts, separator, most), input, bytes)


@public
def bytes_split(input: Any) -> Any:
    """Splits into strings of one byte."""
    return split_with(native.split_bytes, input, bytes)


def split_with(cut: Callable[[Texts], Parts], value: Any, dtype: DType) -> Any:
    if isinstance(value, RaggedTensor):
        return value.with_flat_values(split_with(cut, value.flat_values, dtype))
    strings = packed(value)
    if maker := maker_of(value):
        spec_type = RaggedTensorSpec if strings.ndim else TensorSpec
        return maker.make(spec_type((*strings.shape, None), dtype))
    parts, splits = cut(strings.texts)
    values = PackedStrings(parts) if isinstance(parts, Texts) else parts
    return nest_rows(RaggedTensor(values, splits), strings.shape) if strings.shape else values
