"""CSV files as files of records, one a row."""

import codecs
import sys
import threading
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from feedline import limits
from feedline._native import csv as native
from feedline.io.files import open_file
from feedline.io.records.base import MAX_BLOCK_BYTES, Flaw, Int64s
from feedline.io.records.compression import checked_compression
from feedline.io.records.stream import Stream
from feedline.io.records.streamed import Split, StreamedFormat, check_end
from feedline.io.records.text_lines import check_is_text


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


@dataclass(frozen=True)
class CsvFormat(StreamedFormat):
    """Rows without their line ends. The first lies at offset 0, together with any header."""

    delimiter: int = ord(",")
    quotes: bool = True
    header: bool = False
    skip_empty: bool = True
    compression_type: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "compression_type", checked_compression(self.compression_type))

    def describe(self) -> str:
        settings = ", quotes" * self.quotes + ", header" * self.header
        return f"csv rows, delimiter={self.delimiter}{settings}{', no empty' * self.skip_empty}"

    def split(self, stream: Stream, offset: int, size: int, max_records: int) -> Split | None:
        rows = self.rows(stream, offset, size, max_records)
        return rows and Split(rows.texts, rows.bounds + offset)

    def unwrap(self, span: bytes, offset: int) -> bytes:
        rows = self._rows_in(span, offset, True, 1)
        if not rows.texts:
            raise Flaw("there is no row here")
        return rows.texts[0]

    def rows(self, stream: Stream, offset: int, size: int, max_rows: int) -> Rows | None:
        limit = limits.max_record_bytes
        if offset == 0 and self.compression_type is None:
            check_is_text(bytes(stream.peek(0, 16)))
        while True:
            data = stream.peek(offset, size)
            is_short = len(data) < size
            rows = self._rows_in(data, offset, is_short and not stream.damage, max_rows)
            if rows.texts:
                return rows
            if len(data) > limit:
                raise Flaw(
                    f"the row is longer than feedline.limits.max_record_bytes ({limit}); "
                    "it may open a quote that is never closed"
                )
            if is_short:
                check_end(stream, offset)
                return None
            size = min(4 * size, limit + 1)

    def _rows_in(self, data: bytes | memoryview, offset: int, is_last: bool, count: int) -> Rows:
        settings = self.delimiter, self.quotes, is_last, self.skip_empty
        if offset:
            return split_rows(data, *settings, count)
        mark = len(codecs.BOM_UTF8) if data[:3] == codecs.BOM_UTF8 else 0
        skipped = int(self.header)
        rows = split_rows(data[mark:], *settings, count + skipped)
        if skipped and rows.misquoted[:1] == [0]:
            raise Flaw("the header has a quote that is not closed at the end of a field")
        bounds = np.append(0, rows.bounds[1 + skipped :] + mark)
        misquoted = [row - skipped for row in rows.misquoted]
        return Rows(rows.texts[skipped:], bounds, rows.lines[skipped:], misquoted)


class LineNumbers:
    """The line on which each row of a file starts, found by reading it once more, as far as asked.

    Only errors need it, so reading and saved positions do not pay for it.
    """

    def __init__(self, format: CsvFormat, path: str) -> None:
        file = open_file(path)
        self._format = format
        self._stream = Stream(file, format.compression_of(file))
        self._lock = threading.Lock()
        self._rows = self._offset = self._lines = 0
        # From each of these rows on, lines are ahead of rows by the matching lead.
        self._starts = self._leads = np.zeros(1, np.int64)

    def of(self, row: int) -> int:
        """Rows count from 0 and lines from 1."""
        with self._lock:
            self._read_past(row)
            return row + 1 + int(self._leads[self._starts.searchsorted(row, side="right") - 1])

    def _read_past(self, row: int) -> None:
        if row < self._rows:
            return
        starts, leads = [self._starts], [self._leads]
        rows, offset, lines = self._rows, self._offset, self._lines
        while rows <= row:
            found = self._format.rows(self._stream, offset, MAX_BLOCK_BYTES, sys.maxsize)
            if found is None:
                raise Flaw("the file ends before this row")
            numbers = np.arange(rows, rows + len(found.texts))
            lead = lines + found.lines[:-1] - numbers
            changes = np.flatnonzero(np.diff(lead, prepend=-1))
            starts.append(numbers[changes])
            leads.append(lead[changes])
            rows += len(found.texts)
            offset += int(found.bounds[-1])
            lines += int(found.lines[-1])
        self._starts, self._leads = np.concatenate(starts), np.concatenate(leads)
        self._rows, self._offset, self._lines = rows, offset, lines
