"""Files made once from a user's file and kept in the cache folder: inflated copies, indexes."""

import lzma
import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from feedline import limits
from feedline.errors import DataLossError
from feedline.federated.sqlite.layout import MAGIC
from feedline.io.files import ByteFile, PendingFile
from feedline.io.files.cache_folder import cache_key, local_cache_folder
from feedline.io.files.contents import digest
from feedline.io.files.copies import TemporaryCopy
from feedline.io.files.local import LocalFile
from feedline.io.files.locks import locked
from feedline.io.gfile import GFile
from feedline.io.progress import progress

_VERSION = 1
_LZMA_MAGIC = (b"\xfd7zXZ\0", b"\x5d\0\0")
_HEADER_BYTES = 100
_PIECE_BYTES = 1 << 20


def cached(kind: str, origins: list[ByteFile], build: Callable[[str], None]) -> LocalFile:
    """What `build(path)` writes for these very versions of `origins`.

    One process builds it while others wait. With no usable cache folder, it is a temporary file.
    """
    name = cache_key(origins[0].path, size=12).hex()
    folder = os.path.join(local_cache_folder(), "federated", f"{name}.{kind}")
    versions = [f"{file.version} {digest(file).hex()}" for file in origins]
    identity = cache_key(*versions, size=12).hex()
    entry = os.path.join(folder, f"{identity}.v{_VERSION}.sqlite")
    if _is_whole(entry):
        return LocalFile(entry)
    with ExitStack() as stack:
        try:
            os.makedirs(folder, mode=0o700, exist_ok=True)  # The original may be private.
            stack.enter_context(locked(os.path.join(folder, "lock")))
        except OSError:
            copy = TemporaryCopy()
            build(copy.path)
            return copy
        if not _is_whole(entry):
            for name in set(os.listdir(folder)) - {"lock"}:  # Older versions, and killed builds.
                with suppress(OSError):
                    os.unlink(os.path.join(folder, name))
            pending = PendingFile(entry)
            stack.callback(pending.discard)
            build(str(pending.temporary))
            for file in origins:
                file.read(0, 1)  # Raises if it has changed meanwhile.
            pending.commit()
    return LocalFile(entry)


def _is_whole(entry: str) -> bool:
    file = LocalFile(entry)
    try:
        header = file.read(0, _HEADER_BYTES)
    except OSError:
        return False
    return header.startswith(MAGIC) and file.size >= _stated_size(header)


def _stated_size(header: bytes) -> int:
    """Zero if the header does not say, as in a file last written by SQLite before 3.7."""
    page_bytes = int.from_bytes(header[16:18], "big")
    pages = int.from_bytes(header[28:32], "big") if header[24:28] == header[92:96] else 0
    return pages * (65536 if page_bytes == 1 else page_bytes)


def local_database(file: ByteFile) -> LocalFile:
    """The file itself if SQLite can open it, or else its inflated or downloaded copy."""
    header = file.read(0, _HEADER_BYTES)
    is_compressed = header.startswith(_LZMA_MAGIC)
    if not is_compressed:
        _require_database(file.path, header)
        if isinstance(file, LocalFile):
            return LocalFile(os.path.realpath(file.path))

    def build(target: str) -> None:
        with ExitStack() as stack:
            source: Any = stack.enter_context(GFile(file.path, "rb"))
            if is_compressed:
                source = stack.enter_context(lzma.LZMAFile(source))
            try:
                _copy(file.path, source, target)
            except (lzma.LZMAError, EOFError) as error:
                message = f"{file.path} is damaged or cut short: {error}"
                raise DataLossError(message, path=file.path) from None

    return cached("copy", [file], build)


def _require_database(path: str, header: bytes) -> None:
    if not header.startswith(MAGIC):
        found = f"starts with {header[:40]!r}" if header else "is empty"
        message = f"{path} is not a SQLite file, plain or LZMA-compressed: its content {found}"
        raise DataLossError(message, path=path)


def _copy(path: str, source: Any, target: str) -> None:
    piece = source.read(_HEADER_BYTES)
    _require_database(path, piece)
    stated = _stated_size(piece)
    title = f"Unpacking {os.path.basename(path)}"
    with open(target, "wb") as copy, progress(title, stated or None) as advance:
        while piece:
            if max(stated, copy.tell() + len(piece)) > limits.max_database_bytes:
                raise DataLossError(
                    f"{path} unpacks to more than limits.max_database_bytes, "
                    f"{limits.max_database_bytes:,}",
                    path=path,
                )
            advance(copy.write(piece))
            piece = source.read(_PIECE_BYTES)
        if copy.tell() < stated:
            raise DataLossError(f"{path} holds a database that is cut short", path=path)
