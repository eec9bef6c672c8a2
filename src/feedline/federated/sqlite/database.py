"""The queries on a federated SQLite file. Every value in them is a bound parameter."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from feedline import limits
from feedline.errors import DataLossError
from feedline.federated.sqlite import layout
from feedline.federated.sqlite.building import building
from feedline.federated.sqlite.cache import cached, local_database
from feedline.federated.sqlite.connection import Connection, translating
from feedline.io.files import PathArg, as_path, open_file
from feedline.values.columns import Indices

# A TEXT column can hold the same name as text or as a blob.
_OF_CLIENT = "client_id COLLATE BINARY IN (:client, CAST(:client AS BLOB))"
_OF_SPLIT = "split_name COLLATE BINARY IN (:split, CAST(:split AS BLOB))"
_ROWS_PER_QUERY = 512


def _of_split(split: str | None) -> str:
    return "1" if split is None else _OF_SPLIT


def _row_number(table: str) -> str:
    """Only examples have an order, so the table of clients may be one WITHOUT ROWID."""
    return "_rowid_" if table == "examples" else "NULL"


def _rows_query(table: str, split: str | None) -> str:
    return f"SELECT {_row_number(table)} FROM {table} WHERE {_OF_CLIENT} AND {_of_split(split)}"


class Database:
    """One version of a file. A pickled one opens the file again, and checks that it is the same."""

    def __init__(self, path: PathArg, expected_digest: bytes | None = None) -> None:
        self.path = as_path(path)
        self._digest = expected_digest
        self._opened: Connection | None = None
        self._index: Connection | None = None
        self._lookups: dict[bool, Connection] = {}
        self._splits_seen: set[str] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return Database, (self.path, self.digest)

    @property
    def _file(self) -> Connection:
        if self._opened is None:
            file = Connection(local_database(open_file(self.path)), self.path)
            if self._digest and self._digest != file.digest():
                raise file.changed()
            self._opened = file
        return self._opened

    @property
    def digest(self) -> bytes:
        self._digest = self._digest or self._file.digest()
        return self._digest

    def _columns(self, table: str) -> dict[str, str]:
        """The declared type of each column. A view could compute for ever, so it has none."""
        return dict(
            self._file.query(
                """
                SELECT lower(c.name), upper(c.type) FROM sqlite_master t, pragma_table_info(:name) c
                WHERE t.type = 'table' AND t.rootpage AND t.name = :name COLLATE NOCASE
                """,
                {"name": table},
            )
        )

    def check_layout(self) -> None:
        for table, needed in layout.COLUMNS.items():
            found = self._columns(table)
            if missing := [column for column in needed if column not in found]:
                lack = f"column {missing[0]} in its table" if found else "table"
                message = f"{self.path} is not a federated dataset: it has no {lack} {table}"
                raise DataLossError(message, path=self.path)

    def element_type(self) -> bytes | None:
        """The encoded type of the elements, or None if they are plain records."""
        if not self._columns(layout.ELEMENTS_TABLE):
            return None
        rows = self._file.query(f"SELECT version, element_spec FROM {layout.ELEMENTS_TABLE}")
        if [version for version, _ in rows] != [layout.ELEMENTS_VERSION]:
            message = f"{self.path} has elements in a format version that this release cannot read"
            raise DataLossError(message, path=self.path)
        encoded: bytes = rows[0][1]
        return encoded

    def _lookup(self, split: str | None) -> Connection:
        """Where a client's rows are found without a scan: the file, or else an index of it."""
        is_whole = split is None
        if is_whole not in self._lookups:
            if all(self._is_indexed(table, split) for table in layout.COLUMNS):
                self._lookups[is_whole] = self._file
            else:
                self._lookups[is_whole] = self._index = self._index or Connection(
                    cached("index", [*self._file.files], self._build_index), self.path
                )
        return self._lookups[is_whole]

    def _is_indexed(self, table: str, split: str | None) -> bool:
        types = self._columns(table)
        if not all(types[name] == "TEXT" for name in ("client_id", "split_name")):
            return False  # It may hold numbers, which no text equals.
        return _searches(self._file, _rows_query(table, split), "client_id")

    def _build_index(self, path: str) -> None:
        """The same tables with the same rowids, without the records and with all indexes."""
        ((encoding,),) = self._file.query("PRAGMA encoding")  # ATTACH needs both to have one.
        with translating(self.path), building(layout.uri_of(path)) as index:
            index.executescript(f"PRAGMA trusted_schema = OFF; PRAGMA encoding = '{encoding}';")
            index.execute("ATTACH ? AS original", [self._file.uri])
            for table in layout.COLUMNS:
                index.executescript(f"""
                    CREATE TABLE main.{table} (split_name TEXT, client_id TEXT);
                    INSERT INTO main.{table} (rowid, split_name, client_id)
                    SELECT {_row_number(table)}, CAST(split_name AS TEXT), CAST(client_id AS TEXT)
                    FROM original.{table};
                """)
            index.executescript(f"DETACH original; {layout.INDEXES}")

    def _names(self, column: str, split: str | None) -> tuple[str, ...]:
        rows = self._lookup(split).query(
            f"SELECT DISTINCT CAST({column} AS TEXT) COLLATE BINARY FROM client_metadata "
            f"WHERE {_of_split(split)}",
            {"split": split},
        )
        if (None,) in rows:
            message = f"{self.path} has a row of client_metadata whose {column} is NULL"
            raise DataLossError(message, path=self.path)
        return tuple(sorted(name for (name,) in rows))

    def splits(self) -> tuple[str, ...]:
        return self._names("split_name", None)

    def client_ids(self, split: str | None) -> tuple[str, ...]:
        return self._names("client_id", split)

    def has_split(self, split: str) -> bool:
        if split not in self._splits_seen:
            lookup, query = self._lookup(split), f"SELECT 1 FROM {{}} WHERE {_OF_SPLIT} LIMIT 1"
            # The published files index the splits of their examples, but not of their clients.
            is_quick = _searches(lookup, query.format("examples"), "split_name")
            tables = ["examples", "client_metadata"] if is_quick else ["client_metadata"]
            if any(lookup.query(query.format(table), {"split": split}) for table in tables):
                self._splits_seen.add(split)
        return split in self._splits_seen

    def has_client(self, client_id: str, split: str | None) -> bool:
        values = {"client": client_id, "split": split}
        return bool(self._lookup(split).query(_rows_query("client_metadata", split), values))

    def rows(self, client_id: str, split: str | None) -> Indices:
        """The client's rowids, in order."""
        values = {"client": client_id, "split": split}
        rows: Indices = self._lookup(split).query(_rows_query("examples", split), values, _integers)
        rows.sort()
        return rows

    def extents(self, client_ids: Sequence[str], split: str | None) -> Indices:
        """For each client its number of rows, and the first and the last rowid."""
        query = (
            "SELECT count(*), ifnull(min(_rowid_), 0), ifnull(max(_rowid_), 0) FROM examples "
            f"WHERE {_OF_CLIENT} AND {_of_split(split)}"
        )
        lookup = self._lookup(split)
        found = (lookup.query(query, {"client": name, "split": split})[0] for name in client_ids)
        return _integers(found).reshape(-1, 3)

    def records(self, rows: list[int]) -> list[bytes]:
        found: dict[int, bytes | None] = {}
        for start in range(0, len(rows), _ROWS_PER_QUERY):
            part = rows[start : start + _ROWS_PER_QUERY]
            query = (
                "SELECT _rowid_, CASE WHEN length(serialized_example_proto) <= ? "
                "THEN CAST(serialized_example_proto AS BLOB) END "
                f"FROM examples WHERE _rowid_ IN (?{',?' * (len(part) - 1)})"
            )
            self._file.query(query, [limits.max_record_bytes, *part], found.update)
        records: list[Any] = list(map(found.get, rows))
        if None in records:
            row = rows[records.index(None)]
            raise DataLossError(
                f"row {row} of {self.path} has no record, or one over limits.max_record_bytes",
                path=self.path,
                record=row,
            )
        return records


def _searches(file: Connection, query: str, column: str) -> bool:
    """Whether SQLite would answer the query through an index on the column.

    SQLite may reword its plans. Then this is False, which only costs an index in the cache.
    """
    plan = file.query(f"EXPLAIN QUERY PLAN {query}", {"client": "", "split": ""})
    return any(f"{column}=?" in step[-1] and "AUTOMATIC" not in step[-1] for step in plan)


def _integers(rows: Any) -> Indices:
    return np.fromiter(chain.from_iterable(rows), np.int64)
