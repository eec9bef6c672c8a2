"""Files that are only in memory, and have no name to leave behind."""

import ctypes
import os

_CLOSE_ON_EXEC = 1

# Conda's builds of Python lack `os.memfd_create`, though the system has it.
_libc = ctypes.CDLL(None, use_errno=True)

IS_AVAILABLE = hasattr(_libc, "memfd_create")


def new_descriptor() -> int:
    if (descriptor := int(_libc.memfd_create(b"feedline", _CLOSE_ON_EXEC))) == -1:
        number = ctypes.get_errno()
        raise OSError(number, f"No file can be made in memory: {os.strerror(number)}")
    return descriptor
