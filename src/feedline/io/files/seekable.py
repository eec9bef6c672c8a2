"""A Python file object over a `ByteFile`, for libraries that want one."""

import io
from typing import Any

from feedline.io.files.base import ByteFile


class SeekableFile(io.RawIOBase):
    """Unbuffered: each read is one ranged read of `file`."""

    def __init__(self, file: ByteFile) -> None:
        self.name = file.path
        self._file = file
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence != io.SEEK_SET:
            offset += self._position if whence == io.SEEK_CUR else self._file.size
        if offset < 0:
            raise ValueError(f"{self.name}: cannot seek to {offset}")
        self._position = offset
        return offset

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0:
            return self.readall()
        data = self._file.read(self._position, size)
        self._position += len(data)
        return data

    def readall(self) -> bytes:
        data = b"".join(self._file.stream(self._position))
        self._position += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        data = self.read(len(view))
        view[: len(data)] = data
        return len(data)
