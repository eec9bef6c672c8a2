"""The clients of a SQLite file, or of one of its splits."""

from collections.abc import Sequence

from feedline.backports import Self
from feedline.dataset.dataset import Dataset
from feedline.engine.handle import dataset_of
from feedline.federated.sources import ClientSource
from feedline.federated.sqlite.database import Database
from feedline.federated.sqlite.stages import Decode, ManyClients, OneClient, Rows, decoded
from feedline.io.files import PathArg
from feedline.values.nest import Nest


class SqliteSource(ClientSource):
    def __init__(self, database: Database, split: str | None, stored: tuple[Nest] | None) -> None:
        """`stored` holds the type of the elements, unless they are plain records."""
        self.database, self.split_name, self.stored = database, split, stored
        self._ids: tuple[str, ...] | None = None

    @classmethod
    def open(cls, path: PathArg) -> Self:
        database = Database(path)
        database.check_layout()
        encoded = database.element_type()
        return cls(database, None, None if encoded is None else (decoded(encoded),))

    def ids(self) -> tuple[str, ...]:
        if self._ids is None:
            self._ids = self.database.client_ids(self.split_name)
        return self._ids

    def has(self, client_id: str) -> bool:
        return self.database.has_client(client_id, self.split_name)

    def dataset(self, client_id: str) -> Dataset:
        return self._elements(OneClient(self.database, client_id, self.split_name))

    def together(self, ids: Sequence[str]) -> Dataset:
        return self._elements(ManyClients(self.database, ids, self.split_name))

    def _elements(self, rows: Rows) -> Dataset:
        dataset: Dataset = dataset_of(rows if self.stored is None else Decode(rows, *self.stored))
        return dataset

    def element_spec(self) -> Nest:
        return self.together(()).element_spec

    def count(self, client_id: str) -> int:
        return self.counts([client_id])[0]

    def counts(self, ids: Sequence[str]) -> list[int]:
        # The rows are counted, since nothing makes a file's `num_examples` true.
        counts: list[int] = self.database.extents(ids, self.split_name)[:, 0].tolist()
        return counts

    def splits(self) -> tuple[str, ...]:
        return self.database.splits() if self.split_name is None else (self.split_name,)

    def split(self, name: str) -> ClientSource:
        if name == self.split_name:
            return self
        if self.split_name is not None or not self.database.has_split(name):
            known = ", ".join(map(repr, self.splits())) or "none"
            path = self.database.path
            raise LookupError(f"these clients of {path} have no split {name!r}; they have {known}")
        return SqliteSource(self.database, name, self.stored)
