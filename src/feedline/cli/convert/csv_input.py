"""CSV files as a table: one pass finds the types, and the next converts."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import compress, repeat
from typing import Any, NamedTuple, TypeVar

import numpy as np

from feedline._native import csv as native
from feedline.cli.convert.csv_columns import ColumnSurvey, column_types
from feedline.cli.convert.csv_dialect import (
    Dialect,
    dialect_of,
    misquoted,
    refuse_totals,
    unspaced,
)
from feedline.cli.convert.request import ReadOptions, Report
from feedline.cli.convert.table import Tables, batch_of
from feedline.cli.convert.text_files import Block, blocks, first_pass
from feedline.cli.ending import CommandError
from feedline.io.files.threads import map_ahead
from feedline.io.tabular.arrow import pa, pc
from feedline.io.tabular.csv_rows import cells_of, split_rows, swallows_rows
from feedline.wording import counted, listing, quoted

T = TypeVar("T")


class _Cells(NamedTuple):
    columns: dict[str, Any]
    lines: list[int]
    blank_rows: int
    headers: int
    size: int


def read_csv(paths: list[str], options: ReadOptions, report: Report) -> Tables:
    dialects = {path: dialect_of(path, options, report) for path in paths}
    names = dialects[paths[0]].names
    for path, dialect in dialects.items():
        if differing := sorted(set(names).symmetric_difference(dialect.names)):
            raise CommandError(f"{path} and {paths[0]} differ in columns {listing(differing)}")
    for name in {*options.text, *options.number}.difference(names):
        raise CommandError(f"{paths[0]} has no column {name!r}, only {listing(names, 30)}")

    surveys, rows = [ColumnSurvey(name, options) for name in names], dict[str, int]()

    def with_shapes(cells: _Cells) -> tuple[_Cells, list[tuple[ColumnSurvey, Any]]]:
        present = [survey for survey in surveys if survey.name in cells.columns]
        return cells, [(each, each.shapes_of(cells.columns[each.name])) for each in present]

    others = [path for path in options.like if path not in dialects]
    with first_pass([*dialects, *others]) as advance:
        for path in [*dialects, *others]:
            is_own = path in dialects
            own_options = options if is_own else replace(options, skip_lines=frozenset())
            notes = report if is_own else Report()
            dialect = dialects[path] if is_own else dialect_of(path, own_options, notes)
            blank_rows, last, rows[path] = 0, None, 0
            for cells, found in _each_block(with_shapes, path, dialect, own_options):
                shown = path if len(dialects) + len(others) > 1 else None
                place = partial(_place, shown, cells.lines, sum(rows.values()))
                for survey, shapes in found:
                    survey.add(cells.columns[survey.name], shapes, place)
                rows[path] += len(cells.lines)
                blank_rows += cells.blank_rows
                if cells.headers:
                    notes.note(f"{path}: skipped the rows that repeat the header")
                last = cells if cells.lines else last
                advance(cells.size)
            if last:
                row = {name: column[-1].as_py() for name, column in last.columns.items()}
                refuse_totals(path, last.lines[-1], row, own_options)
            if blank_rows:
                notes.note(f"{path}: skipped {counted(blank_rows, 'blank row')}")

    unnamed = dialects[paths[0]].unnamed
    surveys = [each for each in surveys if not (each.is_empty and each.name in unnamed)]
    if made_up := [each.name for each in surveys if each.name in unnamed]:
        report.note(f"columns with no name are called {listing(made_up)}")
    types = column_types(surveys, {each.delimiter for each in dialects.values()}, options, report)
    columns = {survey.name: kind for survey, kind in zip(surveys, types, strict=True)}
    schema = pa.schema([(name, kind.type) for name, kind in columns.items()])

    def converted(cells: _Cells) -> Any:
        if not cells.lines:
            return None
        return batch_of([kind.convert(cells.columns[n]) for n, kind in columns.items()], schema)

    def batches(path: str) -> Iterator[Any]:
        return filter(None, _each_block(converted, path, dialects[path], options))

    return Tables(schema, rows, batches)


def _place(path: str | None, lines: list[int], first: int, index: int) -> tuple[int, str]:
    return first + index, f"line {lines[index]}" + (f" of {path}" if path else "")


def _each_block(
    use: Callable[[_Cells], T], path: str, dialect: Dialect, options: ReadOptions
) -> Iterator[T]:
    """`use` runs on several threads at once."""
    found = blocks(path, options.encoding, dialect.delimiter, options.quotes)
    return map_ahead(lambda block: use(_cells(path, block, dialect, options)), found)


def _cells(path: str, block: Block, dialect: Dialect, options: ReadOptions) -> _Cells:
    """Every cell as text."""
    rows, lines = block.rows, block.lines
    for index in block.misquoted:
        if lines[index] >= dialect.first_line:
            raise misquoted(path, lines[index], rows[index].decode())

    def keep(verdicts: list[Any]) -> int:
        nonlocal rows, lines
        count = len(rows)
        rows, lines = list(compress(rows, verdicts)), list(compress(lines, verdicts))
        return count - len(rows)

    if lines[0] < dialect.first_line or options.skip_lines:
        keep([line >= dialect.first_line and line not in options.skip_lines for line in lines])
    blank = b" \t" + dialect.delimiter.encode()
    filled = list(map(bytes.lstrip, rows, repeat(blank)))
    blank_rows = 0 if all(filled) else keep(filled)
    if dialect.is_spaced:
        rows = _unspaced_rows(path, rows, lines, dialect, options)
    headers = keep([row != dialect.header for row in rows]) if dialect.header in rows else 0
    text = b"".join(rows)
    if not options.trusts_quotes and (b"\n" in text or b"\r" in text):
        _refuse_swallowed_rows(path, rows, lines, dialect)
    columns = _parsed(path, rows, lines, dialect, options) if rows else {}
    return _Cells(columns, lines, blank_rows, headers, len(text) + len(rows))


def _refuse_swallowed_rows(
    path: str, rows: list[bytes], lines: list[int], dialect: Dialect
) -> None:
    for row, line in zip(rows, lines, strict=True):
        if swallows_rows(row, ord(dialect.delimiter), len(dialect.names), is_misquoted=False):
            raise CommandError(
                f"{path}, line {line}: a quote opens a cell of {len(row.splitlines())} lines, each "
                "of which looks like a whole row; pass --no-quotes if quotes are plain text in "
                "this file, or --quotes if it is one cell"
            )


def _unspaced_rows(
    path: str, rows: list[bytes], lines: list[int], dialect: Dialect, options: ReadOptions
) -> list[bytes]:
    """A quote that followed a space now opens its cell, so it has to be checked."""
    rows = [unspaced(row, dialect.delimiter, options.quotes) for row in rows]
    for row, line in zip(rows, lines, strict=True):
        if b'"' in row and split_rows(row, ord(dialect.delimiter), options.quotes, True).misquoted:
            raise misquoted(path, line, row.decode())
    return rows


def _parsed(
    path: str, rows: list[bytes], lines: list[int], dialect: Dialect, options: ReadOptions
) -> dict[str, Any]:
    delimiter, width = ord(dialect.delimiter), len(dialect.names)
    found = native.split_columns(tuple(rows), delimiter, options.quotes, width)
    if isinstance(found, int):
        row, line = rows[found], lines[found]
        count = len(cells_of(row, delimiter, options.quotes))
        raise CommandError(
            f"{path}, line {line}: {quoted(row.decode())} has {counted(count, 'cell')}, but "
            f"the table has {counted(width, 'column')}; mend the line, or pass "
            f"--skip-line {line}, or --delimiter if it is not {dialect.delimiter!r}"
        )
    arrays = [_text_array(*column, dialect.quotes_everything) for column in found]
    columns = dict(zip(dialect.names, arrays, strict=True))
    if not options.missing:
        return columns
    gaps = pa.array([word.strip() for word in options.missing])
    return {
        name: pc.if_else(pc.is_in(pc.utf8_trim_whitespace(cells), gaps), None, cells)
        for name, cells in columns.items()
    }


def _text_array(bounds: bytes, text: bytes, quoted: bytes, quotes_everything: bool) -> Any:
    """An empty cell is null, unless its quotes say that it is an empty text."""
    is_valid = np.diff(np.frombuffer(bounds, np.int64)) > 0
    if not quotes_everything:
        is_valid |= np.frombuffer(quoted, bool)
    buffers = map(pa.py_buffer, [np.packbits(is_valid, bitorder="little"), bounds, text])
    return pa.Array.from_buffers(pa.large_string(), len(quoted), list(buffers)).cast(pa.string())
