"""Reads from web servers, through fsspec's session and settings.

fsspec's own calls will not do: they report any failure to get a size as a missing file, and pass
off a whole file as the range that was asked for when the server ignores ranges.
"""

import errno
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from feedline.io.files import copies, urls
from feedline.io.files.clients import silence_timeout
from feedline.io.files.remote import RemoteFile, Status, content_range

R = TypeVar("R")


class WebFile(RemoteFile):
    checks_answers = True
    may_be_folder = False

    def _request_status(self, filesystem: urls.Filesystem, path: str) -> Status:
        async def receive(response: Any) -> Status:
            status = await self._status_in_answer(response, 0)
            if response.status == 206:
                await response.read()  # Frees the connection for the next request.
            return status

        return _get(filesystem, path, 0, 1, receive)

    def _request_range(self, filesystem: urls.Filesystem, path: str, start: int, end: int) -> bytes:
        async def receive(response: Any) -> bytes:
            if response.status == 416 and start:
                raise OSError(errno.EINVAL, f"The server has no byte {start}")
            self._accept(await self._status_in_answer(response, start))
            if self._copy is not None:
                return self._copy.read(start, end - start)
            return await what_arrives(response, end - start) if response.status == 206 else b""

        return _get(filesystem, path, start, end, receive)

    async def _status_in_answer(self, response: Any, start: int) -> Status:
        version, expected = _version(response), self._first_status
        if response.status == 416:  # An empty file has no first byte.
            return Status(0, version)
        if response.status == 206:
            return Status(content_range(response.headers.get("Content-Range"), start), version)
        if expected and version != expected.version:
            raise self._changed()
        copy = await self._download(response)
        if expected and copy.size != expected.size:
            raise OSError(errno.EIO, f"{copy.size} bytes came for {expected.size}")
        self._copy = copy
        return Status(copy.size, version)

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
    from fsspec.asyn import sync

    options = {"auto_decompress": False, **filesystem.kwargs}
    if "timeout" not in filesystem.client_kwargs:
        options.setdefault("timeout", silence_timeout())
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


async def what_arrives(response: Any, size: int) -> bytes:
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
