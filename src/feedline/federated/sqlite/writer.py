"""Writes a federated SQLite file, which gets its name only once it is whole."""

import errno
import lzma
import os
import shutil
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from feedline.federated.sqlite import layout
from feedline.federated.sqlite.building import building
from feedline.federated.sqlite.connection import as_os_error
from feedline.io.files import PathArg, PendingFile
from feedline.values.codec import encode_value
from feedline.values.specs import CoveringSpec

DEFAULT_SPLIT = "train"


class Encoder:
    """Records are stored as they are, and other elements so that they come back as they went in."""

    def __init__(self) -> None:
        self.holds_records: bool | None = None
        self.covering = CoveringSpec()

    def encode(self, element: Any) -> bytes:
        if self.holds_records is None:
            self.holds_records = isinstance(element, bytes)
        if self.holds_records:
            if not isinstance(element, bytes):
                raise TypeError(f"a file of records cannot also hold a {type(element).__name__}")
            return element
        self.covering.add(element)
        return encode_value(element)


class Writer:
    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database

    def add_client(self, split: str, client_id: str, records: Iterable[bytes]) -> None:
        if not isinstance(split, str) or not split:
            raise ValueError(f"a split needs a name, not {split!r}")
        rows = ((split, client_id, record) for record in records)
        count = self.database.executemany("INSERT INTO examples VALUES (?, ?, ?)", rows).rowcount
        metadata = client_id, split, count
        self.database.execute("INSERT INTO client_metadata VALUES (?, ?, ?)", metadata)


@contextmanager
def writing(path: PathArg, encoder: Encoder) -> Iterator[Writer]:
    """`encoder` is the one that made the records."""
    with ExitStack() as stack:
        target = plain = PendingFile(path)
        stack.callback(target.discard)
        if target.temporary is None:
            raise OSError(errno.ESPIPE, "A database cannot be written to a stream", target.path)
        if logs := layout.logs_of(os.path.realpath(target.path)):
            # SQLite would apply the old file's log to the new one.
            message = f"Another program is writing it, or has left its log {logs[0]}"
            raise OSError(errno.EBUSY, message, target.path)
        if target.path.endswith(".lzma"):
            plain = PendingFile(path)
            stack.callback(plain.discard)
        try:
            with building(layout.uri_of(str(plain.temporary))) as database:
                database.executescript(layout.TABLES)
                yield Writer(database)
                _finish(database, encoder)
        except sqlite3.OperationalError as error:
            if failure := as_os_error(error, target.path):
                raise failure from error
            raise
        if plain is not target:
            with open(str(plain.temporary), "rb") as whole, lzma.open(target.file, "wb") as packed:
                shutil.copyfileobj(whole, packed)
        target.commit()


def _finish(database: sqlite3.Connection, encoder: Encoder) -> None:
    if encoder.holds_records is False:
        table = layout.ELEMENTS_TABLE
        database.execute(f"CREATE TABLE {table} (version INTEGER, element_spec BLOB)")
        row = layout.ELEMENTS_VERSION, encode_value(encoder.covering.spec)
        database.execute(f"INSERT INTO {table} VALUES (?, ?)", row)
    database.commit()
    database.executescript(layout.INDEXES)
