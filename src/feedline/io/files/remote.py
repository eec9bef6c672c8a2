"""Ranged, concurrent and retried reads of fsspec URLs."""

import errno
import os
import weakref
from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import ClassVar, NamedTuple

from feedline.io.files import copies, urls
from feedline.io.files.base import ByteFile
from feedline.io.files.local import LocalFile
from feedline.io.files.threads import Task, concurrently

_MIN_REQUEST_BYTES = 256 << 10
_MAX_REQUEST_BYTES = 8 << 20
_REQUESTS_AHEAD = 4
_READ_AHEAD_BYTES = 128 << 20  # Shared by all streams of the process.

# What the filesystems call a file's version, the most telling first.
_VERSION_KEYS = (
    "generation",
    "ETag",
    "etag",
    "sha",
    "blob_id",
    "mtime",
    "last_modified",
    "created",
)


class Status(NamedTuple):
    size: int
    version: str


class RemoteFile(ByteFile):
    is_remote = True

    def __init__(self, url: str) -> None:
        self.path = url
        self._first_status: Status | None = None
        self._copy: LocalFile | None = None

    @property
    def size(self) -> int:
        return self._status().size

    @property
    def version(self) -> str:
        return self._status().version

    def read_ranges(self, ranges: list[tuple[int, int]]) -> list[bytes]:
        size = self.size
        pieces = concurrently(lambda at: self._fetch(at[0], min(at[0] + at[1], size)), ranges)
        self._check_unchanged()
        return pieces

    def stream(self, offset: int) -> Iterator[bytes]:
        return _ReadAhead(self, offset)

    def local_copy(self) -> LocalFile:
        """The whole file on the local disk, for libraries that read nothing else."""
        self._copy = self._copy or copies.recall(self.path, self.version)
        if self._copy is None:
            copy = copies.TemporaryCopy()
            with open(copy.path, "wb") as file:
                file.writelines(self.stream(0))
            copies.remember(self.path, self.version, copy)
            self._copy = copy
        return self._copy

    def _status(self) -> Status:
        if self._first_status is None:
            self._first_status = urls.call(self.path, self._request_status)
        return self._first_status

    def _check_unchanged(self) -> None:
        if urls.call(self.path, self._request_status) != self._status():
            raise self._changed()

    def _fetch(self, start: int, end: int) -> bytes:
        parts = []
        while start < end:  # A short answer is progress, so it does not use up a retry.
            parts.append(urls.call(self.path, partial(self._some_of, start, end)))
            start += len(parts[-1])
        return b"".join(parts)

    def _some_of(self, start: int, end: int, filesystem: urls.Filesystem, path: str) -> bytes:
        try:
            data = self._request_range(filesystem, path, start, end)
            if not 0 < len(data) <= end - start:
                raise OSError(errno.EIO, f"{len(data)} bytes came for {end - start} at {start}")
        except OSError as error:
            # A range that no longer exists is best explained by the change.
            if error.errno in (errno.EIO, errno.EINVAL):
                self._check_unchanged()
            raise
        return data

    def _request_status(self, filesystem: urls.Filesystem, path: str) -> Status:
        info = urls.fresh_info(filesystem, path)
        if info["type"] == "directory":
            raise IsADirectoryError
        if info.get("size") is None:
            raise NotImplementedError("The filesystem does not tell the file's size")
        version = next((str(info[key]) for key in _VERSION_KEYS if info.get(key)), "")
        return Status(int(info["size"]), version)

    def _request_range(self, filesystem: urls.Filesystem, path: str, start: int, end: int) -> bytes:
        return bytes(filesystem.cat_file(path, start=start, end=end))


class _ReadAhead(Iterator[bytes]):
    """Requests grow in size and number as reading goes on, so a glance costs one small one."""

    _live: ClassVar[weakref.WeakSet["_ReadAhead"]] = weakref.WeakSet()

    def __init__(self, file: RemoteFile, offset: int) -> None:
        self._file = file
        self._delivered = self._requested = offset
        self._request_bytes = _MIN_REQUEST_BYTES
        self._depth = 1
        self._tasks: deque[Task[bytes]] = deque()
        self._process = os.getpid()
        self._live.add(self)

    def __next__(self) -> bytes:
        if self._process != os.getpid():  # The parent's threads do not exist here.
            self._process, self._requested = os.getpid(), self._delivered
            self._tasks.clear()
        while len(self._tasks) < self._depth and self._requested < self._file.size:
            self._tasks.append(Task(partial(self._file.read, self._requested, self._request_bytes)))
            self._requested += self._request_bytes
            share = _READ_AHEAD_BYTES // (len(self._live) * _REQUESTS_AHEAD)
            largest = max(_MIN_REQUEST_BYTES, min(share, _MAX_REQUEST_BYTES))
            self._request_bytes = min(2 * self._request_bytes, largest)
        if not self._tasks:
            self._live.discard(self)
            raise StopIteration
        self._depth = min(self._depth + 1, _REQUESTS_AHEAD)
        piece = self._tasks[0].result()
        self._tasks.popleft()
        self._delivered += len(piece)
        return piece
