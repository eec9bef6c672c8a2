"""TFRecord files: `u64 length | u32 checksum | data | u32 checksum`, over and over."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from feedline import limits
from feedline._native import records as native
from feedline.io.files import ByteFile
from feedline.io.files.local import LocalFile
from feedline.io.files.stand_ins import STAND_IN
from feedline.io.records.base import MAX_BLOCK_BYTES, Flaw
from feedline.io.records.compression import (
    checked_compression,
    compression_by_header,
    other_compression,
)
from feedline.io.records.index import Index
from feedline.io.records.stream import Stream
from feedline.io.records.streamed import Split, StreamedFormat, check_end, split_of

HEADER_BYTES = 12
FRAME_BYTES = 16
LFS_POINTER = b"version https://git-lfs"

_BAD_DATA = "the data checksum is wrong"
_LARGE_RECORD_BYTES = 64 << 10
_OTHER_FILES = {
    LFS_POINTER: "a Git LFS pointer; fetch the data with `git lfs pull`",
    STAND_IN[:32]: "a stand-in: the writer of these files was stopped, or is still at work",
    b"PAR1": "a Parquet file",
    b"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f": "an ArrayRecord or Riegeli file",
}


@dataclass(frozen=True)
class TFRecordFormat(StreamedFormat):
    """TFRecord. A `compression_type` of "" means plain, and None tells by content."""

    compression_type: str | None = None
    checks_spans = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "compression_type", checked_compression(self.compression_type))

    def describe(self) -> str:
        return "tfrecord"

    def detect(self, head: bytes) -> str:
        # A length can look like a compression header, but only a length has its checksum after it.
        return "" if native.stated_length(head) is not None else compression_by_header(head)

    def split(self, stream: Stream, offset: int, size: int, max_records: int) -> Split | None:
        limit = limits.max_record_bytes
        if max_records > 1 and (file := _read_natively(stream, offset)):
            records, offsets = native.read_frames(file.known, offset, size, limit)
        else:
            data = stream.peek(offset, size)
            records, offsets = native.split_frames(data, offset, limit, max_records)
        if not records:
            end = frame_end(stream, offset)
            if end is None:
                return None
            data = stream.peek(offset, end - offset)
            if len(data) < end - offset:
                raise _cut(stream, offset, end)
            records, offsets = native.split_frames(data, offset, limit, 1)
            if not records:
                raise Flaw(_BAD_DATA, end)
        return split_of(records, offsets)

    def split_packed(self, stream: Stream, offset: int, size: int) -> Split | None:
        if not (file := _read_natively(stream, offset)):
            return None
        limit = limits.max_record_bytes
        records, offsets = native.read_packed(file.known, offset, size, limit)
        return split_of(records, offsets) if records else None

    def unwrap(self, span: bytes, offset: int) -> bytes:
        records, _ = native.split_frames(span, offset, len(span), 1)
        if records and len(records[0]) == len(span) - FRAME_BYTES:
            return records[0]
        as_indexed = native.stated_length(span) == len(span) - FRAME_BYTES
        cause = (
            _BAD_DATA if as_indexed else "the length is damaged, or not the one that was indexed"
        )
        raise Flaw(cause, offset + len(span))

    def scan(self, file: ByteFile, advance: Callable[[int], None]) -> Index:
        stream = Stream(file, "")
        parts = [np.zeros(1, np.int64)]
        number = offset = 0
        large = False
        while offset < file.size:
            data: bytes | memoryview
            if file.is_remote:
                data = stream.peek(offset, MAX_BLOCK_BYTES)
            else:  # Only the headers of large records are worth reading.
                data = file.read(offset, HEADER_BYTES if large else MAX_BLOCK_BYTES)
            ends = np.frombuffer(native.hop_frames(data, offset, limits.max_record_bytes), np.int64)
            ends = ends[1 : -1 if ends[-1] > file.size else None]
            if not len(ends):
                break
            passed = int(ends[-1]) - offset
            large = passed > len(ends) * _LARGE_RECORD_BYTES
            parts.append(ends)
            number, offset = number + len(ends), offset + passed
            advance(passed)
        try:
            frame_end(stream, offset)
        except Flaw as flaw:
            return Index(np.concatenate(parts), flaw.error(file.path, number, offset))
        return Index(np.concatenate(parts))


def _read_natively(stream: Stream, offset: int) -> LocalFile | None:
    """The stream's file, if it is a plain one with bytes at `offset`."""
    file = stream.file
    if isinstance(file, LocalFile) and not stream.compression and offset < file.size:
        return file
    return None


def frame_end(stream: Stream, offset: int) -> int | None:
    """Where the record at `offset` ends, by its header; None if the stream ends at `offset`."""
    head = bytes(stream.peek(offset, 32))
    if not head:
        check_end(stream, offset)
        return None
    length = native.stated_length(head)
    if length is None:
        if offset == 0 and (kind := _other_kind(head)):
            raise Flaw(f"this is not TFRecord data but {kind}")
        if len(head) < HEADER_BYTES:
            raise Flaw(stream.damage or f"the file is cut short, {len(head)} bytes into a header")
        doubt = ", so this may not be a TFRecord file" if offset == 0 else ""
        raise Flaw(f"the length checksum is wrong{doubt}")
    end = offset + FRAME_BYTES + length
    if not stream.compression and end > stream.end:
        raise _cut(stream, offset, end)
    if length > limits.max_record_bytes:
        raise Flaw(
            f"the record claims {length} bytes, more than feedline.limits.max_record_bytes "
            f"({limits.max_record_bytes})"
        )
    return end


def _cut(stream: Stream, offset: int, end: int) -> Flaw:
    cut = f"the file is cut short: the record takes {end - offset} bytes"
    return Flaw(stream.damage or f"{cut} and {stream.end - offset} are left")


def _other_kind(head: bytes) -> str | None:
    for magic, kind in _OTHER_FILES.items():
        if head.startswith(magic):
            return kind
    if compression := other_compression(head):
        return f"a {compression} file; unpack it first"
    if compression := compression_by_header(head):
        return f"a {compression} stream; leave compression_type unset, or unpack it once"
    is_text = head.isascii() and "".join(head.decode().split()).isprintable()
    return "text" if is_text and len(head) >= 4 else None
