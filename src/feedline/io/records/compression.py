"""Names, recognises and inflates compressed streams."""

import zlib
from collections.abc import Iterator
from typing import Any

from feedline.io.files import ByteFile
from feedline.io.records import access_points, snappy, zstd
from feedline.io.records.base import Flaw

WINDOW_BITS = {"GZIP": 31, "ZLIB": 15}
HEAD_BYTES = 4096
SUFFIX = r"(?:\.(?:gz|z|zlib|zst|zstd|snappy))?"
"""What a compression adds to a file's name, as a pattern."""

_CODECS = {"ZSTD": zstd.inflated, "SNAPPY": snappy.inflated}
_GZIP_MAGIC = b"\x1f\x8b\x08"
_INPUT_BYTES = 128 << 10
_OUTPUT_BYTES = 512 << 10

_OTHER_COMPRESSIONS = {
    b"\xff\x06\0\0sNaPpY": "framed Snappy",
    b"\xfd7zXZ\x00": "xz",
    b"PK\x03\x04": "zip",
    b"\x04\x22\x4d\x18": "LZ4",
    **{b"BZh%d1AY&SY" % level: "bzip2" for level in range(1, 10)},
}


def checked_compression(name: str | bytes | None) -> str | None:
    """`name` as "GZIP", "ZLIB", "ZSTD", "SNAPPY", "" for none, or None to tell by content."""
    if isinstance(name, bytes):
        name = name.decode(errors="replace")
    if name is None or (isinstance(name, str) and name.upper() == "AUTO"):
        return None
    if not isinstance(name, str) or name.upper() not in ("", *WINDOW_BITS, *_CODECS):
        raise ValueError(
            f'compression_type is "GZIP", "ZLIB", "ZSTD", "SNAPPY", "" or None, not {name!r}'
        )
    return name.upper()


def compression_by_header(head: bytes) -> str:
    """The compression whose header starts `head`, or ""."""
    if head.startswith(_GZIP_MAGIC):
        return "GZIP"
    if zstd.starts_frame(head):
        return "ZSTD"
    if snappy.starts_stream(head):
        return "SNAPPY"
    is_zlib = len(head) >= 2 and head[0] & 0x8F == 8 and not head[1] & 0x20
    return "ZLIB" if is_zlib and int.from_bytes(head[:2], "big") % 31 == 0 else ""


def compression_by_trial(head: bytes) -> str:
    """As `compression_by_header`, for files with no checksum to show that they are plain.

    One plain file in a thousand starts with a zlib header, so the rest must inflate as well.
    """
    compression = compression_by_header(head)
    if compression != "ZLIB":
        return compression
    inflater = zlib.decompressobj()
    try:
        inflater.decompress(head)
    except zlib.error:
        return ""
    usual = head[0] == 0x78 and not head.isascii()
    return "ZLIB" if inflater.eof or usual else ""


def other_compression(head: bytes) -> str | None:
    """The name of an unsupported compression that `head` starts with."""
    return next(
        (name for magic, name in _OTHER_COMPRESSIONS.items() if head.startswith(magic)), None
    )


def inflate(file: ByteFile, compression: str, start: access_points.Point) -> Iterator[bytes]:
    """The inflated bytes in bounded pieces. Raises `Flaw` after all that precedes any damage."""
    offset, stored = start
    codec = _CODECS.get(compression)
    for piece in codec(file, stored) if codec else _inflate_deflated(file, compression, stored):
        if isinstance(piece, int):
            if offset:
                access_points.of(file).add((offset, piece))
        elif piece:
            offset += len(piece)
            yield piece


def _inflate_deflated(file: ByteFile, compression: str, start: int) -> Iterator[bytes | int]:
    from isal import isal_zlib

    delivered = 0
    try:
        for piece in _inflate_members(file, compression, start, isal_zlib.decompressobj):
            delivered += 0 if isinstance(piece, int) else len(piece)
            yield piece
        return
    except isal_zlib.error:  # type: ignore[misc]
        pass
    # The failing call took its output with it. Go over the stream again, carefully.
    try:
        for piece in _inflate_members(file, compression, start, _CarefulInflater):
            if not isinstance(piece, int):
                yield piece[delivered:]
                delivered = max(0, delivered - len(piece))
    except zlib.error as error:
        cause = str(error).rpartition(": ")[2]
        raise Flaw(f"the {compression} stream is damaged ({cause})") from None


def _inflate_members(
    file: ByteFile, compression: str, read: int, new_inflater: Any
) -> Iterator[bytes | int]:
    """The pieces from the member at `read` on, and between them the offset of each member."""
    inflater = None
    for piece in file.stream(read):
        for start in range(0, len(piece), _INPUT_BYTES):
            data = piece[start : start + _INPUT_BYTES]
            read += len(data)
            output = b""
            while data or (inflater is not None and len(output) == _OUTPUT_BYTES):
                if inflater is None:
                    member_start = read - len(data)
                    head = data if len(data) >= 3 else file.read(member_start, 3)
                    _check_member(head, compression, member_start)
                    yield member_start
                    inflater = new_inflater(WINDOW_BITS[compression])
                output = inflater.decompress(data, _OUTPUT_BYTES)
                if inflater.eof:
                    data, inflater = inflater.unused_data, None
                else:
                    data = inflater.unconsumed_tail
                if output:
                    yield output
    if inflater is not None:
        raise Flaw(f"the {compression} stream is cut short after {read} bytes")


def _check_member(head: bytes, compression: str, start: int) -> None:
    if compression_by_header(head) == compression:
        return
    if start:
        raise Flaw(f"other bytes follow the {compression} stream, from byte {start} of the file")
    if len(head) < 3 and (_GZIP_MAGIC.startswith(head) or head == b"x"):
        raise Flaw(f"the {compression} stream is cut short in its header")
    raise Flaw(f"the file is not {compression}-compressed; leave compression_type unset")


class _CarefulInflater:
    """zlib's inflater, but it gives the output that precedes an error before raising it."""

    def __init__(self, window_bits: int) -> None:
        self._inflater = zlib.decompressobj(window_bits)
        self._error: zlib.error | None = None

    def __getattr__(self, name: str) -> Any:
        if name == "unconsumed_tail" and self._error:
            return b"\0"  # Makes the caller come back for the error.
        return getattr(self._inflater, name)

    def decompress(self, data: bytes, max_length: int) -> bytes:
        if self._error:
            raise self._error
        before = self._inflater.copy()
        try:
            return self._inflater.decompress(data, max_length)
        except zlib.error as error:
            self._error = error
        output = []
        try:
            for i in range(len(data)):
                output.append(before.decompress(data[i : i + 1]))
        except zlib.error:
            pass
        return b"".join(output)
