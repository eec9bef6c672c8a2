"""`pack`: sequences laid end to end in rows of a fixed length."""

import itertools
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import accumulate, chain
from operator import itemgetter
from typing import Any, ClassVar

import numpy as np

from feedline.engine import arguments
from feedline.engine.block import (
    END,
    Address,
    Block,
    Piece,
    Pieces,
    Snapshot,
    has_unaddressed,
    joint_address,
)
from feedline.engine.context import Context
from feedline.engine.fetching import fetch_groups
from feedline.engine.node import ALL, Fetched, Node
from feedline.engine.running import UnaryStep, may_wait
from feedline.engine.saved_rows import restore_groups, restore_rows, save_rows, saved_number
from feedline.engine.step import LEAST_COLUMN_ROWS, LOOKAHEAD, Step, rows_at_once
from feedline.engine.traits import Traits
from feedline.engine.work import as_pieces, by_halves
from feedline.errors import CheckpointError, SpecError
from feedline.ops.pack_placement import Cut, Placement, Row, members_of
from feedline.values import collating, columns
from feedline.values.arrays import Array, concatenated_ranges, in_range, splits_from_lengths
from feedline.values.batching import concatenate
from feedline.values.columns import Column, Columns, RaggedColumn, as_indices
from feedline.values.elements import normalize
from feedline.values.nest import Nest, map_structure, opened
from feedline.values.objects import as_numpy
from feedline.values.specs import TensorSpec


