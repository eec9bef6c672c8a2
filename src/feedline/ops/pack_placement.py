"""Decides in which row each sequence of `pack` goes, from their lengths alone."""

from collections.abc import Sequence
from itertools import pairwise
from operator import ge, sub
from typing import NamedTuple

import numpy as np

from feedline.values.arrays import Array, splits_from_lengths

Cut = tuple[int, int]
"""The part of a sequence that stands in a row."""


class Row(NamedTuple):
    members: list[int]
    """The numbers of its sequences."""
    cuts: list[Cut]
    room: list[int]
    """The free places of each feature."""


class Placement:
    """Sequences come as the number of the first, and a matrix of their features' lengths."""

    def __init__(self, most_open: int, splits_overlong: bool) -> None:
        self.most_open, self.splits_overlong = most_open, splits_overlong
        self.lengths: list[int] = []
        self.open: list[Row] = []
        self.full: list[Row] = []

    def concatenate(self, first: int, sizes: Array) -> None:
        """Cuts the sequences, laid end to end after the open row, wherever a row ends."""
        length = self.lengths[0]
        row = self.open.pop() if self.open else Row([], [], self.lengths)
        bounds = splits_from_lengths(sizes[:, 0]) + length - row.room[0]
        row_ends = np.arange(length, bounds[-1] + 1, length)
        points = np.sort(np.concatenate([bounds, row_ends]))
        points = points[np.diff(points, prepend=-1) > 0]
        members = bounds.searchsorted(points[:-1], side="right") - 1
        starts, stops = points[:-1] - bounds[members], points[1:] - bounds[members]
        numbers = (members + first).tolist()
        cuts = list(zip(starts.tolist(), stops.tolist(), strict=True))
        for start, stop in pairwise([0, *points.searchsorted(row_ends).tolist(), len(cuts)]):
            self.full.append(
                Row(row.members + numbers[start:stop], row.cuts + cuts[start:stop], [])
            )
            row = Row([], [], [])
        if (last := self.full.pop()).cuts:
            self.open.append(last._replace(room=[int(-bounds[-1] % length)] * len(self.lengths)))

    def first_fit(self, first: int, sizes: Array) -> None:
        length, fitted = self.lengths[0], np.minimum(sizes, self.lengths).tolist()
        pairs = zip(sizes.max(axis=1).tolist(), fitted, strict=True)
        for number, (longest, each) in enumerate(pairs, first):
            if self.splits_overlong and longest > max(each):
                for start in range(0, longest, length):
                    size = min(length, longest - start)
                    self._place(number, (start, start + size), [size] * len(each))
            elif longest:
                self._place(number, (0, longest), each)

    def _place(self, number: int, cut: Cut, sizes: Sequence[int]) -> None:
        first, rows = sizes[0], self.open
        for row in rows:
            if row.room[0] >= first and all(map(ge, row.room, sizes)):
                break
        else:
            if len(rows) == self.most_open:
                self.full.append(rows.pop(0))
            rows.append(row := Row([], [], self.lengths.copy()))
        row.members.append(number)
        row.cuts.append(cut)
        row.room[:] = map(sub, row.room, sizes)
        if not any(row.room):
            rows.remove(row)
            self.full.append(row)


def members_of(rows: list[Row]) -> Array:
    return np.array([number for row in rows for number in row.members], np.int64)
