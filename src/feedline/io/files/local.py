"""Reads of local files by position."""

import errno
import os
import stat
import time
import weakref
from typing import NamedTuple

from feedline.io.files.base import ByteFile

# A file written this recently may be replaced by one with the same modification time.
_FRESH_NS = 5 * 10**9
_MOST_KEPT_OPEN = min(max(os.sysconf("SC_OPEN_MAX") // 8, 4), 64)
_FLAGS = os.O_RDONLY | os.O_NONBLOCK

_kept_open: set[int] = set()


class KnownFile(NamedTuple):
    """What native reads need to open a file and tell that it is unchanged."""

    path: bytes
    size: int
    modified_ns: int
    inode: int
    """Zero unless the file is fresh, since network and FUSE mounts renumber their files."""
    descriptor: int = -1
    """One that is open and stays so, if there is any."""


class LocalFile(ByteFile):
    is_remote = False

    def __init__(self, path: str) -> None:
        self.path = path
        self._known: KnownFile | None = None
        self._version = ""

    def kept_open(self) -> "LocalFile":
        """Network and FUSE mounts pay for each open, and may keep their download on the handle."""
        known = self.known
        if known.descriptor >= 0 or len(_kept_open) >= _MOST_KEPT_OPEN:
            return self
        descriptor, kept = os.open(self.path, _FLAGS), LocalFile(self.path)
        _kept_open.add(descriptor)
        weakref.finalize(kept, _close, descriptor).atexit = False
        kept._known, kept._version = known._replace(descriptor=descriptor), self._version
        return kept

    @property
    def known(self) -> KnownFile:
        return self._known or self._first_look()

    def _first_look(self) -> KnownFile:
        status = os.stat(self.path)
        if stat.S_ISDIR(status.st_mode):
            message = "Is a directory; name the files in it, or use a pattern that ends in /*"
            raise IsADirectoryError(errno.EISDIR, message, self.path)
        if not stat.S_ISREG(status.st_mode):
            message = "Is a pipe or a device, which cannot be read by position; save it to a file"
            raise OSError(errno.ESPIPE, message, self.path)
        fresh = abs(time.time_ns() - status.st_mtime_ns) < _FRESH_NS
        inode = status.st_ino if fresh else 0
        # Tools that copy a modification time cannot set the change time.
        self._version = f"{status.st_mtime_ns} {status.st_ctime_ns}"
        self._known = KnownFile(os.fsencode(self.path), status.st_size, status.st_mtime_ns, inode)
        return self._known

    @property
    def size(self) -> int:
        return self.known.size

    @property
    def version(self) -> str:
        if self._known is None:
            self._first_look()
        return self._version

    def read_ranges(self, ranges: list[tuple[int, int]]) -> list[bytes]:
        known = self.known
        is_kept = known.descriptor >= 0
        descriptor = known.descriptor if is_kept else os.open(self.path, _FLAGS)
        try:
            pieces = [
                self._pread(descriptor, at, min(size, known.size - at)) for at, size in ranges
            ]
            # A descriptor that was kept would not show that another file has taken the name.
            status = os.stat(self.path) if is_kept else os.fstat(descriptor)
        except OSError as error:
            error.filename = self.path
            raise
        finally:
            if not is_kept:
                os.close(descriptor)
        now = status.st_size, status.st_mtime_ns, known.inode and status.st_ino
        if now != known[1:4]:
            raise self._changed()
        return pieces

    def _pread(self, descriptor: int, offset: int, size: int) -> bytes:
        parts = []
        while size > 0:
            parts.append(os.pread(descriptor, min(size, 1 << 30), offset))
            if not parts[-1]:
                raise self._changed()
            offset += len(parts[-1])
            size -= len(parts[-1])
        return b"".join(parts)


def _close(descriptor: int) -> None:
    _kept_open.discard(descriptor)
    os.close(descriptor)
