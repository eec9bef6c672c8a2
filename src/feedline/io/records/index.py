"""The offsets of a file's records, and the places in which they are kept between runs."""

import struct
import zlib
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np

from feedline._native import records as native
from feedline.errors import DataLossError
from feedline.io.exchange import made_once
from feedline.io.files import ByteFile, atomic_write
from feedline.io.files.cache_folder import cache_folder, cache_key
from feedline.io.files.claims import claimed, drop_claim
from feedline.io.files.contents import digest, read_if_present
from feedline.io.files.urls import is_http
from feedline.io.records.base import Int64s
from feedline.redaction import public_name

_MAGIC = b"FLINDEX\n"
_IN_CACHE, _BESIDE_DATA = 1, 2
"""The versions of the format."""
_HEADER = struct.Struct("<8sII")  # Magic, version, CRC-32C of the offsets.
_KEY_BYTES = 16
_FOLDER_BESIDE_DATA = ".feedline"
_LEAST_BYTES_A_SECOND = 5 << 20
"""A scan that is slower than this is taken to have died."""


class Index(NamedTuple):
    offsets: Int64s
    """Where each record starts, and then where the last one ends."""
    damage: DataLossError | None = None
    """What stopped the scan before the end of the file."""

    def checked_length(self) -> int:
        if self.damage is not None:
            raise self.damage
        return len(self.offsets) - 1


class IndexKind(NamedTuple):
    name: str
    """The format, and the settings that bear on where records lie."""
    checks_spans: bool = False
    """Whether wrong offsets cannot go unnoticed, so that a sample is proof enough of a copy."""


class IndexCache:
    """Of the processes that share the cache folder or a job, one scans a file and the others wait.

    The cache only saves time. After its first failure to be read or written, that is not retried.
    """

    def __init__(self, waits: bool = True) -> None:
        """Without `waits`, a file that another process is scanning is a `BlockingIOError`."""
        self._waits = waits
        self._readable = self._writable = True

    def get(
        self,
        kind: IndexKind,
        file: ByteFile,
        build: Callable[[], Index],
        advance: Callable[[int], None],
    ) -> Index:
        """The stored index of this very version of `file`, or else a newly built one."""
        keys = _Keys(kind, file)
        if (offsets := self._cached(keys)) is not None:
            drop_claim(keys.entry)
        if offsets is None and (offsets := _beside_data(keys)) is not None and file.is_remote:
            self._save(keys, offsets)
        if offsets is None:
            if not file.version:  # Nothing would show that another's index is of this version.
                return build()
            seconds = 60 + file.size / _LEAST_BYTES_A_SECOND
            is_shared = self._readable and self._writable
            with claimed(keys.entry, seconds, self._waits) if is_shared else nullcontext():
                if (offsets := self._cached(keys)) is None:
                    index = self._built_once(keys, build, advance, seconds)
                    if index.damage is None:
                        self._save(keys, index.offsets)
                    return index
        advance(file.size)
        return Index(offsets)

    def _built_once(
        self,
        keys: "_Keys",
        build: Callable[[], Index],
        advance: Callable[[int], None],
        seconds: float,
    ) -> Index:
        """By one rank for all machines of the job."""
        own: list[Index] = []

        def make() -> bytes:
            own.append(index := build())
            is_whole = index.damage is None and _can_be_packed(index.offsets)
            return _packed(_IN_CACHE, key, index.offsets) if is_whole else b""

        key = keys.in_cache()
        data = made_once(key.hex(), make, seconds, self._waits)
        if own or not (found := _unpacked(data, _IN_CACHE, keys.file)):
            return own[0] if own else build()
        advance(keys.file.size)
        return Index(found[1])

    def _cached(self, keys: "_Keys") -> Int64s | None:
        if not (keys.file.version and self._readable):  # Nothing would show that it is stale.
            return None
        try:
            found = _unpacked(read_if_present(keys.entry), _IN_CACHE, keys.file)
        except OSError as error:
            if error.filename == public_name(keys.file.path):
                raise
            self._readable = False
            return None
        if found and (found[0] == keys.in_cache() or found[0] == keys.in_cache(is_sampled=True)):
            return found[1]
        return None

    def _save(self, keys: "_Keys", offsets: Int64s) -> None:
        if keys.file.version and self._writable and _can_be_packed(offsets):
            content = _packed(_IN_CACHE, keys.in_cache(), offsets)
            try:
                with atomic_write(keys.entry) as file:
                    file.write(content)
            except OSError:
                self._writable = False


