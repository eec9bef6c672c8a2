"""Parquet files with one binary column of records, as TFDS writes them."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from typing import Any

import numpy as np

from feedline import limits
from feedline.io.files import ByteFile
from feedline.io.files.seekable import SeekableFile
from feedline.io.files.threads import Task
from feedline.io.records.base import Flaw, Int64s
from feedline.io.records.containers import Container, ContainerFormat, in_order
from feedline.io.records.recently_used import RecentlyUsed
from feedline.machine.cores import cores

_BATCH_BYTES = 1 << 20
_BATCH_ROWS = 4096
_BULK_SCALES = 4, 16
_COLUMNS_PER_SCALE = 2
"""A reader in bulk takes larger batches, so that threads and the calls for each column pay."""
_SHORT_ROW_BYTES = 4096
_SMALL_GROUP_BYTES = 4 << 20
"""Decoding such a row group again costs little, and a reader would hold more than all of it."""

# A row group is the least that can be decoded, so random access keeps the latest ones.
_row_groups: RecentlyUsed[Any] = RecentlyUsed(128 << 20, lambda table: int(table.nbytes))


@dataclass(frozen=True)
class ParquetFormat(ContainerFormat):
    """Parquet with a single binary column. Needs pyarrow."""

    def describe(self) -> str:
        return "parquet"

    def container(self, file: ByteFile) -> Container:
        return ParquetFile(file)


class _OtherColumns(Flaw):
    """The file is an ordinary table."""


class _LargeGroup(Exception):
    """A row group inflates past `limits.max_inflated_bytes`."""


class _Batches:
    """Those of one row group. The next one can be decoded in the background."""

    def __init__(self, batches: Iterator[Any], group: int) -> None:
        self.group, self._batches = group, batches
        self._next: Task[Any] | None = None

    def start(self) -> None:
        if self._next is None:
            with suppress(RuntimeError):  # Without a thread, the reader decodes it.
                self._next = Task(self._batches.__next__, holds_up_exit=True)

    def __next__(self) -> Any:
        task, self._next = self._next, None
        return next(self._batches) if task is None else task.result()


class ParquetFile(Container):
    """A subclass reads other tables by overriding `columns`, `check` and `records`."""

    columns: list[str] | None = None

    def __init__(self, file: ByteFile) -> None:
        super().__init__(file)
        self._metadata: Any = None
        self._group_bounds: Int64s | None = None
        self._batches: _Batches | None = None
        self._following: _Batches | None = None
        self._batch: Any = ()
        self._batch_start = 0
        self._large_groups: set[int] = set()

    def check(self, reader: Any) -> None:
        """Raises unless the schema of a `pyarrow.parquet.ParquetFile` is one to read."""
        schema = reader.schema
        flat = len(schema) == 1 and schema.column(0).path == schema.column(0).name
        if not flat or schema.column(0).physical_type != "BYTE_ARRAY":
            raise _OtherColumns(f"records need one binary column, but the file has {schema.names}")
        if str(schema.column(0).logical_type) != "None":
            raise _OtherColumns(f"the column is {schema.column(0).logical_type}, not binary")

    def records(self, rows: Any, first: int) -> Any:
        """The records in a pyarrow table or batch, whose first row has the number `first`."""
        records: list[Any] = rows.column(0).to_pylist()
        if None in records:
            raise Flaw("the row is null", first + 1)
        return records

    def length(self) -> int:
        return int(self._bounds()[-1])

    def take(self, numbers: list[int]) -> Any:
        wanted, bounds = np.array(numbers), self._bounds()
        groups = bounds[1:].searchsorted(wanted, side="right")
        places = [np.flatnonzero(groups == group) for group in np.unique(groups)]
        parts = [
            self._rows(int(groups[at[0]]), wanted[at] - bounds[groups[at[0]]]) for at in places
        ]
        return in_order([self.records(part, numbers[0]) for part in parts], places)

    def next_records(self, number: int, count: int) -> Any:
        return self.records(self._rows_from(number, False).slice(0, count), number)

    def next_in_bulk(self, number: int, count: int) -> Any:
        rows, bounds = self._rows_from(number, True), self._bounds()
        if number and self._batches and self._threads > 1:  # Many want only the first rows.
            following = self._batches.group + 1
            if number + len(rows) < bounds[following]:
                self._batches.start()
            elif following + 1 < len(bounds) and bounds[following] < bounds[following + 1]:
                self._following = _Batches(self._group_batches(following, True), following)
                self._following.start()
        return self.records(rows, number)

    @cached_property
    def _threads(self) -> int:
        """A remote file has its own way of reading ahead."""
        return 1 if self.file.is_remote else cores()

    def _rows_from(self, number: int, is_bulk: bool) -> Any:
        """Up to the end of a batch. Row groups can be gigabytes, so they are decoded in those."""
        batches, self._batches = self._batches, None
        bounds = self._bounds()
        group = int(bounds[1:].searchsorted(number, side="right"))
        if batches is None or batches.group != group or number < self._batch_start:
            self._batch, self._batch_start = (), int(bounds[group])
            batches, self._following = self._following, None
            if batches is None or batches.group != group:
                batches = _Batches(self._group_batches(group, is_bulk), group)
        with self._decoding(int(bounds[group + 1])):
            while number >= self._batch_start + len(self._batch):
                batch = next(batches)
                self._batch_start += len(self._batch)
                self._batch = batch
        self._batches = batches
        return self._batch.slice(number - self._batch_start)

    def run_to_take(self, number: int, count: int) -> int:
        bounds = self._bounds()
        group = int(bounds[1:].searchsorted(number, side="right"))
        is_small = self._metadata.row_group(group).total_byte_size <= _SMALL_GROUP_BYTES
        return min(count, int(bounds[group + 1]) - number) if is_small else 0

    def _group_batches(self, group: int, is_bulk: bool = False) -> Iterator[Any]:
        """Without a reference to this file, whose cycle would keep its descriptor open."""
        count = len(self.columns or ()) or self._metadata.num_columns
        scale = int(np.clip(count // _COLUMNS_PER_SCALE, *_BULK_SCALES)) if is_bulk else 1
        settings = group, self.columns, scale, is_bulk and self._threads > 1
        return _opened_batches(self.file, self._metadata, *settings)

    def _rows(self, group: int, places: Int64s) -> Any:
        """A row group that is too large to keep is decoded again for each request."""
        with self._decoding(int(self._bounds()[group + 1])):
            if group not in self._large_groups:
                try:
                    return _take(_row_groups.get(self, group, partial(self._whole, group)), places)
                except _LargeGroup:
                    self._large_groups.add(group)
            wanted, parts, start = np.unique(places), [], 0
            for batch in self._group_batches(group):
                low, high = wanted.searchsorted([start, start + len(batch)])
                if low < high:
                    parts += _take(_joined([batch]), wanted[low:high] - start).to_batches()
                start += len(batch)
                if high == len(wanted):
                    break
            return _take(_joined(parts), wanted.searchsorted(places))

    def _whole(self, group: int) -> Any:
        limit = limits.max_inflated_bytes
        if self.columns is None and self._metadata.row_group(group).total_byte_size > limit:
            raise _LargeGroup
        batches, size = [], 0
        for batch in self._group_batches(group):
            batches.append(batch)
            size += _bytes_in_rows(batch)
            if size > limit:
                raise _LargeGroup
        return _joined(batches)

    def _bounds(self) -> Int64s:
        if self._group_bounds is None:
            with self._decoding(None):
                reader = self._open()
                self.check(reader)
                rows = group_lengths(reader.metadata)
            self._metadata = reader.metadata
            self._group_bounds = np.cumsum([0, *rows], dtype=np.int64)
        return self._group_bounds

    def _open(self) -> Any:
        return open_parquet(self.file, self._metadata)

    @contextmanager
    def _decoding(self, next_number: int | None) -> Iterator[None]:
        arrow_error = require_pyarrow().ArrowException
        try:
            yield
        except Flaw as flaw:
            flaw.next_offset = next_number
            raise
        except (OSError, arrow_error) as error:
            # pyarrow reports damage as an OSError too, but only a failed read names the file.
            if isinstance(error, MemoryError) or getattr(error, "filename", None):
                raise
            cause = " ".join(str(error).split())
            if next_number is not None:
                cause += f"; the row group is lost up to record {next_number - 1}"
            raise Flaw(
                f"the Parquet data is damaged or in another format ({cause})", next_number
            ) from None


def _opened_batches(file: ByteFile, metadata: Any, *settings: Any) -> Iterator[Any]:
    yield from group_batches(open_parquet(file, metadata), *settings)


def is_table(file: ByteFile) -> bool:
    """Whether a Parquet file has other columns than one of records. A damaged one has not."""
    try:
        ParquetFile(file).length()
    except Flaw as flaw:
        return isinstance(flaw, _OtherColumns)
    return False


def open_parquet(file: ByteFile, metadata: Any = None, int96_unit: str = "us") -> Any:
    """A `pyarrow.parquet.ParquetFile` that reads a little at a time and checks what it reads.

    Spark and Hive store times as INT96. In pyarrow's default unit, nanoseconds, those outside the
    years 1677 to 2262 silently wrap around.
    """
    return require_pyarrow().parquet.ParquetFile(
        SeekableFile(file),
        metadata=metadata,
        buffer_size=_BATCH_BYTES,
        pre_buffer=False,
        coerce_int96_timestamp_unit=int96_unit,
        page_checksum_verification=True,
    )


def group_lengths(metadata: Any) -> list[int]:
    """The rows of each group. A footer has no checksum, and pyarrow trusts its counts."""
    rows = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
    # A total of 0 is taken as not stated.
    if metadata.num_rows not in (0, sum(rows)) or min(rows, default=0) < 0:
        message = f"the footer states {metadata.num_rows} rows, and {sum(rows)} in its row groups"
        raise require_pyarrow().ArrowInvalid(message)
    return rows


def group_batches(
    reader: Any,
    group: int,
    columns: list[str] | None = None,
    scale: int = 1,
    use_threads: bool = False,
) -> Iterator[Any]:
    """One row group, in batches of about `scale` megabytes. May raise `Flaw`."""
    sizes = reader.metadata.row_group(group)
    row_bytes = sizes.total_byte_size / max(1, sizes.num_rows)
    if columns is None and row_bytes > limits.max_inflated_bytes:
        raise Flaw(
            f"the rows of row group {group} inflate to {row_bytes:.0f} bytes on average, more "
            f"than feedline.limits.max_inflated_bytes ({limits.max_inflated_bytes})"
        )
    # The footer gives the encoded size, in which a long value that repeats counts once. Asking it
    # which columns have dictionaries can abort the process, so the first rows are measured.
    if row_bytes < _SHORT_ROW_BYTES:
        fields = [
            field for field in reader.schema_arrow if columns is None or field.name in columns
        ]
        varying = [
            field.name for field in fields if not require_pyarrow().types.is_primitive(field.type)
        ]
        measured = reader.iter_batches(8, [group], varying, use_threads=False) if varying else ()
        sampled = sum(_bytes_in_rows(first) / max(1, len(first)) for first in islice(measured, 1))
        row_bytes = max(row_bytes, sampled + 8 * (len(fields) - len(varying)))
    rows = max(1, int(scale * _BATCH_BYTES / max(row_bytes, _BATCH_BYTES / _BATCH_ROWS)))
    left = sizes.num_rows
    for batch in reader.iter_batches(rows, [group], columns, use_threads=use_threads):
        left -= len(batch)
        yield batch
    if left > 0:
        raise Flaw(f"row group {group} holds fewer rows than the footer states")


def _bytes_in_rows(batch: Any) -> int:
    """Without the dictionaries of categorical columns, which every batch has in full."""
    return int(batch.nbytes - batch.slice(0, 0).nbytes)


def _joined(batches: list[Any]) -> Any:
    """Taking rows from a table in several chunks would join those each time."""
    return require_pyarrow().Table.from_batches(batches).combine_chunks()


def _take(table: Any, places: Int64s) -> Any:
    pyarrow = require_pyarrow()
    try:
        return table.take(places)
    except pyarrow.ArrowNotImplementedError:  # It has no kernel for views of strings.
        rows = [table.slice(place, 1) for place in places.tolist()]
        return pyarrow.concat_tables(rows).combine_chunks()


def require_pyarrow() -> Any:
    """The pyarrow package, which is optional."""
    try:
        import pyarrow.parquet
    except ImportError as error:
        message = "Parquet files and table conversion need: pip install 'feedline[parquet]'"
        raise ImportError(message) from error
    if int(pyarrow.__version__.partition(".")[0]) < 18:
        raise ImportError(f"pyarrow {pyarrow.__version__} is too old: pip install 'pyarrow>=18'")
    return pyarrow
