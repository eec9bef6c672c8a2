"""Works out from the start of a CSV file how it was saved, or asks."""

import re
from collections import Counter
from typing import NamedTuple

from feedline.cli.convert.csv_columns import MISSING_WORDS
from feedline.cli.convert.request import ReadOptions, Report
from feedline.cli.convert.text_files import pieces
from feedline.cli.ending import CommandError
from feedline.io.records.compression import SUFFIX
from feedline.io.tabular.csv_rows import cells_of, is_quoted, split_rows, unquoted
from feedline.wording import quoted

_DELIMITERS = ",;\t|"
_SAMPLED_ROWS = 200
_SEPARATOR_LINE = re.compile(rb'"?sep=([^\r\n"])"?[,;\t]*\r?(\n|\r|$)', re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum(me)?:?|gesamt:?", re.IGNORECASE)


class Dialect(NamedTuple):
    delimiter: str
    names: list[str]
    unnamed: set[str]
    """The names that stand for an empty cell of the header."""
    first_line: int
    """Data starts on this line, or after it."""
    quotes_everything: bool
    """If so, `""` is how the file writes a missing value."""
    is_spaced: bool
    """Whether a space follows each delimiter."""
    header: bytes | None = None
    """The row of names, if it has several. It comes again where files were joined."""


class _Row(NamedTuple):
    line: int
    text: str
    cells: list[str]
    is_quoted: bool
    is_misquoted: bool

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


def unspaced(text: bytes, delimiter: str, quotes: bool) -> bytes:
    """Rows without the space that follows each delimiter."""
    mark = delimiter.encode()
    if not quotes or b'"' not in text:
        return text.replace(mark + b" ", mark)
    # Cut as if no delimiter had a space after it, which shows where the quoted cells lie.
    first, *parts = text.split(mark + b" ")
    tight, kept = mark.join([first, *parts]), bytearray(first)
    rows = split_rows(tight, ord(mark), True, True)
    ends = set()
    for row, start in zip(rows.texts, rows.bounds.tolist(), strict=False):
        for cell in cells_of(row, ord(mark), True):
            ends.add(start + len(cell))
            start += len(cell) + 1
    at = len(first)
    for part in parts:
        kept += mark + b" " * (at not in ends) + part
        at += 1 + len(part)
    return bytes(kept)


def dialect_of(path: str, options: ReadOptions, report: Report) -> Dialect:
    head, is_whole = _head(path, options)
    first_line, delimiter = 1 + (options.skip_rows or 0), options.delimiter
    if stated := _SEPARATOR_LINE.match(head):
        first_line, delimiter = max(first_line, 2), delimiter or stated[1].decode()
    samples = {
        each: _sample(head, is_whole, each, options, first_line)
        for each in delimiter or _DELIMITERS
    }
    delimiter = delimiter or _best_delimiter(path, samples)
    rows = samples[delimiter]
    if is_spaced := not options.delimiter and _is_spaced(rows, delimiter, options.quotes):
        report.note(
            f"dropped the space after each {delimiter!r}; --delimiter {delimiter!r} keeps it"
        )
        head = unspaced(head, delimiter, options.quotes)
        rows = _sample(head, is_whole, delimiter, options, first_line)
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
        return Dialect(delimiter, names, set(), first.line, everything, is_spaced)
    if first.is_misquoted:
        raise misquoted(path, first.line, first.text)
    if options.header is None:
        _refuse_second_header(path, rest, options)
    names = _distinct_names(path, first.cells, report)
    unnamed = {name for name, cell in zip(names, first.cells, strict=True) if not cell}
    header = first.text.encode() if first.filled > 1 else None
    return Dialect(delimiter, names, unnamed, first.line + 1, everything, is_spaced, header)


def refuse_totals(path: str, line: int, last_row: dict[str, str], options: ReadOptions) -> None:
    """Spreadsheets often end with sums, which would pass for one more example."""
    (name, word), *others = [each for each in last_row.items() if each[1]] or [("", "")]
    has_sums = any(_NUMBER.fullmatch(cell.strip()) for _, cell in others)
    if _TOTAL.fullmatch(word.strip()) and has_sums and name not in options.text:
        raise CommandError(
            f"{path}, line {line}: the last row starts with {quoted(word)}; pass --skip-line "
            f"{line} if it holds totals, or --text {name!r} if it is data"
        )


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


def _sample(
    head: bytes, is_whole: bool, delimiter: str, options: ReadOptions, start: int
) -> list[_Row]:
    quotes = options.quotes
    found = split_rows(head, ord(delimiter), quotes, is_whole, max_rows=start + _SAMPLED_ROWS)
    rows = []
    for index, row in enumerate(found.texts):
        cells = cells_of(row, ord(delimiter), quotes)
        bare = [(unquoted(cell) if quotes else cell).decode().strip() for cell in cells]
        is_all_quoted = quotes and all(map(is_quoted, cells))
        # A stray quote in a skipped line must not take the lines after it along.
        line = int(found.lines[index]) + 1
        if found.lines[index + 1] >= start and line not in options.skip_lines:
            rows.append(_Row(line, row.decode(), bare, is_all_quoted, index in found.misquoted))
    return rows


def _is_spaced(rows: list[_Row], delimiter: str, quotes: bool) -> bool:
    """Whether every cell but a row's first starts with a space, in the header too."""
    later = [cells_of(row.text.encode(), ord(delimiter), quotes)[1:] for row in rows]
    shown = list(filter(None, ({cell[:1] for cell in cells} - {b"", b'"'} for cells in later)))
    return len(shown) > 1 and all(each == {b" "} for each in shown)


def _refuse_second_header(path: str, rows: list[_Row], options: ReadOptions) -> None:
    """A first row with words over several columns of numbers holds units, or the true names."""
    if len(rows) < 2 or any(map(_NUMBER.fullmatch, rows[0].cells)):
        return
    gaps = {word.lower() for word in ["", "nan", "inf", "-inf", *MISSING_WORDS, *options.missing]}
    columns = zip(*(row.cells for row in rows), strict=False)
    words = 0
    for top, *below in columns:
        values = [cell for cell in below if cell.lower() not in gaps]
        words += top.lower() not in gaps and bool(values) and all(map(_NUMBER.fullmatch, values))
    if words > 1:
        line = rows[0].line
        raise CommandError(
            f"{path}, line {line}: {quoted(rows[0].text)} has words where the rows below have "
            f"numbers; pass --skip-rows {line - 1} if these are the names, --skip-line {line} if "
            "they are units, or --header if they are data"
        )


def _usual_width(rows: list[_Row]) -> tuple[int, int]:
    """The commonest number of cells, and how many rows have it."""
    widths = Counter(len(row.cells) for row in rows if row.filled and not row.is_misquoted)
    return max(widths.items(), key=lambda pair: pair[::-1], default=(1, 0))


def _best_delimiter(path: str, samples: dict[str, list[_Row]]) -> str:
    """The one that cuts the most rows into the same number of cells."""
    usual = {each: _usual_width(rows) for each, rows in samples.items()}
    scores = {each: count for each, (width, count) in usual.items() if width > 1}
    best = [each for each, count in scores.items() if count == max(scores.values())]
    named = "\t" if re.search(rf"\.(tsv|tab){SUFFIX}$", path, re.IGNORECASE) else None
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