class _Keys:
    """What an index must bear to be that of a file. A sample costs a remote file four requests."""

    def __init__(self, kind: IndexKind, file: ByteFile) -> None:
        self.kind, self.file = kind, file
        name = cache_key(kind.name, file.path).hex()
        self.entry = f"{cache_folder().rstrip('/')}/indexes/{name}.v{_IN_CACHE}"
        # Times are coarse and can be set, unlike the tags of an object store.
        self.needs_sample = not getattr(file, "checks_answers", False) or is_http(file.path)

    @cached_property
    def sample(self) -> str:
        return digest(self.file).hex()

    def in_cache(self, is_sampled: bool = False) -> bytes:
        content = self.sample if is_sampled or self.needs_sample else str(self.file.size)
        return cache_key(self.kind.name, self.file.path, self.file.version, content)

    def of_content(self) -> bytes:
        return cache_key(self.kind.name, self.sample)

    def of_version(self) -> bytes:
        """It leaves out a local file's change time, which a move or a new owner sets."""
        version = self.file.version if self.file.is_remote else self.file.version.split()[0]
        return cache_key(self.kind.name, version, str(self.file.size))

    def beside_data(self) -> str | None:
        """None for a URL that is signed, or names a version or a member of an archive."""
        path = self.file.path
        if self.file.is_remote and ("?" in path or "#" in path or path.count("://") > 1):
            return None
        return path_beside_data(self.kind, path)


def path_beside_data(kind: IndexKind, path: str) -> str:
    folder, _, name = path.rpartition("/")
    return f"{folder}/{_FOLDER_BESIDE_DATA}/{name}.{zlib.crc32(kind.name.encode()):08x}"


def is_index_beside_data(path: str) -> bool:
    return f"/{_FOLDER_BESIDE_DATA}/" in path


def leave_beside_data(kind: IndexKind, file: ByteFile, offsets: Int64s) -> None:
    keys = _Keys(kind, file)
    if (path := keys.beside_data()) is None or not _can_be_packed(offsets):
        raise ValueError(f"no index can be kept beside {public_name(file.path)}")
    content = _packed(_BESIDE_DATA, keys.of_content() + keys.of_version(), offsets)
    with atomic_write(path) as output:
        output.write(content)


def _beside_data(keys: _Keys) -> Int64s | None:
    data = b""
    with suppress(OSError):  # A store that may not be listed refuses a name that it lacks.
        data = read_if_present(path) if (path := keys.beside_data()) else b""
    if not (found := _unpacked(data, _BESIDE_DATA, keys.file)):
        return None
    is_same_version = bool(keys.file.version) and found[0][_KEY_BYTES:] == keys.of_version()
    if is_same_version and not keys.needs_sample:
        return found[1]
    may_fit = is_same_version or keys.kind.checks_spans
    return found[1] if may_fit and found[0][:_KEY_BYTES] == keys.of_content() else None


def _can_be_packed(offsets: Int64s) -> bool:
    return bool(np.diff(offsets, prepend=0).max() < 2**32)


def _packed(version: int, keys: bytes, offsets: Int64s) -> bytes:
    body = np.diff(offsets, prepend=0).astype("<u4").tobytes()
    return _HEADER.pack(_MAGIC, version, native.crc32c(body)) + keys + body


def _unpacked(data: bytes, version: int, file: ByteFile) -> tuple[bytes, Int64s] | None:
    """The keys and the offsets, unless they are damaged."""
    start = _HEADER.size + _KEY_BYTES * (2 if version == _BESIDE_DATA else 1)
    body = memoryview(data)[start:]
    header = _HEADER.pack(_MAGIC, version, native.crc32c(body))
    if not data.startswith(header) or not body or len(body) % 4:
        return None
    offsets = np.frombuffer(body, "<u4").cumsum(dtype=np.int64)
    return (data[_HEADER.size : start], offsets) if offsets[-1] <= file.size else None
