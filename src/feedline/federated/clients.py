"""`ClientData`: a dataset for each client of a simulation."""

import copy
from collections.abc import Callable, Iterable, Mapping
from typing import Any, SupportsIndex

from feedline.backports import Self
from feedline.dataset.dataset import Dataset
from feedline.engine import arguments
from feedline.engine.node import INFINITE_CARDINALITY
from feedline.engine.randomness import MASK, fold
from feedline.federated import seeded
from feedline.federated.signatures import result_spec
from feedline.federated.sources import ClientSource, FunctionSource, one_after_another, require_id
from feedline.federated.sqlite.source import SqliteSource
from feedline.federated.sqlite.writer import DEFAULT_SPLIT, Encoder, writing
from feedline.io.files import PathArg
from feedline.values.nest import Nest


class ClientData:
    """Client ids, and a function from an id to that client's dataset. It never changes."""

    _source: ClientSource
    _subset: frozenset[str] | None = None
    _steps: tuple[Callable[[Dataset], Dataset], ...] = ()
    _ids: tuple[str, ...] | None = None

    def __init__(self, client_ids: Iterable[str], dataset_fn: Callable[[str], Dataset]) -> None:
        self._source = FunctionSource(client_ids, arguments.function("dataset_fn", dataset_fn))

    @classmethod
    def from_sqlite(cls, path: PathArg, split: str | None = None) -> Self:
        """The clients of one split, or of all, of a TFF `.sqlite` or `.sqlite.lzma` file."""
        clients = object.__new__(cls)
        clients._source = SqliteSource.open(path)
        return clients if split is None else clients.split(split)

    def to_sqlite(self, path: PathArg) -> None:
        """`write_sqlite` of these clients, in the splits they came from or else as "train"."""
        splits = {name: self.split(name) for name in self.splits}
        write_sqlite(path, splits or {DEFAULT_SPLIT: self})

    def _with(self, **changes: Any) -> Self:
        changed = copy.copy(self)
        vars(changed).update(changes, _ids=None)
        return changed

    @property
    def client_ids(self) -> tuple[str, ...]:
        """The ids of all clients, in sorted order."""
        if self._ids is None:
            ids, subset = self._source.ids(), self._subset
            self._ids = ids if subset is None else tuple(filter(subset.__contains__, ids))
        return self._ids

    def __len__(self) -> int:
        return len(self.client_ids)

    def __contains__(self, client_id: object) -> bool:
        if not isinstance(client_id, str):
            return False
        return (self._subset is None or client_id in self._subset) and self._source.has(client_id)

    def _known(self, client_id: str) -> str:
        if require_id(client_id) not in self:
            raise ValueError(f"there is no client {client_id!r} here: see client_ids")
        return client_id

    def num_examples(self, client_id: str) -> int:
        """How many examples the client has, before any `preprocess`."""
        return self._source.count(self._known(client_id))

    def example_counts(self) -> dict[str, int]:
        """`num_examples` of every client."""
        return dict(zip(self.client_ids, self._source.counts(self.client_ids), strict=True))

    @property
    def element_spec(self) -> Nest:
        """The type of the elements of each client's dataset."""
        return result_spec(self._prepare if self._steps else None, self._source.element_spec())

    def _prepare(self, dataset: Dataset) -> Dataset:
        for step in self._steps:
            dataset = dataset.apply(step)
        return dataset

    def dataset(self, client_id: str) -> Dataset:
        """The client's examples."""
        return self._prepare(self._source.dataset(self._known(client_id)))

    def all_clients(self, seed: SupportsIndex | None = None) -> Dataset:
        """One client's dataset after another: in the order of ids, or one that `seed` picks."""
        ids = self.client_ids if seed is None else self._shuffled(seeded.key_of(seed, "order"))
        if self._steps:
            return one_after_another(ids, self.dataset, lambda: self.element_spec)
        return self._source.together(ids)

    def preprocess(self, preprocess_fn: Callable[[Dataset], Dataset]) -> Self:
        """The same clients, with a function applied to each one's dataset."""
        return self._with(_steps=(*self._steps, arguments.function("preprocess_fn", preprocess_fn)))

    def subset(self, client_ids: Iterable[str]) -> Self:
        """A `ClientData` of only these clients."""
        if isinstance(client_ids, str):
            raise TypeError(f"client_ids must be a list of ids, not the one string {client_ids!r}")
        return self._with(_subset=frozenset(map(self._known, client_ids)))

    @property
    def splits(self) -> tuple[str, ...]:
        """The names of the file's splits that these examples are from."""
        return self._source.splits()

    def split(self, name: str) -> Self:
        """Only the clients and examples of one of `splits`; LookupError for any other name."""
        return self._with(_source=self._source.split(name))

    def train_test_client_split(
        self, num_test_clients: int, seed: SupportsIndex = 0
    ) -> tuple[Self, Self]:
        """Holds out whole clients, none of them empty. Returns the rest, and then those."""
        count = arguments.integer("num_test_clients", num_test_clients, at_least=1)
        if count >= len(self):
            raise ValueError(f"{count} test clients would leave none of {len(self)} to train on")
        held_out: set[str] = set()
        for client_id in self._shuffled(seeded.key_of(seed, "test clients")):
            if self._source.count(client_id):
                held_out.add(client_id)
            if len(held_out) == count:
                rest = frozenset(self.client_ids) - held_out
                return self._with(_subset=rest), self._with(_subset=frozenset(held_out))
        raise ValueError(f"{count} test clients are needed, but only {len(held_out)} have examples")

    def sample(self, round_number: int, num_clients: int, seed: SupportsIndex = 0) -> list[str]:
        """The distinct clients of a round, whichever rounds were sampled before and wherever."""
        number = arguments.integer("round_number", round_number, at_least=0)
        count = arguments.integer("num_clients", num_clients, at_least=0)
        if count > len(self):
            raise ValueError(f"cannot sample {count} of {len(self)} clients")
        return self._shuffled(fold(seeded.key_of(seed, "round"), number & MASK), count)

    def _shuffled(self, key: int, count: int | None = None) -> list[str]:
        ids = self.client_ids
        return [ids[place] for place in seeded.permutation(key, len(ids), count).tolist()]


def write_sqlite(path: PathArg, splits: Mapping[str, ClientData]) -> None:
    """Writes a TFF SQLite file, compressed if its name ends in `.lzma`, whole or not at all."""
    if not isinstance(splits, Mapping) or not all(
        isinstance(clients, ClientData) for clients in splits.values()
    ):
        raise TypeError('splits maps names to ClientData, as in {"train": clients}')
    encoder = Encoder()
    with writing(path, encoder) as writer:
        for split, clients in splits.items():
            for client_id in clients.client_ids:
                dataset = clients.dataset(client_id)
                if dataset.cardinality() == INFINITE_CARDINALITY:
                    raise ValueError(f"client {client_id!r} has endless examples: take a part")
                with dataset.iterator(epoch=0) as elements:
                    writer.add_client(split, client_id, map(encoder.encode, elements))
