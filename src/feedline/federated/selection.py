"""The records that a selector picks, and the tokens that mark a position in a collection."""

import hashlib
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from google.protobuf import any_pb2

from feedline.dataset.dataset import Dataset
from feedline.engine.handle import dataset_of, node_of
from feedline.engine.node import ALL, INFINITE_CARDINALITY, Node
from feedline.errors import CheckpointError, DataLossError, ParseError, SpecError
from feedline.federated import protos
from feedline.federated.resumed import Resumed, SideRun, State, pack_state, unpack_state
from feedline.federated.selectors import Criteria, collection_name
from feedline.ops.filter import Filter
from feedline.ops.skip import Skip

_FEW_RECORDS = 1024
"""Up to this many passed records are all read again if the collection has changed."""


def refusal(selector: Any, cause: object) -> CheckpointError:
    uri = selector.collection_uri
    return CheckpointError(f"the resumption token does not fit {uri!r}: {cause}")


def intact_records(run: SideRun) -> Iterator[bytes]:
    """Steps over damage, which is for a round to report or ignore, and must not bar the next."""
    for record in run.skipping(lambda error: isinstance(error, DataLossError | ParseError)):
        if not isinstance(record, bytes):
            raise SpecError(f"a collection holds records, not {type(record).__name__}")
        yield record


def checksum(record: bytes, before: int = 0) -> int:
    return zlib.crc32(record, zlib.crc32(len(record).to_bytes(8, "little"), before))


class _Where(Filter):
    name = "where"

    def __init__(self, source: Node, criteria: Criteria) -> None:
        super().__init__(source, criteria.accepts)
        self.digest = criteria.digest

    @property
    def label(self) -> str:
        return self.name

    def describe(self) -> str:
        return f"{self.name}({self.digest.hex()})"


