"""Elements in a snapshot: kept as addresses where they have one, else by value."""

import copy
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any, Protocol

from feedline.errors import CheckpointError
from feedline.pipeline.chunk import Address, Chunk, Snapshot, frozen, has_unaddressed
from feedline.pipeline.context import Context


class Fetcher(Protocol):
    name: str

    def fetch_all(self, context: Context, addresses: Sequence[Address]) -> list[Any]: ...


class Origin(Protocol):
    def locate(self, address: Address, row: int | None = None) -> str | None: ...

    def files_digest(self) -> bytes: ...


class Stored:
    """A value that is not plain data. Nothing may change it while a snapshot holds it."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value


class UserState(Stored):
    """A copy of the state of a user's object. Snapshots are taken whether or not anything is ever
    saved, so a failure to make the copy is raised only when it is needed."""

    __slots__ = ("failure",)

    def __init__(self, label: str, state_dict: Callable[[], Any]) -> None:
        self.value = self.failure = None
        try:
            self.value = copy.deepcopy(state_dict())
        except Exception as error:
            self.failure = (
                f"the state of {label} cannot be saved: its state_dict must give plain data, but "
                f"copying that raised {error!r}"
            )


def value_of(stored: Stored) -> Any:
    if isinstance(stored, UserState) and stored.failure:
        raise CheckpointError(stored.failure)
    return stored.value


def saved_number(value: Any, most: int = 2**62, least: int = 0) -> int:
    """A count or an index from a state, checked now so that no later read fails on it."""
    if type(value) is not int or not least <= value <= most:
        raise CheckpointError(
            f"the state does not fit: it holds {value!r:.60} in place of a number from {least} to "
            f"{most}"
        )
    return value


def check_positions(addresses: Sequence[Address], length: int) -> None:
    """For addresses that are positions, since those from a state may be used only much later."""
    if set(map(type, addresses)) - {int}:
        raise CheckpointError("the state does not fit: an element's position is not a number")
    if addresses:
        saved_number(min(addresses), length - 1)
        saved_number(max(addresses), length - 1)


class Outer:
    """An element that a stage turned into many, shared by all their addresses and saved once."""

    __slots__ = ("address", "digest", "origin", "position", "stored")

    def __init__(
        self,
        position: int,
        address: Address,
        stored: Stored | None = None,
        digest: bytes | None = None,
    ) -> None:
        self.position = position
        self.address = address
        self.stored = stored
        self.origin: Origin | None = None
        """The nested plan, if it reads files."""
        self.digest = digest
        """A fingerprint of those files, once a state has asked for it."""


def hold(chunk: Chunk) -> Snapshot:
    addresses = frozen(chunk.addresses)
    if not has_unaddressed(addresses):
        return addresses, None
    pairs = zip(chunk.values, addresses, strict=True)
    return addresses, Stored([value for value, address in pairs if address is None])


def recall(stage: Fetcher, context: Context, held: Snapshot) -> Chunk:
    """The inverse of `hold`, for elements that `stage` produced."""
    addresses, stored = held
    known = [address for address in addresses if address is not None]
    values = stage.fetch_all(context, known) if known else []
    if stored is not None:
        fetched, kept = iter(values), iter(stored.value)
        values = [next(kept if address is None else fetched) for address in addresses]
    elif len(known) < len(addresses):
        raise CheckpointError("the state does not fit: it lacks an element that has no address")
    chunk = Chunk(values, list(addresses))
    chunk.protect_unaddressed()
    return chunk


def hold_groups(groups: Iterable[Chunk]) -> Snapshot:
    """Several chunks as one, so that a restore fetches what they have in common once."""
    joined, sizes = Chunk([], []), []
    for group in groups:
        joined.extend(group)
        sizes.append(len(group))
    return tuple(sizes), hold(joined)


def recall_groups(stage: Fetcher, context: Context, held: Snapshot) -> list[Chunk]:
    joined = recall(stage, context, held[1])
    return [joined[start:stop] for start, stop in pairwise(accumulate(held[0], initial=0))]
