"""Stores, which turn a selector into records, and the tokens that mark a place in them."""

import functools
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from google.protobuf import any_pb2

from feedline.errors import CheckpointError, DataLossError, FeedlineError, ParseError, SpecError
from feedline.federated import protos
from feedline.federated.clients import ClientData
from feedline.federated.selectors import Criteria, collection_name
from feedline.pipeline.dataset import Dataset
from feedline.pipeline.handle import dataset_of, stage_of
from feedline.pipeline.stage import INFINITE_CARDINALITY, Stage
from feedline.pipeline.stages.selecting import Filter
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
        selection = _Selection(self, selector)
        records, criteria = selection.remaining, selection.criteria
        if criteria.conditions:
            records = dataset_of(_Where(stage_of(records, "records"), criteria))
        return records if criteria.limit is None else records.take(criteria.limit)

    def token_after(self, selector: Any) -> any_pb2.Any:
        """The resumption token that leads to the records after those that `select` gives."""
        return _Selection(self, selector).token_after()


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


class _Pinned(ExampleStore):
    def __init__(self, store: ExampleStore) -> None:
        self.app, self._collection = store.app, functools.cache(store.collection)

    def collection(self, name: str, split: str | None) -> Dataset:
        return self._collection(name, split)


def pinned(store: ExampleStore) -> ExampleStore:
    """For one round, whose token must not pass files that arrive after it has listed its own."""
    methods = [getattr(type(store), name, None) for name in ("select", "token_after")]
    has_own_tokens = methods != [ExampleStore.select, ExampleStore.token_after]
    return store if has_own_tokens else _Pinned(store)


def intact_records(dataset: Dataset) -> Iterator[bytes]:
    """Steps over damage, which is for a round to report or ignore, and must not bar the next."""
    with dataset.iterator(epoch=0) as records:
        while True:
            try:
                record = next(records)
            except StopIteration:
                return
            except (DataLossError, ParseError):
                continue
            if not isinstance(record, bytes):
                raise SpecError(f"a collection holds records, not {type(record).__name__}")
            yield record


def checksum(record: bytes, before: int) -> int:
    return zlib.crc32(record, zlib.crc32(len(record).to_bytes(8, "little"), before))


class _Where(Filter):
    name = "where"

    def __init__(self, source: Stage, criteria: Criteria) -> None:
        super().__init__(source, criteria.accepts)
        self.digest = criteria.digest

    @property
    def label(self) -> str:
        return self.name

    def describe(self) -> str:
        return f"{self.name}({self.digest.hex()})"


class _Selection:
    """A selector as one store reads it. Making one checks its token."""

    def __init__(self, store: ExampleStore, selector: Any) -> None:
        protos.require_selector("selector", selector)
        self.name = collection_name(selector.collection_uri, store.app)
        self.criteria = Criteria(selector)
        self.records = store.collection(self.name, self.criteria.split)
        self.stage = stage_of(self.records, "what a store's collection returns")
        self.start = self.crc = 0
        if protos.is_set(selector.resumption_token):
            try:
                self._resume(selector.resumption_token)
            except _Refused as error:
                raise CheckpointError(
                    f"the resumption token does not fit {selector.collection_uri!r}: {error}"
                ) from None
        self.remaining = self.records.skip(self.start) if self.start else self.records

    def _resume(self, token: any_pb2.Any) -> None:
        if token.Is(protos.StoppedRound.DESCRIPTOR):
            raise _Refused("it is of a round that stopped midway, which DataSpec.run continues")
        try:
            position = protos.unpack(token, protos.Position)
        except ValueError as error:
            raise _Refused(error) from None
        if position.collection != self.name:
            raise _Refused(f"it is of the collection {position.collection!r}")
        if position.criteria_digest != self.criteria.digest:
            raise _Refused("it was made under other criteria")
        for record in intact_records(self.records.take(position.records)):
            self._step_over(record)
        if (self.start, self.crc) != (position.records, position.records_crc):
            raise _Refused("it is of other data, or the records that it has passed have changed")

    def _step_over(self, record: bytes) -> None:
        self.start += 1
        self.crc = checksum(record, self.crc)

    def token_after(self) -> any_pb2.Any:
        limit, accepted = self.criteria.limit, 0
        if limit is None and self.stage.cardinality() == INFINITE_CARDINALITY:
            raise ValueError(f"collection {self.name!r} is endless: give the selector a limit")
        records = intact_records(self.remaining)
        while accepted != limit and (record := next(records, None)) is not None:
            self._step_over(record)
            with suppress(ParseError):  # As in `select`, it does not count toward the limit.
                accepted += limit is None or self.criteria.accepts(record)
        position = protos.Position(
            collection=self.name,
            criteria_digest=self.criteria.digest,
            records=self.start,
            records_crc=self.crc,
        )
        return protos.pack(position)


class _Refused(Exception):
    """Why a token does not fit."""
