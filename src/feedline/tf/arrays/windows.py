"""Slicing all the rows of a block at once, where each may have bounds of its own."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from feedline.tf.arrays.rules import as_spans, is_even, require_within, rows_from
from feedline.tf.core.blocks import Shared, as_stacked
from feedline.values.arrays import Array, concatenated_ranges
from feedline.values.columns import Columns, RaggedColumn

ALL = slice(None)


def spelt_out(key: Sequence[Any], rank: int) -> list[Any]:
    """The key without `...`, and with an entry for every axis."""
    missing = rank - sum(part is not None and part is not ... for part in key)
    if missing < 0:
        raise ValueError(f"too many indices for a tensor of rank {rank}")
    place = next((place for place, part in enumerate(key) if part is ...), len(key))
    return [*key[:place], *[ALL] * missing, *key[place + 1 :]]


def one_if_alike(numbers: Array) -> Any:
    return int(numbers[0]) if is_even(numbers) else numbers


def cut(rows: Any, count: int, key: Sequence[Any]) -> Any:
    """`row[key]` for each row, or None. Any number in the key may be an array, one for each row."""
    if any(type(part) is slice and type(part.step) is np.ndarray for part in key):
        return None
    if any(type(part) is slice and part.step == 0 for part in key):
        raise ValueError("a slice's step cannot be zero")
    is_uneven = type(rows) in (RaggedColumn, Columns)
    if is_uneven and (found := _of_spans(rows, count, key)) is not None:
        return found
    whole = as_stacked(rows, count)
    if whole is not None and (found := _windows(whole, spelt_out(key, whole.ndim - 1))) is not None:
        return found
    return None if is_uneven else _of_spans(rows, count, key)


def _varies(part: Any) -> bool:
    return np.ndarray in map(type, (part.start, part.stop) if type(part) is slice else (part,))


def _index(part: Any, size: Any) -> Any:
    index = np.where(part < 0, part + size, part)
    require_within(index, size)
    return index


def _range(part: slice, size: Any) -> tuple[Any, Any]:
    """Where the slice starts and how long it is, by Python's rules."""
    step = part.step or 1
    low, high = (0, size) if step > 0 else (-1, size - 1)
    start, stop = (
        end if at is None else np.minimum(np.maximum(np.where(at < 0, at + size, at), low), high)
        for at, end in zip(
            (part.start, part.stop), (low, high) if step > 0 else (high, low), strict=True
        )
    )
    return start, np.maximum(-((start - stop) // step), 0)


def _windows(whole: Array, key: list[Any]) -> Array | None:
    """Picks from a view that has, after the rows, an axis for each offset that differs by row."""
    whole = whole[(ALL, *[ALL if _varies(part) else part for part in key])]
    if not any(map(_varies, key)):
        return whole
    offsets: list[Any] = [np.arange(len(whole))]
    outer, inner = [(len(whole), whole.strides[0])], []
    kept = [part for part in key if type(part) is not int]
    for part, size, stride in zip(kept, whole.shape[1:], whole.strides[1:], strict=True):
        if not _varies(part):
            inner.append((size, stride))
        elif type(part) is not slice:
            offsets.append(_index(part, size))
            outer.append((size, stride))
        else:
            start, lengths = _range(part, size)
            if part.step not in (None, 1) or not is_even(lengths):
                return None
            offsets.append(start)
            outer.append((size - lengths[0] + 1, stride))
            inner.append((lengths[0], stride))
    shape, strides = zip(*outer, *inner, strict=True)
    picked: Array = as_strided(whole, shape, strides, writeable=False)[tuple(offsets)]
    return picked


def _of_spans(rows: Any, count: int, key: Sequence[Any]) -> Any:
    if (spans := as_spans(rows, count)) is None:
        return None
    first, *rest = spelt_out(key, spans.values.ndim)
    if first is None or any(map(_varies, rest)):
        return None
    values = spans.values[(ALL, *rest)]
    if type(first) is not slice:
        return values[spans.starts + _index(first, spans.lengths)]
    start, lengths = _range(first, spans.lengths)
    starts, step = spans.starts + start, first.step or 1
    # Ranges of a shared table would carry all of it to wherever the rows go.
    if step != 1 or type(rows) is Shared:
        return rows_from(values[concatenated_ranges(starts, lengths, step)], lengths)
    column = RaggedColumn(values, starts, starts + lengths)
    return as_stacked(column, count) if is_even(lengths) else column
