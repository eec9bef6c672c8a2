"""Random access to the records of many files."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from feedline._native.records import PackedRecords
from feedline.io.files import PathArg, as_path
from feedline.io.heap import trimmer
from feedline.io.records.base import Int64s, Integers, RecordFormat, RecordReader
from feedline.io.records.containers import ContainerFiles, ContainerFormat
from feedline.io.records.indexed_files import IndexedFiles
from feedline.io.records.streamed import StreamedFormat


class RecordTable:
    """The records of `paths`, numbered from 0 in that order. Threads can share a table.

    Nothing is read until it is needed. Given `lengths`, the number of records in each file, only
    the files that are used get indexed, and one that disagrees is a `DataLossError`.
    """

    def __init__(
        self, format: RecordFormat, paths: Iterable[PathArg], lengths: Integers | None = None
    ) -> None:
        self.format = format
        self.paths = [as_path(path) for path in paths]
        self._bounds: Int64s | None = None
        expected = None
        if lengths is not None:
            expected = np.array(lengths, np.int64)
            if expected.shape != (len(self.paths),) or (expected < 0).any():
                raise ValueError(f"lengths needs one count for each of {len(self.paths)} files")
            self._bounds = _bounds(expected)
        self._files: IndexedFiles | ContainerFiles
        if isinstance(format, StreamedFormat):
            self._files = IndexedFiles(format, self.paths, expected)
        elif isinstance(format, ContainerFormat):
            self._files = ContainerFiles(format, self.paths, expected)
        else:
            raise TypeError(f"{format!r} has no random access")

    def __reduce__(self) -> tuple[Any, ...]:
        lengths = None if self._bounds is None else self.lengths
        return RecordTable, (self.format, self.paths, lengths)

    def __len__(self) -> int:
        return int(self._known_bounds()[-1])

    @property
    def lengths(self) -> list[int]:
        """The number of records in each file."""
        lengths: list[int] = np.diff(self._known_bounds()).tolist()
        return lengths

    def read(self, indices: Integers) -> list[bytes]:
        """The records at `indices`, each checked.

        The `path` and `record` of a `DataLossError` are those of one of the records asked for.
        """
        records = self._files.read(*self._split(indices)) if len(indices) else []
        trimmer.allocated_records(records)
        return records

    def locate(self, index: int) -> tuple[str, int, int]:
        """The path, number and offset of a record, as `RecordFormat.open` takes them."""
        files, numbers = self._split([index])
        return self.paths[files[0]], int(numbers[0]), int(self._files.offsets(files, numbers)[0])

    def _known_bounds(self) -> Int64s:
        if self._bounds is None:
            self._bounds = _bounds(self._files.lengths())
        return self._bounds

    def _split(self, indices: Integers) -> tuple[Int64s, Int64s]:
        bounds = self._known_bounds()
        wanted = np.asarray(indices)
        if wanted.ndim != 1 or wanted.dtype.kind not in "iu":
            raise TypeError(f"indices are a vector of integers, not {wanted.dtype}{wanted.shape}")
        for index in wanted.min(), wanted.max():
            if not 0 <= index < bounds[-1]:
                raise IndexError(f"record {index} is out of range for {bounds[-1]} records")
        wanted = wanted.astype(np.int64, copy=False)
        files = bounds[1:].searchsorted(wanted, side="right")
        return files, wanted - bounds[files]


def read_packed(table: RecordTable, indices: Int64s) -> PackedRecords | None:
    """As `table.read`, for the parser. None where it takes `read`."""
    if isinstance(table._files, IndexedFiles):
        return table._files.read_packed(*table._split(indices))
    return None


def borrowing_reader(table: RecordTable, file: int, number: int) -> RecordReader | None:
    """One that holds nothing between reads. None if the format's own readers hold little."""
    if isinstance(table._files, ContainerFiles):
        return table._files.borrowing_reader(file, number)
    return None


def _bounds(lengths: Int64s) -> Int64s:
    return np.concatenate([[0], lengths.cumsum()])
