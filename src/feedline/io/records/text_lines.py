"""Text files, one record a line."""

import codecs
from dataclasses import dataclass

import numpy as np

from feedline import limits
from feedline._native import records as native
from feedline.io.records.base import Flaw
from feedline.io.records.compression import checked_compression, other_compression
from feedline.io.records.stream import Stream
from feedline.io.records.streamed import Split, StreamedFormat, check_end, split_of


@dataclass(frozen=True)
class TextLineFormat(StreamedFormat):
    """Lines without their LF or CRLF. A UTF-8 byte order mark is not part of the first line."""

    compression_type: str | None = None
    encoding: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "compression_type", checked_compression(self.compression_type))

    def describe(self) -> str:
        return "text lines" + (self.encoding and f" in {self.encoding}")

    def split(self, stream: Stream, offset: int, size: int, max_records: int) -> Split | None:
        limit = limits.max_record_bytes
        if offset == 0 and self.compression_type is None:
            check_is_text(bytes(stream.peek(0, 16)))
        while True:
            data = stream.peek(offset, size)
            lines, offsets = native.split_lines(data, offset, limit, max_records)
            if lines:
                if offset == 0:
                    lines[0] = lines[0].removeprefix(codecs.BOM_UTF8)
                return split_of(lines, offsets)
            if len(data) > limit:
                raise Flaw(f"the line is longer than feedline.limits.max_record_bytes ({limit})")
            if len(data) < size:
                break
            size = min(4 * size, limit + 1)
        check_end(stream, offset)
        last = self.unwrap(bytes(data), offset)
        return Split([last], np.array([offset, offset + len(data)], np.int64)) if last else None

    def unwrap(self, span: bytes, offset: int) -> bytes:
        line = span.removesuffix(b"\n").rstrip(b"\r")
        return line if offset else line.removeprefix(codecs.BOM_UTF8)


def check_is_text(head: bytes) -> None:
    anyway = 'or pass compression_type="" to read its bytes as they are'
    if compression := other_compression(head):
        raise Flaw(f"this is a {compression} file; unpack it first, {anyway}")
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise Flaw(f"this is UTF-16 text; save it as UTF-8 or name its encoding, {anyway}")
