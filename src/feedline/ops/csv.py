"""Files of CSV rows, and their parse."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from feedline.engine.block import Address
from feedline.engine.context import Context
from feedline.engine.failures import fatal, reading
from feedline.engine.node import Fetched, Node
from feedline.engine.one_to_one import SHARED_WORK, OneToOne
from feedline.engine.step import Step
from feedline.io.records.base import Flaw
from feedline.io.tabular.column_names import matched
from feedline.io.tabular.csv_format import CsvFormat, Header, LineNumbers
from feedline.io.tabular.csv_parser import CsvLayout, parser_for
from feedline.ops.files import Files
from feedline.values import columns
from feedline.values.columns import Column
from feedline.values.digest import digest_of
from feedline.values.nest import Nest
from feedline.wording import listing


class CsvFiles(Files):
    format: CsvFormat
    _lines: dict[str, LineNumbers] | None = None

    def open(self, context: Context) -> Step[Any]:
        if context.is_nested and self.format.header and self.spans:
            seen = context.run.resource((_NestedHeaders, self.format.layout), _NestedHeaders)
            with suppress(OSError, Flaw):  # Reading the file reports it.
                seen.check(self.format.header_of(self.spans[0].path))
        return super().open(context)

    def fetch(self, context: Context, addresses: Sequence[Address]) -> Fetched:
        for block in super().fetch(context.asking(), addresses):
            if self.format.header and len(self.spans) > 1 and isinstance(addresses[0], int):
                with reading():
                    self._arrange(block.values, [addresses[place] for place in block.addresses])
            yield block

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
    traits = SHARED_WORK

    def __init__(self, source: Node, layout: CsvLayout) -> None:
        super().__init__(source)
        self.parser = parser_for(layout)

    @property
    def work_key(self) -> Any:
        return self.parser

    def describe(self) -> str:
        layout = self.parser.layout
        return f"{self.name}(columns={len(layout.columns)}, settings={digest_of(layout)})"

    def compute_spec(self) -> Nest:
        return self.parser.output_spec()

    def apply_all(self, values: Column, as_objects: bool) -> Column:
        if len(values) == 1:
            return [self.parser(values[0])]
        if as_objects:
            return self.parser.parse_each(values)
        return columns.together(*self.parser.parse_batch(values))


class DecodeNamedCsv(DecodeCsv):
    """Gives a dict by name, or with a label, the pair of the others and that column."""

    def __init__(
        self, source: Node, layout: CsvLayout, names: list[str], label: str | None
    ) -> None:
        super().__init__(source, layout)
        self.names, self.label_name = tuple(names), label

    @property
    def work_key(self) -> Any:
        return self.parser, self.names, self.label_name

    def describe(self) -> str:
        return f"{super().describe()} as {digest_of((self.names, self.label_name))}"

    def _named(self, values: Sequence[Any]) -> Nest:
        row = dict(zip(self.names, values, strict=True))
        return row if self.label_name is None else (row, row.pop(self.label_name))

    def compute_spec(self) -> Nest:
        return self._named(self.parser.output_spec())

    def apply_all(self, values: Column, as_objects: bool) -> Column:
        if as_objects or len(values) == 1:
            return list(map(self._named, super().apply_all(values, True)))
        parts = self.parser.parse_batch(values)
        return columns.arranged(self._named(range(len(parts))), parts, len(values))
