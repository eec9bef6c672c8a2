"""One run of a data spec, and the token with which the next run goes on."""

import copy
from collections.abc import Callable
from itertools import islice
from typing import Any

from google.protobuf import any_pb2
from google.protobuf.message import DecodeError

from feedline.dataset.dataset import Dataset
from feedline.dataset.iterator import Iterator
from feedline.engine.context import Seeds
from feedline.engine.handle import node_of
from feedline.engine.node import ALL
from feedline.errors import CheckpointError
from feedline.federated import protos
from feedline.federated.consumption import Consumption, Cut
from feedline.federated.resumed import SideRun, State, draws_with, pack_state, unpack_state
from feedline.federated.selection import checksum, intact_records, refusal
from feedline.federated.selectors import collection_name
from feedline.federated.stores import ExampleStore, PinnedStore, pinned

# Stored tokens depend on these.
_CHECKED_RECORDS = 1024
_CHECKED_BYTES = 4 << 20

_CHANGED = "it is of other data, or the data has changed since"


class Round(Iterator):
    """One run of a spec on a store: an iterator that can say where the next round starts."""

    def __init__(
        self, selector: Any, prepare: Callable[[Dataset], Dataset], store: ExampleStore, epoch: int
    ) -> None:
        self._store = pinned(store)
        stopped, self._began = self._unwrap(selector, protos.StoppedRound)
        self._cut_round, self._selector = self._unwrap(self._began, protos.CutRound)
        self._had_errors = stopped is not None and stopped.had_errors
        records = self._store.select(self._selector)
        self._source = node_of(records, "what the store selects")
        self._written = node_of(prepare(records), "the dataset")
        if stopped is not None and stopped.records_crc != self._opening_checksum():
            raise refusal(selector, _CHANGED)
        self._consumption = None if self._cut_round is None else self._resume_cuts()
        stage = self._consumption.root if self._consumption else self._written
        super().__init__(stage, draws_with(stage, epoch, self._kept_seeds()))
        if stopped is not None:
            self.load_state_dict(self._state(stopped.state))

    @property
    def _seeds(self) -> Seeds:
        return dict(zip(self._stage.seeds, self._draws.seeds, strict=True))

    def _unwrap(self, selector: Any, kind: Any) -> tuple[Any, Any]:
        """The token if it is of this kind, and a copy of the selector with the token it holds."""
        token = selector.resumption_token
        if not token.Is(kind.DESCRIPTOR):
            return None, protos.with_token(selector, token)
        try:
            message = protos.unpack(token, kind)
            first = protos.ExampleSelector.FromString(message.selector)
            name = collection_name(first.collection_uri, self._store.app)
        except (ValueError, DecodeError) as error:
            raise refusal(selector, f"it cannot be read: {error}") from None
        if name != collection_name(selector.collection_uri, self._store.app):
            raise refusal(selector, f"it is of the collection {name!r}")
        if first.criteria.SerializeToString() != selector.criteria.SerializeToString():
            raise refusal(selector, "it was made under other criteria")
        return message, protos.with_token(selector, first.resumption_token)

    def _state(self, packed: bytes) -> State:
        try:
            return unpack_state(packed)
        except CheckpointError as error:
            raise refusal(self._selector, error) from None

    def _resume_cuts(self) -> Consumption:
        saved = self._cut_round
        try:
            self._after = protos.ExampleSelector.FromString(saved.selector_after)
        except (DecodeError, UnicodeDecodeError):
            raise refusal(self._selector, "it is damaged") from None
        if isinstance(self._store, PinnedStore):
            has_changed = self._store.selection(self._after).has_moved
        else:
            has_changed = saved.data_digest != self._data_digest(saved.records)
        if has_changed:
            raise refusal(self._selector, _CHANGED)
        cuts = {}
        for cut in saved.cuts:
            seeds = list(zip(cut.seeds, cut.epochs, strict=False))
            cuts[cut.stages] = Cut(self._state(cut.state), cut.passed, seeds, cut.pass_length)
        consumption = Consumption(self._written, self._source, saved.records, cuts)
        if missing := sorted(set(cuts) - set(consumption.resumed)):
            cause = f"it goes on in {missing[-1]}, with which the function no longer starts"
            raise refusal(self._selector, cause)
        return consumption

    def _kept_seeds(self) -> Seeds:
        """Whatever the round's epoch, a position holds only in the order it was found in."""
        kept: Seeds = {}
        if protos.is_set(self._selector.resumption_token):
            kept = {seed: (seed.value, 0) for seed in self._source.seeds}
        if self._consumption is not None:
            for name, stage in self._consumption.resumed.items():
                saved = self._consumption.cuts[name].seeds
                kept.update(zip(stage.seeds, saved, strict=False))
        return kept

    def __next__(self) -> Any:
        try:
            return super().__next__()
        except StopIteration:
            raise
        except Exception:
            self._had_errors = True
            raise

    next = get_next = __next__

    def resumption_token(self) -> any_pb2.Any:
        """A token for the elements not yet delivered or, if there are none, the next records."""
        state, had_errors = self.state_dict(), self._had_errors or self.skipped_errors > 0
        with Iterator(self._stage, 0) as rest:
            rest.load_state_dict(state)
            try:
                is_finished = next(rest, rest) is rest
            except Exception:
                is_finished = False  # The next round meets this error in its turn.
            if is_finished:
                return self._token_after_end(had_errors or rest.skipped_errors > 0)
        stopped = protos.StoppedRound(
            selector=self._began.SerializeToString(deterministic=True),
            state=pack_state(state),
            records_crc=self._opening_checksum(),
            had_errors=had_errors,
        )
        return protos.pack(stopped)

    def _token_after_end(self, had_errors: bool) -> any_pb2.Any:
        store, selector = self._store, self._selector
        selection = store.selection(selector) if isinstance(store, PinnedStore) else None
        consumption = self._consumption or Consumption(self._written, self._source, ALL, {})
        has_limit = selection is None or selection.criteria.limit is not None
        consumed = consumption.measure(
            self._seeds,
            had_errors=had_errors,
            can_count=selection is not None,
            has_limit=has_limit,
            has_grown=self._has_grown,
        )
        if consumed != ALL or (selection is not None and has_limit):
            self._require_first_order()
        if isinstance(consumed, dict):
            return self._cut_token(consumed)
        if consumed < ALL and selection is not None:
            return selection.token_after(consumed)
        if self._cut_round is None:
            return store.token_after(selector)
        return copy.deepcopy(self._after.resumption_token)  # type: ignore[no-any-return]

    def _require_first_order(self) -> None:
        for seed in self._source.seeds:
            if seed.reshuffles and seed.kind.endswith("shuffle") and self._seeds[seed][1]:
                raise ValueError(
                    f"no token can mark a place in {self._selector.collection_uri!r}, since the "
                    "store shuffles it anew in each epoch: shuffle in the data spec's function"
                )

    def _has_grown(self) -> bool:
        if self._cut_round is None:
            return False
        with SideRun(node_of(self._store.select(self._after), "the records")) as run:
            return next(intact_records(run), None) is not None

    def _cut_token(self, cuts: dict[str, Cut]) -> any_pb2.Any:
        token = protos.CutRound()
        if self._cut_round is not None:
            token.CopyFrom(self._cut_round)
            token.ClearField("cuts")
        else:
            after = protos.with_token(self._selector, self._store.token_after(self._selector))
            token.selector = self._selector.SerializeToString(deterministic=True)
            token.selector_after = after.SerializeToString(deterministic=True)
            with SideRun(self._source) as run:
                token.records = sum(1 for _ in intact_records(run))
            if not isinstance(self._store, PinnedStore):
                token.data_digest = self._data_digest(token.records)
        for name, cut in cuts.items():
            token.cuts.add(
                stages=name,
                state=pack_state(cut.state),
                passed=cut.passed,
                pass_length=cut.pass_length,
                seeds=[value for value, _ in cut.seeds],
                epochs=[epoch for _, epoch in cut.seeds],
            )
        return protos.pack(token)

    def _data_digest(self, records: int) -> bytes:
        """For a store with tokens of its own, which are not known to check the data."""
        return self._source.files_digest() + self._opening_checksum(records).to_bytes(4, "little")

    def _opening_checksum(self, most: int = ALL) -> int:
        """Of a round's first records, since a state only samples files and trusts generators."""
        crc = size = 0
        with SideRun(self._source) as run:
            for record in islice(intact_records(run), min(most, _CHECKED_RECORDS)):
                crc, size = checksum(record, crc), size + len(record)
                if size >= _CHECKED_BYTES:
                    break
        return crc
