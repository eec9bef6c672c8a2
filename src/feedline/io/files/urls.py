"""Calls into fsspec, with retries, and with every failure turned into an OSError."""

import errno
import os
import sys
import time
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar

from feedline.io import settings
from feedline.io.files.clients import Filesystem as Filesystem
from feedline.io.files.clients import locate
from feedline.redaction import has_secret, public_name, public_text, without_secrets_of

R = TypeVar("R")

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


def is_http(url: str) -> bool:
    """Whether `url` is on a plain web server."""
    return url.startswith(("http://", "https://"))


def has_query(name: str) -> bool:
    """Such a URL, a signed one for instance, names one file: it is no folder and no pattern."""
    return is_http(name) and "?" in name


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
    return {name: info["type"] == "directory" for name, info in infos(filesystem, path).items()}


def infos(filesystem: Filesystem, path: str) -> dict[str, dict[str, Any]]:
    """Each name that a folder holds now, and what the listing says of it."""
    filesystem.invalidate_cache(path)
    found = {}
    for info in filesystem.ls(path, detail=True):
        name = info["name"].rstrip("/")
        if name != path.rstrip("/"):
            found[name.rpartition("/")[2]] = info
        elif info["type"] == "file" and not info["name"].endswith("/"):
            raise NotADirectoryError
    return found


def status_number(status: int) -> int:
    """The error number for an HTTP status of failure. Only EIO is worth another try."""
    is_passing = status >= 500 or status in (408, 429)
    return errno.EIO if is_passing else _STATUS_NUMBERS.get(status, errno.EINVAL)


def call(url: str, action: Callable[[Filesystem, str], R]) -> R:
    """Returns `action(filesystem, path)` for `url`, retrying failures that may pass."""
    pauses = iter(settings.retry_pauses)
    while True:
        try:
            return action(*locate(url))
        except Exception as error:
            number = _error_number(error)
            if number in _LASTING:
                raise _failure(number, _describe(error, number), url) from _cause(error, url)
            pause = next(pauses, None)
            if pause is None:
                attempts = len(settings.retry_pauses) + 1
                message = f"Failed {attempts} times, last with: {_describe(error, errno.EIO)}"
                raise _failure(errno.EIO, message, url) from _cause(error, url)
        # Spread out the ranks that all failed together, without drawing on the user's generator.
        time.sleep(pause * (0.5 + os.urandom(1)[0] / 256))


def _failure(number: int, message: str, url: str) -> OSError:
    return OSError(number, public_text(without_secrets_of(url, message)), public_name(url))


def _cause(error: Exception, url: str) -> Exception | None:
    """A client's own error shows the whole URL in a traceback."""
    return None if has_secret(url) else error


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


class _WithFormerNames(ModuleType):
    """Release 0.1 told users to assign to `RETRY_PAUSES` here."""

    RETRY_PAUSES = property(
        lambda _: settings.retry_pauses, lambda _, given: setattr(settings, "retry_pauses", given)
    )


sys.modules[__name__].__class__ = _WithFormerNames
