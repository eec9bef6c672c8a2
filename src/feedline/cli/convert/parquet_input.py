"""Parquet files as a table."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from feedline.cli.convert.request import ReadOptions, Report
from feedline.cli.convert.table import Table, batch_of
from feedline.cli.ending import CommandError
from feedline.io.files import open_file
from feedline.io.files.seekable import SeekableFile
from feedline.io.tabular import arrow
from feedline.io.tabular.arrow import pa

_BATCH_BYTES = 1 << 20


def read_parquet(paths: list[str], options: ReadOptions, report: Report) -> Table:
    schema, rows = None, 0
    for path in paths:
        with _opened(path) as file:
            found = pa.schema([(f.name, arrow.plain_type(f.type)) for f in file.schema_arrow])
            rows += file.metadata.num_rows
        if len(set(found.names)) < len(found):
            raise CommandError(f"{path}: two columns have the same name, among {found.names}")
        schema = found if schema is None else _joined(schema, found, path)

    def batches() -> Iterator[Any]:
        for path in paths:
            with _opened(path) as file:
                for group in range(file.num_row_groups):
                    sizes = file.metadata.row_group(group)
                    count = _BATCH_BYTES * sizes.num_rows // max(1, sizes.total_byte_size)
                    for batch in file.iter_batches(max(1, min(count, 8192)), [group], None, False):
                        yield batch_of([arrow.plain(batch[name]) for name in names], schema)

    names = schema.names if schema else []
    return Table(schema, rows, batches)


def _joined(schema: Any, other: Any, path: str) -> Any:
    """A column that is all null in one file takes its type from another."""
    try:
        if set(schema.names) == set(other.names):
            return pa.unify_schemas([schema, other])
        cause = f"it has {other.names}, not {schema.names}"
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        cause = str(error)
    raise CommandError(f"{path} has other columns than the files before it: {cause}")


@contextmanager
def _opened(path: str) -> Iterator[Any]:
    try:
        yield pa.parquet.ParquetFile(
            SeekableFile(open_file(path)),
            buffer_size=_BATCH_BYTES,
            pre_buffer=False,
            page_checksum_verification=True,
        )
    except (OSError, pa.ArrowException) as error:
        if getattr(error, "filename", None):
            raise
        raise CommandError(f"{path}: the Parquet data cannot be read ({error})") from None
