"""Datasets of tables: CSV and Parquet."""

from collections.abc import Mapping, Sequence
from typing import Any

from feedline.dataset.readers import SourceDataset, column_names
from feedline.dataset.sources import paths_of
from feedline.engine import arguments
from feedline.io.files import PathsArg
from feedline.io.records.base import Span
from feedline.io.records.encodings import checked_encoding
from feedline.io.tabular.csv_format import CsvFormat
from feedline.io.tabular.csv_parser import csv_layout
from feedline.ops.csv import CsvFiles, DecodeCsv
from feedline.ops.files import Files
from feedline.ops.parquet import ParquetElements
from feedline.values.placeholders import probing


class CsvDataset(SourceDataset):
    """The rows of CSV files, each a tuple with one scalar for each of `record_defaults`.

    With `header`, each file starts with its columns' names, by which later files are matched to
    the first. `exclude_cols` lists the fields to leave out. The other arguments are those of
    `io.decode_csv` and `TFRecordDataset`. A quoted field may hold line breaks. Rows of bare
    delimiters are skipped, and so are empty lines unless a row has a single field. Text in another
    `encoding` comes as UTF-8.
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
        *,
        encoding: str = "utf-8",
    ) -> None:
        layout = csv_layout(
            record_defaults, field_delim, use_quote_delim, na_value, select_cols, exclude_cols
        )
        paths, skip_empty = tuple(paths_of(filenames)), layout.width > 1
        settings = layout.delimiter, layout.quotes, header, skip_empty, compression_type
        format = CsvFormat(*settings, layout, paths, checked_encoding(encoding))
        files = CsvFiles("CsvDataset", format, [Span(path) for path in paths])
        self._stage = DecodeCsv(files, layout)


class ParquetDataset(SourceDataset):
    """The rows of Parquet files, or of a folder of them, each a dict by column. Needs pyarrow.

    Only `columns` are read, if given. Numbers keep their type, text becomes `bytes`, lists become
    arrays and structs dicts. Folders such as `year=2020` are columns too. A null, or a column that
    a file lacks, takes its value in `defaults`, where a field of a struct is `"column/field"`.
    Without one it is `None`, or with `nulls="error"` a `ParseError`.
    """

    def __init__(
        self,
        filenames: PathsArg,
        columns: Sequence[str] | None = None,
        defaults: Mapping[str, Any] | None = None,
        nulls: str = "none",
    ) -> None:
        # Imported here so that the class can be named where pyarrow is absent.
        from feedline.io.tabular.parquet_rows import ParquetRowFormat
        from feedline.io.tabular.partitions import table_files

        names, filling = column_names(columns), tuple(sorted((defaults or {}).items()))
        refuses_nulls = arguments.choice("nulls", nulls, "none", "error") == "error"
        paths, partitions = (paths_of(filenames), {}) if probing() else table_files(filenames)
        format = ParquetRowFormat(names, filling, refuses_nulls, tuple(paths), partitions)
        files = Files("ParquetDataset", format, [Span(path) for path in paths])
        self._stage = ParquetElements(files, format)
