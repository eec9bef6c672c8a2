"""What stands behind a `ClientData`."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from feedline.dataset.dataset import Dataset
from feedline.engine.handle import dataset_of, node_of
from feedline.engine.node import INFINITE_CARDINALITY
from feedline.ops.elements import Elements
from feedline.ops.interleave import Interleave
from feedline.values.nest import Nest


class ClientSource:
    def ids(self) -> tuple[str, ...]:
        """Sorted."""
        raise NotImplementedError

    def has(self, client_id: str) -> bool:
        raise NotImplementedError

    def dataset(self, client_id: str) -> Dataset:
        raise NotImplementedError

    def element_spec(self) -> Nest:
        if not self.ids():
            raise ValueError("there are no clients, so their elements have no type")
        return self.dataset(self.ids()[0]).element_spec

    def count(self, client_id: str) -> int:
        dataset = self.dataset(client_id)
        known = int(dataset.cardinality())
        if known == INFINITE_CARDINALITY:
            raise ValueError(f"client {client_id!r} has endless examples")
        return known if known >= 0 else sum(1 for _ in dataset.iterator(epoch=0))

    def counts(self, ids: Sequence[str]) -> list[int]:
        return [self.count(client_id) for client_id in ids]

    def together(self, ids: Sequence[str]) -> Dataset:
        return one_after_another(ids, self.dataset, self.element_spec)

    def splits(self) -> tuple[str, ...]:
        return ()

    def split(self, name: str) -> "ClientSource":
        raise LookupError(f"there is no split {name!r}: only clients from a file have splits")


class FunctionSource(ClientSource):
    def __init__(self, ids: Iterable[str], function: Callable[[str], Dataset]) -> None:
        if isinstance(ids, str):
            raise TypeError(f"client_ids must be a list of ids, not the one string {ids!r}")
        self.known: set[str] = set()
        for client_id in ids:
            if require_id(client_id) in self.known:
                raise ValueError(f"the client id {client_id!r} is given twice")
            self.known.add(str(client_id))
        self.sorted = tuple(sorted(self.known))
        self.function = function

    def ids(self) -> tuple[str, ...]:
        return self.sorted

    def has(self, client_id: str) -> bool:
        return client_id in self.known

    def dataset(self, client_id: str) -> Dataset:
        dataset = self.function(client_id)
        node_of(dataset, f"the dataset of client {client_id!r}")
        return dataset


def require_id(client_id: Any) -> str:
    if not isinstance(client_id, str):
        raise TypeError(f"a client id is a str, not {type(client_id).__name__}: {client_id!r}")
    return client_id


class _Ids(Elements):
    name = "client_ids"

    def locate(self, address: Any, row: int | None = None) -> str | None:
        return f"client {self.values[address].decode()!r}"


class _EachClient(Interleave):
    """A `flat_map` whose function is not tried on made-up ids to find its type."""

    def __init__(
        self, ids: Sequence[str], dataset: Callable[[str], Dataset], spec: Callable[[], Nest]
    ) -> None:
        names = _Ids([client_id.encode() for client_id in ids])
        super().__init__("all_clients", names, lambda name: dataset(name.decode()))
        self.find_spec = spec

    @property
    def label(self) -> str:
        return self.name

    def compute_spec(self) -> Nest:
        return self.find_spec()


def one_after_another(
    ids: Sequence[str], dataset: Callable[[str], Dataset], spec: Callable[[], Nest]
) -> Dataset:
    joined: Dataset = dataset_of(_EachClient(ids, dataset, spec))
    return joined
