"""Calling users' functions, on real elements and on placeholders."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from feedline.errors import SpecError
from feedline.pipeline.stages.elements import dataset_of_elements
from feedline.values.elements import fresh, shared
from feedline.values.inference import infer_output_spec
from feedline.values.nest import CONTAINERS, Nest

Function = Callable[..., Any]


def call(function: Function, element: Nest) -> Any:
    """As in tf.data, a plain tuple is unpacked into arguments, and a namedtuple is not."""
    if type(element) is not tuple:
        return function(fresh(element) if isinstance(element, CONTAINERS) else element)
    for argument in element:
        if isinstance(argument, CONTAINERS):
            return function(*fresh(element))
    return function(*element)


def consult(function: Function, element: Nest) -> Any:
    """`call` for a function that only judges. A restore skips it, so it must not edit arrays."""
    element = shared(element)
    return function(*element) if type(element) is tuple else function(element)


Calls = tuple[Callable[[Nest], Any], Iterable[Nest]]
"""A function, and its argument for each element. What is the same for all is decided once."""


def consultations(function: Function, elements: list[Nest]) -> Calls:
    """`consult` for each of these elements. Scalars need no protection."""
    is_plain = all(issubclass(kind, np.generic | bytes) for kind in set(map(type, elements)))
    return function if is_plain else partial(consult, function), elements


def calls(function: Function, elements: list[Nest]) -> Calls:
    """`call` for each of these elements."""
    kinds = set(map(type, elements))
    if kinds == {dict}:
        leaf_kinds = set(map(type, chain.from_iterable(map(dict.values, elements))))
        if not _any_nest(leaf_kinds):
            return function, map(dict.copy, elements)
    return partial(call, function) if _any_nest(kinds) else function, elements


def _any_nest(kinds: set[type]) -> bool:
    return any(issubclass(kind, CONTAINERS) for kind in kinds)


def infer(stage: str, function: Function, run: Callable[[Nest], Nest], input_spec: Nest) -> Nest:
    """The type of `run(element)`, which calls the user's `function`."""
    try:
        return infer_output_spec(run, input_spec, dataset_of_elements, function=function)
    except SpecError as error:
        error.add_note(f"in stage {stage}")
        raise


def label(stage: str, function: Function) -> str:
    """A stage's name in errors and statistics, such as `map(decode)`."""
    target = getattr(function, "func", function)
    return f"{stage}({getattr(target, '__name__', type(target).__name__)})"
