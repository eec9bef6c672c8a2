"""Cuts CSV text into rows, and a row into cells."""

import sys
from typing import NamedTuple

import numpy as np

from feedline._native import csv as native
from feedline.io.records.base import Int64s

TAB = ord("\t")


class Rows(NamedTuple):
    """Consecutive rows. `bounds` and `lines` count from 0, and end with what follows the rows."""

    texts: list[bytes]
    bounds: Int64s
    """Skipped lines belong to the row after them."""
    lines: Int64s
    misquoted: list[int]


def split_rows(
    data: bytes | memoryview,
    delimiter: int,
    quotes: bool,
    is_last: bool,
    skip_empty: bool = False,
    max_rows: int = sys.maxsize,
) -> Rows:
    """The whole rows at the start of `data`. `is_last` says that nothing follows it."""
    texts, bounds, lines, misquoted = native.split_rows(
        data, delimiter, quotes, is_last, skip_empty, min(max_rows, sys.maxsize)
    )
    return Rows(texts, np.frombuffer(bounds, np.int64), np.frombuffer(lines, np.int64), misquoted)


def cells_of(row: bytes, delimiter: int, quotes: bool) -> list[bytes]:
    """The cells of one row, with their quotes."""
    return native.split_cells(row, delimiter, quotes)


def is_quoted(cell: bytes) -> bool:
    return len(cell) > 1 and cell[:1] == cell[-1:] == b'"'


def unquoted(cell: bytes) -> bytes:
    return cell[1:-1].replace(b'""', b'"') if is_quoted(cell) else cell


def swallows_rows(row: bytes, delimiter: int, width: int | None, is_misquoted: bool) -> bool:
    """Whether a row of several lines is whole rows of `width` cells, joined by a stray quote.

    Many writers of TSV quote nothing, so a sentence may well start with a quote. Commas are
    common in text, so with other delimiters only a broken quote counts.
    """
    lines = list(filter(None, row.splitlines()))
    if len(lines) < 2 or not (is_misquoted or delimiter == TAB):
        return False
    if is_misquoted:
        del lines[2:]
    elif all(line[0] == TAB for line in lines[1:]):  # Indented text.
        return False
    first, *others = (line.count(delimiter) + 1 for line in lines)
    is_whole = first == width if width else first >= len(cells_of(row, delimiter, True))
    return is_whole and set(others) == {first}
