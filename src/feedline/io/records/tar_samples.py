"""WebDataset's tar files. A sample is neighbours whose names differ only in their endings."""

import io
import re
import tarfile
from dataclasses import dataclass
from typing import Any

import msgpack
import numpy as np

from feedline import limits
from feedline.io.records.base import Flaw
from feedline.io.records.compression import checked_compression, other_compression
from feedline.io.records.element_format import ElementFormat
from feedline.io.records.stream import Stream
from feedline.io.records.streamed import Split, check_end
from feedline.wording import quoted

KEY = "__key__"

_BLOCK = tarfile.BLOCKSIZE
_NAME = re.compile(r"((?:.*/)?[^./]+)\.([^/]*)", re.DOTALL)
_NO_SAMPLE = re.compile(r"(?:\./)?__[^/]*__(?:/|$)|(?:.*/)?__MACOSX/", re.DOTALL)
_NOT_ZERO = re.compile(rb"[^\0]")


def is_tar(head: bytes) -> bool:
    return head[257:262] == b"ustar"


@dataclass(frozen=True)
class TarFormat(ElementFormat):
    """A record is a sample, as a msgpack map. Its offset is where the one before it ends."""

    compression_type: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "compression_type", checked_compression(self.compression_type))

    def describe(self) -> str:
        return "webdataset"

    def detect(self, head: bytes) -> str:
        return "" if is_tar(head) else super().detect(head)  # It starts with a name, of any bytes.

    def split(self, stream: Stream, offset: int, size: int, max_records: int) -> Split | None:
        limit = limits.max_record_bytes
        size = min(max(size, 4 * _BLOCK), limit + 1)
        while True:
            data = bytes(stream.peek(offset, size))
            samples = _Samples(data, offset, is_last=len(data) < size and not stream.damage)
            samples.read(max_records)
            if samples.records:
                return Split(samples.records, np.array(samples.ends, np.int64) + offset)
            if samples.flaw:
                raise samples.flaw
            if max(samples.needed, len(data)) > limit:
                raise Flaw(f"the sample is larger than feedline.limits.max_record_bytes ({limit})")
            if len(data) < size:
                check_end(stream, offset)
                if samples.is_closed or not (offset or data):
                    return None
                raise Flaw(f"the tar file is cut short, after {offset + len(data)} bytes")
            size = min(max(2 * size, samples.needed + 4 * _BLOCK), limit + 1)

    def unwrap(self, span: bytes, offset: int) -> bytes:
        samples = _Samples(span + bytes(_BLOCK), offset, is_last=True)
        samples.read(2)
        if len(samples.records) != 1:
            cause = (
                samples.flaw.cause if samples.flaw else "this is not the sample that was indexed"
            )
            raise Flaw(cause, offset + len(span))
        return samples.records[0]

    def element(self, record: bytes) -> dict[str, bytes]:
        sample: dict[str, bytes] = msgpack.unpackb(record, unicode_errors="surrogateescape")
        return sample


class _Samples:
    """The whole samples in a stretch of a file. A sample ends only where another thing starts."""

    def __init__(self, data: bytes, offset: int, is_last: bool) -> None:
        self._data, self._offset, self._is_last = data, offset, is_last
        self.records: list[bytes] = []
        self.ends = [0]
        self.flaw: Flaw | None = None
        self.needed = 0
        """The length of a stretch that would hold the member that this one cuts."""
        self.is_closed = False
        """Whether the data ends with the zeros that end an archive."""
        self._sample: dict[str, bytes] = {}
        self._fault = ""
        self._at = self._sample_end = 0

    def read(self, most: int) -> None:
        try:
            while len(self.records) < most and self._read_archive(most):
                pass
        except Flaw as flaw:
            self.flaw = flaw

    def _read_archive(self, most: int) -> bool:
        """Returns whether another archive follows, as it does in files that were joined."""
        file = io.BytesIO(self._data)
        file.seek(self._at)
        try:
            archive = tarfile.TarFile(fileobj=file, encoding="utf-8")
            while len(self.records) < most and (member := archive.next()):
                if archive.offset <= self._at or member.size < 0:
                    break
                if not self._add(member, archive.offset):
                    return False
                self._at = archive.offset
        except (tarfile.TarError, ValueError, OverflowError, IndexError, RecursionError):
            pass  # It tells neither a cut from damage, nor either from the end. What is left does.
        return len(self.records) < most and self._pass_zeros(file.tell())

    def _pass_zeros(self, reached: int) -> bool:
        data, at = self._data, self._at
        found = _NOT_ZERO.search(data, at)
        zeros = ((found.start() if found else len(data)) - at) // _BLOCK
        if zeros and (found or self._is_last):
            # A single block of zeros within a file is a header that was lost.
            if found and zeros < 2:
                raise Flaw(f"the tar header at byte {self._offset + at} is blank")
            self._end_sample()
            self._at, self.is_closed = at + zeros * _BLOCK, not found
            return bool(found)
        if zeros or (reached >= len(data) and not self._is_bad_header()):
            return False
        if self._offset + at:
            raise Flaw(f"the tar header at byte {self._offset + at} is damaged")
        packing = other_compression(data)
        raise Flaw(f"this is a {packing} file; unpack it" if packing else "this is not a tar file")

    def _is_bad_header(self) -> bool:
        header = self._data[self._at : self._at + _BLOCK]
        if len(header) < _BLOCK:
            return bool(header) and not self._offset + self._at and not is_tar(header)
        try:
            tarfile.TarInfo.frombuf(header, "utf-8", "surrogateescape")
        except tarfile.HeaderError:
            return True
        return False

    def _add(self, member: Any, end: int) -> bool:
        """Returns whether all of the member is there."""
        named = not (member.isdir() or _NO_SAMPLE.match(member.name)) and _NAME.fullmatch(
            member.name
        )
        key = named[1].encode(errors="surrogateescape") if named else None
        if named and key != self._sample.get(KEY):
            self._end_sample()
        if end > len(self._data):
            self.needed = end
            return False
        if named and key:
            ending = named[2].lower()
            self._sample.setdefault(KEY, key)
            if ending in self._sample:
                self._fault = f"the sample has {quoted(member.name)} twice"
            elif not member.isreg() or member.issparse():
                self._fault = (
                    f"{quoted(member.name)} is a link or another special file; make the archive "
                    "with tar --dereference --hard-dereference"
                )
            self._sample[ending] = self._data[member.offset_data : member.offset_data + member.size]
            self._sample_end = end
        return True

    def _end_sample(self) -> None:
        if self._fault:
            raise Flaw(self._fault, self._offset + self._sample_end)
        if self._sample:
            self.records.append(msgpack.packb(self._sample, unicode_errors="surrogateescape"))
            self.ends.append(self._sample_end)
            self._sample = {}
