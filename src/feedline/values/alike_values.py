"""The codec for many rows at once, where they hold only numbers of the same shapes.

Their encodings then differ only in those numbers' bytes, which stand at the same places in each.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from feedline.values import columns
from feedline.values.arrays import Array
from feedline.values.codec import decode_value, encode_value
from feedline.values.columns import Column, Columns

_LEAST_ROWS = 16
_MOST_ROW_BYTES = 8192
"""Copying a larger row takes as long as the calls for it do."""


class _Layout(NamedTuple):
    blank: Array
    """The encoding of a row of zeros."""
    is_number: Array
    spans: list[slice]
    """Where each array of the column lies in it."""


def _as_arrays(column: Column) -> Column:
    return columns.from_rows(column, _MOST_ROW_BYTES)


def _arrays(column: Column) -> Iterator[Any]:
    if columns.is_container(column):
        for part in column.parts:
            yield from _arrays(part)
    else:
        yield column


def _with_arrays(column: Column, make: Callable[[Array], Array], count: int) -> Column:
    if type(column) is not Columns:
        return make(column)
    return Columns(column.model, [_with_arrays(part, make, count) for part in column.parts], count)


def _layout(column: Column) -> _Layout | None:
    """Found by encoding one row with no bit set, and one with all of them."""
    arrays = list(_arrays(column))
    if not all(type(each) is np.ndarray and each.dtype.kind in "biufc" for each in arrays):
        return None
    sizes = [each[:1].nbytes for each in arrays]
    if not sizes or not all(sizes) or sum(sizes) > _MOST_ROW_BYTES:
        return None

    def encoded(byte: bytes) -> Array:
        def row(like: Array) -> Array:
            return np.frombuffer(byte * like[:1].nbytes, like.dtype).reshape(1, *like.shape[1:])

        return np.frombuffer(encode_value(columns.rows(_with_arrays(column, row, 1))[0]), np.uint8)

    blank = encoded(b"\0")
    places = np.flatnonzero(is_number := blank != encoded(b"\xff"))
    if len(places) != sum(sizes):
        return None
    starts = places[np.cumsum([0, *sizes[:-1]])].tolist()
    return _Layout(blank, is_number, [slice(a, a + n) for a, n in zip(starts, sizes, strict=True)])


def encode_alike(column: Column) -> list[bytes] | None:
    """`encode_value` of each row, or None if they must be encoded one by one."""
    if len(column) < _LEAST_ROWS or (layout := _layout(column := _as_arrays(column))) is None:
        return None
    records = np.tile(layout.blank, (len(column), 1))
    for span, array in zip(layout.spans, _arrays(column), strict=True):
        records[:, span] = np.ascontiguousarray(array).reshape(len(array), -1).view(np.uint8)
    return records.view(f"V{len(layout.blank)}").ravel().tolist()  # type: ignore[no-any-return]


def decode_alike(records: list[bytes], decode_other: Callable[[Any], Any]) -> Column | None:
    """The inverse of `encode_alike`, or None if the records must be decoded one by one."""
    if len(records) < _LEAST_ROWS or len(set(map(len, records))) > 1:
        return None
    if len(records[0]) > 2 * _MOST_ROW_BYTES:
        return None
    first = _as_arrays([decode_value(records[0], decode_other)])
    if (layout := _layout(first)) is None or len(layout.blank) != len(records[0]):
        return None
    matrix = np.frombuffer(b"".join(records), np.uint8).reshape(len(records), -1)
    if (matrix[:, ~layout.is_number] != layout.blank[~layout.is_number]).any():
        return None
    spans = iter(layout.spans)

    def numbers(like: Array) -> Array:
        return matrix[:, next(spans)].copy().view(like.dtype).reshape(-1, *like.shape[1:])

    return _with_arrays(first, numbers, len(records))
