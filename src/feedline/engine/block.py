"""What steps hand to each other: some rows, their addresses, and the work that they still need."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline._native.shuffle import AddressList
from feedline.values import columns
from feedline.values.columns import Column, Columns
from feedline.values.elements import shared

Address = Any
"""Plain data from which a node can compute an element again, or None if it cannot."""
Addresses = Any
"""A column of addresses: a list, an `AddressList`, or `Columns` of those without a None."""
Snapshot = Any
"""Where a step stood. It never changes once taken, and is encoded only when a state is saved."""
Recipe = tuple[Any, ...]
"""The `Work` that turns a raw row into its element, in order."""
Pending = Recipe | list[Recipe]
"""One recipe for all rows, or one for each."""


_FEW = 32


def has_unaddressed(addresses: Addresses) -> bool:
    if type(addresses) is AddressList:
        return addresses.has_none()
    # Comparing is several times slower than `all`.
    return type(addresses) is not Columns and not all(addresses) and None in addresses


def frozen_addresses(addresses: Addresses) -> Sequence[Address]:
    """A copy that a snapshot, or the address of a batch, can keep."""
    copy: Any = tuple(addresses) if type(addresses) is list else addresses[:]
    return copy  # type: ignore[no-any-return]


def joint_address(addresses: Addresses) -> Address:
    """The address of one element that is made of the rows at all of these."""
    return None if has_unaddressed(addresses) else frozen_addresses(addresses)


def joint_addresses(addresses: Addresses, spans: Sequence[slice]) -> list[Address]:
    """A `joint_address` for each span."""
    if has_unaddressed(addresses):
        return [joint_address(addresses[span]) for span in spans]
    return list(map(frozen_addresses(addresses).__getitem__, spans))


def zipped_addresses(*parts: Addresses) -> Addresses:
    """Tuples of the parts' addresses, or None where one is None. Many stay apart until used."""
    if any(map(has_unaddressed, parts)):
        return [None if None in each else each for each in zip(*parts, strict=True)]
    return columns.together(*parts) if len(parts[0]) > _FEW else list(zip(*parts, strict=True))


class Block:
    """Consecutive rows, which belong to whoever reads the block. An empty one means the end.

    `values` is a column of any form: `PackedRecords`, `Columns` or an array, or a list of objects.
    While work is `pending` the rows are raw, and only the planner's choice of steps sees them so.
    """

    __slots__ = ("addresses", "pending", "values")

    def __init__(self, values: Column, addresses: Addresses, pending: Pending = ()) -> None:
        self.values, self.addresses, self.pending = values, addresses, pending

    @classmethod
    def unaddressed(cls, values: Column) -> "Block":
        return cls(values, [None] * len(values))

    @classmethod
    def concat(cls, blocks: Sequence["Block"]) -> "Block":
        blocks = [block for block in blocks if block.addresses]
        if len(blocks) < 2:
            return blocks[0] if blocks else END
        pending = blocks[0].pending
        if type(pending) is list or any(block.pending != pending for block in blocks):
            pending = [recipe for block in blocks for recipe in block.recipes()]
        addresses = columns.concat([block.addresses for block in blocks])
        return cls(columns.concat([block.values for block in blocks]), addresses, pending)

    @classmethod
    def merged(cls, blocks: Sequence["Block"], owners: Any) -> "Block":
        """The rows of all, taken each time from the block with the next of `owners`' numbers.

        Those need only be in the blocks' order, and may leave gaps.
        """
        whole = cls.concat(blocks)
        if len(blocks) < 2:
            return whole
        small = np.asarray(owners).astype(np.min_scalar_type(np.max(owners)))  # They sort faster.
        order = np.empty(len(whole), np.int64)
        order[small.argsort(kind="stable")] = np.arange(len(whole))
        return whole.take(order)

    def __len__(self) -> int:
        return len(self.addresses)

    def __getitem__(self, span: slice) -> "Block":
        pending = self.pending[span] if type(self.pending) is list else self.pending
        return Block(self.values[span], self.addresses[span], pending)

    def take(self, indices: Any) -> "Block":
        indices = np.ascontiguousarray(indices, np.int64)
        pending = self.pending
        if type(pending) is list:
            pending = columns.take(pending, indices)
        values = columns.take(self.values, indices)
        return Block(values, columns.take(self.addresses, indices), pending)

    def rows(self) -> list[Any]:
        return columns.rows(self.values)

    def recipes(self) -> list[Recipe]:
        pending: Any = self.pending
        return pending if type(pending) is list else [pending] * len(self.addresses)

    def at(self, addresses: Addresses) -> "Block":
        """The same rows at other addresses."""
        return Block(self.values, addresses, self.pending)

    def labelled(self, label: Any) -> "Block":
        """The same rows at the addresses `(label, address)`."""
        if type(self.addresses) is AddressList:
            return self.at(self.addresses.labelled(label))
        return self.at(zipped_addresses([label] * len(self), self.addresses))

    def protected(self) -> "Block":
        """With the rows read-only that a snapshot will keep by value."""
        if not has_unaddressed(self.addresses):
            return self
        if type(self.values) is not list:
            return Block(columns.read_only(self.values), self.addresses, self.pending)
        pairs = zip(self.values, self.addresses, strict=True)
        values = [shared(value) if address is None else value for value, address in pairs]
        return Block(values, self.addresses, self.pending)


