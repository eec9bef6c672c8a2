"""ArrayRecord files, read with the array-record package."""

import os
import struct
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from feedline import limits
from feedline.io.files import ByteFile
from feedline.io.files.remote import RemoteFile
from feedline.io.records.base import Flaw
from feedline.io.records.containers import Container, ContainerFormat
from feedline.io.records.recently_used import RecentlyUsed

# The file is in Riegeli's format: a row of chunks, into which a header cuts at every block.
_BLOCK_BYTES = 1 << 16
_BLOCK_HEADER_BYTES = 24
_CHUNK_HEADER = struct.Struct("<8xQ8xQQ")  # Stored size, kind and count, inflated size.
_CHECKED_CHUNKS = 64  # Each costs a read, since the file's index of them is compressed.

# Opening a file loads its whole index, so the latest stay open, on a quarter of the descriptors.
_MAX_OPEN = min(max(os.sysconf("SC_OPEN_MAX") // 4, 16), 1024)
_open_readers: RecentlyUsed[tuple[Any, threading.Lock]] = RecentlyUsed(_MAX_OPEN, lambda _: 1)


@dataclass(frozen=True)
class ArrayRecordFormat(ContainerFormat):
    """ArrayRecord. Needs the array-record package, and copies a remote file to the local disk."""

    def describe(self) -> str:
        return "array_record"

    def container(self, file: ByteFile) -> Container:
        return _ArrayRecordFile(file)


class _ArrayRecordFile(Container):
    reads_file = False
    _length: int | None = None
    _chunks: list[tuple[range, int]] | None = None

    def length(self) -> int:
        if self._length is None:
            self._length = int(self._reader()[0].num_records())
        return self._length

    def take(self, numbers: list[int]) -> list[bytes]:
        reader, lock = self._reader()
        self._check_sizes(numbers)
        try:
            with lock:
                records: list[bytes] = reader.read(numbers)
        except RuntimeError as error:
            raise self._flaw(str(error), numbers[0] + 1) from None
        self._local().read(0, 0)  # Raises if the file has changed.
        return records

    def _check_sizes(self, numbers: list[int]) -> None:
        if self._chunks is None:
            self._chunks = list(islice(_chunks(self._local()), _CHECKED_CHUNKS))
        limit = limits.max_inflated_bytes
        for members, size in self._chunks:
            if size > limit and any(number in members for number in numbers):
                raise Flaw(
                    f"the chunk of records {members.start} to {members.stop - 1} inflates to "
                    f"{size} bytes, more than feedline.limits.max_inflated_bytes ({limit})",
                    min(members.stop, self.length()),
                )

    def _local(self) -> ByteFile:
        return self.file.local_copy() if isinstance(self.file, RemoteFile) else self.file

    def _reader(self) -> tuple[Any, threading.Lock]:
        return _open_readers.get(self, "reader", self._open)

    def _open(self) -> tuple[Any, threading.Lock]:
        package = require_array_record()
        file = self._local()
        file.read(0, 1)  # Raises what the package would not tell apart from damage.
        try:
            reader = package.ArrayRecordReader(
                file.path,
                "readahead_buffer_size:0,max_parallelism:0",
                file_reader_buffer_size=32768,
            )
            if not reader.ok():
                reader.close()
        except RuntimeError as error:
            raise self._flaw(str(error), None) from None
        return reader, threading.Lock()

    def _flaw(self, message: str, next_number: int | None) -> Flaw:
        self._local().read(0, 1)
        if "read() failed" in message or "open() failed" in message:
            raise OSError(f"{self.file.path}: {message}")
        return Flaw(
            f"the ArrayRecord data is damaged or in another format ({message})", next_number
        )


def require_array_record() -> Any:
    """The module of the array-record package, which is optional."""
    try:
        from array_record.python import array_record_module
    except ImportError as error:
        raise ImportError("ArrayRecord files need: pip install 'feedline[array-record]'") from error
    return array_record_module


def _chunks(file: ByteFile) -> Iterator[tuple[range, int]]:
    """The records in each chunk, and their inflated size, up to a chunk of a single record."""
    usable = _BLOCK_BYTES - _BLOCK_HEADER_BYTES
    offset = first = 0
    while offset + _CHUNK_HEADER.size + _BLOCK_HEADER_BYTES <= file.size:
        data = file.read(offset, _CHUNK_HEADER.size + _BLOCK_HEADER_BYTES)
        cut = -offset % _BLOCK_BYTES
        header = data[:cut] + data[cut + _BLOCK_HEADER_BYTES :]
        stored, kind_and_count, inflated = _CHUNK_HEADER.unpack_from(header)
        count, kind = divmod(kind_and_count, 256)
        if kind not in b"smprt":
            return  # Damage, which the package reports.
        if count:
            yield range(first, first + count), inflated
        if count == 1:
            return
        length = _CHUNK_HEADER.size + stored
        end = offset + length + (length - cut + usable - 1) // usable * _BLOCK_HEADER_BYTES
        # A chunk is padded to a byte for each record, and does not end in a block's header.
        padded = offset + count
        padded += max(0, -padded % _BLOCK_BYTES - usable + 1)
        offset, first = max(end, padded), first + count
