"""`tf.function`, and the scopes that mean something only to TensorFlow's graphs."""

import functools
import inspect
import threading
import types
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from feedline.tf.core import keys, structures, tracing
from feedline.tf.core.conversion import DTypeError, as_value
from feedline.tf.core.graph import current_graph, recording
from feedline.tf.core.specs import TypeSpec
from feedline.tf.core.value import Composite, Value, value_of
from feedline.tf.errors import OperatorNotAllowedInGraphError


class _State(threading.local):
    is_in_function = False


_state = _State()


def is_in_function() -> bool:
    """Whether ops run at once here, though TensorFlow would be building a graph."""
    return _state.is_in_function


@contextmanager
def _in_function(is_inside: bool) -> Iterator[None]:
    outer, _state.is_in_function = _state.is_in_function, is_inside
    try:
        yield
    finally:
        _state.is_in_function = outer


def _as_argument(leaf: Any) -> Any:
    """Arrays become tensors, and Python's own values stay."""
    return as_value(leaf) if hasattr(leaf, "__array__") and not hasattr(leaf, "assign") else leaf


def _conformed(value: Any, spec: Any) -> Any:
    if not isinstance(spec, TypeSpec):
        declared = dict(structures.entries(spec))
        given = dict(structures.entries(value)) if structures.is_nested(value) else {}
        if given.keys() != declared.keys():
            raise DTypeError(f"{value!r} does not fit the input_signature's {spec!r}")
        return structures.rebuilt(value, {k: _conformed(v, declared[k]) for k, v in given.items()})
    if not isinstance(value, Composite):
        value = as_value(value, getattr(spec, "dtype", None))
    if not spec.is_compatible_with(value):
        raise DTypeError(f"{value!r} does not fit the input_signature's {spec!r}")
    if isinstance(value, Value):
        value.set_shape(spec.inner.shape)
    return value


class Function:
    """Inside a traced function it is traced as part of that. Elsewhere it runs eagerly."""

    def __init__(self, python_function: Any, input_signature: Any, autograph: bool) -> None:
        functools.update_wrapper(self, python_function, updated=())
        self.python_function, self.input_signature = python_function, input_signature
        self._autograph = autograph

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return self
        method = types.MethodType(self.python_function, instance)
        return Function(method, self.input_signature, self._autograph)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.input_signature is not None:
            bound = inspect.signature(self.python_function).bind(*args, **kwargs)
            bound.apply_defaults()
            count, kwargs = len(self.input_signature), bound.kwargs
            args = *_conformed(bound.args[:count], self.input_signature), *bound.args[count:]

        def run(function: Any, _: Any = None) -> Any:
            # The function gets containers of its own, which it may change.
            positional, named = structures.mapped(_as_argument, (args, kwargs))
            return tracing.as_values(function(*positional, **named))

        graph = current_graph()
        start = 0 if graph is None else len(graph.calls)
        try:
            with _in_function(True):
                return run(self.python_function)
        except OperatorNotAllowedInGraphError:
            if not self._autograph:
                raise
        from feedline.tf.autograph import converted

        if graph is not None:
            del graph.calls[start:]
            return run(converted(self.python_function))
        traced = tracing.trace(converted(self.python_function), [], run)
        results = traced.program.run([keys.new_key().data] if traced.draws else [])
        specs = [each.spec for each in tracing.values_in(traced.result)]
        return tracing.with_values(traced.result, map(value_of, results, specs))


def function(
    func: Any = None,
    input_signature: Any = None,
    autograph: bool = True,
    jit_compile: bool | None = None,
    reduce_retracing: bool = False,
    experimental_implements: Any = None,
    experimental_autograph_options: Any = None,
    experimental_attributes: Any = None,
    experimental_relax_shapes: bool | None = None,
    experimental_compile: bool | None = None,
    experimental_follow_type_hints: bool | None = None,
) -> Any:
    def decorate(func: Any) -> Function:
        return Function(func, input_signature, autograph)

    return decorate if func is None else decorate(func)


def executing_eagerly() -> bool:
    return current_graph() is None


@contextmanager
def init_scope() -> Iterator[None]:
    """Ops in the block run at once."""
    with recording(None), _in_function(False):
        yield


@contextmanager
def control_dependencies(control_inputs: Any) -> Iterator[None]:
    """Checks and effects always run, in the order in which they were written."""
    yield


@contextmanager
def device(device_name: Any) -> Iterator[None]:
    """Everything runs on the CPU."""
    yield


@contextmanager
def name_scope(name: Any, default_name: Any = None, values: Any = None) -> Iterator[str]:
    yield f"{name or default_name}/" if name or default_name else ""


def group(*inputs: Any, name: str | None = None) -> None:
    """Checks and effects run without being asked for."""


def no_op(name: str | None = None) -> None:
    pass