END = Block([], [])

Piece = Block | Exception
Pieces = Block | list[Piece]
"""What a step gives: rows, or rows and errors in their order."""


def add_row(pieces: list[Piece], value: Any, address: Address) -> None:
    last = pieces[-1] if pieces else None
    if isinstance(last, Block):
        last.values.append(value)
        last.addresses.append(address)
    else:
        pieces.append(Block([value], [address]))


class Backlog:
    """Blocks and errors that wait to be read, in order, each with the snapshot just before it."""

    __slots__ = ("beneath", "elements", "entries", "offset")

    def __init__(self) -> None:
        self.entries: deque[tuple[Piece, Snapshot]] = deque()
        self.offset = self.elements = 0
        self.beneath: Snapshot = None

    def append(self, piece: Piece, before: Snapshot = None) -> None:
        if isinstance(piece, Block):
            if not piece.addresses:
                return
            self.elements += len(piece.addresses)
        self.entries.append((piece, before))

    def pop(self, limit: int) -> Block:
        """Up to `limit` rows of the first piece; raises it if it is an error."""
        piece = self.entries[0][0]
        if not isinstance(piece, Block):
            self.entries.popleft()
            try:
                raise piece
            finally:
                del piece  # Its traceback holds this frame.
        start, stop = self.offset, self.offset + limit
        if stop < len(piece.addresses):
            self.offset = stop
            self.elements -= limit
            return piece[start:stop]
        self.entries.popleft()
        self.offset = 0
        self.elements -= len(piece.addresses) - start
        return piece[start:] if start else piece

    def ready_row(self) -> tuple[list[Any], Snapshot] | None:
        """The next object and the position after it, unless it is the last of its block."""
        block, before = self.entries[0] if self.entries else (END, None)
        if type(block) is not Block or (offset := self.offset + 1) >= len(block.addresses):
            return None
        self.offset, self.elements = offset, self.elements - 1
        return [block.values[offset - 1]], advanced(before, offset)

    def pieces(self) -> list[Piece]:
        pieces = [piece for piece, _ in self.entries]
        if pieces and isinstance(pieces[0], Block):
            pieces[0] = pieces[0][self.offset :]
        return pieces

    def position(self) -> Snapshot:
        """The snapshot just before the next row."""
        return advanced(self.entries[0][1], self.offset)


def advanced(snapshot: Snapshot, count: int) -> Snapshot:
    """The position `count` rows past a snapshot. Restoring it reads and drops them."""
    return ("skip", count, snapshot) if count else snapshot
