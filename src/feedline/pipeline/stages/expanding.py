"""What stages that turn one element into many share: the address `(outer, inner)`."""

from collections.abc import Iterator, Sequence
from typing import Any

from feedline.pipeline.chunk import Address
from feedline.pipeline.context import Context
from feedline.pipeline.held import Outer, Stored
from feedline.pipeline.stage import Fetched, Unary, group_by_label, placed
from feedline.values.elements import nbytes, shared

_SMALL_BYTES = 1024


class Expanding(Unary):
    splits_elements = True

    def fetch_inner(
        self, context: Context, outer: Outer, value: Any, addresses: list[Address]
    ) -> Fetched:
        raise NotImplementedError

    def fetch(self, context: Context, addresses: Sequence[Address]) -> Fetched:
        groups = group_by_label(addresses)
        for outer, value in self.fetch_outer(context, list(groups)):
            places, inner = groups[outer]
            yield from placed(self.fetch_inner(context, outer, value, inner), places)

    def fetch_outer(self, context: Context, outers: list[Outer]) -> Iterator[tuple[Outer, Any]]:
        yield from ((outer, outer.stored.value) for outer in outers if outer.stored is not None)
        addressed = [outer for outer in outers if outer.stored is None]
        if addressed:
            for places, values in self.input.fetch(context, [each.address for each in addressed]):
                yield from zip([addressed[place] for place in places], values, strict=True)

    def locate(self, address: Address, row: int | None = None) -> str | None:
        if address is None:
            return None
        outer, inner = address
        inside = outer.origin.locate(inner, row) if outer.origin else None
        return inside or self.input.locate(outer.address)


def outer_of(value: Any, address: Address, position: int = 0) -> tuple[Outer, Any]:
    """An element as an outer one, and its value, made read-only if a state will hold that."""
    if address is not None:
        return Outer(position, address), value
    value = shared(value)
    return Outer(position, None, Stored(value)), value


def lends_address(outer: Outer) -> bool:
    """If the outer element must be saved by value and is large, its parts are saved instead."""
    return outer.stored is None or nbytes(outer.stored.value) <= _SMALL_BYTES
