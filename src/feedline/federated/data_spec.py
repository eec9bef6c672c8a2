"""`DataSpec`: which examples a client uses, how they are prepared, and the type of the result."""

import copy
from collections.abc import Callable
from typing import Any, Self

import msgpack
from google.protobuf import any_pb2
from google.protobuf.message import DecodeError

from feedline.errors import CheckpointError, SpecError
from feedline.federated import protos
from feedline.federated.selectors import collection_name
from feedline.federated.signatures import RECORD, checked, result_spec
from feedline.federated.stores import ExampleStore, checksum, intact_records, pinned
from feedline.pipeline import arguments
from feedline.pipeline.dataset import Dataset
from feedline.pipeline.handle import stage_of
from feedline.pipeline.iterator import Iterator
from feedline.values.specs import DatasetSpec

# Stored tokens depend on these.
_CHECKED_RECORDS = 1024
_CHECKED_BYTES = 4 << 20


class DataSpec:
    """A selector, and a function from its dataset of serialized records to another dataset.

    `type_signature` declares the type of the result where it cannot be inferred.
    """

    def __init__(
        self,
        example_selector_proto: Any,
        preprocessing_fn: Callable[[Dataset], Dataset] | None = None,
        *,
        type_signature: DatasetSpec | None = None,
    ) -> None:
        protos.require_selector("example_selector_proto", example_selector_proto)
        if preprocessing_fn is not None:
            arguments.function("preprocessing_fn", preprocessing_fn)
        if not isinstance(type_signature, DatasetSpec | None):
            raise TypeError(f"type_signature must be a DatasetSpec, not {type_signature!r}")
        self._selector = example_selector_proto
        self._function = preprocessing_fn
        # In a list that the copies from `resumed` share, so that it is inferred once for all.
        self._signature = [] if type_signature is None else [type_signature]

    @property
    def example_selector_proto(self) -> Any:
        """The selector that was given."""
        return self._selector

    @property
    def preprocessing_fn(self) -> Callable[[Dataset], Dataset] | None:
        """The function that was given."""
        return self._function

    @property
    def type_signature(self) -> DatasetSpec:
        """The type of the prepared dataset, found with no data."""
        if not self._signature:
            self._signature.append(DatasetSpec(result_spec(self._function, RECORD)))
        return self._signature[0]

    def dataset(self, store: ExampleStore) -> Dataset:
        """The prepared dataset. An element that breaks `type_signature` is a `SpecError`."""
        if not isinstance(store, ExampleStore):
            raise TypeError(f"store must be an ExampleStore, not {type(store).__name__}")
        records = store.select(self._selector)
        stage = stage_of(records, "what the store selects")
        if not any(part.infers_spec for part in stage.walk()) and _is_not_records(records):
            uri = self._selector.collection_uri
            raise SpecError(f"{uri!r} holds {records.element_spec!r}, not serialized records")
        prepared = records if self._function is None else records.apply(self._function)
        return checked(prepared, self.type_signature.element_spec)

    def run(self, store: ExampleStore, epoch: int = 0) -> "Round":
        """Iterates over the prepared dataset, from the selector's resumption token on.

        Give the round's number as `epoch`, and seeded shuffles differ from round to round.
        """
        return Round(self, store, arguments.integer("epoch", epoch, at_least=0))

    def resumed(self, token: any_pb2.Any | None) -> Self:
        """The same spec with another resumption token. With None it starts from the beginning."""
        if not isinstance(token, any_pb2.Any | None):
            raise TypeError(f"a token is a google.protobuf.Any, not {type(token).__name__}")
        following = copy.copy(self)
        following._selector = protos.with_token(self._selector, token)
        return following

    def __repr__(self) -> str:
        return f"DataSpec({self._selector.collection_uri!r}, {self._function!r})"


def _is_not_records(records: Dataset) -> bool:
    try:
        return bool(records.element_spec != RECORD)
    except SpecError:
        return False


class Round(Iterator):
    """One run of a spec on a store: an iterator that can say where the next round starts."""

    def __init__(self, spec: DataSpec, store: ExampleStore, epoch: int) -> None:
        selector, state, store = spec.example_selector_proto, None, pinned(store)
        token = selector.resumption_token
        if token.Is(protos.StoppedRound.DESCRIPTOR):
            token, state = _stopped_round(selector, store)
        spec = spec.resumed(token)  # A copy, which later edits of the selector leave alone.
        super().__init__(stage_of(spec.dataset(store), "the dataset"), epoch)
        self._store, self._selector = store, spec.example_selector_proto
        if state is not None:
            self.load_state_dict(state)

    def resumption_token(self) -> any_pb2.Any:
        """Leads to the elements not yet delivered or, if there are none, to the next records."""
        state = self.state_dict()
        with Iterator(self._stage, 0) as rest:
            rest.load_state_dict(state)
            try:
                next(rest)
            except StopIteration:
                return self._store.token_after(self._selector)
            except Exception:
                pass  # The next round meets this error in its turn.
        stopped = protos.StoppedRound(
            selector=self._selector.SerializeToString(deterministic=True),
            state=msgpack.packb(state, unicode_errors="surrogatepass"),
            records_crc=_opening_checksum(self._store, self._selector),
        )
        return protos.pack(stopped)


def _opening_checksum(store: ExampleStore, selector: Any) -> int:
    """Of a round's first records, since a state only samples files and trusts generators."""
    crc = size = 0
    for record in intact_records(store.select(selector).take(_CHECKED_RECORDS)):
        crc, size = checksum(record, crc), size + len(record)
        if size >= _CHECKED_BYTES:
            break
    return crc


def _stopped_round(selector: Any, store: ExampleStore) -> tuple[any_pb2.Any, Any]:
    """The token that the round began with, and the state of its iterator."""
    refusal = f"the resumption token does not fit {selector.collection_uri!r}"
    try:
        stopped = protos.unpack(selector.resumption_token, protos.StoppedRound)
        first = protos.ExampleSelector.FromString(stopped.selector)
        state = msgpack.unpackb(stopped.state, unicode_errors="surrogatepass")
        name = collection_name(first.collection_uri, store.app)
    except (ValueError, DecodeError) as error:
        raise CheckpointError(f"{refusal}: it cannot be read: {error}") from None
    if name != collection_name(selector.collection_uri, store.app):
        raise CheckpointError(f"{refusal}: it is of the collection {name!r}")
    if first.criteria != selector.criteria:
        raise CheckpointError(f"{refusal}: it was made under other criteria")
    if stopped.records_crc != _opening_checksum(store, first):
        raise CheckpointError(f"{refusal}: it is of other data, or the data has changed since")
    return first.resumption_token, state or {}
