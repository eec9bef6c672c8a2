"""Datasets of record files."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from feedline.dataset.dataset import Dataset
from feedline.dataset.sources import paths_of
from feedline.engine import arguments
from feedline.engine.handle import dataset_of
from feedline.engine.node import Node
from feedline.engine.options import AUTOTUNE
from feedline.io.files import PathsArg
from feedline.io.records import FixedLengthFormat, RecordFormat, TextLineFormat, TFRecordFormat
from feedline.io.records.base import Span
from feedline.io.records.encodings import checked_encoding
from feedline.ops.cycle import AUTOMATIC_CYCLE_LENGTH
from feedline.ops.files import Files
from feedline.ops.interleave import Interleave


class SourceDataset(Dataset):
    """A subclass that only adds a constructor: what is built on it is a plain `Dataset`."""

    def _then(self, node: Node) -> Any:
        return dataset_of(node)


class RecordDataset(SourceDataset):
    """The records of files in one format, as `bytes`."""

    def __init__(
        self, format: RecordFormat, filenames: PathsArg | Dataset, parallel_reads: int | None
    ) -> None:
        name = type(self).__name__
        reads = arguments.count_or_autotune("num_parallel_reads", parallel_reads) or 1
        cycle = AUTOMATIC_CYCLE_LENGTH if reads == AUTOTUNE else reads
        if isinstance(filenames, Dataset):
            read = partial(_read, name, format)
            spec = read([]).element_spec
            self._stage = Interleave(name, filenames._stage, read, cycle, 1, cycle, spec)
        else:
            self._stage = _read(name, format, filenames, cycle)._stage


def column_names(columns: Sequence[str] | None) -> tuple[str, ...] | None:
    if isinstance(columns, str | bytes) or (columns is not None and not len(columns)):
        raise ValueError(f"columns is a list of names, not {columns!r}")
    return None if columns is None else tuple(dict.fromkeys(columns))


def _read(name: str, format: RecordFormat, paths: PathsArg, cycle: int = 1) -> Any:
    spans = [Span(path) for path in paths_of(paths)]
    return dataset_of(Files(name, format, spans, cycle_length=cycle, parallel=cycle > 1))


class TFRecordDataset(RecordDataset):
    """The records of TFRecord files, with both checksums checked.

    `filenames` is a path, a URL, a glob, `name@N`, a list of those, or a dataset of names. The
    compression ("GZIP", "ZLIB", "ZSTD", "SNAPPY" or "") is detected unless it is given. With
    `num_parallel_reads`, that many files are read in turn, a record from each. `buffer_size` has
    no effect.
    """

    def __init__(
        self,
        filenames: PathsArg | Dataset,
        compression_type: str | None = None,
        buffer_size: int | None = None,
        num_parallel_reads: int | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(TFRecordFormat(compression_type), filenames, num_parallel_reads)


class TextLineDataset(RecordDataset):
    """The lines of text files, without their line ends. The arguments are `TFRecordDataset`'s.

    Text in another `encoding` comes as UTF-8.
    """

    def __init__(
        self,
        filenames: PathsArg | Dataset,
        compression_type: str | None = None,
        buffer_size: int | None = None,
        num_parallel_reads: int | None = None,
        name: str | None = None,
        *,
        encoding: str = "utf-8",
    ) -> None:
        format = TextLineFormat(compression_type, checked_encoding(encoding))
        super().__init__(format, filenames, num_parallel_reads)


class FixedLengthRecordDataset(RecordDataset):
    """Records of `record_bytes` each, between every file's header and footer."""

    def __init__(
        self,
        filenames: PathsArg | Dataset,
        record_bytes: int,
        header_bytes: int | None = None,
        footer_bytes: int | None = None,
        buffer_size: int | None = None,
        compression_type: str | None = None,
        num_parallel_reads: int | None = None,
        name: str | None = None,
    ) -> None:
        sizes = record_bytes, header_bytes or 0, footer_bytes or 0
        super().__init__(FixedLengthFormat(*sizes, compression_type), filenames, num_parallel_reads)
