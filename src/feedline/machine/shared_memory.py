"""Blocks of memory that pass between processes as descriptors, and have no name to leave behind."""

import ctypes
import mmap
import os
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

import numpy as np

IS_AVAILABLE = hasattr(os, "memfd_create")
_ALIGNMENT = 64

# Python's own `mmap` keeps a descriptor open, and a consumer may hold thousands of batches.
_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]


def _starts(sizes: Sequence[int]) -> list[int]:
    return list(accumulate((size + -size % _ALIGNMENT for size in sizes), initial=0))


@contextmanager
def written(parts: Sequence[Any]) -> Iterator[int]:
    """The descriptor of a new block that holds these bytes."""
    block = os.memfd_create("feedline")
    try:
        with open(block, "wb", closefd=False) as file:
            for part, start in zip(parts, _starts(list(map(len, parts))), strict=False):
                file.seek(start)
                file.write(part)
        yield block
    finally:
        os.close(block)


def mapped(block: int, sizes: Sequence[int]) -> list[Any]:
    """The parts of a block, which lasts as long as any of them does. Edits are private."""
    starts = _starts(sizes)
    access = mmap.PROT_READ | mmap.PROT_WRITE
    address = _libc.mmap(None, starts[-1], access, mmap.MAP_PRIVATE, block, 0)
    if address == -1:
        raise OSError(ctypes.get_errno(), "A worker's shared memory cannot be mapped")
    memory = np.asarray(_Mapping(address, starts[-1])).data
    return [memory[start : start + size] for start, size in zip(starts, sizes, strict=False)]


class _Mapping:
    def __init__(self, address: int, size: int) -> None:
        self.__array_interface__ = {"shape": (size,), "typestr": "|u1", "data": (address, False)}
        weakref.finalize(self, _libc.munmap, address, size).atexit = False
