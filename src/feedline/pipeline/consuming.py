"""The ways of reading a plan other than iterating over it."""

from contextlib import suppress
from itertools import islice
from typing import Any, SupportsIndex

import numpy as np

from feedline.errors import SpecError
from feedline.io.files import PathArg
from feedline.pipeline import arguments
from feedline.pipeline.draws import draws_at
from feedline.pipeline.functions import Function, call
from feedline.pipeline.iterator import Iterator, context_for
from feedline.pipeline.sources import store_prefix
from feedline.pipeline.stage import ALL, INFINITE_CARDINALITY, Stage
from feedline.pipeline.stages.shuffle import known_length
from feedline.values.elements import copied, normalize, owned, shared
from feedline.values.nest import Nest


def reduce(stage: Stage, initial_state: Nest, function: Function) -> Any:
    state = copied(normalize(initial_state))
    for element in Iterator(stage):
        state = normalize(function(state, element))
    return state


def single_element(stage: Stage) -> Any:
    elements = list(islice(Iterator(stage), 2))
    if len(elements) != 1:
        raise ValueError(f"the dataset has {'more than one' if elements else 'no'} element")
    return elements[0]


def save(
    stage: Stage, folder: PathArg, compression: str | None, shard_func: Function | None
) -> None:
    from feedline.pipeline.stages.stored import save_elements

    if stage.cardinality() == INFINITE_CARDINALITY:
        raise ValueError("an endless dataset cannot be saved: take a part of it")

    def shard_of(element: Nest) -> int:
        shard = 0 if shard_func is None else call(shard_func, shared(element))
        return arguments.integer("what shard_func returns", shard)

    with Iterator(stage) as elements:
        save_elements(store_prefix(folder), elements, shard_of, compression, stage.certain_spec())


def element_at(stage: Stage, index: SupportsIndex) -> Any:
    position = arguments.integer("the index", index)
    is_endless = position >= 0 and stage.cardinality(ALL) == INFINITE_CARDINALITY
    length = ALL if is_endless else known_length(stage)
    if not -length <= position < length:
        raise IndexError(f"element {position} is out of range for a dataset of {length}")
    context = context_for(stage, draws_at(stage, 0))._replace(meters=None)
    try:
        addresses = stage.addresses_at(context, np.array([position % length]))
        return owned(stage.fetch_all(context, addresses)[0])
    finally:
        context.run.close()


def fresh_spec(stage: Stage) -> Nest:
    """Infers every stage's type again, so that an observer sees each function called."""
    for part in stage.walk():
        part.forget_spec()
        with suppress(SpecError):  # A later stage that declares its type does not need this one.
            _ = part.spec
    return stage.spec
