"""`feedline head`."""

import re
import sys
from collections.abc import Iterator
from itertools import repeat
from typing import Annotated, Any

import typer

from feedline.cli.ending import CommandError
from feedline.cli.output import note, print_json
from feedline.cli.sources import PathsArgument, RecordFile, SplitOption, resolve
from feedline.cli.values import as_row, as_text, describe_bytes
from feedline.errors import ParseError
from feedline.io.examples.contents import decode_sequence_example, record_type
from feedline.io.progress import progress
from feedline.io.records import RecordTable
from feedline.io.records.element_format import ElementFormat
from feedline.values.arrays import Array
from feedline.wording import counted, shortened

_POSITIONS = re.compile(r"(-?\d{1,18})?(:(-?\d{1,18})?)?")
_FEW_RECORDS = 1000  # Reading past so few is quicker than indexing their file.
_SHORT_LIST = 16
_SHORT_TEXT = 200


def head(
    paths: PathsArgument,
    count: Annotated[
        int | None,
        typer.Option("--count", "-n", min=0, metavar="N", help="Print N records. By default 10."),
    ] = None,
    at: Annotated[
        str | None,
        typer.Option(
            "--at",
            metavar="POSITION",
            help="A position or a range, as in Python and from 0: 7, -1, 100:110, 5000:",
        ),
    ] = None,
    keys: Annotated[
        list[str] | None, typer.Option("--key", "-k", help="Only this feature. Repeat for more.")
    ] = None,
    split: SplitOption = None,
    raw: Annotated[bool, typer.Option("--raw", help="Print the bytes without parsing.")] = False,
    short: Annotated[
        bool | None,
        typer.Option(
            "--short/--full",
            show_default=False,
            help="Abbreviate long values. By default only on a terminal.",
        ),
    ] = None,
    _: Annotated[bool, typer.Option("--json", help="The output is JSON in any case.")] = False,
) -> None:
    """Print records as JSON lines."""
    files = resolve(paths, split).files
    start, stop = _span(files, at, count)
    shaper = _Shaper(keys, sys.stdout.isatty() if short is None else short)
    printed = 0
    for file, record in _records(files, start, stop):
        print_json(shaper.whole(record) if raw else shaper.parsed(file, record), indent=None)
        printed += 1
    if not printed and at is not None and ":" not in at and stop > start:
        raise CommandError(f"there is no record {at}: there are {counted(_total(files), 'record')}")
    if printed and not raw and shaper.unseen:
        raise CommandError(f"none of these records has the feature {min(shaper.unseen)!r}")
    if shaper.has_abbreviated:
        note("Long values are abbreviated; --full prints them whole.")


def _span(files: list[RecordFile], at: str | None, count: int | None) -> tuple[int, int]:
    if at is None:
        return 0, 10 if count is None else count
    found = _POSITIONS.fullmatch(at)
    if not at or not found:
        raise CommandError(f"--at takes a position or a range such as 100:110, not {at!r}")
    is_range = found[2] is not None
    start, stop = int(found[1] or 0), int(found[3] or sys.maxsize)
    if start < 0 or stop < 0:
        total = _total(files)
        if not is_range and start < -total:
            raise CommandError(f"there is no record {at}: there are {counted(total, 'record')}")
        start, stop, _ = slice(start, stop).indices(total)
    if count is None and not is_range:
        count = 1
    return start, stop if count is None else min(stop, start + count)


def _length(file: RecordFile) -> int:
    return file.format.count(file.path) if file.length is None else file.length


def _total(files: list[RecordFile]) -> int:
    return sum(map(_length, files))


def _records(files: list[RecordFile], start: int, stop: int) -> Iterator[tuple[RecordFile, bytes]]:
    """Positions run on from file to file. Nothing past `stop` is read."""
    position = 0
    for file in files:
        if max(start, position) >= stop:
            return
        skip = start - position
        seeks = skip > _FEW_RECORDS and not file.compression
        if skip > 0 and (seeks or file.length is not None) and (length := _length(file)) <= skip:
            position += length
            continue
        number = offset = 0
        if seeks:
            _, number, offset = RecordTable(file.format, [file.path]).locate(skip)
        reader, position = file.format.open(file.path, number, offset), position + number
        wanted: list[bytes] = []
        with progress("Skipping", start - position, "records") as advance:
            while position < start and (block := reader.read_block()):
                wanted = block.records[start - position : stop - position]
                position += len(block.records)
                advance(len(block.records))
        yield from zip(repeat(file), wanted)
        while position < stop and (block := reader.read_block()):
            yield from zip(repeat(file), block.records[: stop - position])
            position += len(block.records)


class _Shaper:
    """Turns a record into what is printed for it."""

    def __init__(self, keys: list[str] | None, is_short: bool) -> None:
        self._keys = keys
        self._is_short = is_short
        self.unseen = set(keys or ())
        self.has_abbreviated = False

    def whole(self, record: bytes) -> dict[str, Any]:
        return {"record": self._string(record)}

    def parsed(self, file: RecordFile, record: bytes) -> dict[str, Any]:
        if isinstance(file.format, ElementFormat):
            try:
                row = as_row(file.format.element(record))
            except ParseError as error:
                raise CommandError(f"{file.path}: {error}") from None
            return {key: self._nested(row[key]) for key in self._chosen(row)}
        if record_type(record) == "other":
            return self.whole(record)
        features, lists = decode_sequence_example(record)
        context = {key: self._values(features[key]) for key in self._chosen(features)}
        if not lists:
            return context
        steps = {
            key: self._list([self._values(step) for step in lists[key]])
            for key in self._chosen(lists)
        }
        return {"context": context, "feature_lists": steps}

    def _chosen(self, features: dict[str, Any]) -> list[str]:
        self.unseen -= features.keys()
        return [key for key in self._keys or sorted(features) if key in features]

    def _nested(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._nested(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(self._nested, self._list(value)))
        if isinstance(value, str):  # As bytes, it is not taken for a URL whose query must go.
            value = value.encode(errors="replace")
        return self._string(value) if isinstance(value, bytes) else value

    def _values(self, values: Array | None) -> Any:
        if values is None or not self._is_short:
            return values
        return self._list(list(map(self._string, values)) if values.dtype == object else values)

    def _list(self, values: Any) -> Any:
        if not self._is_short or len(values) <= _SHORT_LIST:
            return values
        self.has_abbreviated = True
        return [*values[: _SHORT_LIST // 2], f"<{len(values) - _SHORT_LIST // 2:,} more>"]

    def _string(self, value: bytes) -> bytes | str:
        if not self._is_short or len(value) <= _SHORT_TEXT:
            return value
        self.has_abbreviated = True
        text = as_text(value)
        return describe_bytes(value) if text is None else shortened(text, _SHORT_TEXT)
