"""Divides a dataset among clients. Examples wait on disk, so memory follows the client count."""

import heapq
import math
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, repeat
from typing import Any, SupportsIndex

import numpy as np

from feedline.backports import add_note
from feedline.dataset.dataset import Dataset
from feedline.engine import arguments
from feedline.engine.handle import node_of
from feedline.engine.node import INFINITE_CARDINALITY
from feedline.engine.randomness import fold
from feedline.federated import seeded
from feedline.federated.clients import ClientData
from feedline.federated.labels import Label, LabelArg, label_reader
from feedline.federated.sqlite.building import building
from feedline.federated.sqlite.writer import DEFAULT_SPLIT, Encoder, writing
from feedline.io.files import PathArg
from feedline.io.progress import progress
from feedline.values.columns import Indices


def partition_by_key(
    dataset: Dataset, path: PathArg, key: LabelArg, *, split: str = DEFAULT_SPLIT
) -> ClientData:
    """A client for each value of `key`, with that value as its id. Saved to `path`."""
    read = label_reader(key)

    def client_of(element: Any) -> str:
        value = read(element)
        return value.decode() if isinstance(value, bytes) else str(value)

    with _spooled(dataset, path, split, client_of, 0) as spool:
        spool.database.execute("INSERT INTO owners SELECT label, rowid FROM labels")
        spool.clients = [(name, name) for name, _ in spool.label_sizes()]
    return ClientData.from_sqlite(path)


def partition_iid(
    dataset: Dataset,
    path: PathArg,
    num_clients: int,
    *,
    seed: SupportsIndex = 0,
    split: str = DEFAULT_SPLIT,
) -> ClientData:
    """Deals the examples at random to clients whose sizes differ by at most one."""
    count = arguments.integer("num_clients", num_clients, at_least=1)
    with _spooled(dataset, path, split, lambda _: 0, seed) as spool:
        spool.require(count, f"{count} clients")
        spool.deal((place % count for place in range(spool.size)), count)
    return ClientData.from_sqlite(path)


