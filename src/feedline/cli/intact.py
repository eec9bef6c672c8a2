"""Tells on all cores which TFRecord files have no damage, without making objects of records."""

import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from feedline._native import records as native
from feedline.cli.ending import CommandError
from feedline.cli.pictures import cut_pictures
from feedline.cli.sources import RecordFile
from feedline.io.files import is_url, open_file
from feedline.io.files.threads import concurrently
from feedline.io.records.base import MAX_BLOCK_BYTES, Flaw
from feedline.io.records.stream import Stream
from feedline.io.records.tfrecord import HEADER_BYTES, TFRecordFormat
from feedline.machine.cores import cores

STRETCH_BYTES = 32 << 20
_SEARCHED_BYTES = 128 << 10


class _Stretch(NamedTuple):
    """The records that start from `start` and before `stop`."""

    file: RecordFile
    start: int
    stop: int


class _Run(NamedTuple):
    """Intact records that follow each other."""

    start: int
    end: int
    records: int


def intact_counts(files: list[RecordFile], advance: Callable[[int], None]) -> dict[RecordFile, int]:
    """The number of records in each local TFRecord file that is surely intact.

    A stretch begins at the first header in it, which may be a record's data. So a file counts only
    if each stretch begins where the one before it ended.
    """
    stretches = [stretch for file in dict.fromkeys(files) for stretch in _stretches(file)]
    runs = concurrently(partial(_run, advance), stretches, cores())
    whole = {stretch.file: _Run(0, 0, 0) for stretch in stretches}
    for (file, _, _), run in zip(stretches, runs, strict=True):
        before = whole.pop(file, None)
        if before and run and (not run.records or run.start == before.end):
            whole[file] = _Run(0, run.end or before.end, before.records + run.records)
    return {
        file: run.records
        for file, run in whole.items()
        if file.compression or run.end == open_file(file.path).size
    }


def _stretches(file: RecordFile) -> list[_Stretch]:
    try:
        # A damaged file is read again, which costs too much over a network.
        if is_url(file.path) or not isinstance(file.format, TFRecordFormat):
            return []
        if file.compression:
            return [_Stretch(file, 0, sys.maxsize)]
        starts = range(0, open_file(file.path).size, STRETCH_BYTES)
    except (OSError, CommandError):  # The closer look reports it, in its turn.
        return []
    return [_Stretch(file, start, start + STRETCH_BYTES) for start in starts]


def _run(advance: Callable[[int], None], stretch: _Stretch) -> _Run | None:
    """None if anything is wrong."""
    format, records = TFRecordFormat(), 0
    try:
        stream = Stream(open_file(stretch.file.path).kept_open(), stretch.file.compression)
        start = offset = stretch.start and _first_header(stream, stretch)
        while offset < stretch.stop:
            split = format.split_packed(stream, offset, MAX_BLOCK_BYTES)
            if not (split := split or format.split(stream, offset, MAX_BLOCK_BYTES, sys.maxsize)):
                break
            count = min(int(split.offsets.searchsorted(stretch.stop)), len(split.records))
            if cut_pictures(split.records):
                return None
            advance(int(split.offsets[count]) - offset)
            offset, records = int(split.offsets[count]), records + count
    except (Flaw, OSError):
        return None
    return _Run(start, offset, records) if records else _Run(0, 0, 0)


def _first_header(stream: Stream, stretch: _Stretch) -> int:
    """Its offset, or the end of a stretch that lies within one record."""
    for offset in range(stretch.start, min(stretch.stop, stream.end), _SEARCHED_BYTES):
        found = native.find_header(stream.file.read(offset, _SEARCHED_BYTES + HEADER_BYTES))
        if found is not None:
            return offset + found
    return stretch.stop
