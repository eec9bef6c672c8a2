"""What converted code calls, as `ag__`."""

import builtins
from collections.abc import Callable
from typing import Any

from malt.core.converter import STANDARD_OPTIONS as STD
from malt.core.converter import ConversionOptions, Feature
from malt.operators import py_builtins
from malt.operators.variables import Undefined, UndefinedReturnValue, ld, ldu

from feedline.backports import Self
from feedline.tf.autograph.conditions import and_, if_exp, if_stmt, not_, or_
from feedline.tf.autograph.conversion import converted
from feedline.tf.autograph.loops import for_stmt, while_stmt
from feedline.tf.autograph.overloads import OVERLOADS
from feedline.tf.control.bodies import is_traced
from feedline.tf.control.branches import REQUIRE
from feedline.tf.core.graph import current_graph

__all__ = [
    "STD",
    "ConversionOptions",
    "Feature",
    "FunctionScope",
    "Undefined",
    "UndefinedReturnValue",
    "and_",
    "autograph_artifact",
    "converted_call",
    "for_stmt",
    "if_exp",
    "if_stmt",
    "ld",
    "ldu",
    "not_",
    "or_",
    "while_stmt",
    "with_function_scope",
]


class FunctionScope:
    def __init__(self, function_name: str, scope_name: str, options: Any) -> None:
        self.function_name, self.name = function_name, scope_name

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def ret(self, value: Any, did_return: Any) -> Any:
        if value is None or isinstance(value, UndefinedReturnValue):
            return None
        if is_traced(did_return):
            message = f"{self.function_name} must return a value on every path, or on none"
            REQUIRE(did_return, message=message)
        return value


def with_function_scope(thunk: Callable[..., Any], scope_name: str, options: Any) -> Any:
    return thunk(FunctionScope("lambda", scope_name, options))


def autograph_artifact(function: Any) -> Any:
    """A function that converted code defines is converted already, as its file's name shows."""
    return function


def converted_call(function: Any, args: Any, kwargs: Any, scope: FunctionScope) -> Any:
    # These look at their caller's frame.
    if function is builtins.super:
        return py_builtins.super_in_original_context(function, args, scope)
    if function is builtins.eval:
        return py_builtins.eval_in_original_context(function, args, scope)
    if function is builtins.locals:
        return py_builtins.locals_in_original_context(scope)
    if function is builtins.globals:
        return py_builtins.globals_in_original_context(scope)
    if current_graph() is not None:
        function = OVERLOADS.get(id(function)) or converted(function)
    return function(*args, **kwargs or {})
