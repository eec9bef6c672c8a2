"""`make_csv_dataset`: batches of CSV columns by name."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from feedline.dataset.dataset import Dataset
from feedline.dataset.sources import paths_of
from feedline.engine import arguments
from feedline.engine.handle import dataset_of
from feedline.engine.options import AUTOTUNE
from feedline.engine.randomness import Seed
from feedline.io.files import PathsArg
from feedline.io.records.base import Span
from feedline.io.records.encodings import checked_encoding
from feedline.io.tabular.column_names import matched
from feedline.io.tabular.csv_format import CsvFormat
from feedline.io.tabular.csv_parser import CsvLayout, csv_layout
from feedline.io.tabular.csv_types import inferred_defaults, names_in_header
from feedline.ops.csv import CsvFiles, DecodeNamedCsv
from feedline.ops.cycle import AUTOMATIC_CYCLE_LENGTH
from feedline.redaction import redacted
from feedline.wording import listing

_NAME = "make_csv_dataset"


def make_csv_dataset(
    file_pattern: PathsArg,
    batch_size: int,
    column_names: Sequence[str] | None = None,
    column_defaults: Sequence[Any] | None = None,
    label_name: str | None = None,
    select_columns: Sequence[str | int] | None = None,
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    header: bool = True,
    num_epochs: int | None = None,
    shuffle: bool = True,
    shuffle_buffer_size: int = 10_000,
    shuffle_seed: int | None = None,
    prefetch_buffer_size: int | None = None,
    num_parallel_reads: int | None = None,
    sloppy: bool = False,
    num_rows_for_inference: int | None = 100,
    compression_type: str | None = None,
    ignore_errors: bool = False,
    encoding: str = "utf-8",
) -> Dataset:
    """Batches of CSV rows as dicts of columns, or as `(features, labels)` with `label_name`.

    The arguments are TensorFlow's. Names come from the header, and types from the first
    `num_rows_for_inference` rows, unless they are given. It shuffles and repeats without end
    unless `shuffle` and `num_epochs` say otherwise. `sloppy` has no effect.
    """
    paths = tuple(paths_of(file_pattern))

    def layout_of(defaults: Sequence[Any], unused: list[int]) -> CsvLayout:
        return csv_layout(defaults, field_delim, use_quote_delim, na_value, None, unused)

    def format_of(layout: CsvLayout) -> CsvFormat:
        settings = layout.delimiter, layout.quotes, header, layout.width > 1, compression_type
        return CsvFormat(*settings, layout, paths, checked_encoding(encoding))

    if column_names is None and not header:
        raise ValueError("files with no header need column_names")
    try:
        names = list(column_names or names_in_header(format_of(layout_of([b"", b""], []))))
        fields = _selected(names, select_columns, paths[0] if paths else _NAME)
        unused = sorted(set(range(len(names))).difference(fields))
        if column_defaults is None:
            as_text = layout_of([b""] * len(fields), unused)
            column_defaults = inferred_defaults(
                format_of(as_text), names, fields, as_text.missing, num_rows_for_inference
            )
    except ValueError as error:
        redacted(error)
        raise
    if len(column_defaults) != len(fields):
        raise ValueError(f"column_defaults has {len(column_defaults)} for {len(fields)} columns")
    names = [names[field] for field in fields]
    if label_name is not None and label_name not in names:
        raise ValueError(f"label_name is {label_name!r}, but the columns are {listing(names, 30)}")

    layout = layout_of(column_defaults, unused)
    reads = arguments.count_or_autotune("num_parallel_reads", num_parallel_reads) or 1
    files = CsvFiles(
        _NAME,
        format_of(layout),
        [Span(path) for path in paths],
        cycle_length=AUTOMATIC_CYCLE_LENGTH if reads == AUTOTUNE else reads,
        parallel=reads != 1,
        seed=Seed(_NAME, shuffle_seed) if shuffle and len(paths) > 1 else None,
    )
    rows: Dataset = dataset_of(DecodeNamedCsv(files, layout, names, label_name))
    rows = rows.ignore_errors() if ignore_errors else rows
    rows = rows.shuffle(shuffle_buffer_size, shuffle_seed) if shuffle else rows
    rows = rows if num_epochs == 1 else rows.repeat(num_epochs)
    batches = rows.batch(batch_size, drop_remainder=num_epochs is None)
    return batches.prefetch(AUTOTUNE if prefetch_buffer_size is None else prefetch_buffer_size)


def _selected(names: list[str], wanted: Sequence[str | int] | None, path: str) -> list[int]:
    """The fields, in the file's order."""
    fields = set(range(len(names))) if wanted is None else set()
    for each in wanted or ():
        field = matched([each], names)[0] if isinstance(each, str) else each
        if field is None or not 0 <= field < len(names):
            raise ValueError(f"{path} has no single column {each!r}, only {listing(names, 30)}")
        fields.add(field)
    if repeated := [name for name, n in Counter(names[f] for f in fields).items() if n > 1]:
        raise ValueError(
            f"{path} has several columns named {repeated[0]!r}; if its first line is a title, "
            "remove it, and else pass column_names or select_columns"
        )
    return sorted(fields)
