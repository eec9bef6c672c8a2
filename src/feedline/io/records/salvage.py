"""Finds every intact record of a damaged TFRecord file."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from feedline._native import records as native
from feedline.io.files import PathArg, open_file
from feedline.io.records.base import FIRST_BLOCK_BYTES, MAX_BLOCK_BYTES, Flaw
from feedline.io.records.stream import Stream
from feedline.io.records.tfrecord import HEADER_BYTES, TFRecordFormat

# Looking inside bad records may check this many times the bytes passed, which keeps time linear.
_RECHECK_FACTOR = 4


@dataclass(frozen=True)
class Damage:
    """A stretch of a file that holds no intact record."""

    path: str
    record: int
    """The number of the record that should start here. Each earlier stretch counts as one."""
    offset: int
    size: int
    """Like `offset`, in bytes of the inflated stream."""
    cause: str

    def __str__(self) -> str:
        skipped = f" ({self.size} bytes skipped)" if self.size else ""
        return f"{self.path}: record {self.record} at offset {self.offset}: {self.cause}{skipped}"


def scan_damage(path: PathArg, compression_type: str | None = None) -> Iterator[bytes | Damage]:
    """Yields each intact record of a TFRecord file, and a `Damage` for each gap, in file order.

    Nothing can be recovered past the point where a compressed stream stops inflating.
    """
    format, file = TFRecordFormat(compression_type), open_file(path)
    stream = Stream(file, format.compression_of(file))
    search = _Search(stream)
    number = offset = 0
    size = FIRST_BLOCK_BYTES
    while True:
        try:
            split = format.split(stream, offset, size, sys.maxsize)
        except Flaw as flaw:
            found = search.after(offset, flaw.next_offset)
            end = max(stream.end, offset) if found is None else found
            yield Damage(file.path, number, offset, end - offset, flaw.cause)
            if found is None:
                if stream.damage not in (None, flaw.cause):
                    yield Damage(file.path, number + 1, end, 0, str(stream.damage))
                return
            number, offset, size = number + 1, found, FIRST_BLOCK_BYTES
            continue
        if split is None:
            return
        yield from split.records
        number, offset = number + len(split.records), int(split.offsets[-1])
        size = min(4 * size, MAX_BLOCK_BYTES)


class _Search:
    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._rechecked = 0

    def after(self, offset: int, end: int | None) -> int | None:
        """Where reading goes on after damage at `offset`, whose header claims to reach `end`."""
        if end is None:
            return self._next_header(offset + 1)
        # The record may have been cut short, with others written where its tail should be.
        span = self._stream.peek(offset, end - offset + HEADER_BYTES)
        record, following = span[: end - offset], span[end - offset :]
        claim_fits = not following or native.find_header(following) == 0
        start = offset + (_start_of_overrunning_frames(record) if claim_fits else 1)
        if start == end:
            return end
        self._rechecked += end - offset
        return self._next_header(start if self._rechecked <= _RECHECK_FACTOR * end else end)

    def _next_header(self, offset: int) -> int | None:
        size = 256
        while True:
            data = self._stream.peek(offset, size)
            found = native.find_header(data)
            if found is not None:
                return offset + found
            if len(data) < size:
                return None
            offset += size - HEADER_BYTES + 1
            size = min(4 * size, MAX_BLOCK_BYTES)


def _start_of_overrunning_frames(record: memoryview) -> int:
    """Where in a bad record a chain of frames starts that reaches its end; else that end.

    Frames that are only the record's data stop short of its checksum.
    """
    at = 1
    while (found := native.find_header(record[at:])) is not None:
        bounds = np.frombuffer(native.hop_frames(record[at + found :], at + found, 2**62), np.int64)
        if bounds[-1] >= len(record):
            return at + found
        at = int(bounds[-2]) + 1
    return len(record)
