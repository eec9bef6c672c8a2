"""Strings into their parts. One string gives an array, and several give a ragged value."""

from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np

from feedline.strings.arrays import as_strings, nest_rows
from feedline.values.arrays import DType, as_bytes, bytes_array, splits_from_lengths
from feedline.values.placeholders import maker_of
from feedline.values.ragged import RaggedTensor
from feedline.values.specs import RaggedTensorSpec, TensorSpec

_SINGLE_BYTES = bytes_array([bytes([byte]) for byte in range(256)])


def split(input: Any, sep: bytes | str | None = None, maxsplit: int = -1) -> Any:
    """Splits at `sep`, or without one at runs of ASCII whitespace, like `bytes.split`."""
    separator = as_bytes(sep) or None

    def cut(strings: list[bytes]) -> RaggedTensor:
        rows = [string.split(separator, maxsplit) for string in strings]
        return rows_like(bytes_array(list(chain.from_iterable(rows))), rows)

    return split_with(cut, input, bytes)


def bytes_split(input: Any) -> Any:
    """Splits into strings of one byte."""

    def cut(strings: list[bytes]) -> RaggedTensor:
        return rows_like(_SINGLE_BYTES[np.frombuffer(b"".join(strings), np.uint8)], strings)

    return split_with(cut, input, bytes)


def rows_like(values: Any, rows: list[Any]) -> RaggedTensor:
    return RaggedTensor(values, splits_from_lengths(np.fromiter(map(len, rows), np.int64)))


def split_with(cut: Callable[[list[bytes]], RaggedTensor], value: Any, dtype: DType) -> Any:
    if isinstance(value, RaggedTensor):
        return value.with_flat_values(split_with(cut, value.flat_values, dtype))
    strings = as_strings(value)
    if maker := maker_of(strings):
        spec_type = RaggedTensorSpec if strings.ndim else TensorSpec
        return maker.make(spec_type((*strings.shape, None), dtype))
    return nest_rows(cut(strings.ravel().tolist()), strings.shape)
