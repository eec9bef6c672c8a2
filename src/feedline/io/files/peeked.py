"""Lets the request that shows what a remote file is fetch its first records too."""

from collections.abc import Iterator
from itertools import chain

from feedline.io.files.base import ByteFile


class Peeked(ByteFile):
    """A remote file that is about to be read from its start."""

    is_remote = True

    def __init__(self, file: ByteFile, head_bytes: int) -> None:
        self.path, self._file, self._head_bytes = file.path, file, head_bytes
        pieces = file.stream(0)
        first = next(pieces, b"")
        self._head = first[:head_bytes]
        self._unread = [chain([first] if first else [], pieces)]

    @property
    def size(self) -> int:
        return self._file.size

    @property
    def version(self) -> str:
        return self._file.version

    def read_ranges(self, ranges: list[tuple[int, int]]) -> list[bytes]:
        if all(offset + size <= self._head_bytes for offset, size in ranges):
            return [self._head[offset : offset + size] for offset, size in ranges]
        return self._file.read_ranges(ranges)

    def stream(self, offset: int) -> Iterator[bytes]:
        return self._unread.pop() if self._unread and not offset else self._file.stream(offset)
