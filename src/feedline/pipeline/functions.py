"""Calling users' functions, on real elements and on placeholders."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from feedline.backports import add_note
from feedline.errors import SpecError
from feedline.pipeline.stages.elements import dataset_of_elements
from feedline.values.elements import PLAIN_LEAVES, fresh, shared
from feedline.values.inference import infer_output_spec
from feedline.values.nest import CONTAINERS, Nest

Function = Callable[..., Any]


def call(function: Function, element: Nest) -> Any:
    """As in tf.data, a plain tuple is unpacked into arguments, and a namedtuple is not."""
    if type(element) in PLAIN_LEAVES:
        return function(element)
    if type(element) is not tuple:
        return function(fresh(element) if isinstance(element, CONTAINERS) else element)
    for argument in element:
        if type(argument) not in PLAIN_LEAVES and isinstance(argument, CONTAINERS):
            return function(*fresh(element))
    return function(*element)


def consult(function: Function, element: Nest) -> Any:
    """`call` for a function that only judges. A restore skips it, so it must not edit arrays."""
    element = shared(element)
    return function(*element) if type(element) is tuple else function(element)


def consultations(
    function: Function, elements: list[Nest], protect: Function = shared
) -> tuple[Function, Iterable[Nest]]:
    """`consult` for each element, as a function and its arguments. Scalars need no protection."""
    kinds = set(map(type, elements))
    if function is len or all(issubclass(kind, np.generic | bytes) for kind in kinds):
        return (partial(consult, function) if tuple in kinds else function), elements
    if tuple in kinds:
        return partial(consult, function), elements
    return function, map(protect, elements)


def infer(
    stage: str, function: Function, run: Callable[[Function, Nest], Nest], spec: Nest
) -> Nest:
    """The type of `run(function, element)`, for elements of type `spec`."""
    try:
        return infer_output_spec(function, spec, dataset_of_elements, run)
    except SpecError as error:
        add_note(error, f"in stage {stage}")
        raise


def label(stage: str, function: Function) -> str:
    """A stage's name in errors and statistics, such as `map(decode)`."""
    target = getattr(function, "func", function)
    return f"{stage}({getattr(target, '__name__', type(target).__name__)})"
