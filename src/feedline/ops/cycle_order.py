"""The order of a `CycleStep`, worked out from the lengths of its sources alone."""

from collections.abc import Sequence

import numpy as np

from feedline.values.columns import Indices


class CycleOrder:
    """Between the ends of sources the order is periodic, so a few stretches describe all of it."""

    def __init__(self, lengths: Sequence[int], cycle: int, block: int) -> None:
        self.block = block
        self._stretches: list[tuple[int, int, int]] = []
        self._members: list[tuple[int, int]] = []
        self._total = 0
        self._consumed = [0] * len(lengths)
        waiting = list(range(len(lengths)))[::-1]
        slots: list[int | None] = [None] * min(cycle, len(lengths))
        while waiting or any(source is not None for source in slots):
            live = [source for source in slots if source is not None]
            if len(live) == len(slots) or not waiting:
                rounds = min((lengths[source] - self._consumed[source]) // block for source in live)
                self._add(live, rounds * block)
            for place, source in enumerate(slots):
                if source is None and waiting:
                    source = waiting.pop()
                if source is not None:
                    count = min(block, lengths[source] - self._consumed[source])
                    self._add([source], count)
                    slots[place] = source if count == block else None
        self.starts, self.widths, self.first_members = (
            np.array(self._stretches, np.int64).reshape(-1, 3).T
        )
        self.sources, self.firsts = np.array(self._members, np.int64).reshape(-1, 2).T
        del self._stretches, self._members

    def _add(self, sources: list[int], count: int) -> None:
        if count:
            self._stretches.append((self._total, len(sources), len(self._members)))
            self._total += count * len(sources)
            for source in sources:
                self._members.append((source, self._consumed[source]))
                self._consumed[source] += count

    def counts_before(self, position: int) -> Indices:
        """How many elements each source gives before this position in the cycle's output."""
        stretches = np.arange(len(self.starts)).repeat(self.widths)
        sizes = np.diff(self.starts, append=self._total)
        passed = (position - self.starts).clip(0, sizes)[stretches]
        rounds, rest = np.divmod(passed, self.widths[stretches] * self.block)
        turns = np.arange(len(stretches)) - self.first_members[stretches]
        given = rounds * self.block + (rest - turns * self.block).clip(0, self.block)
        return np.bincount(self.sources, given, len(self._consumed)).astype(np.int64)

    def places(self, positions: Indices) -> tuple[Indices, Indices]:
        """For each position in the cycle's output, its source and its index there."""
        stretches = self.starts.searchsorted(positions, side="right") - 1
        blocks, offsets = np.divmod(positions - self.starts[stretches], self.block)
        rounds, members = np.divmod(blocks, self.widths[stretches])
        members += self.first_members[stretches]
        return self.sources[members], self.firsts[members] + rounds * self.block + offsets
