"""What the formats share whose records lie one after another in a plain or compressed stream."""

import sys
import weakref
from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from feedline.errors import DataLossError
from feedline.io.files import ByteFile, PathArg, open_file
from feedline.io.files.peeked import Peeked
from feedline.io.files.threads import concurrently
from feedline.io.progress import progress
from feedline.io.records import access_points
from feedline.io.records.base import Block, Flaw, Int64s, Integers, RecordFormat, RecordReader
from feedline.io.records.compression import HEAD_BYTES, compression_by_trial
from feedline.io.records.index import Index, IndexCache, IndexKind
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
    encoding = ""
    """Of text that is not UTF-8."""
    checks_spans = False
    """Whether `unwrap` would notice offsets that are not the file's."""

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

    def stream_of(self, file: ByteFile, first_size: int | None = None) -> Stream:
        return Stream(file, self.compression_of(file), first_size, self.encoding)

    def require_plain(self, file: ByteFile) -> None:
        if compression := self.compression_of(file):
            raise ValueError(
                f"{file.path} is {compression}-compressed, so its records cannot be read by "
                "number. Unpack it (`feedline convert` does), or use `shuffle` with a buffer."
            )
        if self.encoding:
            raise ValueError(
                f"{file.path} is {self.encoding} text, so its records cannot be read by number. "
                "Save it as UTF-8, or use `shuffle` with a buffer."
            )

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
        whole = self.stream_of(file)
        # Half again the mean size of the records so far usually spares a second read.
        last_number = int(numbers[places[-1]])
        guess = int(starts[-1]) * 3 // (2 * last_number) if last_number > 0 else 0
        guess = min(max(guess, 256), _MAX_RUN_BYTES)

        def read_run(run: slice, stream: Stream | None = None) -> list[bytes]:
            wanted = starts[run].tolist()
            stream = stream or Stream(file, "", wanted[-1] - wanted[0] + guess)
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

        if whole.is_plain:
            stretches = runs(starts, starts + guess, file.is_remote)
            parts = concurrently(read_run, stretches, 16 if file.is_remote else 1)
            found = [record for part in parts for record in part]
        else:
            # A restore reads its buffers' records, and then goes on from just beyond them.
            heir = _reader_beyond(self, file.path, int(starts[-1]))
            stream = heir and heir.take_bequest(file)
            stream = stream or Stream(file.kept_open(), whole.compression, None, self.encoding)
            found = read_run(slice(None), stream)
            if heir is not None:
                heir.bequests.append(stream)
        return [found[i] for i in order.tolist()]

    def count(self, path: PathArg) -> int:
        file = open_file(path)
        if self.stream_of(file).is_plain:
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

        def build() -> Index:
            self.require_plain(file)
            return self.scan(file, advance)

        # To look at a remote file costs a request, and only plain ones have an index.
        if self.compression_type or self.encoding or not file.is_remote:
            self.require_plain(file)
        return cache.get(self.index_kind(), file, build, advance)

    def index_kind(self) -> IndexKind:
        is_unchecked = self.compression_type == "" and not self.checks_spans
        return IndexKind(self.describe() + ", as it is" * is_unchecked, self.checks_spans)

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
        self._points: access_points.AccessPoints | None = None
        self.bequests: list[Stream] = []
        """A stream that `read_at` has inflated up to just before this reader's first record."""
        if offset:
            _unstarted[id(self)] = self

    def take_bequest(self, file: ByteFile) -> Stream | None:
        with suppress(IndexError):
            stream = self.bequests.pop()
            if (stream.file.size, stream.file.version) == (file.size, file.version):
                return stream
        return None

    def release(self) -> None:
        self._stream, self.bequests = None, []

    def access_points(self, offset: int) -> tuple[access_points.Point, ...]:
        return () if self._points is None else self._points.worth_saving(offset)

    def _read(self, size: int) -> Block | None:
        if (stream := self._stream) is None:
            _unstarted.pop(id(self), None)
            stream = self._stream = self.take_bequest(self._file) or self._open_stream()
            if stream.compression and not stream.encoding:
                self._points = access_points.of(self._file)
        split = self._packed(stream, size) if self.may_pack else None
        split = split or self._format.split(stream, self.offset, size, sys.maxsize)
        if split is None:
            self._stream = None
            return None
        if stream.is_plain and not stream.file.is_remote and split.offsets[-1] == stream.end:
            self._stream = Stream.at_end(self._file)  # It holds no descriptor.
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
        format, file = self._format, self._file.kept_open()
        if file.is_remote and not self.offset:
            file = Peeked(file, HEAD_BYTES)
        return format.stream_of(file)


_unstarted: weakref.WeakValueDictionary[int, StreamedReader] = weakref.WeakValueDictionary()


def _reader_beyond(format: StreamedFormat, path: str, offset: int) -> StreamedReader | None:
    """The nearest that is yet to start, at `offset` or later."""
    readers = filter(None, (reference() for reference in _unstarted.valuerefs()))
    later = [r for r in readers if r.path == path and r.offset >= offset and r._format is format]
    return min(later, key=lambda reader: reader.offset, default=None)


def check_end(stream: Stream, offset: int) -> None:
    """Raises `Flaw` unless a stream with nothing at `offset` ends cleanly just there."""
    if stream.damage:
        raise Flaw(stream.damage)
    if offset > stream.end:
        raise Flaw(f"the data ends before this record, at offset {stream.end}")
