"""Reads records of plain files by number, through their offset indexes."""

import os
import threading
import weakref
from collections.abc import Callable
from functools import partial
from typing import cast

import numpy as np

from feedline._native import records as native
from feedline.errors import DataLossError
from feedline.io.files import open_file
from feedline.io.files.local import KnownFile, LocalFile
from feedline.io.files.scattered import Range, read_scattered
from feedline.io.files.threads import concurrently
from feedline.io.progress import progress
from feedline.io.records.base import Flaw, Int64s
from feedline.io.records.index import IndexCache
from feedline.io.records.offset_store import OffsetStore
from feedline.io.records.streamed import StreamedFormat, runs
from feedline.io.records.tfrecord import TFRecordFormat
from feedline.machine.ranks import running_ranks

_UNKNOWN = -1
_RANGES_AT_ONCE = 128
"""No more, so that the bytes between the records are soon freed."""

_live: weakref.WeakSet["IndexedFiles"] = weakref.WeakSet()


class IndexedFiles:
    """Loads each file's index when that file is first used."""

    def __init__(self, format: StreamedFormat, paths: list[str], expected: Int64s | None) -> None:
        self._format = format
        self._files = [open_file(path) for path in paths]
        self._expected = expected
        self._any_remote = any(file.is_remote for file in self._files)
        self._caches = IndexCache(waits=False), IndexCache()
        self._reset()
        self._new_locks()
        _live.add(self)

    def _reset(self) -> None:
        self._store = OffsetStore()
        self._positions = np.zeros(len(self._files), np.int64)
        self._readable = np.full(len(self._files), _UNKNOWN, np.int64)
        self._damage: dict[int, DataLossError] = {}

    def _new_locks(self) -> None:
        self._loading = threading.Lock()
        self._appending = threading.Lock()

    def after_fork(self) -> None:
        """A child must not append to its parent's file, or wait for its parent's threads."""
        if self._store.uses_disk:
            self._reset()
        self._new_locks()

    def lengths(self) -> Int64s:
        """How many records each file holds."""
        self._load(np.arange(len(self._files)))
        if self._damage:
            raise _like(self._damage[min(self._damage)])
        return self._readable.copy()

    def spans(self, files: Int64s, numbers: Int64s) -> tuple[Int64s, Int64s]:
        """Where each record starts and ends."""
        if (numbers >= self._readable[files]).any():
            self._load(files)
            lost = np.flatnonzero(numbers >= self._readable[files])
            if len(lost):
                raise _like(self._damage[int(files[lost[0]])], int(numbers[lost[0]]))
        return self._store.spans(self._positions[files] + numbers)

    def offsets(self, files: Int64s, numbers: Int64s) -> Int64s:
        return self.spans(files, numbers)[0]

    def read(self, files: Int64s, numbers: Int64s) -> list[bytes]:
        starts, ends = self.spans(files, numbers)
        framed = isinstance(self._format, TFRecordFormat)
        if self._any_remote:
            records, unchecked = self._fetch(files, starts, ends), list(range(len(files)))
        else:
            records, unchecked = native.read_spans(*self._known(files), starts, ends, framed)
            for i in unchecked:  # Reading it again from Python raises whatever went wrong.
                records[i] = self._files[files[i]].read(int(starts[i]), int(ends[i] - starts[i]))
            if not framed:
                return list(map(self._format.unwrap, records, starts.tolist()))
        for i in unchecked:
            try:
                records[i] = self._format.unwrap(records[i], int(starts[i]))
            except Flaw as flaw:
                path = self._files[files[i]].path
                raise flaw.error(path, int(numbers[i]), int(starts[i])) from None
        return records

    def read_packed(self, files: Int64s, numbers: Int64s) -> native.PackedRecords | None:
        """None where it takes `read` to get the records, or to say what is wrong with them."""
        if self._any_remote or not isinstance(self._format, TFRecordFormat):
            return None
        starts, ends = self.spans(files, numbers)
        return native.read_packed_spans(*self._known(files), starts, ends)

    def _known(self, files: Int64s) -> tuple[list[KnownFile], Int64s]:
        used, places = _distinct(files, len(self._files))
        return [cast(LocalFile, self._files[i]).known for i in used], places

    def _fetch(self, files: Int64s, starts: Int64s, ends: Int64s) -> list[bytes]:
        spans = [b""] * len(files)
        stretches = [
            places[run]
            for places in places_by_file(files, starts)
            for run in runs(starts[places], ends[places], self._files[files[places[0]]].is_remote)
        ]
        for first in range(0, len(stretches), _RANGES_AT_ONCE):
            group = stretches[first : first + _RANGES_AT_ONCE]
            ranges = [
                Range(self._files[files[s[0]]], int(starts[s[0]]), int(ends[s[-1]] - starts[s[0]]))
                for s in group
            ]
            for stretch, (_, base, _), data in zip(
                group, ranges, read_scattered(ranges), strict=True
            ):
                for i in stretch.tolist():
                    spans[i] = data[starts[i] - base : ends[i] - base]
        return spans

    def _load(self, files: Int64s) -> None:
        with self._loading:
            missing = [i for i in np.unique(files).tolist() if self._readable[i] == _UNKNOWN]
            workers = 16 if self._any_remote else 4
            sizes = concurrently(
                lambda i: self._files[i].size, missing, workers if self._any_remote else 1
            )
            with progress("Indexing records", sum(sizes)) as advance:
                # Each rank starts with files of its own, and passes over those that another has
                # claimed. By the time that it comes back to them, most are done.
                first = int(_own_share() * len(missing))
                missing = missing[first:] + missing[:first]
                for cache in self._caches:
                    concurrently(partial(self._load_file, cache, advance), missing, workers)
                    missing = [i for i in missing if self._readable[i] == _UNKNOWN]

    def _load_file(self, cache: IndexCache, advance: Callable[[int], None], place: int) -> None:
        file = self._files[place]
        try:
            offsets, damage = self._format.index(file, cache, advance)
        except BlockingIOError:
            if cache is self._caches[-1]:
                raise
            return
        readable = len(offsets) - 1
        if self._expected is not None:
            expected = int(self._expected[place])
            if readable > expected or (readable < expected and damage is None):
                damage, readable = wrong_length(file.path, readable, expected), 0
        if damage is not None:
            self._damage[place] = damage
        with self._appending:
            self._positions[place] = self._store.append(offsets)
        self._readable[place] = readable  # Last, because it tells other threads to go ahead.


