"""The source behind every dataset of record files."""

import errno
import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple, TypeVar

import numpy as np

from feedline._native import shuffle as kernels
from feedline.backports import add_note
from feedline.engine.block import END, Address, Backlog, Block, Pieces, Snapshot
from feedline.engine.context import Context
from feedline.engine.driver import Driver
from feedline.engine.failures import annotated, reading
from feedline.engine.node import ALL, UNKNOWN_CARDINALITY, Fetched, NotIndexableError
from feedline.engine.randomness import Seed
from feedline.engine.saved_rows import saved_number
from feedline.engine.step import Step
from feedline.engine.traits import SOURCE, Portion
from feedline.errors import DataLossError
from feedline.io.files import file_digests, open_file
from feedline.io.files.contents import as_seen
from feedline.io.files.versions import Versions
from feedline.io.records import RecordFormat, RecordTable, access_points
from feedline.io.records.base import Integers, RecordReader, Span
from feedline.io.records.streamed import StreamedFormat
from feedline.io.records.table import read_packed
from feedline.machine.ranks import refuse_early_split
from feedline.ops.cycle import CycleStep
from feedline.ops.cycle_order import CycleOrder
from feedline.ops.fetched_ahead import FetchedAhead
from feedline.ops.file_source import FileSource
from feedline.redaction import public_name
from feedline.values.columns import Column, Indices, as_indices
from feedline.values.nest import Nest
from feedline.values.specs import TensorSpec

T = TypeVar("T")

_PLACE = np.dtype([("span", "<u4"), ("number", "<i8"), ("offset", "<i8")])
"""A record that was read in order has these bytes as its address.
A record that was picked by position has its number in the `RecordTable`."""

_FETCHED_BYTES = 256 << 20
_FETCHED_RECORDS = 4096
_MOST_AHEAD, _MOST_KEPT = 128, 8192
_FEW_RECORDS = 1 << 16
"""Up to this many are counted by reading them, which spares `list(ds.take(3))` an index."""


