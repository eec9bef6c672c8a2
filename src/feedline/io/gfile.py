"""The calls of `tf.io.gfile`, for local paths and fsspec URLs. Failures are `OSError`s."""

import errno
import io
import os
import shutil
import stat as modes
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import TracebackType
from typing import IO, Any, NamedTuple

from feedline.backports import Self
from feedline.io.files import PathArg, PathsArg, PendingFile, atomic_write, is_url, open_file, urls
from feedline.io.files import patterns as _patterns
from feedline.io.files.names import as_text
from feedline.io.files.seekable import SeekableFile
from feedline.io.files.threads import concurrently

__all__ = [
    "GFile",
    "copy",
    "exists",
    "glob",
    "isdir",
    "join",
    "listdir",
    "makedirs",
    "mkdir",
    "remove",
    "rename",
    "rmtree",
    "stat",
    "walk",
]

_REMOTE_BUFFER_BYTES = 1 << 20


class FileStatistics(NamedTuple):
    length: int
    mtime_nsec: int
    """Zero where the filesystem does not tell."""
    is_directory: bool


class GFile:
    """An open file. `mode` is "r", "w" or "a", with "b" for bytes.

    Text is UTF-8, and line ends are left as they are. What is written to a URL appears when the
    file is closed, and not at all if its `with` block fails.
    """

    def __init__(self, name: PathArg, mode: str = "r") -> None:
        self.name = as_text(name)
        self.mode = mode
        action = mode.replace("b", "", 1).replace("t", "", 1)
        if action not in ("r", "w", "a", "w+", "a+"):
            raise ValueError(f'mode is "r", "w" or "a", with or without "b", not {mode!r}')
        self._pending: PendingFile | None = None
        self._file: IO[Any]
        if not is_url(self.name):
            self._file = open(self.name, action[0] + "b")  # noqa: SIM115
        elif action == "r":
            remote = open_file(self.name)
            buffer_bytes = min(remote.size + 1, _REMOTE_BUFFER_BYTES)
            self._file = io.BufferedReader(SeekableFile(remote), buffer_bytes)
        else:
            self._pending = _pending_upload(self.name, append=action[0] == "a")
            self._file = self._pending.file
        if action == "r" and "b" not in mode:
            self._file = io.TextIOWrapper(self._file, "utf-8", newline="\n")
        # As with TensorFlow's, dropping the file closes it.
        self._close = weakref.finalize(self, _close, self._file, self._pending, os.getpid())

    def __getattr__(self, name: str) -> Any:
        """The rest of Python's file methods: tell, flush and so on."""
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._file, name)

    def read(self, n: int | None = -1) -> Any:
        """The next `n` bytes or characters, or all that are left."""
        return self._file.read(-1 if n is None else n)

    def readline(self, size: int = -1) -> Any:
        """The next line, with its line end."""
        return self._file.readline(size)

    def readlines(self) -> list[Any]:
        """The lines that are left."""
        return self._file.readlines()

    def write(self, file_content: Any) -> int:
        """Writes bytes, or text as UTF-8, in either mode."""
        is_text = isinstance(file_content, str)
        written = self._file.write(file_content.encode() if is_text else file_content)
        return len(file_content) if is_text else written

    def writelines(self, lines: Any) -> None:
        """Writes each of `lines`, adding nothing."""
        for line in lines:
            self.write(line)

    def seek(self, offset: int, whence: int = 0) -> int:
        """Moves to a byte offset."""
        return self._file.seek(offset, whence)

    def size(self) -> int:
        """The length of the file in bytes."""
        if not self._file.closed and self._file.writable():
            self._file.flush()
            return os.fstat(self._file.fileno()).st_size
        return stat(self.name).length

    def close(self) -> None:
        """Closes the file, and uploads it if it was written to a URL."""
        self._close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if line := self._file.readline():
            return line
        raise StopIteration

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if kind is not None and self._pending is not None:
            self._pending.discard()
        self.close()


def join(path: PathArg, *paths: PathArg) -> str:
    """Joins the parts of a path or URL."""
    start = str(path) if is_url(str(path)) else os.fsdecode(path)
    parts = [os.fsdecode(part) for part in paths]
    return os.path.join(start, *(part.lstrip("/") if is_url(start) else part for part in parts))


def stat(path: PathArg) -> FileStatistics:
    """The length, modification time and kind of a file or folder."""
    name = as_text(path)
    if not is_url(name):
        status = os.stat(name)
        return FileStatistics(status.st_size, status.st_mtime_ns, modes.S_ISDIR(status.st_mode))
    if urls.is_http(name):
        return FileStatistics(open_file(name).size, 0, False)
    return urls.call(name, _remote_stat)


def exists(path: PathArg) -> bool:
    """Whether there is a file or folder at `path`. Not being able to tell is an error."""
    return _stat_if_present(path) is not None


def isdir(path: PathArg) -> bool:
    """Whether `path` is a folder, or on an object store a prefix of some object."""
    status = _stat_if_present(path)
    return status is not None and status.is_directory


def glob(pattern: PathsArg) -> list[str]:
    """The sorted matches of a pattern, or of each of several. There may be none."""
    return [name for each in _patterns.listed(pattern) for name in _patterns.glob(as_text(each))]


def listdir(path: PathArg) -> list[str]:
    """The sorted names in a folder."""
    return sorted(_entries(as_text(path)))


