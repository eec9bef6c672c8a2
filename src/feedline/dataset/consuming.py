"""The ways of reading a plan other than iterating over it."""

from contextlib import suppress
from itertools import islice
from typing import Any, SupportsIndex

import numpy as np

from feedline.dataset.draws import draws_at
from feedline.dataset.iterator import Iterator, context_for
from feedline.dataset.sources import store_prefix
from feedline.engine import arguments
from feedline.engine.fetching import fetch_all
from feedline.engine.node import ALL, INFINITE_CARDINALITY, Node
from feedline.errors import SpecError
from feedline.io.files import PathArg
from feedline.ops.functions import Function, call
from feedline.ops.global_shuffle import known_length
from feedline.values.elements import copied, normalize, owned, shared
from feedline.values.nest import Nest


def reduce(node: Node, initial_state: Nest, function: Function) -> Any:
    state = copied(normalize(initial_state))
    for element in Iterator(node):
        state = normalize(function(state, element))
    return state


def single_element(node: Node) -> Any:
    elements = list(islice(Iterator(node), 2))
    if len(elements) != 1:
        raise ValueError(f"the dataset has {'more than one' if elements else 'no'} element")
    return elements[0]


def save(node: Node, folder: PathArg, compression: str | None, shard_func: Function | None) -> None:
    from feedline.io.stores import save_elements
    from feedline.ops.stored import Chunks

    if node.cardinality() == INFINITE_CARDINALITY:
        raise ValueError("an endless dataset cannot be saved: take a part of it")

    def shard_of(element: Nest) -> int:
        shard = call(shard_func, shared(element))  # type: ignore[arg-type]
        return arguments.integer("what shard_func returns", shard)

    with Iterator(node if shard_func else Chunks(node)) as elements:
        parts = (([each], shard_of(each)) if shard_func else (each.value, 0) for each in elements)
        save_elements(store_prefix(folder), parts, compression, node.certain_spec())


def element_at(node: Node, index: SupportsIndex) -> Any:
    position = arguments.integer("the index", index)
    is_endless = position >= 0 and node.cardinality(ALL) == INFINITE_CARDINALITY
    length = ALL if is_endless else known_length(node)
    if not -length <= position < length:
        raise IndexError(f"element {position} is out of range for a dataset of {length}")
    context = context_for(node, draws_at(node, 0))._replace(meters=None)
    try:
        addresses = node.addresses_at(context, np.array([position % length]))
        return owned(fetch_all(node, context, addresses).rows()[0])
    finally:
        context.run.close()


def fresh_spec(node: Node) -> Nest:
    """Infers every stage's type again, so that an observer sees each function called."""
    for part in node.walk():
        part._spec = None
        with suppress(SpecError):  # A later stage that declares its type does not need this one.
            _ = part.spec
    return node.spec
