"""Works out from the start of a CSV file how it was saved, or asks."""

import re
from collections import Counter
from typing import NamedTuple

from feedline.cli.convert.request import ReadOptions, Report
from feedline.cli.convert.text_files import pieces
from feedline.cli.ending import CommandError
from feedline.io.tabular.csv_format import split_rows
from feedline.io.tabular.csv_parser import quoted

_DELIMITERS = ",;\t|"
_SAMPLED_ROWS = 200
_SEPARATOR_LINE = re.compile(rb'"?sep=([^\r\n"])"?[,;\t]*\r?(\n|\r|$)', re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")


class Dialect(NamedTuple):
    delimiter: str
    names: list[str]
    unnamed: set[str]
    """The names that stand for an empty cell of the header."""
    first_line: int
    """Data starts on this line, or after it."""
    quotes_everything: bool
    """If so, `""` is how the file writes a missing value."""


class _Row(NamedTuple):
    line: int
    text: str
    cells: list[str]
    is_quoted: bool
    is_misquoted: bool

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


def cells_of(row: str, delimiter: str, quotes: bool) -> list[str]:
    """The cells of one row, with their quotes."""
    if not quotes or '"' not in row:
        return row.split(delimiter)
    mark = re.escape(delimiter)
    return re.findall(f'((?:"(?:[^"]|"")*+")?[^{mark}]*){mark}', row + delimiter)


def dialect_of(path: str, options: ReadOptions, report: Report) -> Dialect:
    head, is_whole = _head(path, options)
    first_line, delimiter = 1 + (options.skip_rows or 0), options.delimiter
    if stated := _SEPARATOR_LINE.match(head):
        first_line, delimiter = max(first_line, 2), delimiter or stated[1].decode()
    samples = {
        each: _sample(head, is_whole, each, options.quotes, first_line)
        for each in delimiter or _DELIMITERS
    }
    delimiter = delimiter or _best_delimiter(path, samples)
    rows = samples[delimiter]
    if not any(row.filled for row in rows):
        raise CommandError(f"{path} holds no rows")
    titles = 0 if options.skip_rows is not None else _title_rows(path, rows)
    first, *rest = [row for row in rows[titles:] if row.filled]
    if skipped := next((row for row in rows[:titles] if row.filled), None):
        report.note(f"{path}: skipped what is above line {first.line}, from {quoted(skipped.text)}")
    if options.header is None and (number := next(filter(_NUMBER.fullmatch, first.cells), None)):
        raise CommandError(
            f"{path}, line {first.line}: {quoted(number)} does not look like a column's name; "
            "pass --no-header if the file has no names, or --header if these are the names"
        )
    everything = all(row.is_quoted for row in rest or [first]) and len(first.cells) > 1
    if options.header is False:
        names = [f"column_{place}" for place in range(1, len(first.cells) + 1)]
        return Dialect(delimiter, names, set(), first.line, everything)
    if first.is_misquoted:
        raise misquoted(path, first.line, first.text)
    names = _distinct_names(path, first.cells, report)
    unnamed = {name for name, cell in zip(names, first.cells, strict=True) if not cell}
    return Dialect(delimiter, names, unnamed, first.line + 1, everything)


def misquoted(path: str, line: int, row: str) -> CommandError:
    return CommandError(
        f"{path}, line {line}: a cell starts with a quote but does not end with one, in "
        f"{quoted(row)}; if quotes are plain text in this file, pass --no-quotes"
    )


def _head(path: str, options: ReadOptions) -> tuple[bytes, bool]:
    head = bytearray()
    for piece, is_last in pieces(path, options.encoding):
        head += piece
        if is_last or b"\n" in piece[: len(piece) // 2] or b"\r" in piece[: len(piece) // 2]:
            break
    return bytes(head), is_last


def _sample(head: bytes, is_whole: bool, delimiter: str, quotes: bool, start: int) -> list[_Row]:
    found = split_rows(head, ord(delimiter), quotes, is_whole, max_rows=start + _SAMPLED_ROWS)
    rows = []
    for index, text in enumerate(row.decode() for row in found.texts):
        cells = cells_of(text, delimiter, quotes)
        marks = [quotes and len(cell) > 1 and cell[0] == cell[-1] == '"' for cell in cells]
        pairs = zip(cells, marks, strict=True)
        bare = [(cell[1:-1].replace('""', '"') if mark else cell).strip() for cell, mark in pairs]
        # A stray quote in a skipped line must not take the lines after it along.
        if found.lines[index + 1] >= start:
            line = int(found.lines[index]) + 1
            rows.append(_Row(line, text, bare, all(marks), index in found.misquoted))
    return rows


def _usual_width(rows: list[_Row]) -> tuple[int, int]:
    """The commonest number of cells, and how many rows have it."""
    widths = Counter(len(row.cells) for row in rows if row.filled and not row.is_misquoted)
    return max(widths.items(), key=lambda pair: pair[::-1], default=(1, 0))


def _best_delimiter(path: str, samples: dict[str, list[_Row]]) -> str:
    """The one that cuts the most rows into the same number of cells."""
    usual = {each: _usual_width(rows) for each, rows in samples.items()}
    scores = {each: count for each, (width, count) in usual.items() if width > 1}
    best = [each for each, count in scores.items() if count == max(scores.values())]
    named = "\t" if re.search(r"\.(tsv|tab)(\.gz)?$", path, re.IGNORECASE) else None
    if not best or named in best:
        return named or ","
    if len(best) > 1:
        raise CommandError(
            f"{path}: both {best[0]!r} and {best[1]!r} could be the delimiter; pass --delimiter"
        )
    return best[0]


def _title_rows(path: str, rows: list[_Row]) -> int:
    """How many rows stand above the table: those of one cell, or set off by a blank row."""
    width, _ = _usual_width(rows)
    if width == 1:
        return 0
    start = next(
        (n for n, row in enumerate(rows) if len(row.cells) == width and any(row.cells[1:])),
        0,
    )
    for index, row in enumerate(rows[:start]):
        is_set_off = not all(each.filled for each in rows[index:start])
        if row.filled > 1 and not is_set_off and not row.is_misquoted:
            raise CommandError(
                f"{path}, line {row.line}: {quoted(row.text)} has {len(row.cells)} cells, but most "
                f"rows have {width}; if the table starts on line {rows[start].line}, pass "
                f"--skip-rows {rows[start].line - 1}"
            )
        if row.is_misquoted:
            raise misquoted(path, row.line, row.text)
    above = next((row for row in rows[:start] if row.filled), None)
    if above and any(map(_NUMBER.fullmatch, rows[start].cells)):
        raise CommandError(
            f"{path}, line {above.line}: cannot tell whether {quoted(above.text)} is a title, as "
            f"line {rows[start].line} does not look like names; pass --skip-rows with the "
            "number of lines above the table, or --delimiter if it has one column"
        )
    return start


def _distinct_names(path: str, cells: list[str], report: Report) -> list[str]:
    names, taken, given = [], set(), set(cells)
    for place, cell in enumerate(cells, 1):
        name = cell
        if not cell or cell in taken:
            name = f"{cell or 'column'}_{place}"
            while name in given or name in taken:
                name += "_"
            if cell:
                report.note(f"{path}: column {place} repeats the name {cell!r}, so it is {name!r}")
        names.append(name)
        taken.add(name)
    return names
