"""The interface through which the bytes of any file are read."""

import errno
from abc import ABC, abstractmethod
from collections.abc import Iterator

from feedline.redaction import public_name

MAX_PIECE_BYTES = 1 << 20


class ByteFile(ABC):
    """One version of a file: the one seen first. Reading it after a change is an `OSError`.

    It needs no closing, and can be shared between threads.
    """

    path: str
    is_remote: bool

    @property
    @abstractmethod
    def size(self) -> int:
        """The length in bytes."""

    @property
    @abstractmethod
    def version(self) -> str:
        """The modification time or tag that the filesystem gives; empty if it has none."""

    @abstractmethod
    def read_ranges(self, ranges: list[tuple[int, int]]) -> list[bytes]:
        """The bytes at each (offset, size), short only where the file ends."""

    def kept_open(self) -> "ByteFile":
        """The same file for reading on and on. It may hold a descriptor until it is dropped."""
        return self

    def read(self, offset: int, size: int) -> bytes:
        """`size` bytes at `offset`, short only where the file ends."""
        return self.read_ranges([(offset, size)])[0]

    def pieces(self, offset: int, first_size: int = 1 << 16) -> Iterator[bytes]:
        """The bytes from `offset` on, each piece read when it is asked for."""
        size = first_size
        while piece := self.read(offset, size):
            yield piece
            offset += size
            if offset >= self.size:
                return
            size = min(2 * size, MAX_PIECE_BYTES)

    def stream(self, offset: int) -> Iterator[bytes]:
        """As `pieces`, for a caller that will read on: slow files are fetched ahead."""
        return self.pieces(offset)

    def _changed(self) -> OSError:
        return OSError(
            errno.ESTALE, "The file changed while it was being read", public_name(self.path)
        )
