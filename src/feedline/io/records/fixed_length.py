"""Files of records that all have one size."""

import operator
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from feedline import limits
from feedline.io.files import ByteFile
from feedline.io.records.base import Flaw
from feedline.io.records.compression import checked_compression
from feedline.io.records.index import Index, IndexCache
from feedline.io.records.stream import Stream
from feedline.io.records.streamed import Split, StreamedFormat, check_end


@dataclass(frozen=True)
class FixedLengthFormat(StreamedFormat):
    """Records of `record_bytes` each, between a header and a footer that are skipped."""

    record_bytes: int
    header_bytes: int = 0
    footer_bytes: int = 0
    compression_type: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "compression_type", checked_compression(self.compression_type))
        for name, least in ("record_bytes", 1), ("header_bytes", 0), ("footer_bytes", 0):
            given = getattr(self, name)
            size = 0 if given is None else operator.index(given)
            if size < least:
                raise ValueError(f"{name} must be at least {least}, not {given}")
            if size > limits.max_record_bytes:
                raise ValueError(f"{name} is {size}, more than feedline.limits.max_record_bytes")
            object.__setattr__(self, name, size)

    def describe(self) -> str:
        return (
            f"records of {self.record_bytes} bytes, "
            f"header {self.header_bytes}, footer {self.footer_bytes}"
        )

    def detect(self, head: bytes) -> str:
        # Snappy starts with sizes and no signature, and so do many files of numbers.
        return super().detect(head).replace("SNAPPY", "")

    def split(self, stream: Stream, offset: int, size: int, max_records: int) -> Split | None:
        step = self.record_bytes
        offset = max(offset, self.header_bytes)
        wanted = max(1, min(size // step, max_records))
        data = stream.peek(offset, wanted * step + self.footer_bytes)
        count = (len(data) - self.footer_bytes) // step
        if count > 0:
            records = np.frombuffer(data, f"V{step}", count).tolist()
            return Split(records, offset + step * np.arange(count + 1, dtype=np.int64))
        if not stream.damage and (flaw := self._misfit(stream.end)):
            raise flaw
        check_end(stream, offset)
        return None

    def unwrap(self, span: bytes, offset: int) -> bytes:
        return span

    def index(self, file: ByteFile, cache: IndexCache, advance: Callable[[int], None]) -> Index:
        self.require_plain(file)
        count = max(0, file.size - self.header_bytes - self.footer_bytes) // self.record_bytes
        offsets = self.header_bytes + self.record_bytes * np.arange(count + 1, dtype=np.int64)
        flaw = self._misfit(file.size)
        advance(file.size)
        return Index(offsets, flaw.error(file.path, count, int(offsets[-1])) if flaw else None)

    def _misfit(self, size: int) -> Flaw | None:
        body = size - self.header_bytes - self.footer_bytes
        if body < 0:
            return Flaw(f"the file holds {size} bytes, fewer than its header and footer")
        if left := body % self.record_bytes:
            return Flaw(
                f"{left} bytes are left for a record of {self.record_bytes}: the file is cut "
                "short, or record_bytes, header_bytes or footer_bytes is wrong"
            )
        return None