def partition_by_shards(
    dataset: Dataset,
    path: PathArg,
    num_clients: int,
    label: LabelArg,
    shards_per_client: int = 2,
    *,
    seed: SupportsIndex = 0,
    split: str = DEFAULT_SPLIT,
) -> ClientData:
    """Sorts by label, cuts into equal shards, and gives each client some at random."""
    count = arguments.integer("num_clients", num_clients, at_least=1)
    each = arguments.integer("shards_per_client", shards_per_client, at_least=1)
    shards = count * each
    with _spooled(dataset, path, split, label_reader(label), seed) as spool:
        size = spool.require(shards, f"{shards} shards")
        owners = (seeded.permutation(seeded.key_of(seed, "shards"), shards) // each).tolist()
        spool.deal((owners[place * shards // size] for place in range(size)), count)
    return ClientData.from_sqlite(path)


def partition_dirichlet(
    dataset: Dataset,
    path: PathArg,
    num_clients: int,
    label: LabelArg,
    alpha: float,
    *,
    min_examples: int = 1,
    seed: SupportsIndex = 0,
    split: str = DEFAULT_SPLIT,
) -> ClientData:
    """Divides each label's examples in shares drawn from Dirichlet(alpha): small alpha, much skew.

    A client that is left with fewer than `min_examples` gets the rest from the largest ones.
    """
    count = arguments.integer("num_clients", num_clients, at_least=1)
    least = arguments.integer("min_examples", min_examples, at_least=0)
    if not 0 < alpha < math.inf:
        raise ValueError(f"alpha must be a positive number, not {alpha}")
    key = seeded.key_of(seed, "dirichlet")
    with _spooled(dataset, path, split, label_reader(label), seed) as spool:
        spool.require(count * least, f"{count} clients of {least} or more")

        def shares() -> Iterator[Indices]:
            for number, (_, size) in enumerate(spool.label_sizes()):
                yield _shares(fold(key, number), float(alpha), count, size)

        owners = chain.from_iterable(
            repeat(client, share[client])
            for share in shares()
            for client in np.flatnonzero(share).tolist()
        )
        sizes = sum(shares(), np.zeros(count, np.int64)).tolist()
        spool.deal(_topped_up(owners, sizes, least), count)
    return ClientData.from_sqlite(path)


def _shares(key: int, alpha: float, count: int, total: int) -> Indices:
    """Whole numbers that sum to `total`. The random offset keeps rounding from favouring any."""
    offset = 1 - seeded.uniform(fold(key, 0), 1)[0]
    ends = np.floor(seeded.dirichlet(fold(key, 1), alpha, count).cumsum() * total + offset)
    inner: Indices = np.minimum(ends[:-1], total).astype(np.int64)
    return np.diff(inner, prepend=0, append=total)


def _topped_up(owners: Iterable[int], sizes: list[int], least: int) -> Iterator[int]:
    """`owners`, with just enough of the largest clients' examples going to the smallest."""
    needs = [max(least - size, 0) for size in sizes]
    largest = [(-size, client) for client, size in enumerate(sizes)]
    heapq.heapify(largest)
    debts = [0] * len(sizes)
    for _ in range(sum(needs)):
        size, client = largest[0]
        heapq.heapreplace(largest, (size + 1, client))
        debts[client] += 1
    takers = chain.from_iterable(repeat(client, need) for client, need in enumerate(needs))
    for owner in owners:
        if debts[owner]:
            debts[owner] -= 1
            yield next(takers)
        else:
            yield owner


class _Spool:
    """The examples in a temporary database, where they are given owners."""

    def __init__(self, database: sqlite3.Connection, encoder: Encoder) -> None:
        self.database, self.encoder = database, encoder
        self.size = 0
        self.clients: list[tuple[int | str, str]] = []
        """Each client as the table `owners` has it, and its id."""
        database.executescript("""
            CREATE TABLE records (record);
            CREATE TABLE labels (label, draw);
            CREATE TABLE owners (client, number);
        """)

    def fill(self, dataset: Dataset, read: Callable[[Any], Label | str], key: int) -> None:
        execute = self.database.execute
        with dataset.iterator(epoch=0) as elements, progress("Reading", None, "examples") as step:
            for element in elements:
                try:
                    # Encoded first, since the user's function may edit it.
                    execute("INSERT INTO records VALUES (?)", [self.encoder.encode(element)])
                    draw = fold(key, self.size) >> 1
                    execute("INSERT INTO labels VALUES (?, ?)", [read(element), draw])
                except Exception as error:
                    add_note(error, f"at element {self.size} of the dataset being partitioned")
                    raise
                self.size += 1
                step(1)
        execute("CREATE INDEX by_label ON labels (label, draw)")

    def require(self, needed: int, purpose: str) -> int:
        if self.size < needed:
            raise ValueError(f"the dataset has {self.size} examples, too few for {purpose}")
        return self.size

    def label_sizes(self) -> Iterator[tuple[Any, int]]:
        return self.database.execute("SELECT label, count(*) FROM labels GROUP BY 1 ORDER BY 1")

    def deal(self, owners: Iterable[int], count: int) -> None:
        """`owners` follows the examples sorted by label, and within a label at random."""
        numbers = self.database.execute("SELECT rowid FROM labels ORDER BY label, draw, rowid")
        pairs = ((owner, number) for owner, (number,) in zip(owners, numbers, strict=True))
        self.database.executemany("INSERT INTO owners VALUES (?, ?)", pairs)
        width = len(str(count - 1))
        self.clients = [(client, f"{client:0{width}}") for client in range(count)]

    def by_client(self) -> Iterator[tuple[str, Iterator[bytes]]]:
        self.database.execute("CREATE INDEX by_client ON owners (client, number)")
        query = """
            SELECT record FROM owners CROSS JOIN records ON records.rowid = number
            WHERE client = ? ORDER BY number
        """
        for client, name in self.clients:
            yield name, (record for (record,) in self.database.execute(query, [client]))


@contextmanager
def _spooled(
    dataset: Dataset,
    path: PathArg,
    split: str,
    read: Callable[[Any], Label | str],
    seed: SupportsIndex,
) -> Iterator[_Spool]:
    """Reads the dataset once, lets the block choose owners, and writes the file."""
    if node_of(dataset, "dataset").cardinality() == INFINITE_CARDINALITY:
        raise ValueError("an endless dataset cannot be partitioned: take a part of it")
    key, encoder = seeded.key_of(seed, "partition"), Encoder()
    with writing(path, encoder) as writer, building("") as database:
        spool = _Spool(database, encoder)
        spool.fill(dataset, read, key)
        yield spool
        for client_id, records in spool.by_client():
            writer.add_client(split, client_id, records)
