"""What stages hand to each other: runs of elements, each with the address it came from."""

from collections import deque
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any

from feedline._native.records import PackedRecords
from feedline._native.shuffle import AddressList
from feedline.values.elements import shared

Address = Any
"""Plain data from which a stage can compute an element again, or None if it cannot."""

Snapshot = Any
"""Where a cursor stood. It never changes once taken, and is encoded only when a state is saved."""


Addresses = Any
"""A list of addresses, or an `AddressList` once those of records are among them."""


def has_unaddressed(addresses: Addresses) -> bool:
    if type(addresses) is AddressList:
        return addresses.has_none()
    return not all(addresses) and None in addresses  # Comparing is several times slower.


def frozen(addresses: Addresses) -> Sequence[Address]:
    """A copy that a snapshot, or the address of a batch, can keep."""
    copy: Any = addresses[:] if type(addresses) is AddressList else tuple(addresses)
    return copy  # type: ignore[no-any-return]


class Chunk:
    """Consecutive elements. Whoever reads a chunk owns its two lists.

    A reader that has called `Cursor.allow_packed` may find `PackedRecords` as the values.
    """

    __slots__ = ("addresses", "values")

    def __init__(self, values: list[Any], addresses: Addresses) -> None:
        self.values = values
        self.addresses = addresses

    @classmethod
    def empty(cls) -> "Chunk":
        return cls([], [])

    @classmethod
    def unaddressed(cls, values: list[Any]) -> "Chunk":
        return cls(values, [None] * len(values))

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, span: slice) -> "Chunk":
        return Chunk(self.values[span], self.addresses[span])

    def extend(self, other: "Chunk") -> None:
        if not other.values:
            return
        self.match(other)
        self.values.extend(other.values)
        self.addresses.extend(other.addresses)

    def match(self, other: "Chunk") -> None:
        """Gives both chunks the same kinds of list."""
        if type(self.values) is not type(other.values):
            plain: Any = self if type(self.values) is list else other
            plain.values = PackedRecords(plain.values)
        if type(self.addresses) is not type(other.addresses):
            plain = self if type(self.addresses) is list else other
            plain.addresses = AddressList(plain.addresses)

    def labelled(self, label: Any) -> "Chunk":
        """The same elements at the addresses `(label, address)`."""
        if type(self.addresses) is AddressList:
            return Chunk(self.values, self.addresses.labelled(label))
        return self.labelled_each(repeat(label))

    def labelled_each(self, labels: Iterable[Any]) -> "Chunk":
        pairs = zip(labels, self.addresses, strict=False)
        if has_unaddressed(self.addresses):
            return Chunk(self.values, [None if pair[1] is None else pair for pair in pairs])
        return Chunk(self.values, list(pairs))

    def joint_address(self) -> Address:
        """The address of one element made of all of these."""
        return None if has_unaddressed(self.addresses) else frozen(self.addresses)

    def protect_unaddressed(self) -> None:
        """Makes read-only the elements that a snapshot will keep by value."""
        if has_unaddressed(self.addresses):
            pairs = zip(self.values, self.addresses, strict=True)
            self.values = [shared(value) if at is None else value for value, at in pairs]


Piece = Chunk | Exception


def add_element(pieces: list[Piece], value: Any, address: Address) -> None:
    last = pieces[-1] if pieces else None
    if isinstance(last, Chunk):
        last.values.append(value)
        last.addresses.append(address)
    else:
        pieces.append(Chunk([value], [address]))


class Backlog:
    """Chunks and errors that wait to be read, in order, each with the snapshot just before it."""

    __slots__ = ("elements", "entries", "offset")

    def __init__(self) -> None:
        self.entries: deque[tuple[Piece, Snapshot]] = deque()
        self.offset = 0
        self.elements = 0

    def append(self, piece: Piece, before: Snapshot = None) -> None:
        if isinstance(piece, Chunk):
            if not piece.values:
                return
            self.elements += len(piece.values)
        self.entries.append((piece, before))

    def pop(self, limit: int) -> Chunk:
        """Up to `limit` elements of the first piece; raises it if it is an error."""
        piece = self.entries[0][0]
        if not isinstance(piece, Chunk):
            self.entries.popleft()
            try:
                raise piece
            finally:
                del piece  # Its traceback holds this frame.
        start, stop = self.offset, self.offset + limit
        if stop < len(piece.values):
            self.offset = stop
            self.elements -= limit
            return Chunk(piece.values[start:stop], piece.addresses[start:stop])
        self.entries.popleft()
        self.offset = 0
        self.elements -= len(piece.values) - start
        return piece[start:] if start else piece

    def take_one(self) -> tuple[list[Any], Snapshot]:
        """An element of the first chunk, but not its last, and the position after that."""
        chunk: Any
        chunk, before = self.entries[0]
        self.offset += 1
        self.elements -= 1
        return [chunk.values[self.offset - 1]], advanced(before, self.offset)

    def pieces(self) -> list[Piece]:
        pieces = [piece for piece, _ in self.entries]
        if pieces and isinstance(pieces[0], Chunk):
            pieces[0] = pieces[0][self.offset :]
        return pieces

    def position(self) -> Snapshot:
        """The snapshot just before the next element."""
        return advanced(self.entries[0][1], self.offset)


def advanced(snapshot: Snapshot, count: int) -> Snapshot:
    """The position `count` elements past a snapshot. Restoring it reads and drops them."""
    return ("skip", count, snapshot) if count else snapshot
