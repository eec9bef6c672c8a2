"""Named arrays in one file of the cache folder, which is mapped and checked as it is used."""

import hashlib
import math
import mmap
import os
import struct
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import IO, Any

import numpy as np

from feedline._native.records import crc32c
from feedline.errors import DataLossError
from feedline.io.files import atomic_write, open_file
from feedline.io.files.cache_folder import cache_key, local_cache_folder
from feedline.io.files.claims import claimed
from feedline.values.arrays import Array, concatenated_ranges
from feedline.values.codec import decode_value, encode_value
from feedline.values.columns import Indices

_MAGIC = b"FLSTEPS2"
_TRAILER = struct.Struct("<QI8s")  # The size of the contents list, its CRC-32C, and the magic.
_BLOCK = 4096
_ALIGNMENT = 16
_PIECE = 256 * _BLOCK
_CHECKED_WHOLE = 1 << 20
"""An array of up to this size is checked all at once, which spares each later use a look."""


class TableWriter:
    """Arrays grow by rows, in any order, and wait in temporary files."""

    def __init__(self, folder: str, stack: ExitStack) -> None:
        self.facts: dict[str, Any] = {}
        self._folder, self._stack = folder, stack
        self._spools: dict[str, IO[bytes]] = {}
        self._types: dict[str, tuple[np.dtype[Any], tuple[int, ...]]] = {}
        self._counts: dict[str, int] = {}

    def append(self, name: str, rows: Array) -> int:
        """Returns the number of the first of these rows."""
        kind = rows.dtype, rows.shape[1:]
        if name not in self._spools:
            spool = tempfile.SpooledTemporaryFile(_PIECE, dir=self._folder)  # noqa: SIM115
            self._spools[name] = self._stack.enter_context(spool)
            self._types[name], self._counts[name] = kind, 0
        elif kind != self._types[name]:
            raise ValueError(f"{name} was {self._types[name]} before, and now is {kind}")
        self._spools[name].write(rows.tobytes())
        self._counts[name] += len(rows)
        return self._counts[name] - len(rows)

    def write(self, file: IO[bytes]) -> None:
        arrays, checksums, waiting = {}, bytearray(), bytearray()

        def write_whole_blocks() -> None:
            whole = bytes(waiting[: len(waiting) // _BLOCK * _BLOCK])
            del waiting[: len(whole)]
            for at in range(0, len(whole), _BLOCK):
                checksums.extend(crc32c(whole[at : at + _BLOCK]).to_bytes(4, "little"))
            file.write(whole)

        for name, spool in self._spools.items():
            dtype, shape = self._types[name]
            waiting += bytes(-len(waiting) % _ALIGNMENT)
            start = len(checksums) // 4 * _BLOCK + len(waiting)
            arrays[name] = (start, dtype, (self._counts[name], *shape))
            spool.seek(0)
            while piece := spool.read(_PIECE):
                waiting += piece
                write_whole_blocks()
        waiting += bytes(-len(waiting) % _BLOCK)
        write_whole_blocks()
        digest = hashlib.blake2b(checksums + encode_value(arrays), digest_size=8).hexdigest()
        contents = encode_value((arrays, len(checksums) // 4, digest, self.facts))
        file.write(checksums + contents + _TRAILER.pack(len(contents), crc32c(contents), _MAGIC))


class Table:
    """Each block is checked when it is first used, so opening one costs the same at any size."""

    def __init__(self, path: str) -> None:
        self.path = path
        with open(path, "rb") as file:
            self._map = data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        data.madvise(mmap.MADV_RANDOM)
        size, checksum, magic = _TRAILER.unpack(data[-_TRAILER.size :])
        contents = data[-_TRAILER.size - size : -_TRAILER.size]
        if magic != _MAGIC or crc32c(contents) != checksum:
            raise ValueError(f"{path} is damaged")
        arrays, blocks, digest, facts = decode_value(contents)
        self.digest: str = digest
        self.facts: dict[str, Any] = facts
        self._starts: dict[str, int] = {name: entry[0] for name, entry in arrays.items()}
        self._arrays: dict[str, Array] = {
            name: np.frombuffer(data, dtype, math.prod(shape), start).reshape(shape)
            for name, (start, dtype, shape) in arrays.items()
        }
        self._checksums = np.frombuffer(data, "<u4", blocks, blocks * _BLOCK)
        self._is_checked = np.zeros(blocks, bool)
        self._sound: set[str] = set()

    def whole(self, name: str) -> Array:
        return self.take(name, np.arange(len(self._arrays[name])))

    def take(self, name: str, rows: Indices) -> Array:
        array = self._arrays[name]
        if not self._is_sound(name):
            size = array[:1].nbytes
            self._check(self._starts[name] + rows * size, size)
        return array.take(rows, 0)

    def strings(self, name: str, offsets: Indices, sizes: Indices) -> list[bytes]:
        """Stretches of an array of bytes."""
        starts = self._starts[name] + offsets
        if not self._is_sound(name):
            self._check(starts[sizes > 0], sizes[sizes > 0])
        return [self._map[span] for span in map(slice, starts.tolist(), (starts + sizes).tolist())]

    def _is_sound(self, name: str) -> bool:
        if name not in self._sound:
            if (size := self._arrays[name].nbytes) > _CHECKED_WHOLE:
                return False
            if size:
                self._check(np.array([self._starts[name]]), size)
            self._sound.add(name)
        return True

    def _check(self, starts: Indices, sizes: Any) -> None:
        first, last = starts // _BLOCK, (starts + (sizes - 1)) // _BLOCK
        if type(sizes) is int and sizes <= _BLOCK:
            blocks = np.concatenate([first, last])
        else:
            blocks = concatenated_ranges(first, last - first + 1)
        is_checked = self._is_checked[blocks]
        if is_checked.all():
            return
        for block in np.unique(blocks[~is_checked]).tolist():
            if crc32c(self._map[block * _BLOCK : (block + 1) * _BLOCK]) != self._checksums[block]:
                with suppress(OSError):
                    os.unlink(self.path)
                message = f"{self.path} is damaged at offset {block * _BLOCK}; a new run remakes it"
                raise DataLossError(message, path=self.path)
            self._is_checked[block] = True


def cached_table(
    key: list[str],
    fill: Callable[[TableWriter], None],
    copy: str = "",
    is_current: Callable[[Table], bool] = lambda _: True,
) -> Table:
    """Of the processes that share the cache folder, one fills it, or fetches the file `copy`."""
    folder = os.path.join(local_cache_folder(), "episodes")
    path = os.path.join(folder, cache_key(_MAGIC.decode(), *key).hex())
    if (table := _opened(path)) and is_current(table):
        return table
    try:
        os.makedirs(folder, exist_ok=True)
    except OSError as error:
        advice = f"{error.strerror}; set FEEDLINE_CACHE_DIR to a folder that can be written"
        raise OSError(error.errno, advice, folder) from None
    with claimed(path, 0, waits=True), ExitStack() as stack:
        if copy and not _opened(path):
            with suppress(OSError):  # A store that may not be listed refuses a name that it lacks.
                copy_file(copy, path)
        if (table := _opened(path)) and is_current(table):
            return table
        writer = TableWriter(folder, stack)
        fill(writer)
        with atomic_write(path) as file:
            writer.write(file)
    return Table(path)


def copy_file(source: str, target: str) -> None:
    with atomic_write(target) as file:
        file.writelines(open_file(source).stream(0))


def _opened(path: str) -> Table | None:
    try:
        return Table(path)
    except (OSError, ValueError, struct.error):
        return None
