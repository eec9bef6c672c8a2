"""Datasets of tables: CSV and Parquet."""

from collections.abc import Mapping, Sequence
from typing import Any

from feedline.dataset.readers import SourceDataset
from feedline.dataset.sources import paths_of
from feedline.io.files import PathsArg
from feedline.io.records.base import Span
from feedline.io.tabular.csv_format import CsvFormat
from feedline.io.tabular.csv_parser import csv_layout
from feedline.ops.csv import CsvFiles, DecodeCsv
from feedline.ops.files import Files
from feedline.ops.parquet import ParquetElements


class CsvDataset(SourceDataset):
    """The rows of CSV files, each a tuple with one scalar for each of `record_defaults`.

    With `header`, each file starts with its columns' names, by which later files are matched to
    the first. `exclude_cols` lists the fields to leave out. The other arguments are those of
    `io.decode_csv` and `TFRecordDataset`. A quoted field may hold line breaks. Rows of bare
    delimiters are skipped, and so are empty lines unless a row has a single field.
    """

    def __init__(
        self,
        filenames: PathsArg,
        record_defaults: Sequence[Any],
        compression_type: str | None = None,
        buffer_size: int | None = None,
        header: bool = False,
        field_delim: str | bytes = ",",
        use_quote_delim: bool = True,
        na_value: str | bytes = "",
        select_cols: Sequence[int] | None = None,
        exclude_cols: Sequence[int] | None = None,
    ) -> None:
        layout = csv_layout(
            record_defaults, field_delim, use_quote_delim, na_value, select_cols, exclude_cols
        )
        paths, skip_empty = tuple(paths_of(filenames)), layout.width > 1
        format = CsvFormat(
            layout.delimiter, layout.quotes, header, skip_empty, compression_type, layout, paths
        )
        files = CsvFiles("CsvDataset", format, [Span(path) for path in paths])
        self._stage = DecodeCsv(files, layout)


class ParquetDataset(SourceDataset):
    """The rows of Parquet files, each a dict by column. Needs pyarrow.

    Only `columns` are read, if given. Numbers keep their type, text becomes `bytes`, lists become
    arrays and structs dicts. A null is a `ParseError` unless `defaults` has a value for its column;
    a field of a struct is named `"column/field"`.
    """

    def __init__(
        self,
        filenames: PathsArg,
        columns: Sequence[str] | None = None,
        defaults: Mapping[str, Any] | None = None,
    ) -> None:
        # Imported here so that the class can be named where pyarrow is absent.
        from feedline.io.tabular.parquet_rows import ParquetRowFormat

        if isinstance(columns, str | bytes) or (columns is not None and not len(columns)):
            raise ValueError(f"columns is a list of names, not {columns!r}")
        names = None if columns is None else tuple(dict.fromkeys(columns))
        format = ParquetRowFormat(names, tuple(sorted((defaults or {}).items())))
        files = Files("ParquetDataset", format, [Span(path) for path in paths_of(filenames)])
        self._stage = ParquetElements(files, format)
