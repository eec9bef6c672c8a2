"""What stages that turn one element into many share: the address `(parent, inner)`."""

from collections.abc import Iterator, Sequence
from typing import Any

from feedline.engine.block import Address
from feedline.engine.context import Context
from feedline.engine.fetching import fetch, group_by_label, placed
from feedline.engine.node import Fetched, Node, place_of
from feedline.engine.saved_rows import Parent, Stored
from feedline.engine.traits import Traits
from feedline.values.elements import nbytes, shared

_SMALL_BYTES = 1024


class Expanding(Node):
    traits = Traits(addresses="own", splits=True, reads_values=False)

    def fetch_inner(
        self, context: Context, parent: Parent, value: Any, inner: list[Address]
    ) -> Fetched:
        raise NotImplementedError

    def fetch(self, context: Context, addresses: Sequence[Address]) -> Fetched:
        groups = group_by_label(addresses)
        for parent, value in self.fetch_parents(context, list(groups)):
            places, inner = groups[parent]
            yield from placed(self.fetch_inner(context, parent, value, inner), places)

    def fetch_parents(
        self, context: Context, parents: list[Parent]
    ) -> Iterator[tuple[Parent, Any]]:
        yield from (
            (parent, parent.stored.value) for parent in parents if parent.stored is not None
        )
        if known := [parent for parent in parents if parent.stored is None]:
            for block in fetch(self.input, context.asking(), [parent.address for parent in known]):
                yield from zip(
                    [known[place] for place in block.addresses], block.rows(), strict=True
                )

    def locate(self, address: Address, row: int | None = None) -> str | None:
        parent, inner = address
        inside = parent.origin.locate(inner, row) if parent.origin else None
        return inside or place_of(self.input, parent.address)


def parent_of(value: Any, address: Address, position: int = 0) -> tuple[Parent, Any]:
    """An element as a parent one, and its value, made read-only if a state will hold that."""
    if address is not None:
        return Parent(position, address), value
    value = shared(value)
    return Parent(position, None, Stored(value)), value


def has_small_address(parent: Parent) -> bool:
    """If the parent element must be saved by value and is large, its parts are saved instead."""
    return parent.stored is None or nbytes(parent.stored.value) <= _SMALL_BYTES
