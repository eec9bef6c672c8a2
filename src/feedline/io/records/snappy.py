"""Inflates Snappy chunks, as Hadoop and Spark frame them, or as TensorFlow does.

Both put a big-endian uint32 with its size before each chunk. Hadoop also puts one with their
inflated size before each block of chunks. Neither has a checksum.
"""

from collections.abc import Iterator

from feedline import limits
from feedline.io.files import ByteFile
from feedline.io.records.base import Flaw

_EMPTY_HADOOP_FILE = bytes(4)
_HEAD_BYTES = 16
_MOST_GAIN = 22
"""Three bytes of a chunk stand for 64 at the most."""


def starts_stream(head: bytes) -> bool:
    return _is_hadoops(head) or _inflated_size(head) is not None


def _is_hadoops(head: bytes) -> bool:
    size = _inflated_size(head[4:])
    return head == _EMPTY_HADOOP_FILE or (bool(size) and (size or 0) <= _number(head) < 1 << 29)


def _number(data: bytes) -> int:
    return int.from_bytes(data[:4], "big")


def _inflated_size(head: bytes) -> int | None:
    """What the chunk whose size starts `head` says that it holds; None if that is no chunk."""
    stored, size = _number(head), 0
    for place, byte in enumerate(head[4:9]):
        size |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            starts_with_literal = len(head) > 5 + place and not head[5 + place] & 3
            fits = 0 < size <= stored * _MOST_GAIN and stored <= 32 + size + size // 6
            # No writer's chunks come near 16 MiB, and so text cannot pass for one.
            return size if fits and starts_with_literal and not head[0] else None
    return None


def inflated(file: ByteFile, start: int) -> Iterator[bytes | int]:
    """The pieces from a block at `start` on, and between them the offset of each later block."""
    source = _Source(file, start)
    head = source.peek(_HEAD_BYTES)
    if head and not start and not starts_stream(head):
        raise Flaw("the file is not SNAPPY-compressed; leave compression_type unset")
    has_blocks = _is_hadoops(file.read(0, _HEAD_BYTES) if start else head)
    while source.peek(1):
        yield source.offset
        if not has_blocks:
            yield _chunk(source)
            continue
        left = _number(source.take(4))
        while left > 0:
            yield (chunk := _chunk(source))
            left -= len(chunk)
        if left:
            raise Flaw(f"the SNAPPY block that ends at byte {source.offset} is longer than it says")


def _chunk(source: "_Source") -> bytes:
    import cramjam

    where, head = source.offset, source.peek(_HEAD_BYTES)
    size = _inflated_size(head)
    if size is None and len(head) == _HEAD_BYTES:
        raise Flaw(f"the SNAPPY stream is damaged at byte {where} of the file")
    if (size or 0) > limits.max_inflated_bytes:
        raise Flaw(f"the SNAPPY chunk at byte {where} is over feedline.limits.max_inflated_bytes")
    try:
        return bytes(cramjam.snappy.decompress_raw(source.take(_number(source.take(4)))))
    except cramjam.DecompressionError as error:
        raise Flaw(f"the SNAPPY chunk at byte {where} is damaged ({error})") from None


class _Source:
    def __init__(self, file: ByteFile, offset: int) -> None:
        self.offset = offset
        self._pieces = file.stream(offset)
        self._waiting = bytearray()

    def peek(self, size: int) -> bytes:
        while len(self._waiting) < size and (piece := next(self._pieces, b"")):
            self._waiting += piece
        return bytes(self._waiting[:size])

    def take(self, size: int) -> bytes:
        if len(data := self.peek(size)) < size:
            raise Flaw(f"the SNAPPY stream is cut short after {self.offset + len(data)} bytes")
        del self._waiting[:size]
        self.offset += size
        return data