class Pack(Node):
    """A row's address is `(its cuts, the addresses of their sequences)`."""

    name = "pack"
    traits = Traits(addresses="own", takes="columns", buffers=True, keeps_endless=True)
    shown = ("length", "method", "pad_value", "overlong", "open_rows", "drop_remainder")
    adjustable = ("length", "method", "overlong", "open_rows", "drop_remainder")
    totals: ClassVar[dict[str, int]] = {"open_rows": 8}

    def __init__(
        self,
        source: Node,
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
        features = {key: as_numpy(leaf) for key, leaf in features.items()}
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

    def build(self, sequences: Column, rows: list[Row]) -> Column:
        counts = np.array([len(row.cuts) for row in rows])
        row_of, segments = np.arange(len(rows)).repeat(counts), concatenated_ranges(1, counts)
        features = self._cut(columns.take(sequences, members_of(rows)), rows)
        packed: dict[str, Array] = {}
        for key, parts in features.items():
            length, sizes = self.length_of(key), parts.lengths
            ends = splits_from_lengths(sizes)
            places = row_of * length + ends[:-1] - ends[np.arange(len(sizes)) - segments + 1]
            numbers = RaggedColumn.of_splits(segments.astype(np.int32).repeat(sizes), ends)
            positions = RaggedColumn(np.arange(length, dtype=np.int32), 0 * sizes, sizes)
            outputs = (parts, self._padding(key, parts.values.dtype)), (numbers, 0), (positions, 0)
            for name, (column, fill) in zip(_output_names(key), outputs, strict=True):
                laid = column.laid_out(places, len(rows) * length, fill)
                packed[name] = laid.reshape(len(rows), length, *laid.shape[1:])
        if len(packed) < 3 * len(features):
            raise SpecError(f"the names of the packed features collide: {list(features)}")
        return columns.from_batch(packed, len(rows))

    def _cut(self, members: Column, rows: list[Row]) -> dict[Any, RaggedColumn]:
        """For each feature, the parts of the members that stand in the rows."""
        cuts, found = [cut for row in rows for cut in row.cuts], {}
        if ragged := _ragged_features(members):
            starts, stops = np.fromiter(chain(*cuts), np.int64).reshape(-1, 2).T
            for key, whole in ragged.items():
                sizes = (np.minimum(stops, whole.lengths) - starts).clip(0, self.length_of(key))
                firsts = whole.starts + starts
                found[key] = RaggedColumn(whole.values, firsts, firsts + sizes)
            return found
        elements = map(self.features, columns.rows(members, copies=False))
        pairs = list(zip(elements, cuts, strict=True))
        if len(rows) > 1 and len({_outline(each) for each, _ in pairs}) > 1:
            raise ValueError("unlike rows are built apart, so that none depends on its neighbours")
        for key in pairs[0][0]:
            parts = [each[key][start:stop][: self.length_of(key)] for each, (start, stop) in pairs]
            values = concatenate(() if key is None else (key,), parts)
            found[key] = RaggedColumn.of_splits(
                values, splits_from_lengths(as_indices([*map(len, parts)]))
            )
        return found

    def _padding(self, key: Any, dtype: Any) -> Any:
        fill = self.pad_value.get(key, 0) if isinstance(self.pad_value, dict) else self.pad_value
        return normalize(fill or b"") if dtype.kind == "O" else dtype.type(in_range(fill, dtype))

    def open(self, context: Context) -> Step[Any]:
        return PackStep(self, context)

    def fetch(self, context: Context, addresses: Sequence[Address]) -> Fetched:
        def build(number: int, sequences: list[Any]) -> Any:
            row = Row(list(range(len(sequences))), addresses[number][0], [])
            return columns.rows(self.build(sequences, [row]))[0]

        return fetch_groups(self.input, context, [address[1] for address in addresses], build)

    def locate(self, address: Address, row: int | None = None) -> str | None:
        first = self.input.locate(address[1][0])
        return first and f"the row that starts with {first}"


def _output_names(key: str | None) -> tuple[str, str, str]:
    if key is None:
        return "tokens", "segment_ids", "positions"
    return key, f"{key}_segment_ids", f"{key}_positions"


def _outline(features: dict[Any, Array]) -> tuple[Any, ...]:
    return *features, *[leaf.dtype for leaf in features.values()]


def _ragged_features(sequences: Column) -> dict[Any, RaggedColumn] | None:
    """None unless every feature is already one column of sequences."""
    features = {None: sequences}
    if type(sequences) is Columns and type(sequences.model) is dict:
        features = dict(zip(sequences.model, sequences.parts, strict=True))
    found = {key: collating.ragged_vectors(part) for key, part in features.items()}
    return None if None in found.values() else found  # type: ignore[return-value]


class PackStep(UnaryStep[Pack]):
    """Places sequences by their lengths, and then builds all the full rows at once."""

    saved = ("input", "keys")
    keys: tuple[Any, ...] | None = None
    size = 16
    buffer = END
    """The sequences that rows refer to."""
    again: Snapshot = None
    """After a change of recipe and until the next read, the pieces that were placed anew."""

    def __init__(self, node: Pack, context: Context) -> None:
        super().__init__(node, context)
        self.rows = Placement(node.open_rows, node.overlong == "split")
        self.may_wait = may_wait(node)

    def read(self, limit: int) -> Pieces:
        node, rows = self.node, self.rows
        pieces: list[Piece] = []
        self.again = None
        while not (pieces or rows.full) and (block := self._read_sequences()):
            start, self.buffer = len(self.buffer), Block.concat([self.buffer, block.protected()])
            sizes = by_halves(self._sizes, block.values, node.name)
            for piece in as_pieces(node.input, block.addresses, sizes):
                if isinstance(piece, Block):
                    getattr(rows, node.method)(start, piece.values)
                else:
                    pieces += [*self._built(), piece]
                start += len(piece) if isinstance(piece, Block) else 1
        if not (pieces or rows.full or node.drop_remainder):
            rows.full, rows.open = rows.open, []
        pieces += self._built()
        self._keep_only(self.buffer.take(members_of(rows.open)))
        return pieces

    def _read_sequences(self) -> Block:
        block = self.input.read(self.size)
        if block:
            self.size = min(
                rows_at_once(block, self.context),
                LOOKAHEAD if has_unaddressed(block.addresses) else ALL,
            )
        if self.may_wait or not 0 < len(block) < (least := min(self.size, LEAST_COLUMN_ROWS)):
            return block
        return Block.concat([block, self.input.read_before_error(least - len(block))])

    def _sizes(self, sequences: Column) -> Array:
        """For each sequence, the length of each feature. Raises if any cannot be packed."""
        node, ragged = self.node, _ragged_features(sequences)
        given = list(map(node.features, columns.rows(sequences[:1] if ragged else sequences)))
        keys = self.keys = self.keys or tuple(sorted(given[0]))
        for each in given:
            if each.keys() != set(keys):
                raise SpecError(f"the element has {list(each)}, but those before it {list(keys)}")
        lengths = self.rows.lengths = list(map(node.length_of, keys))
        by_key: Any = [ragged[k].lengths if ragged else [len(e[k]) for e in given] for k in keys]
        sizes, joins = np.transpose(by_key), node.method == "concatenate"
        cut = sizes if joins else sizes[(sizes > lengths).any(axis=1)]
        if len(cut) and (joins or node.overlong == "split"):
            if len(set(lengths)) > 1 or (cut != cut[:, :1]).any():
                found = f"{cut[0].tolist()} in {lengths}"
                raise ValueError(f"features that are split need one length, not {found}")
        elif len(cut) and node.overlong == "error":
            raise ValueError(
                f"a sequence of {cut[0].tolist()} does not fit in a row of {lengths}: pass "
                "overlong='split' or overlong='truncate'"
            )
        return sizes

    def _built(self) -> list[Piece]:
        rows, self.rows.full = self.rows.full, []
        if not rows:
            return []
        members, addresses = columns.take(self.buffer.addresses, members_of(rows)), []
        for row, stop in zip(rows, accumulate(len(row.cuts) for row in rows), strict=True):
            joint = joint_address(members[stop - len(row.cuts) : stop])
            addresses.append(joint and (tuple(row.cuts), joint))
        outcomes = by_halves(partial(self.node.build, self.buffer.values), rows, self.node.name)
        return as_pieces(self.node, addresses, outcomes)

    def _keep_only(self, members: Block) -> None:
        """Takes the sequences of the open rows, in their order, and lets go of all others."""
        self.buffer, numbers = members, itertools.count()
        for row in self.rows.open:
            row.members[:] = itertools.islice(numbers, len(row.cuts))

    def save(self) -> Snapshot:
        if self.again is not None:
            return {**super().save(), "rows": (), "members": ((), ((), None)), "again": self.again}
        rows = tuple((tuple(row.room), tuple(row.cuts)) for row in self.rows.open)
        sequences = save_rows(self.node.input, self.buffer.take(members_of(self.rows.open)))
        members = tuple(len(cuts) for _, cuts in rows), sequences
        return {**super().save(), "rows": rows, "members": members}

    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        groups = restore_groups(self.node.input, self.context, state["members"])
        self.keys = None if self.keys is None else tuple(self.keys)
        pairs = zip(state["rows"], groups, strict=True)
        self.rows.open = [self._saved_row(room, members, cuts) for (room, cuts), members in pairs]
        self._keep_only(Block.concat(groups))
        if again := state.get("again"):
            self._place_again(restore_rows(self.node.input, self.context, again[0]), again[1])
            self.again = again

    def _place_again(self, sequences: Block, cuts: Sequence[Cut]) -> None:
        parts = [
            map_structure(itemgetter(slice(saved_number(start), saved_number(stop))), sequence)
            for sequence, (start, stop) in zip(sequences.rows(), cuts, strict=True)
        ]
        self.buffer = sequences
        getattr(self.rows, self.node.method)(0, self._sizes(parts))
        for row in self.rows.full + self.rows.open:
            starts = [cuts[member][0] for member in row.members]
            row.cuts[:] = [(a + at, b + at) for (a, b), at in zip(row.cuts, starts, strict=True)]

    def _saved_row(self, room: Any, members: Block, cuts: Any) -> Row:
        """Its sequences were made again, so they may take more room than they did."""
        cuts = [(saved_number(start), saved_number(stop)) for start, stop in cuts]
        sequences = list(zip(map(self.node.features, members.rows()), cuts, strict=True))
        free = []
        for key, saved in zip(self.keys or (), room, strict=True):
            length = self.node.length_of(key)
            used = sum(len(each[key][start:stop][:length]) for each, (start, stop) in sequences)
            if not sequences or used > length:
                raise CheckpointError("the sequences of a saved row of pack do not fit in it")
            free.append(min(saved_number(saved), length - used))
        return Row([], cuts, free)
