"""Everything that one process holds of a table."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline._native import tables as native
from feedline.tables.bloom import BloomFilter
from feedline.tables.generator import TensorGenerator
from feedline.tables.keys import Int64s, KeyIndex, Keys, recycled_rows
from feedline.tables.optimizers import Optimizer, Step
from feedline.tables.settings import BloomAdmission, Settings
from feedline.tables.variable import TensibleVariable

Floats = NDArray[np.float32]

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
        self.rows = _variable(settings.dim)
        self._make_slots()
        self.clock = 0
        self.updates = 0
        self.saves: list[str] = []
        """The digests of the last full save and of the incremental ones after it."""
        self.extra: Any = None

    def _make_slots(self) -> None:
        fills = self.settings.optimizer.slots()
        self.slots = {name: _variable(self.settings.dim) for name in fills}
        self._variables = [self.rows, *self.slots.values()]
        self._segments = [variable.native for variable in self._variables]
        self._fills = [0.0, *fills.values()]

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
                    values = np.full((len(rows), self.settings.dim), fill, np.float32)
                    self.slots[name].scatter(rows, values)

    def take_step(self, keys: Keys, gradients: Floats, step: Step) -> None:
        """The keys are distinct."""
        self.use(step.rule)
        gradients = gradients if step.sign == 1 else -gradients
        if step.l2 or step.shrink != 1:
            rows = self.index.find(keys)
            keys, gradients, rows = keys[rows >= 0], gradients[rows >= 0], rows[rows >= 0]
            values = self.rows.gather(rows)
            if step.l2:
                gradients += np.float32(step.l2) * values
            if step.shrink != 1:
                self.rows.scatter(rows, values * np.float32(step.shrink))
        self.apply_gradients(keys, gradients)

    def lookup(self, keys: Keys, insert: bool) -> Floats:
        admission = self.settings.admission
        rows = self.insert(keys) if insert and admission is None else self.index.find(keys)
        if insert:
            self.clock += 1
            self.index.native.touch(rows, self.clock)
            if admission is not None and (missing := np.flatnonzero(rows < 0)).size:
                rows[missing] = self._admit(keys[missing], admission.min_count)
        values = recycled_rows(len(keys), self.settings.dim)
        self.rows.native.gather(rows, values.reshape(-1).view(np.uint8), allow_absent=True)
        return values

    def insert(self, keys: Keys) -> Int64s:
        """Returns each key's row, which is fresh if the key is new."""
        for variable in self._variables:
            variable.resize(len(self.index) + len(keys), initialize=False)
        settings = self.settings
        return self.index.insert(
            keys, self._segments, self._fills, settings.seed, settings.init_scale
        )

    def assign(self, keys: Keys, values: Floats) -> None:
        new = keys[self.index.find(keys) < 0]
        self.waiting.remove(new)
        counts = np.zeros(len(new), np.int64)
        self.index.native.set_usage(self.insert(new), counts, np.full_like(counts, self.clock))
        rows = self.index.find(keys)
        self.index.native.mark_changed(rows)
        self.rows.scatter(rows, values)

    def apply_gradients(self, keys: Keys, gradients: Floats) -> None:
        optimizer = self.settings.optimizer
        rows = self.index.find(keys)
        self.index.native.mark_changed(rows)
        self.updates += 1
        constants = optimizer.constants(self.updates)
        native.apply_gradients(optimizer.rule, constants, self._segments, rows, gradients)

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

    def _admit(self, keys: Keys, min_count: int) -> Int64s:
        """Counts keys that have no row. Returns the rows that they get, or -1."""
        seen = self.bloom.count(keys) if self.bloom else self._count_exactly(keys)
        admitted = seen >= min_count
        new = self.insert(keys[admitted])
        self.waiting.remove(keys[admitted])
        self.index.native.touch(new, self.clock)
        # A Bloom estimate stops at 255, which one batch may pass.
        counts = np.maximum(seen[admitted], self.index.counts(new))
        self.index.native.set_usage(new, counts, np.full_like(counts, self.clock))
        rows = np.full(len(keys), -1, np.int64)
        rows[admitted] = new
        return rows

    def _count_exactly(self, keys: Keys) -> Int64s:
        rows = self.waiting.insert(keys)
        self.waiting.native.touch(rows, self.clock)
        return self.waiting.counts(rows)


def _variable(dim: int) -> TensibleVariable:
    # A power of two, so that a row's segment is found with a shift.
    shape = (2 ** math.ceil(math.log2(_SEGMENT_BYTES / (4 * dim))), dim)
    return TensibleVariable(TensorGenerator(lambda: np.zeros(shape, np.float32)), shape, np.float32)
