"""Stretches of a string, and of a row of strings."""

import math
import re
from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np

from feedline.strings.arrays import as_strings
from feedline.strings.splitting import rows_like
from feedline.values.arrays import as_bytes, bytes_array, integers
from feedline.values.placeholders import maker_of
from feedline.values.ragged import RaggedTensor
from feedline.values.specs import TensorSpec

_CHARACTER = re.compile(rb"(?s).[\x80-\xbf]*")


def _stretch(items: Any, start: int, count: int) -> Any:
    if abs(start) > len(items):
        raise ValueError(f"pos {start} is outside a string of length {len(items)}")
    start += len(items) * (start < 0)
    return items[start : None if count < 0 else start + count]


def _characters(string: bytes, start: int, count: int) -> bytes:
    if count < 0:
        raise ValueError("len cannot be negative with unit='UTF8_CHAR'")
    return b"".join(_stretch(_CHARACTER.findall(string), start, count))


def substr(input: Any, pos: Any, len: Any, unit: str = "BYTE") -> Any:
    """Up to `len` units from `pos` on, which counts from the end if negative. All three broadcast.

    `unit` is "BYTE", for which a negative `len` takes the rest, or "UTF8_CHAR".
    """
    if unit not in ("BYTE", "UTF8_CHAR"):
        raise ValueError(f"unit must be 'BYTE' or 'UTF8_CHAR', not {unit!r}")
    if isinstance(input, RaggedTensor):
        if np.ndim(pos) or np.ndim(len):
            raise ValueError("A ragged value takes one pos and one len")
        return input.with_flat_values(substr(input.flat_values, pos, len, unit))
    arrays = np.broadcast_arrays(as_strings(input), integers(pos, "pos"), integers(len, "len"))
    if maker := maker_of(arrays[0]):
        return maker.make(TensorSpec(arrays[0].shape, bytes))
    cut = _stretch if unit == "BYTE" else _characters
    pieces = list(map(cut, *[array.ravel().tolist() for array in arrays]))
    return bytes_array(pieces).reshape(arrays[0].shape)[()]


def ngrams(
    data: Any,
    ngram_width: int | Sequence[int],
    separator: bytes | str = b" ",
    pad_values: Any = None,
    padding_width: int | None = None,
    preserve_short_sequences: bool = False,
) -> Any:
    """Joins each run of `ngram_width` strings along the last axis, for one width after another.

    `pad_values`, one string or a left and a right one, go at the ends: one fewer than the width, or
    at most `padding_width`. With `preserve_short_sequences`, a shorter row is joined whole.
    """
    widths: list[int] = np.ravel(ngram_width).tolist()
    if min(widths, default=0) < 1 or (padding_width is not None and padding_width < 1):
        raise ValueError("ngram_width and padding_width must be at least 1")
    if pad_values is None and padding_width is not None:
        raise ValueError("padding_width needs pad_values")
    left, right = np.broadcast_to(as_strings(b"" if pad_values is None else pad_values), 2).tolist()
    most = 0 if pad_values is None else padding_width or max(widths)
    join = as_bytes(separator).join

    def of_row(row: list[bytes]) -> list[bytes]:
        found: list[bytes] = []
        for width in widths:
            count = min(most, width - 1)
            padded = [left] * count + row + [right] * count
            if width <= len(padded):
                found += map(join, zip(*[padded[at:] for at in range(width)], strict=False))
        if preserve_short_sequences and row and not found:
            return [join([left] * most + row + [right] * most)]
        return found

    def of_rows(value: Any) -> Any:
        if not isinstance(value, RaggedTensor):
            if not (strings := as_strings(value)).ndim:
                raise ValueError("data must have an axis of strings")
            *outer, length = strings.shape
            rows = list(map(of_row, strings.reshape(math.prod(outer), length).tolist()))
            count = len(rows[0] if rows else of_row([b""] * length))
            return bytes_array(list(chain.from_iterable(rows))).reshape(*outer, count)
        if value.ndim > 2:
            return value.with_values(of_rows(value.values))
        items = as_strings(value.values).tolist()
        rows = [of_row(items[start:stop]) for start, stop in pairwise(value.row_splits.tolist())]
        found = rows_like(bytes_array(list(chain.from_iterable(rows))), rows)
        return RaggedTensor(found.values, found.row_splits.astype(value.row_splits.dtype))

    return of_rows(data)