class Selection:
    """A selector as one store reads it. Making one checks its token."""

    def __init__(
        self, collection: Callable[[str, str | None], Dataset], app: str, selector: Any
    ) -> None:
        protos.require_selector("selector", selector)
        name = collection_name(selector.collection_uri, app)
        self.criteria = Criteria(selector)
        self.records = collection(name, self.criteria.split)
        self.stage = node_of(self.records, "what a store's collection returns")
        self.position = protos.Position(collection=name, criteria_digest=self.criteria.digest)
        self.state: State | None = None
        """Of an iterator that has just passed the records before the position."""
        self.has_moved = False
        """Whether the same records are stored in another way than when the token was made."""
        if protos.is_set(selector.resumption_token):
            try:
                self._resume(selector.resumption_token)
            except _Refused as error:
                raise refusal(selector, error) from None

    def selected(self) -> Dataset:
        records, passed = self.records, self.position.records
        if self.position.HasField("shortcut"):
            records = dataset_of(self._remaining())
        elif passed:
            records = dataset_of(Skip(self.stage, passed))
        if self.criteria.conditions:
            records = dataset_of(_Where(node_of(records, "records"), self.criteria))
        return records if self.criteria.limit is None else records.take(self.criteria.limit)

    def _remaining(self) -> Node:
        if self.state is None and self.position.records:
            return Skip(self.stage, self.position.records)
        return Resumed(self.stage, self.state, self.position.records)

    def _resume(self, token: any_pb2.Any) -> None:
        if token.Is(protos.StoppedRound.DESCRIPTOR) or token.Is(protos.CutRound.DESCRIPTOR):
            raise _Refused("it is of a round that stopped midway, which DataSpec.run continues")
        try:
            position = protos.unpack(token, protos.Position)
        except ValueError as error:
            raise _Refused(error) from None
        if position.collection != self.position.collection:
            raise _Refused(f"it is of the collection {position.collection!r}")
        if position.criteria_digest != self.criteria.digest:
            raise _Refused("it was made under other criteria")
        self.position = position
        if not position.HasField("shortcut"):
            self._read_passed_records()
            return
        shortcut, (files, earlier, whole) = position.shortcut, self._digests()
        self.state = self._state_by_shortcut()
        self.has_moved = self.state is None
        # Records may have been added to what was the last file, or in new files.
        is_trusted = whole == shortcut.whole_digest or (
            position.records > _FEW_RECORDS
            and files >= shortcut.files
            and earlier(shortcut.files) == shortcut.earlier_digest
        )
        if self.has_moved or not is_trusted:
            self._read_passed_records()

    def _digests(self) -> tuple[int, Callable[[int], bytes], bytes]:
        """The number of files, a digest of all but the last of so many, and one of everything."""
        stages = self.stage.walk()
        files = [digest for stage in stages for _, digest in stage.file_digests()]
        plan = [(stage.describe() or "").encode(errors="replace") for stage in stages]
        return len(files), lambda count: _digest(files[: max(count - 1, 0)]), _digest(plan + files)

    def _state_by_shortcut(self) -> State | None:
        """Reads only the first and the last of the passed records. None if either differs."""
        shortcut = self.position.shortcut
        with suppress(CheckpointError, DataLossError, ParseError):
            if self._first_crc() == shortcut.first_crc:
                with SideRun(Resumed(self.stage, unpack_state(shortcut.state))) as run:
                    last = next(intact_records(run), None)
                    if last is not None and checksum(last) == shortcut.last_crc:
                        return run.state_dict()
        return None

    def _first_crc(self) -> int:
        with SideRun(self.stage) as run:
            return checksum(next(intact_records(run), b""))

    def _read_passed_records(self) -> None:
        count = crc = 0
        with SideRun(self.stage) as run:
            for record in islice(intact_records(run), min(self.position.records, ALL)):
                count, crc = count + 1, checksum(record, crc)
            if (count, crc) != (self.position.records, self.position.records_crc):
                raise _Refused(
                    "it is of other data, or the records that it has passed have changed"
                )
            with suppress(CheckpointError):  # A collection need not be one that can be saved.
                self.state = run.state_dict()

    def token_after(self, most: int = ALL) -> any_pb2.Any:
        """Leads to the records after those selected, or after the first `most` of them."""
        limit = most if self.criteria.limit is None else min(most, self.criteria.limit)
        if limit == ALL and self.stage.cardinality() == INFINITE_CARDINALITY:
            name = self.position.collection
            raise ValueError(f"collection {name!r} is endless: give the selector a limit")
        after = protos.Position()
        after.CopyFrom(self.position)
        accepted, last = 0, None
        with SideRun(self._remaining()) as run:
            records = intact_records(run)
            while accepted != limit and (record := next(records, None)) is not None:
                after.records += 1
                after.records_crc, last = checksum(record, after.records_crc), record
                with suppress(ParseError):  # As in `selected`, it does not count toward the limit.
                    accepted += limit == ALL or self.criteria.accepts(record)
        if last is not None:
            after.ClearField("shortcut")
        if last is not None or (after.records and not after.HasField("shortcut")):
            with suppress(CheckpointError):
                after.shortcut.CopyFrom(self._shortcut(after.records))
        return protos.pack(after)

    def _shortcut(self, records: int) -> Any:
        """It leads to the last of so many records: a state after it might know of no more."""
        is_ahead = self.state is not None and records > self.position.records
        start = Resumed(self.stage, self.state, self.position.records) if is_ahead else self.stage
        before = records - 1 - (self.position.records if is_ahead else 0)
        with SideRun(start) as run:
            found = intact_records(run)
            for _ in islice(found, before):
                pass
            state = self.state if is_ahead and not before else run.state_dict()
            last = next(found, b"")
        files, earlier, whole = self._digests()
        return protos.Shortcut(
            state=pack_state(state or {}),
            first_crc=self._first_crc(),
            last_crc=checksum(last),
            files=files,
            earlier_digest=earlier(files),
            whole_digest=whole,
        )


def _digest(parts: list[bytes]) -> bytes:
    return hashlib.sha256(b"\0".join(parts)).digest()[:8]


class _Refused(Exception):
    """Why a token does not fit."""
