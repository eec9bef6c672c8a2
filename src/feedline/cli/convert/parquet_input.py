"""Parquet files as a table."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from feedline.cli.convert.request import Report
from feedline.cli.convert.table import Tables, batch_of, stored_values
from feedline.cli.ending import CommandError
from feedline.io.files import open_file
from feedline.io.records.base import Flaw
from feedline.io.records.parquet import group_batches, group_lengths, open_parquet
from feedline.io.tabular import arrow
from feedline.io.tabular.arrow import pa
from feedline.io.tabular.partitions import Partitions
from feedline.wording import listing


def read_parquet(paths: list[str], partitions: Partitions, report: Report) -> Tables:
    unit, schema, rows = _int96_unit(paths), None, {}
    for path in paths:
        with _opened(path, unit) as file:
            found = arrow.plain_schema(file.schema_arrow)
            rows[path] = sum(group_lengths(file.metadata))
        if len(set(found.names)) < len(found):
            raise CommandError(f"{path}: two columns have the same name, among {found.names}")
        schema = found if schema is None else _joined(schema, found, path, report)
    stored = pa.schema([]) if schema is None else schema
    in_folders = arrow.partition_types(partitions.values()).items()
    schema = pa.schema([*stored, *(each for each in in_folders if each[0] not in stored.names)])

    def column(batch: Any, field: Any, path: str) -> Any:
        if field.name in batch.schema.names:
            return _valid(batch[field.name], field.name, path)
        return arrow.constant(partitions.get(path, {}).get(field.name), field.type, len(batch))

    def batches(path: str) -> Iterator[Any]:
        with _opened(path, unit) as file:
            for group in range(file.num_row_groups):
                for batch in group_batches(file, group):
                    yield batch_of([column(batch, field, path) for field in schema], schema)

    return Tables(schema, rows, batches)


def _valid(column: Any, name: str, path: str) -> Any:
    """pyarrow's reader does not check that text is UTF-8."""
    try:
        column.validate(full=True)
    except pa.ArrowInvalid as error:
        raise CommandError(f"{path}: column {name!r} is not valid ({error})") from None
    return arrow.plain(column)


def _int96_unit(paths: list[str]) -> str:
    """The unit that keeps every INT96 time: nanoseconds only reach the years 1677 to 2262."""
    fine = far = None
    for path in paths:
        with _opened(path, "us") as coarse_file, _opened(path, "ns") as fine_file:
            for micros, nanos in zip(
                _int96_counts(coarse_file), _int96_counts(fine_file), strict=True
            ):
                if (nanos != micros * 1000).any():  # Both wrap around alike.
                    fine = path
                if (abs(micros) >= 2**63 // 1000).any():
                    far = path
    if fine and far:
        raise CommandError(
            f"{fine} has times with nanoseconds, and {far} has times outside the years 1677 to "
            "2262; no type holds both"
        )
    return "ns" if fine else "us"


def _int96_counts(file: Any) -> Iterator[Any]:
    columns = [each.path for each in file.schema if each.physical_type == "INT96"]
    for batch in file.iter_batches(columns=columns, use_threads=False) if columns else ():
        for column in batch.columns:
            for _, array in arrow.fields(arrow.plain(column), ()):
                while arrow.is_list(array.type):
                    array = array.flatten()
                if pa.types.is_timestamp(array.type):
                    yield stored_values(array)


def _joined(schema: Any, other: Any, path: str, report: Report) -> Any:
    """A column that is all null in one file takes its type from another."""
    try:
        if set(schema.names) & set(other.names):
            if added := sorted(set(schema.names) ^ set(other.names)):
                report.note(f"{listing(added)}: missing in the files that lack them")
            return pa.unify_schemas([schema, other])
        cause = f"it has {other.names}, not {schema.names}"
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        cause = str(error)
    raise CommandError(f"{path} has other columns than the files before it: {cause}")


@contextmanager
def _opened(path: str, int96_unit: str) -> Iterator[Any]:
    try:
        yield open_parquet(open_file(path), int96_unit=int96_unit)
    except (OSError, pa.ArrowException, Flaw) as error:
        if getattr(error, "filename", None):
            raise
        raise CommandError(f"{path}: the Parquet data cannot be read ({error})") from None
