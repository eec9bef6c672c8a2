"""Builds a dataset now or, if an argument is being traced, whenever the traced function runs."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from feedline.engine.handle import DatasetHandle
from feedline.ops.elements import dataset_of_elements
from feedline.tf.core import structures
from feedline.tf.core.blocks import as_leaf
from feedline.tf.core.dtypes import DType
from feedline.tf.core.op import Op
from feedline.tf.core.shapes import TensorShape
from feedline.tf.core.specs import TypeSpec
from feedline.tf.core.value import Composite, Value
from feedline.tf.data.elements import plain
from feedline.tf.data.functions import ElementFunction
from feedline.values.nest import Nest
from feedline.values.spec_types import DatasetSpec
from feedline.values.specs import merge_specs


class _Gap:
    """An argument, or a part of one, that is known only when the function runs."""

    def filled(self, data: Sequence[Any]) -> Any:
        raise NotImplementedError


class _Input(_Gap):
    def __init__(self, place: int) -> None:
        self.place = place

    def filled(self, data: Sequence[Any]) -> Any:
        return as_leaf(data[self.place])


class _Capturing(_Gap):
    def __init__(self, function: ElementFunction, start: int) -> None:
        self.function = function.with_captured([])
        self.places = slice(start, start + len(function.captured))

    def filled(self, data: Sequence[Any]) -> Any:
        return self.function.with_captured(data[self.places])


class _Container(_Gap):
    def __init__(self, model: Any, children: dict[Any, Any]) -> None:
        self.model, self.children = structures.rebuilt(model, dict.fromkeys(children)), children

    def filled(self, data: Sequence[Any]) -> Any:
        children = {key: _filled(child, data) for key, child in self.children.items()}
        return structures.rebuilt(self.model, children)


def _filled(argument: Any, data: Sequence[Any]) -> Any:
    return argument.filled(data) if isinstance(argument, _Gap) else argument


def _with_gaps(argument: Any, inputs: list[Value]) -> Any:
    """The argument as feedline's methods take it, with gaps for the `inputs` that it adds."""
    if isinstance(argument, Composite) and isinstance(argument, DatasetHandle):
        argument = argument._source()  # type: ignore[attr-defined]
    if isinstance(argument, Value):
        if argument.data is not None:
            return plain(argument)
        inputs.append(argument)
        return _Input(len(inputs) - 1)
    if isinstance(argument, ElementFunction) and argument.captured:
        inputs += argument.captured
        return _Capturing(argument, len(inputs) - len(argument.captured))
    if isinstance(argument, DType):
        return argument.in_specs
    if isinstance(argument, TensorShape):
        return argument.as_list() if argument else None
    if isinstance(argument, TypeSpec):
        return argument.inner
    if not structures.is_nested(argument):
        return argument
    children = {key: _with_gaps(child, inputs) for key, child in structures.entries(argument)}
    if any(isinstance(child, _Gap) for child in children.values()):
        return _Container(argument, children)
    return structures.rebuilt(argument, children)


def _build(*data: Any, make: Any, args: Any, kwargs: Any, spec: Any, programs: Any) -> Any:
    settings = {name: _filled(each, data) for name, each in kwargs.items()}
    dataset = make(*[_filled(each, data) for each in args], **settings)
    if dataset._stage._spec is None:
        dataset._stage._spec = spec.element_spec  # The data of one element would tell more sizes.
    return dataset


_BUILD = Op("dataset", _build, spec=lambda *_, spec, **__: spec)


def _stand_in(value: Value, number: int) -> Any:
    if type(value.spec) is DatasetSpec:
        return dataset_of_elements([], value.spec.element_spec)
    shape = [1 if size is None else size for size in value.spec.shape or ()]
    return np.full(shape, number > 1 if value.dtype.is_bool else number)


def built(make: Callable[..., Any], *args: Any, element_spec: Nest = None, **kwargs: Any) -> Any:
    """`make(*args, **kwargs)` on feedline's own datasets and values. `make` must be picklable.

    It gives such a dataset, or a traced value. Unless `element_spec` gives the type of the latter,
    that is found by making it of made-up numbers.
    """
    inputs: list[Value] = []
    gaps = [_with_gaps(each, inputs) for each in args]
    named = {name: _with_gaps(each, inputs) for name, each in kwargs.items()}
    if not inputs:
        return make(*gaps, **named)
    if element_spec is None:
        found = []
        for number in 1, 2:
            data = [_stand_in(value, number) for value in inputs]
            settings = {name: _filled(each, data) for name, each in named.items()}
            found.append(make(*[_filled(each, data) for each in gaps], **settings).element_spec)
        element_spec = merge_specs(*found)
    programs = [each.program for each in args if isinstance(each, ElementFunction)]
    spec = DatasetSpec(element_spec)
    return _BUILD(*inputs, make=make, args=gaps, kwargs=named, spec=spec, programs=programs)
