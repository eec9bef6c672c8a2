"""A read-only SQLite file that threads and forked children can share."""

import errno
import os
import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from feedline.errors import DataLossError
from feedline.federated.sqlite.layout import logs_of, uri_of
from feedline.io.files.contents import digest
from feedline.io.files.local import LocalFile

_NOT_THE_DATA = (
    *("database is locked", "database table is locked", "locking protocol", "disk I/O error"),
    *("unable to open database", "large file support", "access permission denied"),
)
"""Python 3.10 gives SQLite's messages without their codes."""

# One lock for all files, held over a fork: SQLite has locks of its own that are process-wide, and
# a child that inherited one of them held would wait for ever.
_lock = threading.RLock()
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


def as_os_error(error: sqlite3.Error, path: str) -> OSError | None:
    """None if the fault is in the data or the statement."""
    message = str(error)
    if message == "database or disk is full":
        message = "The disk is full, here or in SQLite's temporary folder (SQLITE_TMPDIR)"
        return OSError(errno.ENOSPC, message, path)
    if message == "attempt to write a readonly database":
        if os.path.exists(f"{path}-journal"):
            message = "A program stopped while writing it; query it once with sqlite3 to undo that"
        return OSError(errno.EIO, message, path)
    return OSError(errno.EIO, message, path) if message.startswith(_NOT_THE_DATA) else None


def translated(error: sqlite3.Error, path: str) -> Exception:
    return as_os_error(error, path) or DataLossError(f"{path} cannot be read: {error}", path=path)


@contextmanager
def translating(path: str) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise translated(error, path) from error


class Connection:
    """Each query runs to its end at once, so a reader holds nothing between two of them."""

    def __init__(self, file: LocalFile, name: str) -> None:
        """`name` is the user's, for messages."""
        self.name = name
        logs = logs_of(file.path)
        self.files = [file, *map(LocalFile, logs)]
        self._versions = self._current_versions()
        # As immutable, SQLite takes no locks and makes no files beside it, but ignores its logs.
        self.uri = f"{uri_of(file.path)}?mode=ro{'' if logs else '&immutable=1'}"
        self._process = 0

    def _current_versions(self) -> list[tuple[int, int]]:
        try:
            statuses = [os.stat(file.path) for file in self.files]
        except FileNotFoundError:  # A writer deletes its log when it is done.
            raise self.changed() from None
        return [(status.st_size, status.st_mtime_ns) for status in statuses]

    def query(self, sql: str, values: Any = (), collect: Callable[[Any], Any] = list) -> Any:
        try:
            with _lock:
                if self._process != os.getpid():
                    self._connect()
                return collect(self._connection.execute(sql, values))
        except sqlite3.Error as error:
            raise translated(error, self.name) from error
        finally:
            if self._current_versions() != self._versions:
                raise self.changed()

    def changed(self) -> OSError:
        return OSError(errno.ESTALE, "The file changed since it was opened", self.name)

    def digest(self) -> bytes:
        """It samples the header, where SQLite counts changes unless the file is in WAL mode."""
        self.query("SELECT 1")
        return b"".join(map(digest, self.files))

    def _connect(self) -> None:
        self._connection = sqlite3.connect(self.uri, uri=True, check_same_thread=False)
        weakref.finalize(self, _close, self._connection)
        self._connection.execute("PRAGMA trusted_schema = OFF")
        self._process = os.getpid()


def _close(connection: sqlite3.Connection) -> None:
    with _lock:
        connection.close()
