"""`CsvDataset`: files of rows, and a parse that the planner can move behind a batch."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from feedline.io.files import PathsArg
from feedline.io.records.base import Flaw
from feedline.io.tabular.column_names import matched
from feedline.io.tabular.csv_format import CsvFormat, Header, LineNumbers
from feedline.io.tabular.csv_parser import CsvLayout, csv_layout, parser_for
from feedline.pipeline.chunk import Address
from feedline.pipeline.context import Context
from feedline.pipeline.cursor import Cursor
from feedline.pipeline.digest import digest_of
from feedline.pipeline.failures import fatal, reading
from feedline.pipeline.readers import SourceDataset
from feedline.pipeline.sources import paths_of
from feedline.pipeline.stage import Fetched, Stage
from feedline.pipeline.stages.files import Files, Span
from feedline.pipeline.stages.one_to_one import OneToOne
from feedline.values.nest import Nest
from feedline.wording import listing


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


class CsvFiles(Files):
    format: CsvFormat
    _lines: dict[str, LineNumbers] | None = None

    def open(self, context: Context) -> Cursor[Any]:
        if context.is_nested and self.format.header and self.spans:
            seen = context.run.resource((_NestedHeaders, self.format.layout), _NestedHeaders)
            with suppress(OSError, Flaw):  # Reading the file reports it.
                seen.check(self.format.header_of(self.spans[0].path))
        return super().open(context)

    def fetch(self, context: Context, addresses: Sequence[Address]) -> Fetched:
        for places, rows in super().fetch(context, addresses):
            if self.format.header and len(self.spans) > 1 and isinstance(addresses[0], int):
                with reading():
                    self._arrange(rows, [addresses[place] for place in places])
            yield places, rows

    def _arrange(self, rows: list[bytes], numbers: list[int]) -> None:
        """Rows that were read through the index are still as their files have them."""
        spans = np.cumsum(self.table.lengths).searchsorted(numbers, side="right")
        for span in set(spans.tolist()):
            if self.format.order_of(path := self.spans[span].path):
                places = np.flatnonzero(spans == span).tolist()
                arranged = self.format.arranged(path, [rows[place] for place in places])
                for place, row in zip(places, arranged, strict=True):
                    rows[place] = row

    def locate(self, address: Address, row: int | None = None) -> str | None:
        """Names a row by its line, as an editor does."""
        if address is None:
            return None
        path, number = self.place(address)
        known = self._lines = self._lines or {}
        try:
            if path not in known:
                known[path] = LineNumbers(self.format, path)
            return f"line {known[path].of(number)} of {path}"
        except (OSError, Flaw):  # The error that is being described matters more.
            return super().locate(address)


class _NestedHeaders:
    """The datasets that an `interleave` makes of single files cannot match each other's names."""

    def __init__(self) -> None:
        self._seen: dict[frozenset[str], Header] = {}

    def check(self, header: Header) -> None:
        first = self._seen.setdefault(frozenset(map(str.casefold, header.names)), header)
        places = matched(first.names, header.names)
        if any(place not in (None, number) for number, place in enumerate(places)):
            message = (
                f"{header.path} has the columns {listing(list(header.names))}, and {first.path} "
                f"has {listing(list(first.names))}: pass all the files to one CsvDataset, which "
                "matches them by name"
            )
            raise fatal(ValueError(message))

    def close(self) -> None:
        self._seen.clear()


class DecodeCsv(OneToOne):
    name = "decode_csv"

    def __init__(self, source: Stage, layout: CsvLayout) -> None:
        super().__init__(source)
        self.parser = parser_for(layout)

    def describe(self) -> str:
        layout = self.parser.layout
        return f"{self.name}(columns={len(layout.columns)}, settings={digest_of(layout)})"

    def compute_spec(self) -> Nest:
        return self.parser.output_spec()

    def apply(self, context: Context, value: Any) -> Any:
        return self.parser(value)

    def apply_all(self, context: Context, values: list[Any]) -> list[Any]:
        return self.parser.parse_each(values)

    def apply_batch(self, context: Context, values: list[Any]) -> Any:
        return self.parser.parse_batch(values)
