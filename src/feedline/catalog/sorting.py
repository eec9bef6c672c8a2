"""Sorts records by key in bounded memory, through a temporary file that no kill leaves behind."""

import heapq
import io
import os
import struct
import tempfile
from collections.abc import Iterator
from itertools import pairwise
from typing import IO, Any

_HELD_BYTES = 32 << 20
_ENTRY_BYTES = 200
"""What Python's objects take for a record that waits."""
_LEAST_BUFFER, _LARGEST_BUFFER = 512, 256 << 10
_HEADER = struct.Struct("<IQQ")
"""The length of the key, the record's number and its length."""

Entry = tuple[bytes, int, bytes]
"""A key, the number of the record in order of arrival, and the record."""


class Sorter:
    """Sorts what fits in memory into a run of the file, and merges the runs in one pass."""

    def __init__(self, folder: str | None = None) -> None:
        self.folder = folder
        self.count = self.num_bytes = 0
        self._held: list[Entry] = []
        self._held_bytes = 0
        self._file: IO[bytes] | None = None
        self._bounds = [0]

    def add(self, key: bytes, record: bytes) -> None:
        self._held.append((key, self.count, record))
        self.count += 1
        self.num_bytes += len(record)
        self._held_bytes += len(key) + len(record) + _ENTRY_BYTES
        if self._held_bytes >= _HELD_BYTES:
            self._spill()

    def _spill(self) -> None:
        if self._file is None:
            self._file = tempfile.TemporaryFile(buffering=_LARGEST_BUFFER, dir=self.folder)  # noqa: SIM115
        self._held.sort()
        for key, number, record in self._held:
            self._file.write(_HEADER.pack(len(key), number, len(record)) + key)
            self._file.write(record)
        self._file.flush()
        self._bounds.append(self._file.tell())
        self._held, self._held_bytes = [], 0

    def __iter__(self) -> Iterator[Entry]:
        if self._file is None:
            self._held.sort()
            yield from self._held
            return
        self._spill()
        size = max(_LEAST_BUFFER, min(_HELD_BYTES // len(self._bounds), _LARGEST_BUFFER))
        stretches = [_Stretch(self._file.fileno(), *span) for span in pairwise(self._bounds)]
        runs = [_headers(io.BufferedReader(stretch, size)) for stretch in stretches]
        # A record is read only when its turn has come, so a run in waiting holds none.
        for key, number, length, run in heapq.merge(*runs):
            yield key, number, run.read(length)

    def close(self) -> None:
        self._held = []
        if self._file is not None:
            self._file.close()


def _headers(run: IO[bytes]) -> Iterator[tuple[bytes, int, int, IO[bytes]]]:
    while header := run.read(_HEADER.size):
        key_length, number, length = _HEADER.unpack(header)
        yield run.read(key_length), number, length, run


class _Stretch(io.RawIOBase):
    """A part of a file, so that any number of runs share one descriptor."""

    def __init__(self, descriptor: int, start: int, stop: int) -> None:
        self.descriptor, self.offset, self.stop = descriptor, start, stop

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer)[: self.stop - self.offset]
        count = os.preadv(self.descriptor, [view], self.offset)
        self.offset += count
        return count
