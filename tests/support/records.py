"""A plain Python twin of the TFRecord kernels, and ways to drain a reader."""

import gzip
import os
import random
import signal
import struct
import zlib

from feedline._native import records as native
from feedline.errors import DataLossError
from feedline.io.records import TFRecordWriter

PACKERS = {"": bytes, "GZIP": lambda data: gzip.compress(data, 1), "ZLIB": zlib.compress}


def _table_entry(value):
    for _ in range(8):
        value = (value >> 1) ^ (0x82F63B78 if value & 1 else 0)
    return value


_TABLE = [_table_entry(byte) for byte in range(256)]


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc = (crc >> 8) ^ _TABLE[(crc ^ byte) & 0xFF]
    return crc ^ 0xFFFFFFFF


def checksum(data):
    crc = crc32c(data)
    return struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF)


def header(length):
    return struct.pack("<Q", length) + checksum(struct.pack("<Q", length))


def framed(records):
    return b"".join(header(len(record)) + record + checksum(record) for record in records)


def random_records(count, longest=100, seed=0):
    rng = random.Random(seed)
    return [rng.randbytes(rng.randrange(longest + 1)) for _ in range(count)]


def flipped(data, position):
    changed = bytearray(data)
    changed[position] ^= 0x10
    return bytes(changed)


def saved(path, data):
    path.write_bytes(data)
    return str(path)


def drain(reader):
    """The records and the DataLossErrors of a reader, in order."""
    events = []
    while True:
        try:
            block = reader.read_block()
        except DataLossError as error:
            events.append(error)
            continue
        if block is None:
            return events
        assert len(block.offsets) == len(block.records) + 1 > 1
        events += block.records


def addresses(reader):
    """The number and offset of each record."""
    found = []
    while block := reader.read_block():
        found += enumerate(block.offsets[:-1].tolist(), block.first)
    return found


def written(path, records, compression=None):
    with TFRecordWriter(path, compression) as writer:
        writer.write_many(records)
    return str(path)


def in_fork(function):
    """Whether `function` returns something true in a forked child."""
    child = os.fork()
    if not child:
        try:
            signal.alarm(60)
            os._exit(0 if function() else 1)
        finally:
            os._exit(2)
    return os.waitpid(child, 0)[1] == 0


def framed_quickly(records):
    """As `framed`, by feedline's own code, for tests that need megabytes."""
    return native.frame(records, 0, 2**62, 2**62)[0]
