"""Text files, plain or compressed, as blocks of whole rows in UTF-8."""

import codecs
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import NamedTuple

from feedline import limits
from feedline.cli.ending import CommandError
from feedline.io.files import open_file
from feedline.io.progress import progress
from feedline.io.records.compression import other_compression
from feedline.io.records.encodings import NOT_TEXT
from feedline.io.records.text_lines import TextLineFormat
from feedline.io.tabular.csv_rows import split_rows

BLOCK_BYTES = 1 << 20


class Block(NamedTuple):
    rows: list[bytes]
    lines: list[int]
    """The line on which each row starts, from 1."""
    misquoted: list[int]


def first_pass(paths: list[str]) -> AbstractContextManager[Callable[[int], None]]:
    """A progress bar over the bytes of text, whose total only plain files tell."""
    files = [open_file(path) for path in paths]
    is_packed = any(map(TextLineFormat().compression_of, files))
    return progress("Finding the types", None if is_packed else sum(file.size for file in files))


def pieces(path: str, encoding: str) -> Iterator[tuple[bytes, bool]]:
    """The text as UTF-8 with no byte order mark, each piece with whether it is the last."""
    file = open_file(path).kept_open()
    if packing := other_compression(file.read(0, 16)):
        fix = "unpack it, or save the workbook as CSV" if packing == "zip" else "unpack it first"
        raise CommandError(f"{path} is a {packing} file; {fix}")
    stream = TextLineFormat(encoding=encoding).stream_of(file)
    offset, line, is_last = 0, 1, False
    while not is_last:
        data = bytes(stream.peek(offset, BLOCK_BYTES))
        is_last = len(data) < BLOCK_BYTES
        line += data.count(b"\n")
        if is_last and stream.damage:
            if stream.damage.startswith(NOT_TEXT):
                raise _not_text(path, line, encoding)
            raise CommandError(f"{path}: {stream.damage}")
        if offset == 0 and b"\0" in data[:4]:  # No table starts so, in any encoding.
            raise _not_text(path, 1, encoding)
        yield data if offset else data.removeprefix(codecs.BOM_UTF8), is_last
        offset += len(data)


def _not_text(path: str, line: int, encoding: str) -> CommandError:
    return CommandError(
        f"{path}, line {line}: the text is not {encoding}; name its encoding, as in "
        "--encoding cp1252 or --encoding utf-16"
    )


def blocks(path: str, encoding: str, delimiter: str = ",", quotes: bool = False) -> Iterator[Block]:
    """With `quotes`, a row goes on over the line breaks in a quoted cell."""
    waiting, line, enough = bytearray(), 1, 0
    for piece, is_last in pieces(path, encoding):
        waiting += piece
        if len(waiting) < enough and not is_last:
            continue
        rows = split_rows(memoryview(waiting), ord(delimiter), quotes, is_last)
        waiting = waiting[rows.bounds[-1] :]
        # A long row is searched again only once it has doubled.
        enough = min(2 * len(waiting), limits.max_record_bytes)
        if rows.texts:
            yield Block(rows.texts, (rows.lines[:-1] + line).tolist(), rows.misquoted)
        line += int(rows.lines[-1])
        if len(waiting) > limits.max_record_bytes:
            raise CommandError(
                f"{path}, line {line}: the row is longer than feedline.limits.max_record_bytes"
            )
