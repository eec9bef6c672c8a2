"""`pack`: sequences laid end to end in rows of a fixed length."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from feedline.errors import CheckpointError, SpecError
from feedline.pipeline import arguments
from feedline.pipeline.chunk import Address, Chunk, Piece, Snapshot, add_element
from feedline.pipeline.context import Context
from feedline.pipeline.cursor import LOOKAHEAD, Cursor
from feedline.pipeline.failures import annotated
from feedline.pipeline.held import hold_groups, recall_groups, saved_number
from feedline.pipeline.stage import Fetched, Stage, Unary, UnaryCursor, fetch_groups
from feedline.values.arrays import in_range
from feedline.values.batching import concatenate
from feedline.values.elements import normalize
from feedline.values.nest import Nest, map_structure, opened
from feedline.values.specs import TensorSpec

Cut = tuple[int, int]
"""The part of a sequence that stands in a row."""


class Pack(Unary):
    """A row's address is `(its cuts, the addresses of their sequences)`."""

    name = "pack"
    keeps_endless = True
    shown = ("length", "method", "pad_value", "overlong", "open_rows", "drop_remainder")

    def __init__(
        self,
        source: Stage,
        length: int | Mapping[str, int],
        method: str,
        pad_value: Any,
        overlong: str,
        open_rows: int,
        drop_remainder: bool,
    ) -> None:
        super().__init__(source)
        self.length: int | dict[str, int]
        if isinstance(length, Mapping):
            self.length = {k: arguments.integer("length", n, 1) for k, n in sorted(length.items())}
        else:
            self.length = arguments.integer("length", length, at_least=1)
        self.method = arguments.choice("method", method, "first_fit", "concatenate")
        self.overlong = arguments.choice("overlong", overlong, "error", "split", "truncate")
        self.open_rows = arguments.integer("open_rows", open_rows, at_least=1)
        self.drop_remainder = bool(drop_remainder)
        self.pad_value: Any = map_structure(
            lambda value: np.asarray(value).item(),
            dict(sorted(pad_value.items())) if isinstance(pad_value, Mapping) else pad_value,
        )

    def features(self, element: Nest) -> dict[str | None, Any]:
        """The element's sequences by name; a bare sequence has the name None."""
        element = opened(element)
        features = element if isinstance(element, dict) else {None: element}
        if isinstance(self.length, dict) and features.keys() != self.length.keys():
            raise SpecError(
                f"length is for {list(self.length)}, but the element has {list(features)}"
            )
        for key, leaf in features.items():
            if not isinstance(leaf, np.ndarray | TensorSpec) or not leaf.shape:
                where = "the element" if key is None else f"feature {key!r}"
                raise SpecError(f"pack takes a sequence or a dict of them, but {where} is {leaf!r}")
        return features

    def length_of(self, key: Any) -> int:
        return self.length[key] if isinstance(self.length, dict) else self.length

    def compute_spec(self) -> Nest:
        spec: dict[str, TensorSpec] = {}
        for key, leaf in self.features(self.input.spec).items():
            length = self.length_of(key)
            numbers = TensorSpec((length,), np.int32)
            specs = TensorSpec((length, *leaf.shape[1:]), leaf.dtype), numbers, numbers
            spec.update(zip(_output_names(key), specs, strict=True))
        return spec

    def build(self, sequences: list[Any], cuts: Sequence[Cut]) -> dict[str, Any]:
        members = [self.features(sequence) for sequence in sequences]
        row: dict[str, Any] = {}
        for key in members[0]:
            length = self.length_of(key)
            parts = [
                m[key][start:stop][:length] for m, (start, stop) in zip(members, cuts, strict=True)
            ]
            joined = concatenate(() if key is None else (key,), parts)
            sizes = np.array([len(part) for part in parts])
            fill = (
                self.pad_value.get(key, 0) if isinstance(self.pad_value, dict) else self.pad_value
            )
            padding = (
                normalize(fill or b"")
                if joined.dtype.kind == "O"
                else joined.dtype.type(in_range(fill, joined.dtype))
            )
            values = np.full((length, *joined.shape[1:]), padding, joined.dtype)
            segments, positions = np.zeros(length, np.int32), np.zeros(length, np.int32)
            used = len(joined)
            values[:used] = joined
            segments[:used] = np.arange(1, len(parts) + 1).repeat(sizes)
            positions[:used] = np.arange(used) - (sizes.cumsum() - sizes).repeat(sizes)
            row.update(zip(_output_names(key), (values, segments, positions), strict=True))
        if len(row) < 3 * len(members[0]):
            raise SpecError(f"the names of the packed features collide: {list(members[0])}")
        return row

    def open(self, context: Context) -> Cursor[Any]:
        return PackCursor(self, context)

    def fetch(self, context: Context, addresses: Sequence[Address]) -> Fetched:
        for places, groups in fetch_groups(self.input, context, [at[1] for at in addresses]):
            pairs = zip(places, groups, strict=True)
            yield places, [self.build(group, addresses[place][0]) for place, group in pairs]

    def locate(self, address: Address, row: int | None = None) -> str | None:
        first = address and self.input.locate(address[1][0])
        return first and f"the row that starts with {first}"


