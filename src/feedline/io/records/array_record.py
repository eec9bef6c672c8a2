"""ArrayRecord files, read with the array-record package."""

import os
import threading
from dataclasses import dataclass
from typing import Any

from feedline.io.files import ByteFile
from feedline.io.files.remote import RemoteFile
from feedline.io.records.base import Flaw
from feedline.io.records.containers import Container, ContainerFormat, RecentlyUsed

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
    _length: int | None = None

    def length(self) -> int:
        if self._length is None:
            self._length = int(self._reader()[0].num_records())
        return self._length

    def take(self, numbers: list[int]) -> list[bytes]:
        reader, lock = self._reader()
        try:
            with lock:
                records: list[bytes] = reader.read(numbers)
        except RuntimeError as error:
            raise self._flaw(str(error), numbers[0] + 1) from None
        self._local().read(0, 0)  # Raises if the file has changed.
        return records

    def _local(self) -> ByteFile:
        return self.file.local_copy() if isinstance(self.file, RemoteFile) else self.file

    def _reader(self) -> tuple[Any, threading.Lock]:
        return _open_readers.get(self, "reader", self._open)

    def _open(self) -> tuple[Any, threading.Lock]:
        try:
            from array_record.python.array_record_module import ArrayRecordReader
        except ImportError as error:
            message = "ArrayRecord files need: pip install 'feedline[array-record]'"
            raise ImportError(message) from error
        file = self._local()
        file.read(0, 1)  # Raises what the package would not tell apart from damage.
        try:
            reader = ArrayRecordReader(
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
