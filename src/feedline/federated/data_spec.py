"""`DataSpec`: which examples a client uses, how they are prepared, and the type of the result."""

import copy
from collections.abc import Callable
from typing import Any

from google.protobuf import any_pb2

from feedline.backports import Self
from feedline.dataset.dataset import Dataset
from feedline.engine import arguments
from feedline.engine.handle import node_of
from feedline.errors import SpecError
from feedline.federated import protos
from feedline.federated.rounds import Round
from feedline.federated.signatures import RECORD, checked, result_spec
from feedline.federated.stores import ExampleStore
from feedline.values.specs import DatasetSpec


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
        """The selected records of `store`, after the preprocessing function.

        An element that breaks `type_signature` is a `SpecError`.
        """
        return self._prepare(_require_store(store).select(self._selector))

    def _prepare(self, records: Dataset) -> Dataset:
        stage = node_of(records, "what the store selects")
        if not any(part.infers_spec for part in stage.walk()) and _is_not_records(records):
            uri = self._selector.collection_uri
            raise SpecError(f"{uri!r} holds {records.element_spec!r}, not serialized records")
        prepared = records if self._function is None else records.apply(self._function)
        return checked(prepared, self.type_signature.element_spec)

    def run(self, store: ExampleStore, epoch: int = 0) -> Round:
        """Iterates over the prepared dataset, from the selector's resumption token on.

        Give the round's number as `epoch`, and seeded shuffles differ from round to round.
        """
        epoch = arguments.integer("epoch", epoch, at_least=0)
        return Round(self._selector, self._prepare, _require_store(store), epoch)

    def resumed(self, token: any_pb2.Any | None) -> Self:
        """The same spec with another resumption token. With None it starts from the beginning."""
        if not isinstance(token, any_pb2.Any | None):
            raise TypeError(f"a token is a google.protobuf.Any, not {type(token).__name__}")
        following = copy.copy(self)
        following._selector = protos.with_token(self._selector, token)
        return following

    def __repr__(self) -> str:
        return f"DataSpec({self._selector.collection_uri!r}, {self._function!r})"


def _require_store(store: ExampleStore) -> ExampleStore:
    if not isinstance(store, ExampleStore):
        raise TypeError(f"store must be an ExampleStore, not {type(store).__name__}")
    return store


def _is_not_records(records: Dataset) -> bool:
    try:
        return bool(records.element_spec != RECORD)
    except SpecError:
        return False
