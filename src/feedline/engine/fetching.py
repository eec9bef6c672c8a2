"""Computing elements again from their addresses."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from feedline.engine.block import Address, Block, Pending
from feedline.engine.context import Context
from feedline.engine.node import Fetched, Node
from feedline.engine.one_to_one import OneToOne
from feedline.engine.planner import choose
from feedline.engine.work import Work, finished_values, with_work
from feedline.errors import CheckpointError
from feedline.values.columns import Column

_FINISHED_AT_ONCE = 1024


def fetch(node: Node, context: Context, addresses: Sequence[Address]) -> Fetched:
    """The node's elements at these addresses, in the form that the context's demand allows."""
    demand, finishes = choose(node, context.demand, context.run.rules)
    below = context.asking(demand)
    is_own = node.traits.addresses != "input's"
    for block in node.fetch(below, addresses) if is_own else fetch(node.input, below, addresses):
        if isinstance(node, OneToOne):
            block = with_work(block, Work(node)) if finishes else node.deferred(below, block)
        if not (finishes and block.pending):
            yield block
            continue
        for start in range(0, len(block), _FINISHED_AT_ONCE):
            part = block[start : start + _FINISHED_AT_ONCE]
            named = part.at([addresses[place] for place in part.addresses])
            values = finished_values(context.unmetered(), node, named, context.demand.wants_objects)
            yield Block(values, part.addresses)


def fetch_all(node: Node, context: Context, addresses: Sequence[Address]) -> Block:
    blocks = list(fetch(node, context, addresses))
    if len(blocks) == 1 and blocks[0].addresses == range(len(addresses)):
        return blocks[0].at(list(addresses))
    block = Block.concat([block.at(list(block.addresses)) for block in blocks])
    return block.take(np.argsort(block.addresses)).at(list(addresses))


def whole_request(values: Column, pending: Pending = ()) -> Block:
    """The answer to a fetch that has every row in order."""
    return Block(values, range(len(values)), pending)


def fetch_by_label(addresses: Sequence[Address], fetch_inner: Callable[..., Fetched]) -> Fetched:
    """For addresses `(label, inner)`: asks `fetch_inner(label, inners)` once for each label."""
    for label, (places, inners) in group_by_label(addresses).items():
        yield from placed(fetch_inner(label, inners), places)


def group_by_label(addresses: Sequence[Address]) -> dict[Any, tuple[list[int], list[Address]]]:
    groups: dict[Any, tuple[list[int], list[Address]]] = {}
    for place, (label, inner) in enumerate(addresses):
        places, inners = groups.get(label) or groups.setdefault(label, ([], []))
        places.append(place)
        inners.append(inner)
    return groups


def placed(fetched: Fetched, places: Sequence[int]) -> Fetched:
    """What was fetched for a part of the addresses, at its places among all of them."""
    for block in fetched:
        yield block.at([places[place] for place in block.addresses])


def fetch_groups(
    node: Node,
    context: Context,
    groups: Sequence[Sequence[Address]],
    build: Callable[[int, list[Any]], Any],
) -> Fetched:
    """`build(number, elements)` for each group of addresses, as soon as all of it has come."""
    if not all(groups):
        raise CheckpointError("the state does not fit: it holds an empty group of elements")
    slots = [(number, index) for number, group in enumerate(groups) for index in range(len(group))]
    members: dict[int, dict[int, Any]] = {}
    for block in fetch(node, context.asking(), [address for group in groups for address in group]):
        built = Block([], [])
        for place, value in zip(block.addresses, block.rows(), strict=True):
            number, index = slots[place]
            members.setdefault(number, {})[index] = value
            if len(members[number]) == len(groups[number]):
                group = members.pop(number)
                built.values.append(build(number, [group[at] for at in range(len(group))]))
                built.addresses.append(number)
        yield built
