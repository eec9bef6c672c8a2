"""Compresses as other tools do, with pyarrow's codecs, which feedline does not use to read."""

import gzip
import struct

import pyarrow as pa


def pieces(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


def zstd(data, frame_bytes=1 << 40):
    return b"".join(pa.compress(each, "zstd", asbytes=True) for each in pieces(data, frame_bytes))


def gzip_members(data, member_bytes=1 << 40):
    return b"".join(gzip.compress(each, 1) for each in pieces(data, member_bytes))


def hadoop_snappy(data, block_bytes=1 << 18):
    """A large write becomes one block of several chunks."""
    parts = []
    for block in pieces(data, block_bytes):
        parts.append(struct.pack(">I", len(block)))
        for chunk in pieces(block, 100_000):
            packed = pa.compress(chunk, "snappy", asbytes=True)
            parts += struct.pack(">I", len(packed)), packed
    return b"".join(parts) or bytes(4)
