"""Calls into fsspec, with retries, and with every failure turned into an OSError."""

import errno
import inspect
import os
import time
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from feedline.redaction import has_secret, public_name, public_text, without_secrets_of

R = TypeVar("R")
Filesystem: TypeAlias = Any

RETRY_PAUSES: tuple[float, ...] = (0, 0.1, 0.25, 0.5, 1, 2, 4, 8, 16)
"""Seconds before each retry of a request that may succeed later."""

_OBJECT_STORES = {"s3", "gs", "gcs", "abfs", "az", "oss", "oci", "http"}
_ERROR_NUMBERS: dict[type[Exception], int] = {
    FileNotFoundError: errno.ENOENT,
    FileExistsError: errno.EEXIST,
    PermissionError: errno.EACCES,
    IsADirectoryError: errno.EISDIR,
    NotADirectoryError: errno.ENOTDIR,
    NotImplementedError: errno.ENOTSUP,
    ImportError: errno.ENOTSUP,
    ValueError: errno.EINVAL,
    TypeError: errno.EINVAL,
}
_STATUS_NUMBERS = {401: errno.EACCES, 403: errno.EACCES, 404: errno.ENOENT, 410: errno.ENOENT}
_LASTING = {*_ERROR_NUMBERS.values(), errno.ESTALE, errno.ENOSPC, errno.EROFS, errno.ENOTEMPTY}

# A forked child that collected one of these would take its connections off the event queue that it
# shares with its parent, and the parent's next requests would hang.
_never_collected: dict[int, Filesystem] = {}


def is_http(url: str) -> bool:
    """Whether `url` is on a plain web server."""
    return url.startswith(("http://", "https://"))


def is_object_store(filesystem: Filesystem) -> bool:
    """Whether an upload is itself all or nothing, and folders are only prefixes of names."""
    protocols = filesystem.protocol
    return not _OBJECT_STORES.isdisjoint([protocols] if isinstance(protocols, str) else protocols)


def make_folders(filesystem: Filesystem, path: str) -> None:
    """Makes a folder and its parents. On an object store that would make a mistyped bucket."""
    if not is_object_store(filesystem):
        filesystem.makedirs(path, exist_ok=True)


def fresh_info(filesystem: Filesystem, path: str) -> dict[str, Any]:
    """Unlike fsspec's `isfile` and `exists`, it passes no failure off as a missing file."""
    filesystem.invalidate_cache(path)
    return dict(filesystem.info(path))


def entries(filesystem: Filesystem, path: str) -> dict[str, bool]:
    """Each name that a folder holds now, and whether it is a folder."""
    filesystem.invalidate_cache(path)
    found = {}
    for info in filesystem.ls(path, detail=True):
        name = info["name"].rstrip("/")
        if name != path.rstrip("/"):
            found[name.rpartition("/")[2]] = info["type"] == "directory"
        elif info["type"] == "file" and not info["name"].endswith("/"):
            raise NotADirectoryError
    return found


def status_number(status: int) -> int:
    """The error number for an HTTP status of failure. Only EIO is worth another try."""
    is_passing = status >= 500 or status in (408, 429)
    return errno.EIO if is_passing else _STATUS_NUMBERS.get(status, errno.EINVAL)


def call(url: str, action: Callable[[Filesystem, str], R]) -> R:
    """Returns `action(filesystem, path)` for `url`, retrying failures that may pass.

    The filesystem is looked up each time: fsspec keeps one for each process, and for each thread
    where they cannot be shared.
    """
    pauses = iter(RETRY_PAUSES)
    while True:
        try:
            filesystem, path = _locate(url)
            if filesystem.async_impl and filesystem.cachable:
                _never_collected[id(filesystem)] = filesystem
            return action(filesystem, path)
        except Exception as error:
            number = _error_number(error)
            if number in _LASTING:
                raise _failure(number, _describe(error, number), url) from _cause(error, url)
            pause = next(pauses, None)
            if pause is None:
                attempts = len(RETRY_PAUSES) + 1
                message = f"Failed {attempts} times, last with: {_describe(error, errno.EIO)}"
                raise _failure(errno.EIO, message, url) from _cause(error, url)
        # Spread out the ranks that all failed together, without drawing on the user's generator.
        time.sleep(pause * (0.5 + os.urandom(1)[0] / 256))


def _failure(number: int, message: str, url: str) -> OSError:
    return OSError(number, public_text(without_secrets_of(url, message)), public_name(url))


def _cause(error: Exception, url: str) -> Exception | None:
    """A client's own error shows the whole URL in a traceback."""
    return None if has_secret(url) else error


def _locate(url: str) -> tuple[Filesystem, str]:
    """fsspec takes any "::" for a link of a chain, and so would cut a store's name short there."""
    from fsspec.core import get_filesystem_class, url_to_fs

    schemes, mark, rest = url.partition("://")
    if "::" in rest and not _wraps_another(get_filesystem_class(schemes.split("::")[-1])):
        rest = rest.replace("::", "\0")
    filesystem, path = url_to_fs(schemes + mark + rest)
    return filesystem, path.replace("\0", "::")


def _wraps_another(kind: Any) -> bool:
    """fsspec hands the next link to a filesystem under these two names."""
    taken = (inspect.signature(base.__init__).parameters for base in kind.__mro__)
    return any("fo" in names or "target_protocol" in names for names in taken)


def _error_number(error: Exception) -> int | None:
    for kind, number in _ERROR_NUMBERS.items():
        if isinstance(error, kind):
            return number
    if "Credentials" in type(error).__name__:  # The cloud clients share no base class.
        return errno.EACCES
    if str(error).startswith("Forbidden: "):  # gcsfs gives a 403 no type or number of its own.
        return errno.EACCES
    status = vars(error).get("status") or vars(error).get("code")  # aiohttp's and gcsfs's names.
    if isinstance(status, int) and 401 <= status < 600:  # aiohttp calls a garbled answer a 400.
        return status_number(status)
    return error.errno if isinstance(error, OSError) else None


def _describe(error: Exception, number: int) -> str:
    if isinstance(error, OSError) and error.strerror:
        return str(error.strerror)
    if number in (errno.ENOENT, errno.EEXIST, errno.EISDIR, errno.ENOTDIR):
        return os.strerror(number)
    return str(error) or type(error).__name__
