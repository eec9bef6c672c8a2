"""Blocks of memory that pass between processes as descriptors, and have no name to leave behind."""

import ctypes
import itertools
import mmap
import os
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from feedline.machine import memory_files

_ALIGNMENT = 64
_MOST_LENT = 48

# Python's own `mmap` keeps a descriptor open, and a consumer may hold thousands of batches.
_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]


def _starts(sizes: Sequence[int]) -> list[int]:
    return list(accumulate((size + -size % _ALIGNMENT for size in sizes), initial=0))


class Blocks:
    """One end's blocks. They are used again once the other end has let go of them, since making
    and freeing the pages costs more than filling them."""

    def __init__(self) -> None:
        self._numbers = itertools.count(1)
        self._lent: dict[int, int] = {}
        self._free: list[int] = []
        self._done: deque[int] = deque()

    def lend(self, parts: Sequence[Any]) -> tuple[int, int]:
        """The number and the descriptor of a block that holds these bytes."""
        if len(self._lent) >= _MOST_LENT:  # The other end is keeping them.
            os.close(self._lent.pop(next(iter(self._lent))))
        number, starts = next(self._numbers), _starts(list(map(len, parts)))
        block = self._lent[number] = (
            self._free.pop() if self._free else memory_files.new_descriptor()
        )
        with open(block, "r+b", closefd=False) as file:
            file.truncate(starts[-1])
            for part, start in zip(parts, starts, strict=False):
                file.seek(start)
                file.write(part)
        return number, block

    def take_back(self, numbers: Sequence[int]) -> None:
        self._free += [self._lent.pop(number) for number in numbers if number in self._lent]

    def borrow(self, number: int, block: int, sizes: Sequence[int]) -> list[Any]:
        """The parts of the other end's block, which lasts while any does. Edits are private."""
        starts, access = _starts(sizes), mmap.PROT_READ | mmap.PROT_WRITE
        address = _libc.mmap(None, starts[-1], access, mmap.MAP_PRIVATE, block, 0)
        if address == -1:
            raise OSError(ctypes.get_errno(), "A worker's shared memory cannot be mapped")
        memory = np.asarray(_Mapping(address, starts[-1], partial(self._done.append, number))).data
        return [memory[start : start + size] for start, size in zip(starts, sizes, strict=False)]

    def done_with(self) -> list[int]:
        """The other end's blocks that were let go since the last call."""
        return [self._done.popleft() for _ in range(len(self._done))]

    def close(self) -> None:
        blocks, self._lent, self._free = [*self._lent.values(), *self._free], {}, []
        for block in blocks:
            os.close(block)


class _Mapping:
    def __init__(self, address: int, size: int, give_back: Callable[[], None]) -> None:
        self.__array_interface__ = {"shape": (size,), "typestr": "|u1", "data": (address, False)}
        weakref.finalize(self, _unmap, address, size, _forks, give_back).atexit = False


def _unmap(address: int, size: int, forks: int, give_back: Callable[[], None]) -> None:
    _libc.munmap(address, size)
    if forks == _forks:  # Otherwise a child may still be reading it.
        give_back()


def _count_fork() -> None:
    global _forks
    _forks += 1


_forks = 0
os.register_at_fork(before=_count_fork, after_in_parent=_count_fork)
