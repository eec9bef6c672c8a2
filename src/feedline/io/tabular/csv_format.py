"""CSV files as files of records, one a row."""

import codecs
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from feedline import limits
from feedline.io.files import open_file
from feedline.io.records.base import MAX_BLOCK_BYTES, Flaw
from feedline.io.records.compression import checked_compression
from feedline.io.records.index import IndexKind
from feedline.io.records.stream import Stream
from feedline.io.records.streamed import Split, StreamedFormat, check_end
from feedline.io.records.text_lines import check_is_text
from feedline.io.tabular.column_names import matched
from feedline.io.tabular.csv_parser import CsvLayout, misfit_row
from feedline.io.tabular.csv_rows import TAB, Rows, cells_of, split_rows, swallows_rows, unquoted
from feedline.wording import listing

_HEADER_BYTES = 4096
_FEW_ROWS = 32


class Header(NamedTuple):
    path: str = ""
    text: bytes = b""
    names: tuple[str, ...] = ()
    end: int = 0
    """The offset of what follows it."""
    lines: int = 0


@dataclass(frozen=True)
class CsvFormat(StreamedFormat):
    """Rows without their line ends. The first lies at offset 0, together with any header.

    Rows of bare delimiters and repeats of the header are skipped. The rows of every file come with
    their cells in the order of the first header among `paths`.
    """

    delimiter: int = ord(",")
    quotes: bool = True
    header: bool = False
    skip_empty: bool = True
    compression_type: str | None = None
    layout: CsvLayout | None = None
    paths: tuple[str, ...] = field(default=(), repr=False)
    encoding: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "compression_type", checked_compression(self.compression_type))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name[0] != "_"}

    def describe(self) -> str:
        settings = ", quotes" * self.quotes + ", header" * self.header
        settings += self.encoding and f", {self.encoding}"
        return f"csv rows, delimiter={self.delimiter}{settings}{', no empty' * self.skip_empty}"

    def index_kind(self) -> IndexKind:
        # The width bears on where rows end.
        return IndexKind(f"{super().index_kind().name}, width={self._stated_width}")

    def split(self, stream: Stream, offset: int, size: int, max_records: int) -> Split | None:
        rows = self.rows(stream, offset, size, max_records)
        return rows and Split(self.arranged(stream.file.path, rows.texts), rows.bounds + offset)

    def unwrap(self, span: bytes, offset: int) -> bytes:
        """The row as its file has it, which is still to be `arranged`."""
        text = span if offset else span.removeprefix(codecs.BOM_UTF8)
        rows = split_rows(text, self.delimiter, self.quotes, True)
        if not rows.texts:
            raise Flaw("there is no row here")
        return rows.texts[-1].rstrip(b"\r\n")

    def rows(self, stream: Stream, offset: int, size: int, max_rows: int) -> Rows | None:
        header = self._header_in(stream, offset) if self.header or not offset else Header()
        start, lines = (offset, 0) if offset else (header.end, header.lines)
        while rows := self._whole_rows(stream, start, size, max_rows, header):
            kept = self._without_padding(rows, stream, start, header)
            if kept.texts and start == offset:
                return kept
            if kept.texts:
                bounds = np.append(0, kept.bounds[1:] + (start - offset))
                return kept._replace(bounds=bounds, lines=kept.lines + lines)
            start, lines = start + int(rows.bounds[-1]), lines + int(rows.lines[-1])
        return None

    def arranged(self, path: str, rows: list[bytes]) -> list[bytes]:
        """Rows of this file, with their cells where the first file has them."""
        if (order := self.order_of(path)) is None:
            return rows
        mark, width, results = bytes([self.delimiter]), len(self.header_of(path).names), []
        for row in rows:
            cells = cells_of(row, self.delimiter, self.quotes)
            if len(cells) == width:
                cells.append(b"")  # For a column that this file lacks, and nobody reads.
                results.append(mark.join([cells[place] for place in order]))
            else:
                results.append(misfit_row(row, len(cells), width))
        return results

    def order_of(self, path: str) -> list[int] | None:
        """Where a file has each field of the first, or None if its rows can stay as they are."""
        if not self.header or len(self.paths) < 2:
            return None
        header = self.header_of(path)
        if header.names not in self._orders:
            self._orders[header.names] = self._order(header)
        return self._orders[header.names]

    def header_of(self, path: str) -> Header:
        """The header that the file had when it was last read."""
        if path in self._headers:
            return self._headers[path][1]
        file = open_file(path)
        return self._header_in(self.stream_of(file, _HEADER_BYTES), 0)

    @cached_property
    def _headers(self) -> dict[str, tuple[str, Header]]:
        return {}

    @cached_property
    def _orders(self) -> dict[tuple[str, ...], list[int] | None]:
        return {}

    @property
    def _stated_width(self) -> int | None:
        return None if self.layout is None or self.layout.ignores_rest else self.layout.width

    def _order(self, header: Header) -> list[int] | None:
        first = self._first_header()
        if self.layout is None or header.names == first.names:
            return None
        if len(first.names) == len(header.names) == 1 < self.layout.width:
            return None  # These are titles, which name no column.
        places = matched(first.names, header.names)
        needed = [column.field for column in self.layout.columns if column.field < len(places)]
        if lacking := [first.names[number] for number in needed if places[number] is None]:
            raise ValueError(
                f"{header.path} lacks the columns {listing(lacking)} of {first.path}: its header "
                f"has {listing(list(header.names), 12)}. To go by position, give each file a "
                "CsvDataset of its own, and concatenate them"
            )
        if len(places) == len(header.names) and all(places[n] == n for n in needed):
            return None
        return [len(header.names) if place is None else place for place in places]

    def _first_header(self) -> Header:
        for path in self.paths:
            with suppress(Flaw, FileNotFoundError):  # Reading that file reports it.
                if any((header := self.header_of(path)).names):
                    return header
        return Header()

    def _header_in(self, stream: Stream, offset: int) -> Header:
        file = stream.file
        version, header = self._headers.get(file.path, (None, Header()))
        if offset and version == file.version:
            return header
        if offset:
            stream = Stream(file, stream.compression, _HEADER_BYTES, self.encoding)
        head = bytes(stream.peek(0, 16))
        if self.compression_type is None:
            check_is_text(head)
        end, lines = len(codecs.BOM_UTF8) * head.startswith(codecs.BOM_UTF8), 0
        header = Header(file.path, end=end)
        while self.header and (rows := self._whole_rows(stream, end, _HEADER_BYTES, 1, header)):
            if rows.misquoted:
                raise Flaw("the header has a quote that is not closed at the end of a field")
            (text,), end, lines = rows.texts, end + int(rows.bounds[1]), lines + int(rows.lines[1])
            if not self._is_padding(text, header):
                cells = cells_of(text, self.delimiter, self.quotes)
                names = [unquoted(cell.strip()).decode(errors="replace") for cell in cells]
                header = Header(file.path, text, tuple(names), end, lines)
                break
        if self.header:
            self._headers[file.path] = file.version, header
        return header

    def _whole_rows(
        self, stream: Stream, offset: int, size: int, max_rows: int, header: Header
    ) -> Rows | None:
        limit, skip_empty = limits.max_record_bytes, self.skip_empty or len(header.names) > 1
        while True:
            data = stream.peek(offset, size)
            is_short = len(data) < size
            is_last = is_short and not stream.damage
            rows = split_rows(data, self.delimiter, self.quotes, is_last, skip_empty, max_rows)
            if rows.texts:
                return self._up_to_stray_quote(rows, data, header)
            if len(data) > limit:
                raise Flaw(
                    f"the row is longer than feedline.limits.max_record_bytes ({limit}); "
                    "it may open a quote that is never closed"
                )
            if is_short:
                check_end(stream, offset)
                return None
            size = min(4 * size, limit + 1)

    def _up_to_stray_quote(self, rows: Rows, data: memoryview, header: Header) -> Rows:
        """Ends a row that swallows others with its first line, so that it alone fails to parse."""
        suspects = rows.misquoted
        if self.delimiter == TAB and self.quotes and rows.lines[-1] > len(rows.texts):
            suspects = np.flatnonzero(np.diff(rows.lines) > 1).tolist()
        width = len(header.names) or self._stated_width
        for row in suspects:
            if swallows_rows(rows.texts[row], self.delimiter, width, row in rows.misquoted):
                start = rows.bounds[row]
                line = split_rows(data[start:], self.delimiter, False, True, True, 1)
                return Rows(
                    rows.texts[:row] + line.texts,
                    np.append(rows.bounds[: row + 1], start + line.bounds[1]),
                    np.append(rows.lines[: row + 1], rows.lines[row] + 1),
                    [*(each for each in rows.misquoted if each < row), row],
                )
        return rows

    def _is_padding(self, row: bytes, header: Header) -> bool:
        if row == header.text:
            return len(header.names) > 1
        return bool(row) and row.count(self.delimiter) == len(row)

    def _without_padding(self, rows: Rows, stream: Stream, offset: int, header: Header) -> Rows:
        texts = rows.texts
        suspects: Any = range(len(texts))
        if len(texts) > _FEW_ROWS:  # A row's first byte clears most of them.
            is_suspect = np.zeros(256, bool)
            is_suspect[[self.delimiter, *b"\r\n", *header.text[:1]]] = True
            data = np.frombuffer(stream.peek(offset, int(rows.bounds[-1])), np.uint8)
            suspects = np.flatnonzero(is_suspect[data[rows.bounds[:-1]]]).tolist()
        padding = [row for row in suspects if self._is_padding(texts[row], header)]
        if not padding:
            return rows
        kept = np.delete(np.arange(len(texts)), padding)
        texts = [texts[row] for row in kept.tolist()]
        end = rows.lines[kept[-1]] + (len(texts[-1].splitlines()) or 1) if texts else 0
        return Rows(
            texts, np.append(0, rows.bounds[kept + 1]), np.append(rows.lines[kept], end), []
        )


class LineNumbers:
    """The line on which each row of a file starts, found by reading it once more, as far as asked.

    Only errors need it, so reading and saved positions do not pay for it.
    """

    def __init__(self, format: CsvFormat, path: str) -> None:
        file = open_file(path)
        self._format = format
        self._stream = format.stream_of(file)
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
