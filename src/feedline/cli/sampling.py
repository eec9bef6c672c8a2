"""Reads all of a small source, or a bounded sample of a large one, and says which it did."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
import typer

from feedline.cli.ending import CommandError
from feedline.cli.sources import RecordFile
from feedline.io.files import is_url, open_file
from feedline.io.files.threads import concurrently
from feedline.io.progress import progress
from feedline.io.records import ParquetFormat, RecordTable
from feedline.io.records.tfrecord import FRAME_BYTES
from feedline.wording import counted

SAMPLE_RECORDS = 20_000
SAMPLE_BYTES = 256 << 20

SampleOption = Annotated[
    int | None,
    typer.Option(
        "--sample",
        min=1,
        metavar="N",
        show_default=False,
        help=f"Read at most N records. By default {SAMPLE_RECORDS:,}, or 256 MiB of them.",
    ),
]
AllOption = Annotated[bool, typer.Option("--all", help="Read every record.")]

# Local files up to these sizes, plain and compressed, are counted in about a second.
_COUNTED_BYTES = 2 << 30
_COUNTED_COMPRESSED_BYTES = 64 << 20
_OPEN_FILES = 16
_PIECE_BYTES = 1 << 20


class Record(NamedTuple):
    data: bytes
    file: RecordFile
    number: int
    """Its position in the file."""


@dataclass
class Coverage:
    """How much of a source there is, and how much was read."""

    files: int
    """The files that are there."""
    size: int
    absent: int
    """The shards that metadata lists and that are not there."""
    records: int | None = None
    counted_by: str | None = None
    """One of "reading", "metadata" and "estimate"."""
    read: int = 0
    read_bytes: int = 0
    method: str = "all"
    """One of "all", "random" and "starts"."""

    @property
    def is_complete(self) -> bool:
        return self.method == "all" and not self.absent

    def describe_count(self) -> str:
        if self.records is None:
            return f"more than {self.read:,}"
        forms = {"metadata": "{:,} by the metadata", "estimate": "about {:,}"}
        return forms.get(str(self.counted_by), "{:,}").format(self.records)


class Sample:
    """Iterate once for pieces of records; `coverage` and `files_read` are then final."""

    def __init__(self, files: list[RecordFile], count: int | None, everything: bool) -> None:
        if everything and count is not None:
            raise CommandError("pass --all or --sample, not both")
        sizes = concurrently(_size, files, 16 if is_url(files[0].path) else 1)
        self._sizes = {
            file: size for file, size in zip(files, sizes, strict=True) if size is not None
        }
        self._files = [file for file in files if file in self._sizes]
        if not self._files:
            raise CommandError(
                f"the metadata is there, but none of its shards, such as {files[0].path}"
            )
        self._max_records = np.inf if everything else count or SAMPLE_RECORDS
        self._max_bytes = np.inf if everything or count else SAMPLE_BYTES
        size = sum(self._sizes[file] for file in self._files)
        self.coverage = Coverage(len(self._files), size, len(files) - len(self._files))
        self.files_read: dict[RecordFile, None] = {}

    def __iter__(self) -> Iterator[list[Record]]:
        coverage = self.coverage
        lengths = self._count() if self._max_records < np.inf else None
        if lengths is not None:
            coverage.records, coverage.counted_by = sum(lengths), "reading"
        elif all(file.length is not None for file in self._files):
            coverage.records = sum(file.length or 0 for file in self._files)
            coverage.counted_by = "metadata"
        wanted = self._wanted()
        pieces = self._in_turn()
        if lengths is not None and wanted is not None and wanted < sum(lengths) and self._seeks():
            pieces = self._at_random(lengths, wanted)
        with progress("Reading", wanted, "records") as advance:
            for piece in pieces:
                coverage.read += len(piece)
                coverage.read_bytes += sum(len(record.data) for record in piece)
                self.files_read.update(dict.fromkeys({record.file for record in piece}))
                advance(len(piece))
                yield piece
        if coverage.method == "all":
            coverage.records, coverage.counted_by = coverage.read, "reading"
        elif coverage.records is None and not any(file.compression for file in self.files_read):
            self._estimate()

    def describe(self) -> str:
        """What was read, as words that follow "Read"."""
        coverage, records = self.coverage, counted(self.coverage.read, "record")
        words = {
            "all": "every record",
            "random": f"a sample of {records}, drawn at random",
            "starts": f"a sample of {records}, from the start of "
            + counted(len(self.files_read), "file"),
        }[coverage.method]
        if coverage.absent:
            listed = coverage.files + coverage.absent
            words += f"; only {coverage.files:,} of the metadata's {listed:,} shards found"
        return words

    def _count(self) -> list[int] | None:
        files = self._files
        if self.coverage.size > _COUNTED_BYTES or any(is_url(file.path) for file in files):
            return None
        if sum(self._sizes[file] for file in files if file.compression) > _COUNTED_COMPRESSED_BYTES:
            return None
        return [file.format.count(file.path) for file in files]

    def _wanted(self) -> int | None:
        total = self.coverage.records
        if total is None:
            return None
        share = min(1, self._max_bytes / max(self.coverage.size, 1))
        return int(min(self._max_records, np.ceil(total * share)))

    def _seeks(self) -> bool:
        """Whether single records are cheap to reach. In Parquet each costs its row group."""
        first = self._files[0].format
        return not isinstance(first, ParquetFormat) and all(
            file.format == first and not file.compression for file in self._files
        )

    def _at_random(self, lengths: list[int], wanted: int) -> Iterator[list[Record]]:
        self.coverage.method = "random"
        bounds = np.cumsum([0, *lengths])
        positions = np.sort(np.random.default_rng(0).choice(bounds[-1], wanted, replace=False))
        table = RecordTable(self._files[0].format, [file.path for file in self._files], lengths)
        step = max(1, int(_PIECE_BYTES * bounds[-1] // self.coverage.size))
        for start in range(0, wanted, step):
            piece = positions[start : start + step]
            owners = bounds[1:].searchsorted(piece, side="right")
            files = [self._files[owner] for owner in owners]
            yield list(map(Record, table.read(piece), files, (piece - bounds[owners]).tolist()))

    def _in_turn(self) -> Iterator[list[Record]]:
        """Takes turns among a few files that lie far apart, and then among the next few."""
        coverage = self.coverage
        rounds = -(-len(self._files) // _OPEN_FILES)
        for first in range(rounds):
            files = self._files[first::rounds]
            share = int(min(4096, max(1, self._max_records / (4 * len(files)))))
            readers = deque(_pieces(file, share) for file in files)
            while readers:
                reader = readers.popleft()
                if (piece := next(reader, None)) is None:
                    continue
                readers.append(reader)
                room = self._max_records - coverage.read
                if coverage.read_bytes >= self._max_bytes:
                    room = 0
                if len(piece) > room:
                    coverage.method = "starts"
                    yield piece[: int(room)]
                    return
                yield piece

    def _estimate(self) -> None:
        coverage = self.coverage
        if all(file.format.describe() == "tfrecord" for file in self.files_read):
            guess = (
                coverage.size * coverage.read / (coverage.read_bytes + FRAME_BYTES * coverage.read)
            )
            coverage.records, coverage.counted_by = int(float(f"{guess:.2g}")), "estimate"


def _size(file: RecordFile) -> int | None:
    try:
        return open_file(file.path).size
    except FileNotFoundError:
        if file.length is None:
            raise
        return None  # People often fetch only a few shards of a large dataset.


def _pieces(file: RecordFile, most: int) -> Iterator[list[Record]]:
    number = 0
    for block in file.blocks():
        records = [Record(data, file, place) for place, data in enumerate(block, number)]
        number += len(block)
        for start in range(0, len(records), most):
            yield records[start : start + most]
