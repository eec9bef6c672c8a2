"""Files that appear under their name only once they are complete."""

import ctypes
import errno
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from feedline.io.files import urls
from feedline.io.files.litter import is_stamped, new_scratch_file, sweep, temporary_name
from feedline.io.files.names import PathArg, as_path, is_url

_LIBC = ctypes.CDLL(None)
_SYNC_STEP_BYTES = 2 << 20
_SYNC_FILE_RANGE_WRITE = 2


@contextmanager
def atomic_write(path: PathArg) -> Iterator[BinaryIO]:
    """Gives a binary file that replaces `path` when the block ends without an error.

    Missing folders are made. After any failure, what `path` held before is still whole.
    """
    pending = PendingFile(path)
    try:
        yield pending.file
    except BaseException as error:
        pending.discard()
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            error.filename = error.filename or pending.path
        raise
    pending.commit()


class PendingFile:
    """A local file, `file`, that becomes `path` on `commit`. Until then it is `temporary`.

    If the process is killed, the next one that writes in the folder removes that file. One whose
    start `is_worth_keeping` stays until `path` itself is written again.
    """

    def __init__(self, path: PathArg, is_worth_keeping: bool = False) -> None:
        self.path = as_path(path)
        self.is_kept = is_worth_keeping and not is_stamped(self.path)
        self.temporary: str | None = None
        self._syncing_bytes = 0
        try:
            self.file: BinaryIO = self._open_staging() if is_url(self.path) else self._open_local()
        except OSError as error:
            error.filename = self.path
            raise

    def start_syncing(self) -> None:
        """Lets the disk start on what has been flushed, so that `commit` has less to wait for."""
        if sys.platform == "linux" and self.temporary is not None and not is_url(self.path):
            start, stop = self._syncing_bytes, self.file.tell()
            stop -= stop % _SYNC_STEP_BYTES
            if stop > start:
                # This neither waits nor takes errors away from the `fsync` of `commit`.
                span = ctypes.c_int64(start), ctypes.c_int64(stop - start)
                _LIBC.sync_file_range(self.file.fileno(), *span, _SYNC_FILE_RANGE_WRITE)
                self._syncing_bytes = stop

    def commit(self) -> None:
        """Makes the content durable and gives it its name. On failure it is discarded."""
        try:
            self.file.close()
            if self.temporary is None:
                return
            if is_url(self.path):
                urls.call(self.path, self._upload)
            else:
                _sync(self.temporary)
                os.replace(self.temporary, self._target)
                self.temporary = None
                with suppress(OSError):  # Some filesystems cannot sync a folder.
                    _sync(os.path.dirname(self._target))
        except OSError as error:
            raise OSError(error.errno, error.strerror or str(error), self.path) from error
        finally:
            self.discard()

    def discard(self) -> None:
        """Drops what was written."""
        with suppress(OSError):
            self.file.close()
        if self.temporary is not None:
            with suppress(OSError):
                os.unlink(self.temporary)
            self.temporary = None

    def _open_local(self) -> BinaryIO:
        try:
            mode = os.stat(self.path).st_mode
        except FileNotFoundError:
            mode = None
        is_stream = self.path.startswith(("/dev/stdout", "/dev/stderr", "/dev/fd/"))
        if mode is not None and (is_stream or not stat.S_ISREG(mode)):
            return open(self.path, "ab")  # A pipe or a device must not be replaced.
        self._target = os.path.realpath(self.path)  # Writes through a link.
        folder, name = os.path.split(self._target)
        os.makedirs(folder, exist_ok=True)
        sweep(folder, name)
        self.temporary = temporary_name(self._target, name if self.is_kept else "")
        file = open(self.temporary, "xb")  # noqa: SIM115
        if mode is not None:  # A private file stays private.
            with suppress(OSError):
                os.fchmod(file.fileno(), mode & 0o777)
        return file

    def _open_staging(self) -> BinaryIO:
        urls.call(self.path, lambda *_: None)  # Fails now if nothing handles the scheme.
        descriptor, self.temporary = new_scratch_file(self.path if self.is_kept else "")
        return open(descriptor, "wb")

    def _upload(self, filesystem: urls.Filesystem, path: str) -> None:
        from fsspec import AbstractFileSystem

        if urls.is_object_store(filesystem):
            filesystem.put_file(self.temporary, path)
            return
        hidden = temporary_name(path)
        if folder := path.rpartition("/")[0]:
            filesystem.makedirs(folder, exist_ok=True)
        try:
            filesystem.put_file(self.temporary, hidden)
            # fsspec's default move is a copy that would read wildcards in the name.
            if type(filesystem).mv is not AbstractFileSystem.mv:
                filesystem.mv(hidden, path)
            else:
                filesystem.cp_file(hidden, path)
        finally:
            with suppress(Exception):
                filesystem.rm_file(hidden)


def _sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
