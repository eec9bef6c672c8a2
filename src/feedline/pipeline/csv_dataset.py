"""`CsvDataset`: files of rows, and a parse that the planner can move behind a batch."""

from collections.abc import Sequence
from typing import Any

from feedline.io.files import PathsArg
from feedline.io.records.base import Flaw
from feedline.io.tabular.csv_format import CsvFormat, LineNumbers
from feedline.io.tabular.csv_parser import CsvLayout, csv_layout, parser_for
from feedline.pipeline.chunk import Address
from feedline.pipeline.context import Context
from feedline.pipeline.digest import digest_of
from feedline.pipeline.readers import SourceDataset
from feedline.pipeline.sources import paths_of
from feedline.pipeline.stage import Stage
from feedline.pipeline.stages.files import Files, Span
from feedline.pipeline.stages.one_to_one import OneToOne
from feedline.values.nest import Nest


class CsvDataset(SourceDataset):
    """The rows of CSV files, each a tuple with one scalar for each of `record_defaults`.

    `header` skips the first row of each file. `exclude_cols` lists the fields to leave out. The
    other arguments are those of `io.decode_csv` and `TFRecordDataset`. A quoted field may hold line
    breaks. Empty lines are skipped, unless a row has a single field.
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
        skip_empty = layout.width > 1
        format = CsvFormat(layout.delimiter, layout.quotes, header, skip_empty, compression_type)
        files = CsvFiles("CsvDataset", format, [Span(path) for path in paths_of(filenames)])
        self._stage = DecodeCsv(files, layout)


class CsvFiles(Files):
    """Names a row by its line, as an editor does."""

    format: CsvFormat
    _lines: dict[str, LineNumbers] | None = None

    def locate(self, address: Address, row: int | None = None) -> str | None:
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
