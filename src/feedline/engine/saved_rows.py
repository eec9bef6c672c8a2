"""Elements in a snapshot: kept as addresses where they have one, else by value."""

import copy
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from feedline.engine.block import (
    END,
    Address,
    Block,
    Recipe,
    Snapshot,
    frozen_addresses,
    has_unaddressed,
)
from feedline.engine.context import Context
from feedline.engine.fetching import fetch_all
from feedline.engine.node import Node
from feedline.engine.traits import Level
from feedline.engine.work import Work, Worker, finished_values, workers_of
from feedline.errors import CheckpointError
from feedline.values import columns
from feedline.values.columns import Indices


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


class Parent:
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
        self.origin: Node | None = None
        """The nested plan, if it reads files."""
        self.digest = digest
        """A fingerprint of those files, once a state has asked for it."""

    def checked_digest(self) -> bytes | None:
        if self.digest is None and self.origin is not None:
            self.digest = self.origin.files_mark()
        return self.digest

    def __reduce__(self) -> tuple[Any, ...]:
        return Parent, (self.position, self.address, self.stored, self.checked_digest())


def save_rows(node: Node, block: Block, order: Indices | None = None) -> Snapshot:
    """Some of the node's elements. Rows without an address must have been `protected`."""
    addresses = frozen_addresses(
        block.addresses if order is None else columns.take(block.addresses, order)
    )
    if not has_unaddressed(addresses):
        return addresses, None
    places = [place for place, address in enumerate(addresses) if address is None]
    kept = block.take(places if order is None else order[places])
    if not any(kept.recipes()):
        return addresses, Stored(kept.rows())
    numbers = {_identity(each): number for number, each in enumerate(written_nodes(node))}
    return addresses, Stored(kept.rows()), tuple(_saved(each, numbers) for each in kept.recipes())


def written_nodes(node: Node) -> list[Any]:
    """A state names pending work by its place in this list."""
    return [each for each in node.walk() if not each.traits.is_transparent]


def _identity(worker: Any) -> Any:
    key = getattr(worker, "work_key", None)
    return worker if key is None else (type(worker), key)


def _saved(recipe: Recipe, numbers: dict[Any, int]) -> Any:
    return tuple(
        (numbers[_identity(work.worker)], tuple(_saved(each, numbers) for each in work.inner))
        for work in recipe
    )


def _recipe(saved: Any, nodes: list[Any]) -> Recipe:
    works = [Work(nodes[at], tuple(_recipe(each, nodes) for each in inner)) for at, inner in saved]
    if not all(isinstance(work.worker, Worker) for work in works):
        raise CheckpointError("the state does not fit: it leaves work to a stage that has none")
    return tuple(works)


def restore_rows(node: Node, context: Context, saved: Snapshot) -> Block:
    """The inverse of `save_rows`, in the form that the context's demand allows."""
    addresses, stored, *recipes = saved
    known = [address for address in addresses if address is not None]
    block = fetch_all(node, context, known) if known else END
    if len(known) == len(addresses):
        return block
    if stored is None or len(known) + len(stored.value) != len(addresses):
        raise CheckpointError("the state does not fit: it lacks an element that has no address")
    kept = Block.unaddressed(list(stored.value))
    if recipes:
        nodes = written_nodes(node)
        distinct = {saved: _recipe(saved, nodes) for saved in set(recipes[0])}
        kept.pending = [distinct[saved] for saved in recipes[0]]
        traits = [worker.traits for recipe in distinct.values() for worker in workers_of(recipe)]
        if any(
            context.demand.defers < (Level.BATCH if each.groups else each.work) for each in traits
        ):
            kept = Block.unaddressed(
                finished_values(context.unmetered(), node, kept.protected(), True)
            )
    order = np.argsort([address is None for address in addresses], kind="stable").argsort()
    return Block.concat([block, kept]).take(order).protected()


def restore_groups(node: Node, context: Context, saved: Snapshot) -> list[Block]:
    """From their lengths and one `save_rows` of them all, so that each row is fetched once."""
    block = restore_rows(node, context, saved[1])
    return [block[start:stop] for start, stop in pairwise(accumulate(saved[0], initial=0))]
