"""A sliding window on the plain or inflated bytes of a file."""

from collections.abc import Callable, Iterator
from functools import partial

from feedline.io.files import ByteFile
from feedline.io.records import access_points
from feedline.io.records.base import Flaw
from feedline.io.records.compression import inflate
from feedline.io.records.encodings import as_utf8

_EMPTY = memoryview(b"")
_MAX_SKIPPED_BYTES = 4 << 20


class Stream:
    """Fast when offsets only grow. With `first_size`, a plain file is not fetched ahead.

    With an `encoding`, the stream is the text in UTF-8.
    """

    def __init__(
        self, file: ByteFile, compression: str, first_size: int | None = None, encoding: str = ""
    ) -> None:
        self.file = file
        self.compression = compression
        self.encoding = encoding
        self.is_plain = not (compression or encoding)
        """Whether its offsets are those of the file."""
        self.damage: str | None = None
        """Why the stream ended early, once `peek` has come up short."""
        self._open: Callable[[int], Iterator[bytes]] = (
            file.stream if first_size is None else partial(file.pieces, first_size=first_size)
        )
        self._pieces: Iterator[bytes] | None = None
        self._window = _EMPTY
        self._start = 0

    @classmethod
    def at_end(cls, file: ByteFile) -> "Stream":
        """Of a plain file that has been read. It touches the file only to go back."""
        stream = cls(file, "")
        stream._pieces, stream._start = iter(()), file.size
        return stream

    @property
    def end(self) -> int:
        """The length of the stream, once `peek` has come up short."""
        return self.file.size if self.is_plain else self._start + len(self._window)

    def peek(self, offset: int, size: int) -> memoryview:
        """`size` bytes at `offset`, short only where the stream ends or its compression breaks."""
        end = self._start + len(self._window)
        is_lost = self._pieces is None or offset < self._start
        if is_lost or offset > end + _MAX_SKIPPED_BYTES:
            point = self._point_before(offset)
            if is_lost or point[0] > end:
                self._start = end = point[0]
                self._window, self.damage = _EMPTY, None
                self._pieces = self._pieces_from(point)
        if offset + size > end:
            # Whatever interrupts this, an OSError or Ctrl-C, the next call starts afresh.
            pieces, self._pieces = self._pieces or iter(()), None
            self._extend(pieces, offset, offset + size)
            self._pieces = pieces
        at = offset - self._start
        return self._window[at : at + size]

    def _point_before(self, offset: int) -> access_points.Point:
        if self.is_plain:
            return offset, offset
        if self.encoding or not offset:
            return access_points.START
        return access_points.of(self.file).before(offset)

    def _pieces_from(self, point: access_points.Point) -> Iterator[bytes]:
        is_packed = bool(self.compression)
        pieces = inflate(self.file, self.compression, point) if is_packed else self._open(point[1])
        return as_utf8(pieces, self.encoding) if self.encoding else pieces

    def _extend(self, pieces: Iterator[bytes], keep_from: int, until: int) -> None:
        end = self._start + len(self._window)
        kept = self._window[keep_from - self._start :]
        parts: list[bytes | memoryview] = [kept] if kept else []
        try:
            for piece in pieces:
                end += len(piece)
                if end > keep_from:
                    parts.append(piece)
                if end >= until:
                    break
        except Flaw as flaw:
            self.damage = flaw.cause
        self._window = memoryview(parts[0] if len(parts) == 1 else b"".join(parts))
        self._start = end - len(self._window)
