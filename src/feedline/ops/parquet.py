"""The elements of Parquet tables, of which a row with a null fails only when it is used."""

from typing import TYPE_CHECKING

from feedline.engine.one_to_one import SHARED_WORK, OneToOne
from feedline.errors import SpecError
from feedline.ops.files import Files
from feedline.values.columns import Column
from feedline.values.digest import digest_of
from feedline.values.nest import Nest

if TYPE_CHECKING:
    from feedline.io.tabular.parquet_rows import ParquetRowFormat


class ParquetElements(OneToOne):
    name = "parquet_columns"
    traits = SHARED_WORK
    work_key = "parquet"
    parallel_calls = None
    reads_spec = True

    def __init__(self, files: Files, format: "ParquetRowFormat") -> None:
        super().__init__(files)
        self.format = format
        self.first_path = files.spans[0].path if files.spans else None

    def describe(self) -> str:
        columns, defaults = self.format.columns, digest_of(self.format.defaults)
        # The names of folders are data too.
        partitions = [
            sorted(pair for pair in values.items() if columns is None or pair[0] in columns)
            for values in (self.format.partitions or {}).values()
        ]
        folders = f", folders={digest_of(repr(partitions))}" if any(partitions) else ""
        return f"{self.name}(columns={columns and list(columns)}, defaults={defaults}{folders})"

    def compute_spec(self) -> Nest:
        if self.first_path is None:
            raise SpecError("a ParquetDataset takes its type from its first file, and has none")
        return self.format.spec(self.first_path)

    def apply_all(self, values: Column, as_objects: bool) -> Column:
        return self.format.elements(values)
