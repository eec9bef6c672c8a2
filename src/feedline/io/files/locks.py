"""Locks between the processes that share a folder. The system frees those of a killed one."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def locked(path: str, waits: bool = True) -> Iterator[int]:
    """The descriptor of the lock's file. Without `waits`, a taken lock is a `BlockingIOError`."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if waits else fcntl.LOCK_NB))
        try:
            yield descriptor
        finally:
            fcntl.flock(descriptor, fcntl.LOCK_UN)  # A forked child may hold the file open.
    finally:
        os.close(descriptor)
