"""Ranged, concurrent and retried reads of fsspec URLs."""

import errno
import os
import re
import weakref
import zlib
from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar, NamedTuple

from feedline.io.files import copies, disk_cache, urls
from feedline.io.files.base import ByteFile
from feedline.io.files.local import LocalFile
from feedline.io.files.threads import Task, concurrently

_MIN_REQUEST_BYTES = 256 << 10
_MAX_REQUEST_BYTES = 8 << 20
_REQUESTS_AHEAD = 4
_WITNESS_BYTES = 4096
_CONTENT_RANGE = re.compile(r"bytes (\d+)-\d+/(\d+)")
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
    checksum: str = ""
    """Of the content alone, where the store gives one that every copy of the file would have."""
    is_zipped: bool = False
    """Whether the store keeps it compressed, and means readers to get it inflated."""


class Witness(NamedTuple):
    """A few bytes that were read anyway, by which a copy of the file can be known elsewhere."""

    size: int
    offset: int
    length: int
    checksum: int


class Sighting:
    """What a pass over a dataset has learnt of one file. Its readers share it."""

    __slots__ = ("has_changed", "is_absent", "status", "witness")

    def __init__(self, status: Status | None = None, is_absent: bool = False) -> None:
        self.status = status
        self.is_absent = is_absent
        self.witness: Witness | None = None
        self.has_changed = False


class RemoteFile(ByteFile):
    """A file on any filesystem of fsspec, whose version is asked for after each read.

    The subclass for a store that tells it along with the data sets `checks_answers`.
    """

    is_remote = True
    checks_answers = False
    may_be_folder = True
    """Whether it is worth a request to find out why the file is not there."""

    def __init__(self, url: str, sighting: Sighting | None = None) -> None:
        self.path = url
        self._sighting = sighting or Sighting()
        self._first_status: Status | None = None
        self._copy: LocalFile | None = None

    @classmethod
    def status_in(cls, info: dict[str, Any]) -> Status:
        """From what fsspec says of a file."""
        if info["type"] == "directory":
            raise IsADirectoryError
        if info.get("size") is None:
            raise NotImplementedError("The filesystem does not tell the file's size")
        version = next((str(info[key]) for key in _VERSION_KEYS if info.get(key)), "")
        return Status(int(info["size"]), version)

    @property
    def size(self) -> int:
        return self.status().size

    @property
    def version(self) -> str:
        return self.status().version

    def status(self) -> Status:
        return self._known_status() or self._accept(urls.call(self.path, self._request_status))

    def read_ranges(self, ranges: list[tuple[int, int]]) -> list[bytes]:
        is_cached = disk_cache.size_limit() > 0 and bool(self.version)
        if len(ranges) > 1 or not self.checks_answers:
            self.status()
        fetch = self._through_cache if is_cached else self._fetch
        pieces = concurrently(lambda at: fetch(at[0], at[0] + at[1]), ranges)
        if not (self.checks_answers or is_cached):
            self._check_unchanged()
        if any(pieces):
            self._note(*next(each for each in zip(ranges, pieces, strict=True) if each[1]))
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

    def may_reach(self, offset: int) -> bool:
        """Whether there may be a byte at `offset`. It makes no request to find out."""
        return self._known_status() is None or offset < self.size

    def _known_status(self) -> Status | None:
        if self._first_status is None:
            self._first_status = self._sighting.status
        return self._first_status

    def _accept(self, seen: Status) -> Status:
        """Takes the first version that is seen for the file's own. Any other is a change."""
        first = self._first_status = self._known_status() or seen
        if first[:2] != seen[:2]:
            raise self._changed()
        self._sighting.status = self._sighting.status or first
        return first

    def _note(self, where: tuple[int, int], data: bytes) -> None:
        sighting = self._sighting
        sighting.status = sighting.status or self._first_status
        if sighting.witness is None:
            sample = data[:_WITNESS_BYTES]
            sighting.witness = Witness(self.size, where[0], len(sample), zlib.crc32(sample))

    def _changed(self) -> OSError:
        # A table outlives its pass, and what it finds says nothing of a later pass's version.
        self._sighting.has_changed |= self._sighting.status == self._first_status
        return super()._changed()

    def _check_unchanged(self) -> None:
        self._accept(urls.call(self.path, self._request_status))

    def _through_cache(self, start: int, end: int) -> bytes:
        def fetch(first: int, last: int) -> bytes:
            data = self._fetch(first, last)
            if not self.checks_answers:
                self._check_unchanged()
            return data

        if start >= (end := min(end, self.size)):
            return b""
        return disk_cache.read(self.path, self.version, self.size, start, end, fetch)

    def _fetch(self, start: int, end: int) -> bytes:
        parts = []
        # A short answer is progress, so it does not use up a retry.
        while start < end and self.may_reach(start):
            end = min(end, self.size) if self._first_status else end
            if self._copy is not None:
                parts.append(self._copy.read(start, end - start))
                break
            try:
                parts.append(urls.call(self.path, partial(self._some_of, start, end)))
            except FileNotFoundError:
                if self._first_status is None and self.may_be_folder:
                    self.status()
                raise
            start += len(parts[-1])
        return b"".join(parts)

    def _some_of(self, start: int, end: int, filesystem: urls.Filesystem, path: str) -> bytes:
        try:
            data = self._request_range(filesystem, path, start, end)
            if len(data) > end - start or (not data and self.may_reach(start)):
                raise OSError(errno.EIO, f"{len(data)} bytes came for {end - start} at {start}")
        except OSError as error:
            # A range that does not exist is best explained by a change, or by the file's size.
            if error.errno == errno.EINVAL or (
                error.errno == errno.EIO and not self.checks_answers
            ):
                self._check_unchanged()
                if not self.may_reach(start):
                    return b""
            raise
        return data

    def _request_status(self, filesystem: urls.Filesystem, path: str) -> Status:
        return self.status_in(urls.fresh_info(filesystem, path))

    def _request_range(self, filesystem: urls.Filesystem, path: str, start: int, end: int) -> bytes:
        return bytes(filesystem.cat_file(path, start=start, end=end))


def content_range(header: str | None, start: int) -> int:
    """The size of the whole file, from an answer that must begin at `start`."""
    match = _CONTENT_RANGE.fullmatch(header or "")
    if match is None:
        raise NotImplementedError("The server sent part of the file without the whole file's size")
    if int(match[1]) != start:
        raise OSError(errno.EIO, f"The server sent byte {match[1]} for byte {start}")
    return int(match[2])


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
        while len(self._tasks) < self._depth and self._file.may_reach(self._requested):
            self._tasks.append(Task(partial(self._file.read, self._requested, self._request_bytes)))
            self._requested += self._request_bytes
            share = _READ_AHEAD_BYTES // (len(self._live) * _REQUESTS_AHEAD)
            largest = max(_MIN_REQUEST_BYTES, min(share, _MAX_REQUEST_BYTES))
            largest -= largest % disk_cache.BLOCK_BYTES
            self._request_bytes = min(2 * self._request_bytes, largest)
        if not self._tasks:
            self._live.discard(self)
            raise StopIteration
        self._depth = min(self._depth + 1, _REQUESTS_AHEAD)
        piece = self._tasks[0].result()
        self._tasks.popleft()
        self._delivered += len(piece)
        return piece or next(self)
