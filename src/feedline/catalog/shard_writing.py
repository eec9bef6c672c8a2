"""Writes a stream of records into shard files of bounded size."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from feedline.catalog.ordering import DEFAULT_SHARDING, Sharding
from feedline.io import gfile
from feedline.io.files import PendingFile, atomic_write
from feedline.io.records import TFRecordFormat, TFRecordWriter
from feedline.io.records.array_record import require_array_record
from feedline.io.records.index import path_beside_data
from feedline.io.records.parquet import require_pyarrow

DEFAULT_SHARD_BYTES = 128 << 20
_ROW_GROUP_BYTES = 8 << 20


class WrittenShard(NamedTuple):
    name: str
    length: int
    num_bytes: int


class Layout(NamedTuple):
    folder: str
    file_format: str
    max_bytes: int | None
    has_index: bool = False
    """Whether a TFRecord shard gets its offset index. The other formats hold their own."""
    sharding: Sharding = DEFAULT_SHARDING


def write_shards(
    records: Iterable[bytes], prefix: str, layout: Layout, ends: Iterable[int] | None = None
) -> list[WrittenShard]:
    """Starts a new file whenever the next record would take one past `layout.max_bytes`.

    If that is None, files end after as many records as `ends` lists, or else at a default size.
    """
    max_bytes = layout.max_bytes or (DEFAULT_SHARD_BYTES if ends is None else math.inf)
    starts = set(ends or ()) if layout.max_bytes is None else set()
    sizes, numbers = [[0, 0]], itertools.count()

    def shard_of(record: bytes) -> int:
        if next(numbers) in starts or (sizes[-1][0] and sizes[-1][1] + len(record) > max_bytes):
            sizes.append([0, 0])
        sizes[-1][0] += 1
        sizes[-1][1] += len(record)
        return len(sizes) - 1

    shards, write = [], WRITERS[layout.file_format]
    if layout.has_index and write is _write_tfrecord:
        write = partial(_write_tfrecord, index=True)
    for index, members in itertools.groupby(records, shard_of):
        name = f"{prefix}.{index}"
        write(gfile.join(layout.folder, name), members)
        shards.append(WrittenShard(name, *sizes[index]))
    return shards


def index_of(shard: str) -> str:
    """Where the offset index of a TFRecord file is, if it was left beside the file."""
    return path_beside_data(TFRecordFormat().index_kind(), shard)


def move_index(old_shard: str, new_shard: str) -> None:
    """Takes the index, if there is one, along with a shard that was renamed."""
    if gfile.exists(source := index_of(old_shard)):
        target = index_of(new_shard)
        gfile.makedirs(target.rpartition("/")[0])
        gfile.rename(source, target, overwrite=True)


def _write_tfrecord(path: str, records: Iterator[bytes], index: bool = False) -> None:
    with TFRecordWriter(path, index=index) as writer:
        writer.write_many(records)


def _write_array_record(path: str, records: Iterator[bytes]) -> None:
    package = require_array_record()
    pending = PendingFile(path)
    try:
        # Random access is what the format is for, so each record is compressed by itself.
        writer = package.ArrayRecordWriter(pending.temporary, "group_size:1")
        for record in records:
            writer.write(record)
        writer.close()
        pending.commit()
    finally:
        pending.discard()


def _write_parquet(path: str, records: Iterator[bytes]) -> None:
    pyarrow = require_pyarrow()
    schema = pyarrow.schema([("data", pyarrow.binary())])
    settings = {"write_page_checksum": True, "write_statistics": False, "use_dictionary": False}
    with (
        atomic_write(path) as file,
        pyarrow.parquet.ParquetWriter(file, schema, **settings) as writer,
    ):
        for rows in _row_groups(records):
            writer.write_table(pyarrow.table({"data": rows}, schema))


def _row_groups(records: Iterator[bytes]) -> Iterator[list[bytes]]:
    rows, size = [], 0
    for record in records:
        rows.append(record)
        size += len(record) + 64
        if size >= _ROW_GROUP_BYTES:
            yield rows
            rows, size = [], 0
    if rows:
        yield rows


WRITERS: dict[str, Callable[[str, Iterator[bytes]], None]] = {
    "tfrecord": _write_tfrecord,
    "array_record": _write_array_record,
    "parquet": _write_parquet,
}
