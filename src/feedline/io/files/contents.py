"""Opens, reads and fingerprints a file wherever it is."""

import importlib
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from feedline.io.files.base import ByteFile
from feedline.io.files.local import LocalFile
from feedline.io.files.names import PathArg, as_path, is_url
from feedline.io.files.remote import RemoteFile, Sighting
from feedline.io.files.threads import concurrently

# Checkpoints store digests, so these never change.
_STRETCHES = 4
_STRETCH_BYTES = 16 << 10

READ_EVENT = "feedline.open"
"""The audit event that names each file that is opened for reading, as `open` does for Python's."""

_BY_SCHEME = {
    **dict.fromkeys(["http", "https"], ("web", "WebFile")),
    **dict.fromkeys(["s3", "s3a"], ("s3", "S3File")),
    **dict.fromkeys(["gs", "gcs"], ("gcs", "GcsFile")),
    "hf": ("hub", "HubFile"),
}
"""A module and its class. A program that reads only local files imports none."""


class _ThisThread(threading.local):
    sightings: Mapping[str, Sighting] = {}


_this_thread = _ThisThread()


def open_file(path: PathArg) -> ByteFile:
    """The file at `path`, for reading by position. Nothing is read yet."""
    name = as_path(path)
    sys.audit(READ_EVENT, name)
    if not is_url(name):
        return LocalFile(name)
    return remote_class(name)(name, _this_thread.sightings.get(name))


def remote_class(url: str) -> type[RemoteFile]:
    found = _BY_SCHEME.get(url.partition("://")[0])
    if found is None or url.startswith("hf://buckets/"):  # These are no repositories.
        return RemoteFile
    kind: type[RemoteFile] = getattr(importlib.import_module(f"{__package__}.{found[0]}"), found[1])
    return kind


@contextmanager
def as_seen(sightings: Mapping[str, Sighting]) -> Iterator[None]:
    """Files that this thread opens in the block are these versions, which costs no request."""
    before, _this_thread.sightings = _this_thread.sightings, sightings
    try:
        yield
    finally:
        _this_thread.sightings = before


def read_file(path: PathArg) -> bytes:
    """The whole content of a local file or URL."""
    name = as_path(path)
    if is_url(name):
        return b"".join(open_file(name).stream(0))
    with open(name, "rb", buffering=0) as file:
        try:
            return file.readall()
        except OSError as error:
            error.filename = name
            raise


def read_if_present(path: str) -> bytes:
    """Empty if there is no such file, which takes one request to find out."""
    try:
        if not is_url(path):
            return read_file(path)
        file = remote_class(path)(path)
        file.may_be_folder = False
        return b"".join(file.stream(0))
    except FileNotFoundError:
        return b""


def file_digests(paths: Iterable[PathArg]) -> list[bytes]:
    """A 16-byte fingerprint of each file's size and content, whatever its name, age or place.

    A file over 64 KiB is only sampled, so an edit that keeps its size can go unseen.
    """
    files = [open_file(path) for path in paths]
    return concurrently(digest, files, 16 if any(file.is_remote for file in files) else 1)


def digest(file: ByteFile) -> bytes:
    """The size as a little-endian uint64, then a 64-bit BLAKE2b of evenly spaced stretches."""
    import hashlib

    return file.size.to_bytes(8, "little") + hashlib.blake2b(sample(file), digest_size=8).digest()


def sample(file: ByteFile) -> bytes:
    if (size := file.size) <= _STRETCHES * _STRETCH_BYTES:
        return file.read(0, size)
    last = size - _STRETCH_BYTES
    ranges = [(last * i // (_STRETCHES - 1), _STRETCH_BYTES) for i in range(_STRETCHES)]
    return b"".join(file.read_ranges(ranges))
