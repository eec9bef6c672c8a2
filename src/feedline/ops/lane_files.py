"""A lane's share of record files: one stretch of their records, found through their index."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from feedline.engine.block import Block
from feedline.engine.context import Context, Lane
from feedline.engine.driver import Driver
from feedline.engine.failures import unskippable
from feedline.engine.node import ALL, UNKNOWN_CARDINALITY, NotIndexableError
from feedline.engine.step import Step, bytes_at_once
from feedline.engine.traits import SOURCE
from feedline.errors import CheckpointError
from feedline.io.files import open_file
from feedline.io.records.base import RecordReader
from feedline.io.records.streamed import StreamedFormat
from feedline.io.records.table import borrowing_reader
from feedline.ops.cycle import CycleStep
from feedline.ops.cycle_order import CycleOrder
from feedline.ops.files import Files, FilesStep, SpanStep
from feedline.ops.lane_shares import Cut, lane_of, share_of
from feedline.values.arrays import splits_from_lengths
from feedline.values.columns import Indices, as_indices

_MANY_LANES, _FEW_RECORDS = 4, 4096
"""With so many lanes, or so short a part, readers of their own would cost more than they save."""


class Part(NamedTuple):
    """Some records of one span. With a `stride`, only every n-th of them."""

    start: int
    stop: int | None
    stride: int = 1
    phase: int = 0


def is_compressed(files: Files) -> bool:
    """Or in another encoding, which hides its offsets too. As the first file tells."""
    if not (files.spans and isinstance(files.format, StreamedFormat)):
        return False
    with files.as_seen():
        return not files.format.stream_of(open_file(files.spans[0].path)).is_plain


class _Layout(NamedTuple):
    """The spans in the order of one pass, and the records of each that lanes divide."""

    spans: Indices
    firsts: Indices
    bounds: Indices


class LaneFiles(Cut):
    name = "share of a lane"
    traits = SOURCE._replace(addresses="input's", gives_records=True)

    @property
    def files(self) -> Any:
        return self.input

    @property
    def label(self) -> str:
        return self.input.label

    def open(self, context: Context) -> Step[Any]:
        return LaneFilesStep(self, context)

    def is_empty(self, context: Context) -> bool:
        return not self.lane_parts(context)

    def lane_parts(self, context: Context) -> dict[int, Part]:
        """By the number of the span, in the order of reading."""
        lane, whole = lane_of(context), context.in_lane(is_active=False)
        if (layout := self._layout(whole)) is None:
            return self._whole_files(lane, self.files.span_order(whole).tolist())
        share, found = share_of(lane, int(layout.bounds[-1])), {}
        first, last = layout.bounds.searchsorted([share.start, share.stop - 1], side="right") - 1
        for place in range(first, last + 1) if share else ():
            low, high = layout.bounds[place : place + 2].tolist()
            start = int(layout.firsts[place]) - low
            if low < high:
                part = Part(start + max(low, share.start), start + min(high, share.stop))
                found[int(layout.spans[place])] = part
        return found

    def _whole_files(self, lane: Lane, order: list[int]) -> dict[int, Part]:
        """Lanes that outnumber the files each read one whole, and keep a part of its records."""
        spans = self.files.spans
        if len(order) >= lane.lanes or not order:
            chosen = [order[place] for place in share_of(lane, len(order))]
            return {number: Part(*spans[number][1:3]) for number in chosen}
        phase, place = divmod(share_of(lane, lane.lanes).start, len(order))
        span, stride = spans[order[place]], len(range(place, lane.lanes, len(order)))
        return {order[place]: Part(span.start, span.stop, stride, phase)}

    def _layout(self, whole: Context) -> _Layout | None:
        """None if the records cannot be counted without reading them all."""
        files, notes = self.files, {} if whole.is_nested else whole.run.notes
        if self not in notes:
            files.begin_pass(whole)  # Once, since all the lanes of a run must cut the same files.
            notes[self] = self._lengths(), {}
        lengths, layouts = notes[self]
        key = None if files.seed is None else whole.key(files.seed)
        if lengths is None or (layout := layouts.get(key)) is not None:
            return None if lengths is None else layout
        spans = files.span_order(whole)
        starts, stops = 0 * lengths, lengths[spans]
        if (self.start, self.stop) != (0, ALL):
            order = CycleOrder(stops.tolist(), files.cycle_length, files.block_length)
            starts, stops = order.counts_before(self.start), order.counts_before(self.stop)
        firsts = np.array([span.start for span in files.spans], np.int64)[spans] + starts
        layout = _Layout(spans, firsts, splits_from_lengths(stops - starts))
        notes[self] = lengths, {**dict(list(layouts.items())[-1:]), key: layout}
        return layout

    def _lengths(self) -> Indices | None:
        try:
            return None if is_compressed(self.files) else as_indices(self.files.span_lengths())
        except ValueError:  # A later file is compressed.
            if (self.start, self.stop) != (0, ALL):
                raise
            return None

    def cardinality(self, needed: int = 0) -> int:
        if (needed or self.input.cardinality() > 0) and is_compressed(self.files):
            return UNKNOWN_CARDINALITY
        try:
            return super().cardinality(needed)
        except NotIndexableError:
            return UNKNOWN_CARDINALITY


class LaneFilesStep(FilesStep):
    has_begun = True
    _parts: dict[int, Part] | None = None

    def __init__(self, node: LaneFiles, context: Context) -> None:
        files, self.cut = node.files, node
        cycle = -(-files.cycle_length // lane_of(context).lanes)
        parallel = files.parallel and cycle > 1
        CycleStep.__init__(self, files, context, cycle, files.block_length, parallel)

    @property
    def parts(self) -> dict[int, Part]:
        if self._parts is None:
            with unskippable():
                self._parts = self.cut.lane_parts(self.context)
        return self._parts

    @property
    def order(self) -> list[int]:  # type: ignore[override]
        return list(self.parts)

    def defer(self, error: Exception) -> None:
        pass  # Nothing has moved, so it recurs.

    def reopen(self, keys: list[Any]) -> list[Driver]:
        if not all(key in self.parts for key in keys):
            raise CheckpointError("the state does not fit: a lane stands outside its share")
        return list(map(self._reader_of, keys))

    def _reader_of(self, number: int) -> Driver:
        part, context = self.parts[number], self.slot_context
        if part.stride > 1:
            context = context.asking(context.demand._replace(wants_packed=False))
        return Driver(PartStep(self.node, context, number, part), context)


class PartStep(SpanStep):
    def __init__(self, node: Files, context: Context, number: int, part: Part) -> None:
        super().__init__(node, context, number)
        self.span = self.span._replace(start=part.start, stop=part.stop)
        self.part = part
        is_short = part.stop is not None and part.stop - part.start <= _FEW_RECORDS
        self.borrows = part.stride == 1 and (is_short or context.lanes_running >= _MANY_LANES)
        self.reader = self._open_at(0, 0)

    def _open_at(self, number: int, offset: int) -> RecordReader:
        shared = borrowing_reader(self.node.table, self.number, number) if self.borrows else None
        return shared or super()._open_at(number, offset)

    def read(self, limit: int) -> Block:
        start, _, stride, phase = self.part
        if self.reader.number == 0 < start and not self.finished:
            # A compressed file has no index, and is read from its start.
            with unskippable(), suppress(ValueError):
                table = self.node.table
                _, number, offset = table.locate(sum(table.lengths[: self.number]) + start)
                self.reader = self._open_at(number, offset)
        self.reader.most_block_bytes = bytes_at_once(self.context)
        while (block := super().read(limit * stride)) and stride > 1:
            first = (phase - self.node.place(block.addresses[0])[1]) % stride
            if first < len(block):
                return block[first::stride]
        return block
