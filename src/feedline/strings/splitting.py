"""Strings into their parts. One string gives an array, and several give a ragged value."""

from collections.abc import Callable
from typing import Any

import numpy as np

from feedline.strings.arrays import as_strings, nest_rows
from feedline.values.arrays import Array, DType, as_bytes, bytes_array, splits_from_lengths
from feedline.values.placeholders import maker_of
from feedline.values.ragged import RaggedTensor
from feedline.values.specs import RaggedTensorSpec, TensorSpec

_SINGLE_BYTES = bytes_array([bytes([byte]) for byte in range(256)])
_WHITESPACE = b" \t\n\v\f\r"
_IS_WHITESPACE = bytes([byte in _WHITESPACE for byte in range(256)])


def split(input: Any, sep: bytes | str | None = None, maxsplit: int = -1) -> Any:
    """Splits at `sep`, or without one at runs of ASCII whitespace, like `bytes.split`."""
    separator = as_bytes(sep) or None

    def cut(strings: list[bytes]) -> RaggedTensor:
        parts: list[bytes] = []
        ends = [0]
        for string in strings:
            parts += string.split(separator, maxsplit)
            ends.append(len(parts))
        return RaggedTensor(bytes_array(parts), np.array(ends, np.int64))

    return split_with(cut, input, bytes)


def packed_split(strings: list[bytes], separator: bytes) -> tuple[bytes, Array, Array]:
    """Splits at one byte, or with none at whitespace.

    Returns the parts end to end, their bounds in that, and the row splits.
    """
    text = (separator or b" ").join([b"", *strings, b""])
    starts = splits_from_lengths(np.fromiter(map(len, strings), np.int64, len(strings)) + 1)
    if separator:
        (marks,) = (np.frombuffer(text, np.uint8) == separator[0]).nonzero()
        bounds = marks - np.arange(len(marks))
        return text.translate(None, separator), bounds, marks.searchsorted(starts)
    is_space = np.frombuffer(text.translate(_IS_WHITESPACE), bool)
    (edges,) = (is_space[1:] != is_space[:-1]).nonzero()
    bounds = splits_from_lengths(edges[1::2] - edges[::2])
    return text.translate(None, _WHITESPACE), bounds, edges.searchsorted(starts) // 2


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
