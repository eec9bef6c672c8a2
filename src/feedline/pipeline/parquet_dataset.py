"""`ParquetDataset`: files of rows, and a step that the planner can move behind a batch."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from feedline.errors import SpecError
from feedline.io.files import PathsArg
from feedline.pipeline.context import Context
from feedline.pipeline.digest import digest_of
from feedline.pipeline.readers import SourceDataset
from feedline.pipeline.sources import paths_of
from feedline.pipeline.stages.files import Files, Span
from feedline.pipeline.stages.one_to_one import OneToOne
from feedline.values.nest import Nest

if TYPE_CHECKING:
    from feedline.io.tabular.parquet_rows import ParquetRowFormat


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


class ParquetElements(OneToOne):
    name = "parquet_columns"
    parallel_calls = None
    reads_spec = True

    def __init__(self, files: Files, format: "ParquetRowFormat") -> None:
        super().__init__(files)
        self.format = format
        self.first_path = files.spans[0].path if files.spans else None

    def describe(self) -> str:
        columns, defaults = self.format.columns, digest_of(self.format.defaults)
        return f"{self.name}(columns={columns and list(columns)}, defaults={defaults})"

    def compute_spec(self) -> Nest:
        if self.first_path is None:
            raise SpecError("a ParquetDataset takes its type from its first file, and has none")
        return self.format.layout(self.first_path).spec()

    def apply(self, context: Context, value: Any) -> Any:
        return self.format.elements([value])[0]

    def apply_all(self, context: Context, values: list[Any]) -> list[Any]:
        return self.format.elements(values)

    def apply_batch(self, context: Context, values: list[Any]) -> Any:
        return self.format.batch(values)
