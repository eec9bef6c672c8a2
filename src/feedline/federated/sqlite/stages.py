"""The source stages that read a federated SQLite file. An element's address is its position."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.engine.block import Address, Block
from feedline.engine.context import Context
from feedline.engine.failures import annotated, reading
from feedline.engine.node import Node
from feedline.engine.one_to_one import OneToOne
from feedline.engine.step import LOOKAHEAD, Step
from feedline.errors import DataLossError, SpecError
from feedline.federated.signatures import RECORD
from feedline.federated.sqlite.database import Database
from feedline.ops.indexed import Indexed, IndexedStep
from feedline.values.codec import decode_value
from feedline.values.columns import Indices
from feedline.values.digest import digest_of
from feedline.values.nest import Nest

_MOST_ROWS_KEPT = 1 << 23
_BYTES_AHEAD = 1 << 20


class Rows(Indexed):
    reads_files = True
    length: int
    database: Database

    def rows_at(self, positions: Sequence[int]) -> list[int]:
        raise NotImplementedError

    def values_at(self, context: Context, positions: Sequence[int]) -> list[Any]:
        with reading():
            return self.database.records(self.rows_at(positions))

    def open(self, context: Context) -> Step[Any]:
        return RowsStep(self, context)

    def compute_spec(self) -> Nest:
        return RECORD

    def file_digests(self) -> list[tuple[str, bytes]]:
        return [(self.database.path, self.database.digest)]

    def locate(self, address: Address, row: int | None = None) -> str | None:
        return f"row {self.rows_at([address])[0]} of {self.database.path}"


class RowsStep(IndexedStep):
    """After its first read it reads ahead, since a query costs as much as many small rows."""

    node: Rows
    block: Sequence[bytes] = ()
    block_start = 0

    def read(self, limit: int) -> Block:
        start = self.position
        if start >= self.node.length:
            return Block([], [])
        if not 0 <= start - self.block_start < len(self.block):
            self.block, self.block_start = self._read(max(limit, self._rows_ahead())), start
        values = list(self.block[start - self.block_start : start - self.block_start + limit])
        self.position += len(values)
        return Block(values, list(range(start, self.position)))

    def _rows_ahead(self) -> int:
        largest = max(map(len, self.block), default=0)
        return min(4 * len(self.block), LOOKAHEAD, _BYTES_AHEAD // (largest + 1))

    def _read(self, count: int) -> list[bytes]:
        positions = range(self.position, min(self.position + count, self.node.length))
        while True:
            try:
                return self.node.values_at(self.context, positions)
            except DataLossError as error:
                if len(positions) == 1:
                    self.position += 1
                    place = self.node.locate(positions[0])
                    raise annotated(error, self.node.name, place) from error.__cause__
                positions = positions[: len(positions) // 2]  # The rows before the damage are good.


class OneClient(Rows):
    name = "client"
    shown = ("client_id", "split", "length")

    def __init__(self, database: Database, client_id: str, split: str | None) -> None:
        self.database, self.client_id, self.split = database, str(client_id), split
        self.rows = database.rows(client_id, split)
        self.length = len(self.rows)

    def rows_at(self, positions: Sequence[int]) -> list[int]:
        if isinstance(positions, range):
            rows: list[int] = self.rows[positions.start : positions.stop].tolist()
        else:
            rows = self.rows[list(positions)].tolist()
        return rows


class ManyClients(Rows):
    """Keeps three numbers a client, and rowids only of clients whose rows lie apart."""

    name = "all_clients"
    _kept: dict[int, Indices] | None = None
    _kept_rows = 0

    def __init__(self, database: Database, ids: Sequence[str], split: str | None) -> None:
        self.database, self.ids, self.split = database, tuple(ids), split
        counts, self.firsts, lasts = database.extents(ids, split).T
        self.is_scattered = lasts - self.firsts >= counts
        self.starts = np.concatenate([[0], counts.cumsum()])
        self.length = int(self.starts[-1])

    def describe(self) -> str:
        clients = digest_of("\0".join(self.ids).encode())
        return f"{self.name}(clients={clients}, split={self.split!r}, length={self.length})"

    def rows_at(self, positions: Sequence[int]) -> list[int]:
        wanted = np.array(positions, np.int64)
        clients = self.starts.searchsorted(wanted, side="right") - 1
        places = wanted - self.starts[clients]
        rows: list[int] = (self.firsts[clients] + places).tolist()
        for at in np.flatnonzero(self.is_scattered[clients]).tolist():
            rows[at] = int(self._rows_of(int(clients[at]))[places[at]])
        return rows

    def _rows_of(self, client: int) -> Indices:
        kept = self._kept or {}
        rows = kept.get(client)
        if rows is None:
            rows = self.database.rows(self.ids[client], self.split)
            if self._kept_rows > _MOST_ROWS_KEPT:
                kept, self._kept_rows = {}, 0
            kept[client] = rows
            self._kept, self._kept_rows = kept, self._kept_rows + len(rows)
        return rows


class Decode(OneToOne):
    """Turns rows back into the elements that were stored, if those were not records."""

    name = "decode_element"

    def __init__(self, source: Node, spec: Nest) -> None:
        super().__init__(source)
        self.stored_spec = spec

    def compute_spec(self) -> Nest:
        if self.stored_spec is None:
            raise SpecError("the stored elements have no type in common")
        return self.stored_spec

    def apply(self, value: Any) -> Any:
        return decoded(value)


def decoded(data: bytes) -> Any:
    try:
        return decode_value(data)
    except (ValueError, TypeError) as error:
        raise DataLossError(f"a stored element is damaged: {error}") from None
