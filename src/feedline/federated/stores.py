"""Stores, which turn a selector into records."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any

from google.protobuf import any_pb2

from feedline.dataset.dataset import Dataset
from feedline.errors import FeedlineError
from feedline.federated.clients import ClientData
from feedline.federated.selection import Selection
from feedline.wording import listing


class UnknownCollectionError(FeedlineError, LookupError):
    """A store does not have the collection, or the split, that a selector names."""


def unknown(what: str, place: str, known: Iterable[str]) -> UnknownCollectionError:
    listed = listing(sorted(set(known)), 20)
    return UnknownCollectionError(f"{place} has no {what}; it has {listed or 'none'}")


class ExampleStore(ABC):
    """The examples of one client. A subclass implements `collection`, and gets the rest."""

    app = ""
    """The app that owns the store: `app://<app>/x` means the same as `app:/x`."""

    @abstractmethod
    def collection(self, name: str, split: str | None) -> Dataset:
        """All records of a collection, or of one of its splits, always in the same order.

        `name` is plain names joined by "/". Raises `UnknownCollectionError` if there is none such.
        """

    def select(self, selector: Any) -> Dataset:
        """The records that meet the selector's criteria, from its resumption token on."""
        return self._selection(selector).selected()

    def token_after(self, selector: Any) -> any_pb2.Any:
        """The resumption token that leads to the records after those that `select` gives."""
        return self._selection(selector).token_after()

    def _selection(self, selector: Any) -> Selection:
        return Selection(self.collection, self.app, selector)


class ClientStore(ExampleStore):
    """One client of a simulation. `collections` names the `ClientData` that it has a part of."""

    def __init__(self, collections: Mapping[str, ClientData], client_id: str) -> None:
        if not isinstance(collections, Mapping) or not all(
            isinstance(clients, ClientData) for clients in collections.values()
        ):
            raise TypeError('collections maps names to ClientData, as in {"digits": clients}')
        self.collections = dict(collections)
        self.client_id = client_id

    def collection(self, name: str, split: str | None) -> Dataset:
        if name not in self.collections:
            raise unknown(f"collection {name!r}", f"client {self.client_id!r}", self.collections)
        clients = self.collections[name]
        records = clients.dataset(self.client_id)
        if split is None:
            return records
        try:
            clients = clients.split(split)
        except LookupError:
            raise unknown(f"split {split!r}", f"collection {name!r}", clients.splits) from None
        return clients.dataset(self.client_id) if self.client_id in clients else records.take(0)


class PinnedStore(ExampleStore):
    """For one round, whose token must not pass files that arrive after it has listed its own."""

    def __init__(self, store: ExampleStore) -> None:
        self.app, self._collection = store.app, functools.cache(store.collection)
        self._selections: dict[bytes, Selection] = {}

    def collection(self, name: str, split: str | None) -> Dataset:
        return self._collection(name, split)

    def selection(self, selector: Any) -> Selection:
        """Checks each token once."""
        key = selector.SerializeToString(deterministic=True)
        if key not in self._selections:
            self._selections[key] = super()._selection(selector)
        return self._selections[key]

    _selection = selection


def pinned(store: ExampleStore) -> ExampleStore:
    """A `PinnedStore`, unless the store has tokens of its own."""
    methods = [getattr(type(store), name, None) for name in ("select", "token_after")]
    has_own_tokens = methods != [ExampleStore.select, ExampleStore.token_after]
    return store if has_own_tokens else PinnedStore(store)
