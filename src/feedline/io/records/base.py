"""What every record format offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from feedline.errors import DataLossError
from feedline.io.files import PathArg
from feedline.io.heap import trimmer

Int64s: TypeAlias = NDArray[np.int64]
Integers: TypeAlias = Sequence[int] | NDArray[np.integer]

FIRST_BLOCK_BYTES = 16 << 10
MAX_BLOCK_BYTES = 1 << 20


class Block(NamedTuple):
    """Consecutive records of one file."""

    records: list[bytes]
    first: int
    """The number in the file of the first record."""
    offsets: Int64s
    """Where each record starts, and then where the next one does. Read-only."""


class RecordReader(ABC):
    """Reads one file from a given record on. It needs no closing.

    `number` and `offset` say where the next call starts, also just after an error, and a reader
    opened there continues identically. Once `finished` is set, nothing more will come.
    """

    may_pack = False
    """Whether a block's records may come as `PackedRecords` in place of a list."""
    most_block_bytes = MAX_BLOCK_BYTES

    def __init__(self, path: str, number: int, offset: int) -> None:
        if number < 0 or offset < 0:
            raise ValueError(f"{path}: cannot start at record {number}, offset {offset}")
        self.path = path
        self.number = int(number)
        self.offset = int(offset)
        self.finished = False
        self._block_bytes = FIRST_BLOCK_BYTES

    def read_block(self) -> Block | None:
        """The next records, or None at the end.

        Damage is a `DataLossError`, raised once the records before it have been returned. After an
        `OSError` the reader has not moved.
        """
        if self.finished:
            return None
        try:
            block = self._read(self._block_bytes)
        except Flaw as flaw:
            error = flaw.error(self.path, self.number, self.offset)
            self._block_bytes = FIRST_BLOCK_BYTES
            if flaw.next_offset is None:
                self.finished = True
            else:
                self.number, self.offset = self._number_at(flaw.next_offset), flaw.next_offset
            raise error from None
        if block is None:
            self.finished = True
            return None
        self.number, self.offset = self.number + len(block.records), int(block.offsets[-1])
        self._block_bytes = min(4 * self._block_bytes, self.most_block_bytes)
        trimmer.allocated_records(block.records)
        return block

    def release(self) -> None:  # noqa: B027
        """Lets go of its descriptor and its buffers now. A later read takes new ones."""

    def access_points(self, offset: int) -> tuple[tuple[int, int], ...]:
        """A few places before `offset` from which a compressed file can be inflated."""
        return ()

    def _number_at(self, next_offset: int) -> int:
        """The number of the record at which reading goes on after damage."""
        return self.number + 1

    @abstractmethod
    def _read(self, size: int) -> Block | None:
        """About `size` bytes of records from the current place. Raises `Flaw` if there is none."""


class RecordFormat(ABC):
    """A way of storing records in a file. Formats are immutable and can be pickled."""

    @abstractmethod
    def describe(self) -> str:
        """The format and those settings that change the records, the same in every release."""

    @abstractmethod
    def open(self, path: PathArg, number: int = 0, offset: int = 0) -> RecordReader:
        """A reader that starts at record `number`, which lies at `offset`. Nothing is read yet."""

    @abstractmethod
    def read_at(self, path: PathArg, numbers: Integers, offsets: Integers) -> list[bytes]:
        """The records at places that a reader gave, in the order asked for."""

    @abstractmethod
    def count(self, path: PathArg) -> int:
        """The number of records in a file. Damage that hides it is a `DataLossError`."""


class Flaw(Exception):
    """Damage, as found by code that does not know the file's name or the record's number."""

    def __init__(self, cause: str, next_offset: int | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.next_offset = next_offset
        """Where the next record starts, if that is known."""

    def error(self, path: str, number: int, offset: int) -> DataLossError:
        rest = "; the rest of the file is unreadable" if self.next_offset is None else ""
        message = f"{path}: record {number} at offset {offset}: {self.cause}{rest}"
        return DataLossError(message, path=path, record=number, offset=offset)


class Span(NamedTuple):
    """The records of a file from `start` up to `stop`, and how many the file should hold."""

    path: str
    start: int = 0
    stop: int | None = None
    length: int | None = None
