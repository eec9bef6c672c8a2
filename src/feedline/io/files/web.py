"""Reads from web servers, through fsspec's session and settings.

fsspec's own calls will not do: they report any failure to get a size as a missing file, and pass
off a whole file as the range that was asked for when the server ignores ranges.
"""

import errno
import re
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from feedline.io.files import copies, urls
from feedline.io.files.remote import RemoteFile, Status

R = TypeVar("R")

_CONTENT_RANGE = re.compile(r"bytes (\d+)-\d+/(\d+)")
_SILENCE_SECONDS = 60


class WebFile(RemoteFile):
    def _check_unchanged(self) -> None:
        """Each answer is checked as it comes."""

    def _request_status(self, filesystem: urls.Filesystem, path: str) -> Status:
        async def receive(response: Any) -> Status:
            if response.status == 416:  # An empty file has no first byte.
                return Status(0, _version(response))
            if response.status == 206:
                await response.read()  # Frees the connection for the next request.
                return Status(_content_range(response)[1], _version(response))
            self._copy = await self._download(response)
            return Status(self._copy.size, _version(response))

        return _get(filesystem, path, 0, 1, receive)

    def _request_range(self, filesystem: urls.Filesystem, path: str, start: int, end: int) -> bytes:
        expected = self._status()

        async def receive(response: Any) -> bytes:
            if response.status == 416 or _version(response) != expected.version:
                raise self._changed()
            if response.status != 206:
                copy = await self._download(response)
                if copy.size != expected.size:
                    raise OSError(errno.EIO, f"{copy.size} bytes came for {expected.size}")
                self._copy = copy
                return copy.read(start, end - start)
            first, size = _content_range(response)
            if size != expected.size:
                raise self._changed()
            if first != start:
                raise OSError(errno.EIO, f"The server sent byte {first} for byte {start}")
            return await _what_arrives(response, end - start)

        if self._copy is not None:
            return self._copy.read(start, end - start)
        return _get(filesystem, path, start, end, receive)

    async def _download(self, response: Any) -> copies.TemporaryCopy:
        length = response.content_length
        version = _version(response) and f"{_version(response)} {length}"
        copy = copies.recall(self.path, version)
        if copy is None:
            copy = copies.TemporaryCopy()
            with open(copy.path, "wb") as file:
                async for piece in response.content.iter_any():
                    file.write(piece)
            if length is not None:  # Otherwise it may have been cut unnoticed.
                copies.remember(self.path, version, copy)
        return copy


def _get(
    filesystem: urls.Filesystem,
    url: str,
    start: int,
    end: int,
    receive: Callable[[Any], Awaitable[R]],
) -> R:
    import aiohttp
    from fsspec.asyn import sync

    options = {"auto_decompress": False, **filesystem.kwargs}
    if "timeout" not in filesystem.client_kwargs:
        silence = aiohttp.ClientTimeout(sock_connect=_SILENCE_SECONDS, sock_read=_SILENCE_SECONDS)
        options.setdefault("timeout", silence)
    options["headers"] = {
        **options.get("headers", {}),
        "Range": f"bytes={start}-{end - 1}",
        "Accept-Encoding": "identity",
    }

    async def request() -> R:
        session = await filesystem.set_session()
        async with session.get(filesystem.encode_url(url), **options) as response:
            if response.status not in (200, 206, 416):
                number = urls.status_number(response.status)
                raise OSError(number, f"HTTP {response.status} {response.reason}")
            return await receive(response)

    result: R = sync(filesystem.loop, request)
    return result


async def _what_arrives(response: Any, size: int) -> bytes:
    """Up to `size` bytes of the body; fewer if the connection drops part of the way."""
    import aiohttp

    parts = []
    try:
        while size > 0 and (part := await response.content.read(size)):
            parts.append(part)
            size -= len(part)
    except (aiohttp.ClientError, OSError):
        if not parts:
            raise
    return b"".join(parts)


def _version(response: Any) -> str:
    return str(response.headers.get("ETag") or response.headers.get("Last-Modified") or "")


def _content_range(response: Any) -> tuple[int, int]:
    """The first byte that was sent, and the size of the whole file."""
    match = _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", ""))
    if match is None:
        raise NotImplementedError("The server sent part of the file without the whole file's size")
    return int(match[1]), int(match[2])
