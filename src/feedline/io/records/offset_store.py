"""Holds the indexes of a table's files end to end, in bounded memory."""

import os
import weakref

import numpy as np

from feedline._native import records as native
from feedline.io.records.base import Int64s

_MEMORY_ENTRIES = 1 << 23  # 64 MiB. Later indexes go to a nameless temporary file.


class OffsetStore:
    """One thread at a time may append, while any number read."""

    def __init__(self) -> None:
        self._memory: Int64s = np.empty(0, np.int64)
        self._boundary = _MEMORY_ENTRIES
        self._in_memory = 0
        self._on_disk = 0
        self._descriptor: int | None = None

    @property
    def uses_disk(self) -> bool:
        return self._descriptor is not None

    def append(self, offsets: Int64s) -> int:
        """Stores `offsets` and returns the position of the first."""
        start, end = self._in_memory, self._in_memory + len(offsets)
        if end > self._boundary:
            return self._boundary + self._spill(offsets)
        if end > len(self._memory):
            larger = np.empty(min(2 * end, self._boundary), np.int64)
            larger[:start] = self._memory[:start]
            self._memory = larger
        self._memory[start:end] = offsets
        self._in_memory = end
        return start

    def spans(self, positions: Int64s) -> tuple[Int64s, Int64s]:
        """The offsets at `positions`, and those just after them."""
        memory = self._memory
        if self._descriptor is None:
            return memory[positions], memory[positions + 1]
        spilled = positions >= self._boundary
        pairs = native.read_int64_pairs(self._descriptor, positions[spilled] - self._boundary)
        spans = np.empty((2, len(positions)), np.int64)
        spans[:, spilled] = np.frombuffer(pairs, np.int64).reshape(-1, 2).T
        held = positions[~spilled]
        spans[:, ~spilled] = memory[held], memory[held + 1]
        return spans[0], spans[1]

    def _spill(self, offsets: Int64s) -> int:
        if self._descriptor is None:
            import tempfile

            with tempfile.TemporaryFile() as file:
                self._descriptor = os.dup(file.fileno())
            weakref.finalize(self, os.close, self._descriptor)
        start = self._on_disk
        with open(self._descriptor, "wb", closefd=False) as writer:
            writer.seek(8 * start)
            writer.write(offsets.data)
        self._on_disk += len(offsets)
        return start
