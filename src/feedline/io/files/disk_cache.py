"""Copies of remote data on the local disk, which the processes of a machine share.

A file is kept in blocks, each under a name that covers its version and with a checksum. So whatever
a kill, a full disk or a power cut leaves behind is only a block to fetch again.
"""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from itertools import groupby

from feedline._native.records import crc32c
from feedline.io import settings
from feedline.io.files.cache_folder import cache_key, local_cache_folder
from feedline.io.files.locks import locked

BLOCK_BYTES = 256 << 10

_PAGE_BYTES = 4096
_BLOCK_NAME = re.compile(r"[0-9a-f]{32}-[0-9]+")
_KEPT_SHARE = 0.9
"""Eviction looks at every block, so it makes room for many."""


def size_limit() -> int:
    """In bytes. The cache is off if it is 0."""
    if settings.disk_cache_bytes:
        return settings.disk_cache_bytes
    text = os.environ.get("FEEDLINE_DISK_CACHE_BYTES") or "0"
    if not (size := re.fullmatch(r"(\d+(?:\.\d+)?) ?([KMGT]?)(i?)B?", text.strip(), re.I)):
        raise ValueError(f"FEEDLINE_DISK_CACHE_BYTES is a size such as 200GB, not {text!r}")
    power = " KMGT".index(size[2].upper() or " ")
    return int(float(size[1]) * (1024 if size[3] else 1000) ** power)


def folder() -> str:
    given = settings.disk_cache_folder or os.environ.get("FEEDLINE_DISK_CACHE_DIR")
    return os.path.abspath(
        os.path.join(os.path.expanduser(given or local_cache_folder()), "blocks")
    )


def read(
    url: str, version: str, size: int, start: int, end: int, fetch: Callable[[int, int], bytes]
) -> bytes:
    """Bytes of one version of a file. Each stretch of missing blocks is one call of `fetch`."""
    import hashlib

    # What looks like a credential, and so is left out of a key, may be what chooses the file.
    query = hashlib.sha256(os.fsencode(url.partition("?")[2])).hexdigest()
    top, key = folder(), cache_key(url, query, version, str(size)).hex()
    numbers = range(start // BLOCK_BYTES, -(-end // BLOCK_BYTES))
    paths = {number: f"{top}/{key[:2]}/{key}-{number}" for number in numbers}
    parts = []
    stored = {number: _load(path) for number, path in paths.items()}
    for is_missing, group in groupby(numbers, lambda number: not stored[number]):
        stretch = list(group)
        if not is_missing:
            parts += [stored[number] for number in stretch]
            continue
        data = fetch(stretch[0] * BLOCK_BYTES, min((stretch[-1] + 1) * BLOCK_BYTES, size))
        parts.append(data)
        with suppress(OSError):  # The cache only saves time.
            for place, number in enumerate(stretch):
                _store(top, paths[number], data[place * BLOCK_BYTES : (place + 1) * BLOCK_BYTES])
    skipped = numbers.start * BLOCK_BYTES
    return b"".join(parts)[start - skipped : end - skipped]


def _checksum(path: str, data: bytes) -> bytes:
    return (crc32c(data) ^ crc32c(os.path.basename(path).encode())).to_bytes(4, "little")


def _load(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            checksum, data = file.read(4), file.read(BLOCK_BYTES)
    except OSError:
        return b""
    with suppress(OSError):
        os.utime(path)  # Eviction goes by this time.
    return data if checksum == _checksum(path, data) else b""


def _on_disk(size: int) -> int:
    return -(-size // _PAGE_BYTES) * _PAGE_BYTES


def _store(top: str, path: str, data: bytes) -> None:
    """Space is counted before it is used, so a kill can only make the cache seem too full."""
    limit, needed = size_limit(), _on_disk(len(data) + 4)
    if needed > limit:
        return
    os.makedirs(top, mode=0o700, exist_ok=True)  # The data may be private.
    os.makedirs(os.path.dirname(path), exist_ok=True)
    content, incoming = _checksum(path, data) + data, f"{top}/incoming"
    with locked(f"{top}/usage") as usage:
        if _load(path):  # Another rank was quicker.
            return
        counted = os.pread(usage, 8, 0)
        used = int.from_bytes(counted, "little") if len(counted) == 8 else limit
        if used + needed > limit:
            used = _evict(top, limit - needed, int(limit * _KEPT_SHARE) - needed)
        os.pwrite(usage, (used + needed).to_bytes(8, "little"), 0)
        try:
            with open(incoming, "wb") as file:
                file.write(content)
            os.replace(incoming, path)
        except OSError:
            os.pwrite(usage, used.to_bytes(8, "little"), 0)
            os.unlink(incoming)
            raise


def _evict(top: str, most: int, goal: int) -> int:
    """If the blocks take more than `most`, drops the least recently used. Returns what is left."""
    blocks = []
    for parent, _, names in os.walk(top):
        for name in filter(_BLOCK_NAME.fullmatch, names):
            status = os.stat(path := f"{parent}/{name}")
            blocks.append((status.st_mtime_ns, _on_disk(status.st_size), path))
    used = sum(size for _, size, _ in blocks)
    for _, size, path in sorted(blocks) if used > most else ():
        if used <= goal:
            break
        os.unlink(path)
        used -= size
    return used
