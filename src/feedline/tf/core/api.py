"""What every public op has in common: `name=`, and a form of its own for ragged or sparse input."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from feedline.tf.core.tensor import Tensor
from feedline.tf.core.value import Value
from feedline.tf.errors import UnimplementedError

Public = Callable[..., Any]

_OVERRIDES: dict[tuple[Public, type], Public] = {}


def api(function: Public) -> Public:
    """Lets the function take `name=`, which means nothing here, and have `overrides`."""
    takes_name = "name" in inspect.signature(function).parameters

    @functools.wraps(function)
    def public(*args: Any, **kwargs: Any) -> Any:
        if not takes_name:
            kwargs.pop("name", None)
        for argument in (*args, *kwargs.values()):
            for each in argument if type(argument) in (list, tuple) else (argument,):
                is_other = type(each) is not Tensor and isinstance(each, Value)
                if is_other and (override := _OVERRIDES.get((public, type(each)))):
                    return override(*args, **kwargs)
        return function(*args, **kwargs)

    return public


def overrides(public: Public, kind: type) -> Callable[[Public], Public]:
    """Makes a function stand in for a public one whenever an argument is of this class."""

    def register(function: Public) -> Public:
        _OVERRIDES[public, kind] = function
        return function

    return register


def unsupported(op: str, **arguments: bool) -> None:
    """Refuses the arguments that are true here, since ignoring them would change a value."""
    for name, is_given in arguments.items():
        if is_given:
            raise UnimplementedError(f"feedline's tf.{op} does not support this value of {name}")
