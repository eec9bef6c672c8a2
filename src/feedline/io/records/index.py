"""The offsets of a file's records, and the folder in which they are kept between runs."""

import os
import struct
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from feedline._native import records as native
from feedline.errors import DataLossError
from feedline.io.files import ByteFile, atomic_write, read_file
from feedline.io.files.contents import digest
from feedline.io.records.base import Int64s
from feedline.redaction import public_name

_MAGIC = b"FLINDEX\n"
_VERSION = 1
_HEADER = struct.Struct("<8sII16s")  # Magic, version, CRC-32C of the body, identity of the file.


class Index(NamedTuple):
    offsets: Int64s
    """Where each record starts, and then where the last one ends."""
    damage: DataLossError | None = None
    """What stopped the scan before the end of the file."""

    def checked_length(self) -> int:
        if self.damage is not None:
            raise self.damage
        return len(self.offsets) - 1


def cache_folder() -> str:
    """FEEDLINE_CACHE_DIR, or else feedline's part of the user's cache folder."""
    default = os.path.join(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "feedline")
    return os.path.expanduser(os.environ.get("FEEDLINE_CACHE_DIR") or default)


class IndexCache:
    """Entries are replaced atomically, so processes that race each write a whole, equal one.

    The cache only saves time. After its first failure to be read or written, that is not retried.
    """

    def __init__(self) -> None:
        self._readable = self._writable = True

    def get(
        self, kind: str, file: ByteFile, build: Callable[[], Index], advance: Callable[[int], None]
    ) -> Index:
        """The stored index of this very version of `file`, or else a newly built one."""
        if not file.version:  # Nothing would show that an entry had gone stale.
            return build()
        name = cache_key(kind, file.path).hex()
        entry = f"{cache_folder().rstrip('/')}/indexes/{name}.v{_VERSION}"
        identity = cache_key(kind, file.path, file.version, digest(file).hex())
        offsets = self._load(entry, identity, file.size)
        if offsets is not None:
            advance(file.size)
            return Index(offsets)
        index = build()
        if index.damage is None and self._writable:
            self._save(entry, identity, index.offsets)
        return index

    def _load(self, entry: str, identity: bytes, file_size: int) -> Int64s | None:
        try:
            data = read_file(entry) if self._readable else b""
        except OSError as error:
            self._readable = isinstance(error, FileNotFoundError)
            return None
        body = memoryview(data)[_HEADER.size :]
        if data[: _HEADER.size] != _header(body, identity) or not body or len(body) % 4:
            return None
        offsets = np.frombuffer(body, "<u4").cumsum(dtype=np.int64)
        return offsets if offsets[-1] <= file_size else None

    def _save(self, entry: str, identity: bytes, offsets: Int64s) -> None:
        steps = np.diff(offsets, prepend=0)
        if steps.max() >= 2**32:
            return
        body = steps.astype("<u4").tobytes()
        try:
            with atomic_write(entry) as file:
                file.write(_header(body, identity))
                file.write(body)
        except OSError:
            self._writable = False


def _header(body: bytes | memoryview, identity: bytes) -> bytes:
    return _HEADER.pack(_MAGIC, _VERSION, native.crc32c(body), identity)


def cache_key(*parts: str, size: int = 16) -> bytes:
    """Names or identifies an entry of the cache folder."""
    import hashlib

    return hashlib.blake2b(
        os.fsencode("\0".join(map(public_name, parts))), digest_size=size
    ).digest()
