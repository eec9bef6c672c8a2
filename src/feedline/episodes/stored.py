"""How a table holds one feature's values for every step: as they are, or as places in a record."""

import math
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from feedline._native import examples
from feedline.episodes.data_files import DataFiles, spans_of
from feedline.episodes.table import Table, TableWriter
from feedline.features.columns import rows_of
from feedline.features.tensor_info import TensorInfo
from feedline.io.examples import serialize_example
from feedline.values.arrays import Array
from feedline.values.codec import decode_value, encode_value
from feedline.values.columns import Indices

_MOST_HELD_BYTES = 256
"""A larger value stays in its record. A smaller one is not worth a read."""
_IN_TABLE = -1


class Place(NamedTuple):
    """A record, and where its data starts."""

    record: bytes
    file: int
    offset: int


class Cell(NamedTuple):
    """One feature of one episode. It has a single row if all steps have the same value."""

    rows: Array
    """Values, or spans."""
    file: int = _IN_TABLE
    held: bytes | None = None
    """What the spans point into, if that is no data file."""


class Form(NamedTuple):
    kind: str
    """"dense" rows are values. The others are spans of "bytes", "floats", "varints" or "coded"."""
    dtype: Any
    shape: tuple[Any, ...]

    @classmethod
    def of(cls, info: TensorInfo, in_records: bool = False) -> "Form":
        dtype = info.np_dtype
        shape: tuple[Any, ...] = info.shape
        if None in shape or info.optional or info.sequence_rank or (dtype.hasobject and shape):
            return cls("coded", None, ())
        if dtype.hasobject:
            return cls("bytes", None, ())
        if not in_records or math.prod(shape) * dtype.itemsize <= _MOST_HELD_BYTES:
            return cls("dense", dtype, shape)
        return cls("floats" if dtype.kind == "f" else "varints", dtype, shape)

    def cell(self, values: Any, place: Place | None = None, key: str = "") -> Cell:
        if self.kind == "dense":
            rows = np.asarray(values, self.dtype).reshape(len(values), *self.shape)
            return Cell(
                rows[:1].copy() if rows.tobytes() == rows[:1].tobytes() * len(rows) else rows
            )
        pieces = self._pieces(values)
        if pieces[1:] == pieces[:-1]:
            pieces = pieces[:1]
        is_large = sum(map(len, pieces)) > _MOST_HELD_BYTES * len(pieces)
        if place and is_large and self.kind != "coded" and (found := _find(place, key, pieces)):
            return Cell(spans_of(found, pieces), place.file)
        offsets = [0, *accumulate(map(len, pieces))][:-1]
        return Cell(spans_of(offsets, pieces), held=b"".join(pieces))

    def _pieces(self, values: Any) -> list[bytes]:
        """Each step's value, in the bytes that an Example has for it."""
        if self.kind == "coded":
            return [encode_value(row) for row in rows_of(values, len(values))]
        if self.kind == "floats":
            return [row.tobytes() for row in np.asarray(values, "<f4")]
        return list(values if self.kind == "bytes" else map(_varints, values))

    def column(self, pieces: list[bytes]) -> Any:
        if self.kind == "coded":
            return list(map(decode_value, pieces))
        if self.kind == "bytes":
            strings = np.empty(len(pieces), object)
            strings[:] = pieces
            return strings
        packed = b"".join(pieces)
        flat = np.frombuffer(packed, "<f4") if self.kind == "floats" else _numbers(packed)
        return flat.astype(self.dtype).reshape(len(pieces), *self.shape)


def _find(place: Place, key: str, pieces: list[bytes]) -> list[int]:
    """Any place that has the same bytes will do, so the record's structure need not be walked."""
    record, offsets = place.record, []
    at = max(record.find(key.encode()), 0)
    for piece in pieces:
        # A search prepares its whole pattern, which costs more than the few bytes that it skips.
        near = record.find(piece[:16], at, at + 64)
        found = near if near >= 0 and record.startswith(piece, near) else record.find(piece, at)
        if found < 0 and (found := record.find(piece)) < 0:
            return []
        offsets.append(place.offset + found)
        at = found + len(piece)
    return offsets


def _varints(values: Array) -> bytes:
    """The packed list that ends an Example of one feature."""
    numbers = values.astype(np.int64).ravel()
    unsigned = numbers.view(np.uint64)
    limits = [np.uint64(1 << bits) for bits in range(7, int(unsigned.max()).bit_length(), 7)]
    size = len(numbers) + sum(int(np.count_nonzero(unsigned >= limit)) for limit in limits)
    return serialize_example({"v": numbers})[-size:]


def _numbers(packed: bytes) -> Any:
    def field(tag: bytes, content: bytes) -> bytes:
        return tag + _varints(np.array([len(content)])) + content

    entry = field(b"\n", b"v") + field(b"\x12", field(b"\x1a", field(b"\n", packed)))
    return examples.decode(field(b"\n", field(b"\n", entry)))[0]["v"]


def write_episode(writer: TableWriter, length: int, cells: dict[str, Cell]) -> None:
    writer.append("lengths", np.array([length], np.int64))
    for key, (rows, file, held) in cells.items():
        if held is not None:
            start = writer.append(f"bytes of {key}", np.frombuffer(held, np.uint8))
            rows = rows + np.array([start, 0])
        head = writer.append(f"rows of {key}", rows), len(rows) > 1, file
        writer.append(f"heads of {key}", np.array([head], np.int64))


class Stored(NamedTuple):
    table: Table
    key: str
    form: Form
    files: DataFiles | None = None

    def take(self, episodes: Indices, frames: Indices) -> Any:
        heads = self.table.take(f"heads of {self.key}", episodes)
        rows = heads[:, 0] + heads[:, 1] * frames
        if self.form.kind == "dense":
            return self.table.take(f"rows of {self.key}", rows)
        spans, files = self.table.take(f"rows of {self.key}", rows), heads[:, 2]
        is_held = files == _IN_TABLE
        if self.files and not is_held.any():
            return self.form.column(self.files.read(files, spans))
        pieces = np.empty(len(rows), object)
        offsets, sizes = spans[is_held, 0], spans[is_held, 1] >> 32
        pieces[is_held] = self.table.strings(f"bytes of {self.key}", offsets, sizes)
        if self.files and not is_held.all():
            pieces[~is_held] = self.files.read(files[~is_held], spans[~is_held])
        return self.form.column(pieces.tolist())