def _output_names(key: str | None) -> tuple[str, str, str]:
    if key is None:
        return "tokens", "segment_ids", "positions"
    return key, f"{key}_segment_ids", f"{key}_positions"


class Row:
    __slots__ = ("cuts", "members", "room")

    def __init__(self, room: Sequence[int], members: Chunk, cuts: Sequence[Cut]) -> None:
        self.room = list(room)
        """The free places of each feature, in order of their names."""
        self.members = members
        self.cuts = list(cuts)


class PackCursor(UnaryCursor[Pack]):
    saved = ("input", "keys")
    keys: tuple[str | None, ...] | None = None

    def __init__(self, stage: Pack, context: Context) -> None:
        super().__init__(stage, context)
        self.rows: list[Row] = []

    def produce(self, limit: int) -> Chunk:
        pieces: list[Piece] = []
        while not pieces:
            chunk = self.input.read(LOOKAHEAD)
            if not chunk.values:
                while self.rows and not self.stage.drop_remainder:
                    self._finish(self.rows[0], pieces)
                break
            chunk.protect_unaddressed()
            for value, address in zip(chunk.values, chunk.addresses, strict=True):
                try:
                    self._add(value, address, pieces)
                except Exception as error:
                    pieces.append(
                        annotated(error, self.stage.name, self.stage.input.locate(address))
                    )
        return self.emit(pieces, limit)

    def _add(self, value: Any, address: Address, pieces: list[Piece]) -> None:
        stage = self.stage
        features = stage.features(value)
        keys = self.keys = self.keys or tuple(sorted(features))  # type: ignore[type-var]
        if len(keys) != len(features) or not all(key in features for key in keys):
            raise SpecError(f"the element has {list(features)}, but those before it {list(keys)}")
        sizes = [len(features[key]) for key in keys]
        lengths = [stage.length_of(key) for key in keys]
        is_overlong = any(map(int.__gt__, sizes, lengths))
        if stage.method == "concatenate" or (is_overlong and stage.overlong == "split"):
            if len(set(sizes)) > 1 or len(set(lengths)) > 1:
                raise ValueError(
                    f"features that are split need one length, not {sizes} in {lengths}"
                )
            start = 0
            while start < sizes[0]:
                room = (
                    self.rows[0].room[0]
                    if self.rows and stage.method == "concatenate"
                    else lengths[0]
                )
                stop = min(start + room, sizes[0])
                self._place(
                    value, address, (start, stop), [stop - start] * len(keys), lengths, pieces
                )
                start = stop
        elif is_overlong and stage.overlong == "error":
            raise ValueError(
                f"a sequence of {sizes} does not fit in a row of {lengths}: pass overlong='split' "
                "or overlong='truncate'"
            )
        elif any(sizes):
            self._place(
                value, address, (0, max(sizes)), list(map(min, sizes, lengths)), lengths, pieces
            )

    def _place(
        self,
        value: Any,
        address: Address,
        cut: Cut,
        sizes: list[int],
        lengths: list[int],
        pieces: list[Piece],
    ) -> None:
        first = sizes[0]
        for row in self.rows:
            if row.room[0] >= first and all(map(int.__ge__, row.room, sizes)):
                break
        else:
            if len(self.rows) == self.stage.open_rows:
                self._finish(self.rows[0], pieces)
            row = Row(lengths, Chunk([], []), [])
            self.rows.append(row)
        row.room = list(map(int.__sub__, row.room, sizes))
        row.members.values.append(value)
        row.members.addresses.append(address)
        row.cuts.append(cut)
        if not any(row.room):
            self._finish(row, pieces)

    def _finish(self, row: Row, pieces: list[Piece]) -> None:
        self.rows.remove(row)
        members = row.members.joint_address()
        address = members and (tuple(row.cuts), members)
        try:
            add_element(pieces, self.stage.build(row.members.values, row.cuts), address)
        except Exception as error:
            pieces.append(annotated(error, self.stage.name, self.stage.locate(address)))

    def save(self) -> Snapshot:
        rows = tuple((tuple(row.room), tuple(row.cuts)) for row in self.rows)
        members = hold_groups(row.members for row in self.rows)
        return {**super().save(), "rows": rows, "members": members}

    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        groups = recall_groups(self.stage.input, self.context, state["members"])
        self.keys = None if self.keys is None else tuple(self.keys)
        pairs = zip(state["rows"], groups, strict=True)
        self.rows = [self._saved_row(room, members, cuts) for (room, cuts), members in pairs]

    def _saved_row(self, room: Any, members: Chunk, cuts: Any) -> Row:
        """Its sequences were made again, so they may take more room than they did."""
        sequences = list(zip(map(self.stage.features, members.values), cuts, strict=True))
        free = []
        for key, saved in zip(self.keys or (), room, strict=True):
            length = self.stage.length_of(key)
            used = sum(len(each[key][start:stop][:length]) for each, (start, stop) in sequences)
            if not sequences or used > length:
                raise CheckpointError("the sequences of a saved row of pack do not fit in it")
            free.append(min(saved_number(saved), length - used))
        return Row(free, members, cuts)