def walk(
    top: PathArg, topdown: bool = True, onerror: Callable[[OSError], object] | None = None
) -> Iterator[tuple[str, list[str], list[str]]]:
    """Yields (folder, subfolders, files) as `os.walk` does, with the names sorted."""
    folder = as_text(top)
    try:
        entries = _entries(folder)
    except OSError as error:
        if onerror is not None:
            onerror(error)
        elif not isinstance(error, FileNotFoundError | NotADirectoryError):
            raise
        return
    folders = sorted(name for name, is_folder in entries.items() if is_folder)
    files = sorted(name for name, is_folder in entries.items() if not is_folder)
    if topdown:
        yield folder, folders, files
    for name in folders:
        if not os.path.islink(join(folder, name)):
            yield from walk(join(folder, name), topdown, onerror)
    if not topdown:
        yield folder, folders, files


def makedirs(path: PathArg) -> None:
    """Makes a folder and its parents, unless they exist. Object stores need none."""
    name = as_text(path)
    if is_url(name):
        urls.call(name, urls.make_folders)
    else:
        os.makedirs(name, exist_ok=True)


def mkdir(path: PathArg) -> None:
    """Makes a folder whose parent exists, unless it exists itself."""
    name = as_text(path)
    if is_url(name):
        makedirs(name)
    elif not os.path.isdir(name):
        os.mkdir(name)


def copy(src: PathArg, dst: PathArg, overwrite: bool = False) -> None:
    """Copies a file, also between filesystems. The copy appears only once it is complete."""
    _check_free(dst, overwrite)
    source = open_file(src)
    with atomic_write(dst) as file:
        file.writelines(source.stream(0))


def rename(src: PathArg, dst: PathArg, overwrite: bool = False) -> None:
    """Moves a file or folder. With a URL on either side, that is a copy and then a removal."""
    source, target = as_text(src), as_text(dst)
    is_folder = stat(source).is_directory
    _check_free(target, overwrite)
    if not is_url(source) and not is_url(target):
        os.replace(source, target)
        return
    old, new = _place(source), _place(target)
    if old == new:
        return
    if not is_folder:
        copy(source, target, overwrite=True)
        remove(source)
        return
    if new.startswith(old + "/"):
        raise OSError(errno.EINVAL, "A folder cannot be moved into itself", source)
    if exists(target) and listdir(target):
        raise OSError(errno.ENOTEMPTY, os.strerror(errno.ENOTEMPTY), target)
    makedirs(target)
    for name in listdir(source):
        rename(join(source, name), join(target, name))
    with suppress(FileNotFoundError):  # An object store's folder goes with its last object.
        rmtree(source)


def remove(path: PathArg) -> None:
    """Deletes one file."""
    name = as_text(path)
    if not is_url(name):
        os.remove(name)
    elif stat(name).is_directory:
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), name)
    else:
        urls.call(name, lambda filesystem, inner: filesystem.rm_file(inner))


def rmtree(path: PathArg) -> None:
    """Deletes a folder and all that it holds."""
    name = as_text(path)
    if not is_url(name):
        shutil.rmtree(name) if os.path.isdir(name) and not os.path.islink(name) else os.remove(name)
        return
    if not stat(name).is_directory:
        remove(name)
        return
    # fsspec's own `rm` would take a bracket or a star in the name for a pattern.
    for folder, _, files in walk(name, topdown=False):
        inside = [join(folder, file) for file in files]
        concurrently(lambda url: urls.call(url, lambda fs, inner: fs.rm_file(inner)), inside)
        urls.call(folder, _remove_folder)


def _remove_folder(filesystem: urls.Filesystem, path: str) -> None:
    with suppress(FileNotFoundError):
        if not urls.is_object_store(filesystem):
            filesystem.rmdir(path)
        elif "/" in path.strip("/"):  # Never the bucket; only the marker that some tools leave.
            filesystem.rm_file(path + "/")


def _place(name: str) -> str:
    """One spelling for the several that a URL may have."""
    if not is_url(name):
        return os.path.realpath(name)
    return urls.call(name, lambda filesystem, path: f"{filesystem.protocol}{path}").rstrip("/")


def _remote_stat(filesystem: urls.Filesystem, path: str) -> FileStatistics:
    info = urls.fresh_info(filesystem, path)
    if info["type"] == "directory":
        return FileStatistics(0, 0, True)
    modified = 0
    with suppress(NotImplementedError):
        modified = round(filesystem.modified(path).timestamp() * 1e6) * 1000
    return FileStatistics(int(info["size"]), modified, False)


def _stat_if_present(path: PathArg) -> FileStatistics | None:
    try:
        return stat(path) if path else None
    except (FileNotFoundError, NotADirectoryError):
        return None


def _entries(folder: str) -> dict[str, bool]:
    """Each name in a folder, and whether it is a folder."""
    if not is_url(folder):
        with os.scandir(folder) as entries:
            return {entry.name: entry.is_dir() for entry in entries}
    return urls.call(folder, urls.entries)


def _check_free(path: PathArg, overwrite: bool) -> None:
    if not overwrite and exists(path):
        raise FileExistsError(errno.EEXIST, "File exists; pass overwrite=True", as_text(path))


def _pending_upload(url: str, append: bool) -> PendingFile:
    pending = PendingFile(url)
    try:
        if append and exists(url):
            pending.file.writelines(open_file(url).stream(0))
    except BaseException:
        pending.discard()
        raise
    return pending


def _close(file: IO[Any], pending: PendingFile | None, owner: int) -> None:
    if pending is None:
        file.close()
    elif os.getpid() == owner:
        pending.commit()
