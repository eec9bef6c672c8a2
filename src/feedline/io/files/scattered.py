"""Reads many ranges of many files at once.

A thread for each costs more than the request itself, so a store whose client runs on fsspec's
event loop gets them all in one call.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from feedline.io.files import disk_cache, urls
from feedline.io.files.base import ByteFile
from feedline.io.files.clients import locate
from feedline.io.files.remote import RemoteFile
from feedline.io.files.threads import concurrently


class Range(NamedTuple):
    file: ByteFile
    offset: int
    size: int


class LoopFile(RemoteFile):
    """A file whose ranges are asked for by a coroutine, which checks the version too."""

    checks_answers = True

    async def _ask(self, filesystem: urls.Filesystem, path: str, start: int, end: int) -> bytes:
        raise NotImplementedError

    def _request_range(self, filesystem: urls.Filesystem, path: str, start: int, end: int) -> bytes:
        from fsspec.asyn import sync

        data: bytes = sync(filesystem.loop, self._ask, filesystem, path, start, end)
        return data

    async def _try(self, filesystem: urls.Filesystem, path: str, asked: Range) -> bytes | None:
        with suppress(Exception):
            data = await self._ask(filesystem, path, asked.offset, asked.offset + asked.size)
            if len(data) == asked.size:
                self._note((asked.offset, asked.size), data)
                return data
        return None


def read_scattered(ranges: Sequence[Range]) -> list[bytes]:
    """The bytes of each, as `ByteFile.read` gives them. That is what retries, and what raises."""
    found = _on_the_loop(ranges)
    left: dict[ByteFile, list[int]] = {}
    for place, each in enumerate(ranges):
        if found.get(place) is None:
            left.setdefault(each.file, []).append(place)

    def read(file: ByteFile) -> None:
        pieces = file.read_ranges([ranges[place][1:] for place in left[file]])
        found.update(zip(left[file], pieces, strict=True))

    # Each file fetches several ranges at once, so fewer files run when each has many.
    concurrently(read, list(left), max(4, min(32, 64 * len(left) // len(ranges))))
    return [found[place] for place in range(len(ranges))]


def _on_the_loop(ranges: Sequence[Range]) -> dict[int, Any]:
    """One attempt at each range that needs nothing but a request. None where it failed."""
    if len(ranges) < 2 or disk_cache.size_limit():
        return {}
    attempts = {}
    for place, each in enumerate(ranges):
        file = each.file
        if isinstance(file, LoopFile) and (status := file._known_status()) and not status.is_zipped:
            with suppress(Exception):
                attempts[place] = file, *locate(file.path), each
    if not attempts:
        return {}
    import asyncio

    from fsspec.asyn import get_loop, sync

    async def together() -> list[bytes | None]:
        return await asyncio.gather(*[LoopFile._try(*each) for each in attempts.values()])

    attempts = {place: each for place, each in attempts.items() if each[1].loop is get_loop()}
    return dict(zip(attempts, sync(get_loop(), together), strict=True))
