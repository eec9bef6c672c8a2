"""Calling users' functions, on real elements and on placeholders."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from feedline.backports import add_note
from feedline.engine.work import Outcomes, by_halves, in_groups
from feedline.errors import SpecError
from feedline.ops.elements import dataset_of_elements
from feedline.values import collating, columns
from feedline.values.columns import Column
from feedline.values.elements import PLAIN_LEAVES, fresh, shared
from feedline.values.nest import CONTAINERS, Nest

Function = Callable[..., Any]


def call(function: Function, element: Nest) -> Any:
    """As in tf.data, a plain tuple is unpacked into arguments, and a namedtuple is not."""
    if type(element) in PLAIN_LEAVES:
        return function(element)
    if type(element) is not tuple:
        return function(fresh(element) if isinstance(element, CONTAINERS) else element)
    for each in element:
        if type(each) not in PLAIN_LEAVES and isinstance(each, CONTAINERS):
            return function(*fresh(element))
    return function(*element)


def judge(function: Function, element: Nest) -> Any:
    """`call` for a function that only judges. A restore skips it, so it must not edit arrays."""
    element = shared(element)
    return function(*element) if type(element) is tuple else function(element)


def judging(function: Function, values: Column, protect: Function = shared) -> tuple[Function, Any]:
    """`judge` for each row, as a function and its arguments. Scalars need no protection.

    A traced function may judge all the rows at once.
    """
    at_once = getattr(type(function), "scalars_of", None)
    if at_once and (results := at_once(function, values)) is not None:
        return operator.pos, results
    if type(values) is not list:
        elements, protect = columns.rows(columns.read_only(values), copies=False), None  # type: ignore[assignment]
        return (lambda each: function(*each)) if type(elements[0]) is tuple else function, elements
    kinds = set(map(type, values))
    if tuple in kinds:
        return partial(judge, function), values
    if function is len or all(issubclass(kind, np.generic | bytes) for kind in kinds):
        return function, values
    return function, list(map(protect, values))


def as_integer(value: Any, source: str) -> int:
    try:
        return operator.index(value)
    except TypeError:
        if isinstance(value, np.bool_):
            return int(value)
        raise TypeError(f"{source} must return one integer, not {value!r}") from None


def in_batches(function: Callable[[Column], Column], values: Column, label: str) -> Outcomes:
    """Calls the function on rows that stack, and on halves of those that it fails on.

    Which rows meet is chance and must not matter, so rows of unlike shapes never do.
    """
    work = partial(by_halves, function, label=label)
    values = columns.from_rows(values)
    groups = collating.alike_rows(values)
    return work(values) if groups is None else in_groups(values, [(each, work) for each in groups])


def infer(stage: str, function: Function, run: Callable[..., Nest], spec: Nest) -> Nest:
    """The type of `run(function, element)`, for elements of type `spec`."""
    from feedline.values.inference import infer_output_spec  # Most programs never ask for a type.

    try:
        return infer_output_spec(function, spec, dataset_of_elements, run)
    except SpecError as error:
        add_note(error, f"in stage {stage}")
        raise


def label(stage: str, function: Function) -> str:
    """A stage's name in errors and statistics, such as `map(decode)`."""
    target = getattr(function, "func", function)
    return f"{stage}({getattr(target, '__name__', type(target).__name__)})"