def _own_share() -> float:
    try:
        rank, world_size = running_ranks()
    except RuntimeError:
        return 0.0
    return rank / world_size


def places_by_file(files: Int64s, positions: Int64s) -> list[Int64s]:
    """For each file, the places in a request that want it, in the order of `positions`."""
    order = np.lexsort((positions, files))
    return np.split(order, np.flatnonzero(np.diff(files[order])) + 1)


def wrong_length(path: str, found: int, expected: int, record: int | None = None) -> DataLossError:
    """The error for a file that disagrees with its dataset's metadata."""
    message = f"{path} holds {found} records, but {expected} were expected"
    return DataLossError(message, path=path, record=record)


def _like(error: DataLossError, record: int | None = None) -> DataLossError:
    """A fresh copy of a stored error, about `record` if that is given."""
    record = error.record if record is None else record
    return DataLossError(str(error), path=error.path, record=record, offset=error.offset)


def _distinct(values: Int64s, limit: int) -> tuple[list[int], Int64s]:
    """As np.unique with its inverse, without the sort where there are few possible values."""
    if limit > 8 * len(values):
        used, places = np.unique(values, return_inverse=True)
        return used.tolist(), places
    present = np.zeros(limit, bool)
    present[values] = True
    return np.flatnonzero(present).tolist(), (present.cumsum() - 1)[values]


def _after_fork() -> None:
    for files in _live:
        files.after_fork()


os.register_at_fork(after_in_child=_after_fork)
