"""Inflates Zstandard frames."""

import sys
from collections.abc import Iterator

from feedline import limits
from feedline.io.files import ByteFile
from feedline.io.records.base import Flaw

_OUTPUT_BYTES = 512 << 10


def starts_frame(head: bytes) -> bool:
    """pzstd begins with a frame that is to be skipped."""
    is_skippable = head[1:4] == b"\x2a\x4d\x18" and head[0] >> 4 == 5
    return head.startswith(b"\x28\xb5\x2f\xfd") or is_skippable


def inflated(file: ByteFile, start: int) -> Iterator[bytes | int]:
    """The pieces from a frame at `start` on, and between them the offset of each later frame."""
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    # Corpora are often packed with --long=31, which the library refuses unless it is told.
    window_log = min(max(limits.max_inflated_bytes.bit_length() - 1, 10), 31)
    options = {int(zstd.DecompressionParameter.window_log_max): window_log}
    inflater, read = None, start
    for data in file.stream(start):
        read += len(data)
        while data or (inflater is not None and not inflater.needs_input):
            if inflater is None:
                _check_frame(
                    data if len(data) >= 4 else file.read(read - len(data), 4), read - len(data)
                )
                yield read - len(data)
                inflater = zstd.ZstdDecompressor(options=options)
            try:
                output, data = inflater.decompress(data, _OUTPUT_BYTES), b""
            except zstd.ZstdError as error:
                cause = str(error).rpartition(": ")[2]
                if "too much memory" in cause:
                    raise Flaw(
                        "the ZSTD window is larger than feedline.limits.max_inflated_bytes"
                    ) from None
                raise Flaw(f"the ZSTD stream is damaged ({cause})") from None
            if inflater.eof:
                data, inflater = inflater.unused_data, None
            yield output
    if inflater is not None:
        raise Flaw(f"the ZSTD stream is cut short after {read} bytes")


def _check_frame(head: bytes, start: int) -> None:
    if starts_frame(head):
        return
    if start:
        raise Flaw(f"other bytes follow the ZSTD stream, from byte {start} of the file")
    raise Flaw("the file is not ZSTD-compressed; leave compression_type unset")
