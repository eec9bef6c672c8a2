"""Finds every intact record of a damaged TFRecord file."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass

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
        if end is not None:
            # If the claim holds, what looks like records inside is only this record's data.
            span = self._stream.peek(offset, end - offset + HEADER_BYTES)[end - offset :]
            if not span or native.stated_length(span) is not None:
                return end
            # If not, the record may have been cut short and others written after it.
            self._rechecked += end - offset
            if self._rechecked > _RECHECK_FACTOR * end:
                return self._next_header(end)
        return self._next_header(offset + 1)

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
