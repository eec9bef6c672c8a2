"""What the formats share that keep their own index, so that a record's offset is its number."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Any

import numpy as np

from feedline.io.files import ByteFile, PathArg, open_file
from feedline.io.files.threads import concurrently
from feedline.io.records.base import (
    MAX_BLOCK_BYTES,
    Block,
    Flaw,
    Int64s,
    Integers,
    RecordFormat,
    RecordReader,
)
from feedline.io.records.indexed_files import places_by_file, wrong_length
from feedline.values import columns
from feedline.values.elements import nbytes

_MAX_BLOCK_RECORDS = 8192


class Container(ABC):
    """One file. It reads nothing until asked, and raises `Flaw` for damage."""

    reads_file = True
    """Whether its bytes come through `file`, and not through a library's own descriptor."""

    def __init__(self, file: ByteFile) -> None:
        self.file = file
        self.kept: dict[Hashable, Any] = {}
        """What `RecentlyUsed` lets this file keep."""

    @abstractmethod
    def length(self) -> int:
        """The number of records."""

    @abstractmethod
    def take(self, numbers: list[int]) -> list[bytes]:
        """The records with these numbers, which are all in range."""

    def next_records(self, number: int, count: int) -> list[bytes]:
        """Between one and `count` records from `number`, for a caller that will read on."""
        return self.take(list(range(number, number + count)))

    def next_in_bulk(self, number: int, count: int) -> list[bytes]:
        """As `next_records`, for a caller that will read far, and so takes more than `count`."""
        return self.next_records(number, count)

    def run_to_take(self, number: int, count: int) -> int:
        """How many of `count` records from `number` are cheap to `take`, again and again."""
        return count

    def checked_length(self, record: int = 0) -> int:
        try:
            return self.length()
        except Flaw as flaw:
            raise flaw.error(self.file.path, record, record) from None

    def checked_take(self, numbers: list[int]) -> list[bytes]:
        """As `take`, but damage is a `DataLossError` for the first record that it touches."""
        length = self.checked_length(numbers[0])
        try:
            if min(numbers) < 0 or max(numbers) >= length:
                raise Flaw(f"the file holds only {length} records")
            return self.take(numbers)
        except Flaw as flaw:
            if len(numbers) == 1:
                raise flaw.error(self.file.path, numbers[0], numbers[0]) from None
        half = len(numbers) // 2
        halves = [self.checked_take(numbers[:half]), self.checked_take(numbers[half:])]
        return columns.concat(halves)  # type: ignore[no-any-return]


class _Borrowing(Container):
    """For one of many readers of a file, which then share what they decode, within its bound."""

    reads_file = False

    def __init__(self, shared: Container, own: Container) -> None:
        super().__init__(shared.file)
        self._shared, self._own = shared, own

    def length(self) -> int:
        return self._shared.length()

    def take(self, numbers: list[int]) -> list[bytes]:
        return self._shared.take(numbers)

    def next_records(self, number: int, count: int) -> list[bytes]:
        if run := self._shared.run_to_take(number, count):
            return super().next_records(number, run)
        return self._own.next_records(number, count)


class ContainerFormat(RecordFormat):
    @abstractmethod
    def container(self, file: ByteFile) -> Container: ...

    def open(self, path: PathArg, number: int = 0, offset: int = 0) -> RecordReader:
        return _ContainerReader(self.container(open_file(path)), number)

    def read_at(self, path: PathArg, numbers: Integers, offsets: Integers) -> list[bytes]:
        wanted = np.asarray(numbers, np.int64).tolist()
        return self.container(open_file(path)).checked_take(wanted) if wanted else []

    def count(self, path: PathArg) -> int:
        return self.container(open_file(path)).checked_length()


class _ContainerReader(RecordReader):
    def __init__(self, container: Container, number: int) -> None:
        super().__init__(container.file.path, number, number)
        self._container = container
        self._file = container.file
        self._record_bytes: int | None = None

    def release(self) -> None:
        self._container.file = self._file

    def _number_at(self, next_offset: int) -> int:
        return next_offset

    def _read(self, size: int) -> Block | None:
        if self._container.file is self._file and self._container.reads_file:
            self._container.file = self._file.kept_open()
        left = self._container.length() - self.number
        if left < 0:
            raise Flaw(f"the file holds only {self._container.length()} records")
        if left == 0:
            self.release()
            return None
        count = max(1, min(size // (self._record_bytes or size), left, _MAX_BLOCK_RECORDS))
        container, is_bulk = self._container, self.most_block_bytes >= MAX_BLOCK_BYTES
        read = container.next_in_bulk if is_bulk else container.next_records
        while True:
            try:
                records = read(self.number, count)
                break
            except Flaw:
                self._record_bytes = None
                if count == 1 and not is_bulk:
                    raise
                read, is_bulk, count = container.next_records, False, max(count // 2, 1)
        self._record_bytes = (
            sum(map(len, records)) if type(records) is list else nbytes(records)
        ) // len(records) + 1
        numbers = np.arange(self.number, self.number + len(records) + 1, dtype=np.int64)
        return Block(records, self.number, numbers)


class ContainerFiles:
    """The files of a `RecordTable`, as `IndexedFiles` is for the other formats."""

    def __init__(self, format: ContainerFormat, paths: list[str], expected: Int64s | None) -> None:
        self._containers = [format.container(open_file(path)) for path in paths]
        self._format, self._expected = format, expected
        self._workers = 16 if any(each.file.is_remote for each in self._containers) else 1

    def lengths(self) -> Int64s:
        lengths = concurrently(Container.checked_length, self._containers, self._workers)
        return np.array(lengths, np.int64)

    def borrowing_reader(self, file: int, number: int) -> RecordReader:
        shared = self._containers[file]
        return _ContainerReader(_Borrowing(shared, self._format.container(shared.file)), number)

    def offsets(self, files: Int64s, numbers: Int64s) -> Int64s:
        return numbers

    def read(self, files: Int64s, numbers: Int64s) -> Any:
        def read_file(places: Int64s) -> Any:
            container, wanted = self._containers[files[places[0]]], numbers[places].tolist()
            if self._expected is not None:
                found = container.checked_length(wanted[0])
                expected = self._expected[files[places[0]]]
                if found != expected:
                    raise wrong_length(container.file.path, found, int(expected), wanted[0])
            return container.checked_take(wanted)

        places = list(places_by_file(files, numbers))
        return in_order(concurrently(read_file, places, self._workers), places)


def in_order(parts: list[Any], places: list[Int64s]) -> Any:
    """The records of all parts, each at its place. Those of a table are columns, and no list."""
    whole = parts[0] if len(parts) == 1 else columns.concat(parts)
    return columns.take(whole, np.concatenate(places).argsort())