class Files(FileSource):
    traits = SOURCE._replace(gives_records=True)
    share: Portion | None = None
    advice_if_missing = ""
    _table: RecordTable | None = None
    _orders: dict[int | None, "_Order"] | None = None
    _counted = 0
    _changes = 0
    """Those of the remote files that the table and the counts allow for."""

    def __init__(
        self,
        name: str,
        format: RecordFormat,
        spans: Sequence[Span],
        *,
        cycle_length: int = 1,
        block_length: int = 1,
        parallel: bool = False,
        seed: Seed | None = None,
        with_ids: bool = False,
        share: Portion | None = None,
    ) -> None:
        """`seed`, of kind `name`, shuffles the spans. `with_ids` yields `(id, record)`.

        `share` says which rank's part of a split the spans are.
        """
        super().__init__(seed=seed)
        self.name = name
        self.share, self.is_portioned = share, share is not None
        self.format = format
        self.spans = list(spans)
        self.cycle_length = max(1, min(cycle_length, len(self.spans)))
        self.block_length = block_length if self.cycle_length > 1 else 1
        self.parallel = parallel
        self.with_ids = with_ids
        # An id starts where the paths part, since shards in different folders may share a name.
        folders = [span.path.split("/")[:-1] for span in self.spans if with_ids]
        shared = takewhile(lambda parts: len(set(parts)) == 1, zip(*folders, strict=False))
        self.id_start = sum(len(parts[0]) + 1 for parts in shared)

    @property
    def portion(self) -> Portion | None:
        return self.share

    def describe(self) -> str:
        settings = [self.format.describe(), f"files={len(self.spans)}"]
        if self.cycle_length > 1:
            settings.append(f"cycle_length={self.cycle_length}, block_length={self.block_length}")
        cuts = [
            (n, s.start, s.stop) for n, s in enumerate(self.spans) if s.start or s.stop != s.length
        ]
        if cuts:
            settings.append(f"slices={cuts}")
        if self.seed is not None:
            settings.append(
                f"shuffled with seed={self.seed.given}" + ", fixed" * (not self.seed.reshuffles)
            )
        return f"{self.name}({', '.join(settings)}{', with ids' * self.with_ids})"

    def paths(self) -> list[str]:
        return [span.path for span in self.spans]

    def file_digests(self) -> list[tuple[str, bytes]]:
        paths = self.paths()
        return list(zip(paths, file_digests(paths), strict=True))

    def compute_spec(self) -> Nest:
        record = TensorSpec((), bytes)
        return (record, record) if self.with_ids else record

    def open(self, context: Context) -> Step[Any]:
        if context.is_nested and self.has_remote_files():
            outer = [each.sightings for each in list(context.run.versions.values())]
            self.sightings.for_nested_pass(outer)
        return FilesStep(self, context)

    def as_seen(self) -> AbstractContextManager[None]:
        """In this block, files are opened as the versions that the pass reads."""
        return as_seen(self.sightings.current())

    def begin_pass(self, context: Context) -> None:
        if context.is_nested:
            return  # It may be one of thousands, of a file that a function has just written.
        refuse_early_split()
        if self.note_versions(context) or self._changes != self.sightings.changes:
            self._forget_files()

    def _forget_files(self) -> None:
        self._changes = self.sightings.changes
        self._table, self._orders, self._counted = None, None, 0

    def _from_table(self, context: Context, read: Callable[[RecordTable], T]) -> T:
        """Indexes the files again if one was touched, or has changed while no pass was at work."""
        table = self.table
        try:
            return read(table)
        except OSError as error:
            self.add_advice(error)
            versions = context.run.versions.get(self)
            named = [span.path for span in self.spans if public_name(span.path) == error.filename]
            if error.errno != errno.ESTALE or (versions and any(map(versions.has_changed, named))):
                raise
            if self._table is table:
                self._table = None
                if versions is None:
                    self.sightings.look()
            if self.table.lengths != table.lengths:
                self._forget_files()
                raise
        return read(self.table)

    def add_advice(self, error: OSError) -> None:
        if isinstance(error, FileNotFoundError) and self.advice_if_missing:
            add_note(error, self.advice_if_missing)

    def span_order(self, context: Context) -> Indices:
        order = np.arange(len(self.spans))
        if self.seed is not None:
            kernels.permute(context.key(self.seed), len(order), order)
        return order

    def elements(self, path: str, numbers: Sequence[int], records: Column) -> Column:
        if not self.with_ids:
            return records
        prefix = os.fsencode(path[self.id_start :])
        return [(b"%b__%d" % (prefix, n), data) for n, data in zip(numbers, records, strict=True)]

    @property
    def table(self) -> RecordTable:
        if self._table is None:
            lengths: Any = [span.length for span in self.spans]
            with self.as_seen():
                self._table = RecordTable(
                    self.format, self.paths(), None if None in lengths else lengths
                )
        return self._table

    def span_lengths(self) -> list[int]:
        try:
            counts = self.table.lengths
        except OSError as error:
            if error.errno != errno.ESTALE or not self.has_remote_files():
                raise
            self.sightings.look()  # They have changed since they were last seen.
            self._forget_files()
            counts = self.table.lengths
        lengths = zip(self.spans, counts, strict=True)
        return [len(range(length)[span.start : span.stop]) for span, length in lengths]

    def cardinality(self, needed: int = 0) -> int:
        if any(span.length is None for span in self.spans):
            if not needed:
                return UNKNOWN_CARDINALITY
            if needed <= _FEW_RECORDS and self._table is None:
                return self._count_by_reading(needed)
        try:
            return sum(self.span_lengths())
        except ValueError as refusal:
            raise NotIndexableError(str(refusal)) from None

    def _count_by_reading(self, needed: int) -> int:
        if self._counted < needed:
            count = 0
            for span in self.spans:
                reader, stop = self.format.open(span.path), ALL if span.stop is None else span.stop
                while count < needed and reader.number < stop and (block := reader.read_block()):
                    count += len(range(max(block.first, span.start), min(reader.number, stop)))
            self._counted = count
        return self._counted

    def addresses_at(self, context: Context, indices: Indices) -> list[Address]:
        key = None if self.seed is None else context.key(self.seed)
        orders = self._orders = self._orders or {}
        order = orders.get(key)
        if order is None:
            spans = self.span_order(context)
            lengths = np.array(self.span_lengths())[spans].tolist()
            firsts = np.cumsum([0, *self.table.lengths])[:-1] + [span.start for span in self.spans]
            order = _Order(CycleOrder(lengths, self.cycle_length, self.block_length), firsts[spans])
            self._orders = {**dict(list(orders.items())[-1:]), key: order}
        sources, numbers = order.cycle.places(indices)
        addresses: list[Address] = (order.firsts[sources] + numbers).tolist()
        return addresses

    def fetch(self, context: Context, addresses: Sequence[Address]) -> Fetched:
        with reading():
            if addresses and isinstance(addresses[0], int):
                yield from self._fetch_numbered(context, addresses)
            else:
                yield from self._fetch_placed(addresses)

    def _fetch_numbered(self, context: Context, numbers: Sequence[int]) -> Fetched:
        wanted = as_indices(numbers)
        saved_number(int(wanted.max()), len(self.table) - 1)
        for start in range(0, len(numbers), _FETCHED_RECORDS):
            part = wanted[start : start + _FETCHED_RECORDS]
            values: Any = None
            if context.demand.wants_packed and not self.with_ids:
                values = self._from_table(context, partial(read_packed, indices=part))
            if self.fetches_ahead:
                read = partial(self._read_numbered, context)
                values = self._ahead(context).take(read, part.tolist())
            values = values or self._read_numbered(context, part)
            if self.with_ids:
                places = zip(map(self.table.locate, part.tolist()), values, strict=True)
                values = [self.elements(at[0], [at[1]], [record])[0] for at, record in places]
            yield Block(values, range(start, start + len(part)))

    def _read_numbered(self, context: Context, numbers: Integers) -> list[bytes]:
        return self._from_table(context, lambda table: table.read(numbers))

    @property
    def fetches_ahead(self) -> bool:
        """Whether each record costs a request, so that it pays to know which will be asked for."""
        return isinstance(self.format, StreamedFormat) and self.has_remote_files()

    def _ahead(self, context: Context) -> FetchedAhead:
        if context.is_nested:  # The run would keep one for each of thousands of datasets.
            return FetchedAhead()
        return context.run.resource((FetchedAhead, self), FetchedAhead)

    def room_ahead(self, context: Context) -> int:
        """How many records fit in the memory of a prefetch: none, until a size is known."""
        size = self._ahead(context).record_bytes
        return size and min(context.run.buffer_bytes // size, _MOST_AHEAD)

    def fetch_ahead(self, context: Context, numbers: list[int]) -> None:
        if room := self.room_ahead(context):
            ahead = self._ahead(context)
            # A thread that is held up has yet to take its records, so small ones are kept longer.
            most = max(3 * room, min(context.run.buffer_bytes // ahead.record_bytes, _MOST_KEPT))
            ahead.start(self.table.read, numbers[:room], most)

    def _fetch_placed(self, addresses: Sequence[bytes]) -> Fetched:
        places = np.frombuffer(b"".join(addresses), _PLACE)
        order = np.lexsort((places["offset"], places["span"]))
        ordered = places[order]
        is_new = np.diff(ordered["span"]) | np.diff(ordered["offset"] // _FETCHED_BYTES)
        for part in np.split(order, np.flatnonzero(is_new) + 1) if len(order) else ():
            path, numbers = self.spans[places["span"][part[0]]].path, places["number"][part]
            with self.as_seen():
                records = self.format.read_at(path, numbers, places["offset"][part])
            yield Block(self.elements(path, numbers.tolist(), records), part.tolist())

    def locate(self, address: Address, row: int | None = None) -> str | None:
        path, number = self.place(address)
        return f"record {number} of {path}"

    def place(self, address: Address) -> tuple[str, int]:
        """The file of a record, and its number there."""
        if isinstance(address, int):
            bounds = np.cumsum([0, *self.table.lengths])
            span = int(bounds.searchsorted(address, side="right")) - 1
            number = address - bounds[span]
        else:
            span, number, _ = np.frombuffer(address, _PLACE)[0]
        return self.spans[span].path, int(number)


class _Order(NamedTuple):
    cycle: CycleOrder
    firsts: Indices
    """For each source of the cycle, the table's number for its first record."""


class FilesStep(CycleStep):
    saved = ("opened",)
    opened = 0
    has_begun = False

    def __init__(self, node: Files, context: Context) -> None:
        super().__init__(node, context, node.cycle_length, node.block_length, node.parallel)
        self.order: list[int] = node.span_order(context).tolist()

    def read(self, limit: int) -> Pieces:
        if not self.has_begun:
            self.node.begin_pass(self.context)
            self.has_begun = True
        return super().read(limit)

    def next_source(self) -> tuple[Any, Driver] | None:
        if self.opened >= len(self.order):
            return None
        number = self.order[self.opened]
        self.opened += 1
        return number, self._reader_of(number)

    def reopen(self, keys: list[Any]) -> list[Driver]:
        return [self._reader_of(saved_number(key, len(self.order) - 1)) for key in keys]

    def _reader_of(self, number: int) -> Driver:
        return Driver(SpanStep(self.node, self.slot_context, number), self.slot_context)


class SpanStep(Step[Files]):
    def __init__(self, node: Files, context: Context, number: int) -> None:
        super().__init__(node, context)
        self.number = number
        self.span = node.spans[number]
        self.reader = node.format.open(self.span.path)
        self.block = Backlog()
        self.finished = self.is_checked = False
        self.versions: Versions | None = None
        self.saved_points: tuple[tuple[int, ...], ...] = ()

    def read(self, limit: int) -> Block:
        while not self.block.entries:
            if self.finished:
                return END
            try:
                with reading():
                    self._read_unchanged()
            except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
                self.node.add_advice(error)
                self.finished = True  # Unlike other failures to read, these would only recur.
                raise
            except DataLossError as error:
                self.finished = self.finished or self.reader.finished
                # A bad record before the span is another reader's concern.
                if self.finished or self.reader.number > self.span.start:
                    raise annotated(error, self.node.name, None) from None
        return self.block.pop(limit)

    def _read_unchanged(self) -> None:
        path, reader = self.span.path, self.reader
        if not self.is_checked:
            # In a nested dataset, it may be one of the files that an outer stage has listed.
            listed = (each for each in list(self.run.versions.values()) if path in each)
            self.versions = self.run.versions.get(self.node) or next(listed, None)
            if self.versions is not None:
                self.versions.require_unchanged(path)
            if self.node.has_remote_files() and not reader.offset:  # It predates the pass.
                self.reader = reader = self._open_at(reader.number, reader.offset)
            self.is_checked = True
        versions = self.versions
        try:
            self._read_block()
        except OSError as error:
            if error.errno != errno.ESTALE or not (versions and versions.is_only_touched(path)):
                raise
            self.reader = self._open_at(reader.number, reader.offset)

    def _open_at(self, number: int, offset: int) -> RecordReader:
        with self.node.as_seen():
            return self.node.format.open(self.span.path, number, offset)

    def _read_block(self) -> None:
        path, start, stop, length = self.span
        if stop != length and stop is not None and self.reader.number >= stop:
            self.finished = True
            return
        self.reader.may_pack = self.context.demand.wants_packed and not self.node.with_ids
        block = self.reader.read_block()
        if block is None or (length is not None and block.first >= length):
            self.finished = True
            if length not in (None, self.reader.number):
                found = f"only {self.reader.number}" if block is None else "more"
                raise DataLossError(
                    f"{path} should hold {length} records, but has {found}", path=path
                )
            return
        end = block.first + len(block.records)
        if stop is not None and block.first < stop < end:
            # The reader must not stand past records that are still to be judged.
            self.reader = self._open_at(stop, block.offsets[stop - block.first])
        numbers = range(max(start, block.first), end if stop is None else min(stop, end))
        kept = slice(numbers.start - block.first, numbers.stop - block.first)
        prefix = self.number.to_bytes(4, "little")
        addresses = kernels.AddressList.of_records(prefix, numbers.start, block.offsets[kept])
        self.block.append(Block(self.node.elements(path, numbers, block.records[kept]), addresses))

    def save(self) -> Snapshot:
        number, offset = self.reader.number, self.reader.offset
        if self.block.entries:
            block: Any = self.block.entries[0][0]
            _, number, offset = np.frombuffer(block.addresses[self.block.offset], _PLACE)[0].item()
        finished = self.finished or (self.reader.finished and not self.block.entries)
        state = {"stage": self.node.name, "number": number, "offset": offset, "finished": finished}
        points = self.reader.access_points(offset) or self.saved_points
        return {**state, "points": points} if points else state

    def load(self, state: dict[str, Any]) -> None:
        number, offset = saved_number(state["number"]), saved_number(state["offset"])
        self.reader = self._open_at(number, offset)
        self.finished = state["finished"]
        self.saved_points = tuple(tuple(map(saved_number, at)) for at in state.get("points", ()))
        if self.saved_points:
            with self.node.as_seen():
                access_points.of(open_file(self.span.path)).restore(self.saved_points)

    def close(self) -> None:
        self.reader.release()
