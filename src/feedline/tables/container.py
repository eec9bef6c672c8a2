"""Checksummed safetensors files, written and read a chunk at a time.

The safetensors library needs whole tensors in memory to write and maps the file to read, and
either would double a table's memory.
"""

import abc
import hashlib
import json
import math
import mmap
from collections.abc import Iterable, Mapping
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline.errors import CheckpointError
from feedline.io.files import ByteFile

DTYPES: dict[str, np.dtype[Any]] = {
    "I64": np.dtype("<i8"),
    "F32": np.dtype("<f4"),
    "F16": np.dtype("<f2"),
    "BF16": np.dtype("<u2"),
    "U64": np.dtype("<u8"),
    "U8": np.dtype("u1"),
}
DIGEST_BYTES = 32
_HEADER_KEY = "feedline.table"
_MAX_HEADER_BYTES = 2**22
_READ_BYTES = 2**22


class Tensor(NamedTuple):
    """A tensor to store, as chunks along its first axis."""

    dtype: str
    shape: tuple[int, ...]
    chunks: Iterable[NDArray[Any]]


def write(file: IO[bytes], header: dict[str, Any], tensors: Mapping[str, Tensor]) -> str:
    """Writes a whole file and returns its digest."""
    # Wide types first, so that every tensor is aligned.
    ordered = sorted(tensors.items(), key=lambda item: -DTYPES[item[1].dtype].itemsize)
    layout: dict[str, Any] = {"__metadata__": {_HEADER_KEY: json.dumps(header)}}
    start = 0
    for name, (dtype, shape, _) in [*ordered, ("sha256", Tensor("U8", (DIGEST_BYTES,), ()))]:
        stop = start + math.prod(shape) * DTYPES[dtype].itemsize
        layout[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, stop]}
        start = stop
    text = json.dumps(layout).encode()
    text += b" " * (-len(text) % 8)
    opening = len(text).to_bytes(8, "little") + text
    digest = hashlib.sha256(opening)
    file.write(opening)
    for _, tensor in ordered:
        for chunk in tensor.chunks:
            data = np.ascontiguousarray(chunk, DTYPES[tensor.dtype]).reshape(-1).view(np.uint8).data
            digest.update(data)
            file.write(data)
    file.write(digest.digest())
    return digest.hexdigest()


class Stored(abc.ABC):
    """A header and named tensors. Errors leave it to the caller to name their source."""

    header: dict[str, Any]
    layout: dict[str, tuple[np.dtype[Any], tuple[int, ...]]]

    def length(
        self, name: str, dtype: str, row_shape: tuple[int, ...] = (), expected: int | None = None
    ) -> int:
        """Checks a tensor's type and shape, and returns the size of its first axis."""
        if name not in self.layout:
            raise CheckpointError(f"the tensor {name!r} is missing")
        found, shape = self.layout[name]
        rows = shape[0] if shape and expected is None else expected or 0
        if found != DTYPES[dtype] or shape != (rows, *row_shape):
            raise CheckpointError(
                f"the tensor {name!r} is {found} of shape {shape}, "
                f"but should be {DTYPES[dtype]} of shape {(rows, *row_shape)}"
            )
        return rows

    @abc.abstractmethod
    def read(self, name: str, start: int, stop: int) -> NDArray[Any]:
        """Returns `tensor[start:stop]`."""


class StoredArrays(Stored):
    def __init__(self, header: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> None:
        self.header = header
        self.layout = {name: (array.dtype, array.shape) for name, array in arrays.items()}
        self._arrays = arrays

    def read(self, name: str, start: int, stop: int) -> NDArray[Any]:
        return self._arrays[name][start:stop]


class StoredFile(Stored):
    """An open file whose layout has been checked."""

    def __init__(self, file: ByteFile) -> None:
        self._file = file
        self._size = file.size
        entries, data_start = self._read_layout()
        metadata = entries.pop("__metadata__", {})
        if _HEADER_KEY not in metadata:
            raise CheckpointError("it is a safetensors file, but not a saved table")
        self.header = json.loads(metadata[_HEADER_KEY])
        self.layout = {}
        self._starts = {}
        end = 0
        for name, entry in sorted(entries.items(), key=lambda item: item[1]["data_offsets"]):
            dtype, shape = DTYPES[entry["dtype"]], tuple(entry["shape"])
            size = math.prod(map(_dimension, shape)) * dtype.itemsize
            if entry["data_offsets"] != [end, end + size]:
                raise CheckpointError(f"it is damaged: the tensor {name!r} has wrong offsets")
            self.layout[name] = dtype, shape
            self._starts[name] = data_start + end
            end += size
        if self._size != data_start + end:
            fault = "cut short" if self._size < data_start + end else "too long"
            raise CheckpointError(
                f"it is {fault}: it has {self._size} bytes, and its header says {data_start + end}"
            )
        self.digest = self._bytes(self._size - DIGEST_BYTES, DIGEST_BYTES).hex()

    def verify(self) -> None:
        """Reads the whole file and compares it with its digest."""
        digest, stop = hashlib.sha256(), self._size - DIGEST_BYTES
        for start in range(0, stop, _READ_BYTES):
            digest.update(self._bytes(start, min(_READ_BYTES, stop - start)))
        if digest.hexdigest() != self.digest:
            raise CheckpointError("it is damaged: its contents do not match its SHA-256 checksum")

    def read(self, name: str, start: int, stop: int) -> NDArray[Any]:
        dtype, (length, *row_shape) = self.layout[name]
        row_bytes, rows = math.prod(row_shape) * dtype.itemsize, min(stop, length) - start
        data = self._bytes(self._starts[name] + start * row_bytes, rows * row_bytes)
        return np.frombuffer(data, dtype).reshape(rows, *row_shape)

    def view(self, name: str, mapped: mmap.mmap) -> NDArray[Any]:
        """Returns a whole tensor, given the file's memory."""
        dtype, shape = self.layout[name]
        return np.frombuffer(mapped, dtype, math.prod(shape), self._starts[name]).reshape(shape)

    def _read_layout(self) -> tuple[dict[str, Any], int]:
        if not self._size:
            raise CheckpointError("it is empty")
        opening = self._bytes(0, min(9, self._size))
        length = int.from_bytes(opening[:8], "little")
        if opening[8:] != b"{" or length > _MAX_HEADER_BYTES:
            raise CheckpointError(f"it is not a saved table: it starts with {opening!r}")
        return json.loads(self._bytes(8, length)), 8 + length

    def _bytes(self, start: int, count: int) -> bytes:
        data = self._file.read(start, count)
        if len(data) != count:
            raise CheckpointError(f"it is cut short at byte {start + len(data)}")
        return data


def _dimension(size: object) -> int:
    if type(size) is not int or size < 0:
        raise ValueError(f"a dimension is {size!r}")
    return size
