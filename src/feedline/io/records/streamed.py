"""What the formats share whose records lie one after another in a plain or compressed stream."""

import sys
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from feedline.errors import DataLossError
from feedline.io.files import ByteFile, PathArg, open_file
from feedline.io.files.threads import concurrently
from feedline.io.progress import progress
from feedline.io.records.base import Block, Flaw, Int64s, Integers, RecordFormat, RecordReader
from feedline.io.records.compression import HEAD_BYTES, compression_by_trial
from feedline.io.records.index import Index, IndexCache
from feedline.io.records.stream import Stream

# Records nearer than this are fetched in one read.
_LOCAL_GAP_BYTES = 16 << 10
_REMOTE_GAP_BYTES = 128 << 10
_MAX_RUN_BYTES = 8 << 20
_SMALL_RECORD_BYTES = 2048
"""Records are packed while their mean size is below this, which bounds what a shuffle keeps."""


class Split(NamedTuple):
    records: list[bytes]
    offsets: Int64s


def split_of(records: Any, offsets: bytes) -> Split:
    """What a native kernel returned, with its offsets as an array."""
    return Split(records, np.frombuffer(offsets, np.int64))


def runs(starts: Int64s, ends: Int64s, remote: bool) -> list[slice]:
    """Cuts sorted spans into stretches that are each worth one read."""
    gap = _REMOTE_GAP_BYTES if remote else _LOCAL_GAP_BYTES
    apart = (starts[1:] - ends[:-1] > gap) | (np.diff(starts // _MAX_RUN_BYTES) > 0)
    cuts = (np.flatnonzero(apart) + 1).tolist()
    return [slice(*run) for run in zip([0, *cuts], [*cuts, len(starts)], strict=True)]


class StreamedFormat(RecordFormat):
    compression_type: str | None

    @abstractmethod
    def split(self, stream: Stream, offset: int, size: int, max_records: int) -> Split | None:
        """At least one record at `offset`, and about `size` bytes; None at the end, or `Flaw`."""

    @abstractmethod
    def unwrap(self, span: bytes, offset: int) -> bytes:
        """The record in the bytes between two offsets of an index. May raise `Flaw`."""

    def split_packed(self, stream: Stream, offset: int, size: int) -> Split | None:
        """As `split`, but as `PackedRecords`. None leaves the work to `split`."""
        return None

    def detect(self, head: bytes) -> str:
        """The compression of a file that starts with `head`."""
        return compression_by_trial(head)

    def compression_of(self, file: ByteFile) -> str:
        """The compression that was named, or else the one that `file` shows."""
        if self.compression_type is not None:
            return self.compression_type
        return self.detect(file.read(0, HEAD_BYTES))

    def open(self, path: PathArg, number: int = 0, offset: int = 0) -> RecordReader:
        return StreamedReader(self, open_file(path), number, offset)

    def read_at(self, path: PathArg, numbers: Integers, offsets: Integers) -> list[bytes]:
        if len(numbers) != len(offsets):
            raise ValueError(f"{len(numbers)} record numbers came with {len(offsets)} offsets")
        if not len(offsets):
            return []
        starts, places, order = np.unique(
            np.asarray(offsets, np.int64), return_index=True, return_inverse=True
        )
        file = open_file(path)
        if starts[0] < 0:
            raise ValueError(f"{file.path}: cannot read at offset {starts[0]}")
        compression = self.compression_of(file)
        # Half again the mean size of the records so far usually spares a second read.
        last_number = int(numbers[places[-1]])
        guess = int(starts[-1]) * 3 // (2 * last_number) if last_number > 0 else 0
        guess = min(max(guess, 256), _MAX_RUN_BYTES)

        def read_run(run: slice) -> list[bytes]:
            wanted = starts[run].tolist()
            stream = Stream(file, compression, wanted[-1] - wanted[0] + guess)
            records = []
            for offset, place in zip(wanted, places[run].tolist(), strict=True):
                try:
                    split = self.split(stream, offset, guess, 1)
                    if split is None:
                        raise Flaw("the file ends before this record")
                except Flaw as flaw:
                    raise flaw.error(file.path, int(numbers[place]), offset) from None
                records.append(split.records[0])
            return records

        stretches = [slice(None)] if compression else runs(starts, starts + guess, file.is_remote)
        parts = concurrently(read_run, stretches, 16 if file.is_remote else 1)
        found = [record for part in parts for record in part]
        return [found[i] for i in order.tolist()]

    def count(self, path: PathArg) -> int:
        file = open_file(path)
        if not self.compression_of(file):
            with progress("Counting records", file.size) as advance:
                return self.index(file, IndexCache(), advance).checked_length()
        reader = StreamedReader(self, file, 0, 0)
        with progress("Counting", unit="records") as advance:
            while not reader.finished:
                try:
                    if block := reader.read_block():
                        advance(len(block.records))
                except DataLossError:
                    if reader.finished:
                        raise
        return reader.number

    def index(self, file: ByteFile, cache: IndexCache, advance: Callable[[int], None]) -> Index:
        """The offsets of a plain file. Calls `advance` with the bytes that it has been through."""
        return cache.get(self.describe(), file, lambda: self.scan(file, advance), advance)

    def scan(self, file: ByteFile, advance: Callable[[int], None]) -> Index:
        """Builds the index of a plain file."""
        reader = StreamedReader(self, file, 0, 0)
        parts = [np.zeros(1, np.int64)]
        try:
            while block := reader.read_block():
                parts.append(block.offsets[1:])
                advance(int(block.offsets[-1] - block.offsets[0]))
        except DataLossError as error:
            return Index(np.concatenate(parts), error)
        return Index(np.concatenate(parts))


class StreamedReader(RecordReader):
    def __init__(self, format: StreamedFormat, file: ByteFile, number: int, offset: int) -> None:
        super().__init__(file.path, number, offset)
        self._format = format
        self._file = file
        self._stream: Stream | None = None

    def _read(self, size: int) -> Block | None:
        if self._stream is None:
            self._stream = self._open_stream()
        split = self._packed(self._stream, size) if self.may_pack else None
        split = split or self._format.split(self._stream, self.offset, size, sys.maxsize)
        if split is None:
            self._stream = None
            return None
        return Block(split.records, self.number, split.offsets)

    def _packed(self, stream: Stream, size: int) -> Split | None:
        if self.offset >= self.number * _SMALL_RECORD_BYTES:
            return None
        split = self._format.split_packed(stream, self.offset, size)
        if split is None:
            return None
        # The records so far were small, but these may not be.
        block_bytes = min(size, self._file.size - self.offset)
        is_small = block_bytes < len(split.records) * _SMALL_RECORD_BYTES
        return split if is_small else Split(list(split.records), split.offsets)

    def _open_stream(self) -> Stream:
        if self.offset or not self._file.is_remote or self._format.compression_type is not None:
            return Stream(self._file, self._format.compression_of(self._file))
        plain = Stream(self._file, "")  # One request serves for the head and the first records.
        compression = self._format.detect(bytes(plain.peek(0, HEAD_BYTES)))
        return Stream(self._file, compression) if compression else plain


def check_end(stream: Stream, offset: int) -> None:
    """Raises `Flaw` unless a stream with nothing at `offset` ends cleanly just there."""
    if stream.damage:
        raise Flaw(stream.damage)
    if offset > stream.end:
        raise Flaw(f"the data ends before this record, at offset {stream.end}")
