"""What `from_generator` gives to a generator, and takes from it."""

import functools
from collections.abc import Iterator
from typing import Any

from feedline.tf.core import structures
from feedline.tf.core.conversion import as_value
from feedline.tf.core.specs import RaggedTensorSpec, SparseTensorSpec
from feedline.tf.core.value import Value
from feedline.values.nest import Nest


def arguments(args: Any) -> Any:
    """They get the types of tensors. Other objects, which TensorFlow refuses, stay as they are."""

    def convert(argument: Any) -> Any:
        return as_value(argument) if isinstance(argument, int | float | list) else argument

    return None if args is None else tuple(map(convert, args))


def generator(function: Any, signature: Nest) -> Any:
    """One that yields feedline's own ragged and sparse values, if the signature has such."""
    kinds = set(map(type, structures.leaves(signature)))
    if kinds.isdisjoint({RaggedTensorSpec, SparseTensorSpec}):
        return function
    return functools.partial(_unwrapped, function)


def _unwrapped(function: Any, *args: Any) -> Iterator[Any]:
    for element in function(*args):
        yield structures.mapped(lambda x: x.data if isinstance(x, Value) else x, element)
