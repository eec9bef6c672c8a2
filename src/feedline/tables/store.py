"""Everything that one process holds of a table."""

from typing import Any

import numpy as np

from feedline._native import tables as native
from feedline.tables.bloom import BloomFilter
from feedline.tables.keys import Int64s, KeyIndex, Keys, pack
from feedline.tables.optimizers import Optimizer
from feedline.tables.rows import Floats, Rows
from feedline.tables.settings import BloomAdmission, Settings

# From this size on, blocks come straight from the system, so only the part in use takes memory.
_SEGMENT_BYTES = 2**25
_FILLED_VALUES = 2**20


class Store:
    """A key index over one variable of rows and one for each optimizer slot.

    Keys are flat here, and callers take turns. No result depends on which row a key has.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.index = KeyIndex(settings.strings)
        self.waiting = KeyIndex(settings.strings)
        """Under exact admission, the keys that have been seen too seldom."""
        self.bloom = None
        if isinstance(settings.admission, BloomAdmission):
            self.bloom = BloomFilter(settings.admission.capacity)
        self.rows = Rows(settings.dim, settings.dtype, _SEGMENT_BYTES)
        self._make_slots()
        self.clock = 0
        self.updates = 0
        self.saves: list[str] = []
        """The digests of the last full save and of the incremental ones after it."""
        self.extra: Any = None

    def _make_slots(self) -> None:
        settings, fills = self.settings, self.settings.optimizer.slots()
        width = 1 if settings.optimizer.is_row_wise else settings.dim
        self.slots = {name: Rows(width, "float32", _SEGMENT_BYTES) for name in fills}
        self._room = 0
        self.native = native.Table(
            self.index.native,
            self.rows.native,
            native.Precision[settings.dtype],
            [slot.native for slot in self.slots.values()],
            list(fills.values()),
            settings.seed,
            settings.init_scale,
        )

    def use(self, optimizer: Optimizer) -> None:
        """An optimizer of another kind starts afresh."""
        earlier, self.settings.optimizer = self.settings.optimizer, optimizer
        if type(earlier) is type(optimizer):
            return
        self._make_slots()
        self.updates = 0
        for slot in self.slots.values():
            slot.resize(self.rows.size, initialize=False)
        for rows in self.index.row_chunks(_FILLED_VALUES // self.settings.dim + 1, False):
            self.index.native.mark_changed(rows)
            for name, fill in optimizer.slots().items():
                if fill:
                    self.slots[name].scatter(rows, fill)

    def begin_lookup(self, keys: Keys) -> int:
        """Returns the clock by which the kernel is to add and count `keys`; 0 if that is done."""
        if self.settings.admission is not None:
            self.count(keys)
            return 0
        self._make_room(len(keys))
        self.clock += 1
        return self.clock

    def count(self, keys: Keys) -> None:
        """Does all that an inserting lookup does, except to read the rows."""
        admission = self.settings.admission
        rows = self.insert(keys) if admission is None else self.index.find(keys)
        self.clock += 1
        self.index.native.touch(rows, self.clock)
        if admission is not None and (missing := np.flatnonzero(rows < 0)).size:
            self._admit(keys[missing], admission.min_count)

    def insert(self, keys: Keys) -> Int64s:
        """Returns each key's row, which is fresh if the key is new."""
        self._make_room(len(keys))
        rows = np.empty(len(keys), np.int64)
        self.native.insert(pack(keys), rows)
        return rows

    def _make_room(self, more: int) -> None:
        if (needed := len(self.index.native) + more) > self._room:
            variables = [self.rows, *self.slots.values()]
            for variable in variables:
                variable.resize(needed, initialize=False)
            self._room = min(variable.size for variable in variables)

    def assign(self, keys: Keys, values: Floats) -> None:
        new = keys[self.index.find(keys) < 0]
        self.waiting.remove(new)
        counts = np.zeros(len(new), np.int64)
        self.index.native.set_usage(self.insert(new), counts, np.full_like(counts, self.clock))
        rows = self.index.find(keys)
        self.index.native.mark_changed(rows)
        self.rows.scatter(rows, values)

    def remove(self, keys: Keys) -> int:
        self.waiting.remove(keys)
        return self.index.remove(keys)

    def mark_saved(self, saves: list[str]) -> None:
        # If this is interrupted, the next incremental save is refused rather than incomplete.
        self.saves = []
        self.index.mark_saved()
        self.waiting.mark_saved()
        if self.bloom:
            self.bloom.changed[:] = False
        self.saves = saves

    def _admit(self, keys: Keys, min_count: int) -> None:
        """Counts keys that have no row. Those that are admitted get one."""
        seen = self.bloom.count(keys) if self.bloom else self._count_exactly(keys)
        admitted = seen >= min_count
        new = self.insert(keys[admitted])
        self.waiting.remove(keys[admitted])
        self.index.native.touch(new, self.clock)
        # A Bloom estimate stops at 255, which one batch may pass.
        counts = np.maximum(seen[admitted], self.index.counts(new))
        self.index.native.set_usage(new, counts, np.full_like(counts, self.clock))

    def _count_exactly(self, keys: Keys) -> Int64s:
        rows = self.waiting.insert(keys)
        self.waiting.native.touch(rows, self.clock)
        return self.waiting.counts(rows)
