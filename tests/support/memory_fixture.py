"""Fixtures that hold a folder of the memory file system, and what its checkpoints go on to give."""

import lzma
from contextlib import contextmanager

import fsspec
import msgpack


def pack_fixture(path, root, rests):
    files = fsspec.filesystem("memory")
    path.write_bytes(lzma.compress(msgpack.packb([files.cat(files.find(root)), rests])))


@contextmanager
def unpacked_fixture(path, root):
    contents, rests = msgpack.unpackb(lzma.decompress(path.read_bytes()))
    files = fsspec.filesystem("memory")
    files.pipe(contents)
    yield rests
    files.rm(root, recursive=True)
