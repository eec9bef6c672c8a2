"""Ops that run Python for each element: `py_function` and `numpy_function`."""

import functools
from typing import Any

import numpy as np

from feedline.tf.control.functions import executing_eagerly, init_scope
from feedline.tf.core import dtypes
from feedline.tf.core.conversion import DTypeError, as_value, convert_to_tensor
from feedline.tf.core.op import Op
from feedline.tf.core.specs import TypeSpec
from feedline.tf.core.value import value_of
from feedline.tf.errors import InvalidArgumentError
from feedline.values.spec_types import TensorSpec


def _each(result: Any, specs: Any, op: str) -> Any:
    """Pairs what the function returned with the types that it must have."""
    results = list(result) if isinstance(result, list | tuple) else [result]
    if not specs or op == "py_function":
        results = results[: len(specs)]  # TensorFlow drops any further ones.
    if len(results) != len(specs):
        raise InvalidArgumentError(
            f"{op} returned {len(results)} values, but Tout has {len(specs)}"
        )
    return zip(results, specs, strict=True)


def _checked(value: Any, spec: Any, op: str) -> Any:
    if not spec.is_compatible_with(value.spec):
        raise InvalidArgumentError(f"{op} returned {value.spec!r}, but Tout has {spec!r}")
    return value.data


def _call_with_tensors(*inputs: Any, function: Any, specs: Any) -> Any:
    with init_scope():
        result = function(*map(value_of, inputs))
        found = []
        for each, spec in _each(result, specs, "py_function"):
            try:
                value = as_value(each, dtypes.dtype_of_spec(spec))
            except DTypeError as error:
                raise InvalidArgumentError(
                    f"py_function's result does not fit Tout: {error}"
                ) from None
            found.append(_checked(value, spec, "py_function"))
    return found


def _call_with_arrays(*inputs: Any, function: Any, specs: Any, is_eager: bool) -> Any:
    arrays = [each.copy() if each.ndim else each[()] for each in inputs]
    with init_scope():
        result = function(*arrays)
        found = []
        for each, spec in _each(result, specs, "numpy_function"):
            value = convert_to_tensor(each, dtype_hint=spec.dtype if is_eager else None)
            # In a graph, Python's numbers get NumPy's types.
            if not is_eager and value.dtype is not dtypes.string:
                value = convert_to_tensor(np.asarray(each))
            found.append(_checked(value, spec, "numpy_function"))
    return found


def _specs(*_: Any, specs: Any, **__: Any) -> Any:
    return specs


_PY_FUNCTION = Op("py_function", _call_with_tensors, spec=_specs, effect="outside")
_NUMPY_FUNCTION = Op("numpy_function", _call_with_arrays, spec=_specs, effect="outside")


def _declared(types: Any) -> tuple[Any, ...]:
    if types is None:
        return ()
    return tuple(
        each.inner
        if isinstance(each, TypeSpec)
        else TensorSpec(None, dtypes.as_dtype(each).in_specs)
        for each in (types if isinstance(types, list | tuple) else [types])
    )


def _returned(results: Any, types: Any) -> Any:
    if isinstance(types, list | tuple):
        return list(results)
    return results[0] if results else None


def _with_names(function: Any, names: Any, *values: Any) -> Any:
    count = len(values) - len(names)
    return function(*values[:count], **dict(zip(names, values[count:], strict=True)))


def _as_decorator(op: Any, func: Any, types: Any) -> Any:
    if types is None:
        raise TypeError(f"{op.__name__} needs Tout")

    def decorate(func: Any) -> Any:
        @functools.wraps(func)
        def call(*args: Any, **kwargs: Any) -> Any:
            named = functools.partial(_with_names, func, tuple(kwargs)) if kwargs else func
            return op(named, [*args, *kwargs.values()], types)

        return call

    return decorate if func is None else decorate(func)


def py_function(func: Any = None, inp: Any = None, Tout: Any = None, name: Any = None) -> Any:
    if func is None or inp is None:
        return _as_decorator(py_function, func, Tout)
    inputs = map(as_value, inp)
    results = _PY_FUNCTION(*inputs, function=func, specs=_declared(Tout))
    return _returned(results, Tout)


def numpy_function(
    func: Any = None,
    inp: Any = None,
    Tout: Any = None,
    stateful: bool = True,
    name: Any = None,
) -> Any:
    if func is None or inp is None:
        return _as_decorator(numpy_function, func, Tout)
    inputs = map(convert_to_tensor, inp)
    results = _NUMPY_FUNCTION(
        *inputs, function=func, specs=_declared(Tout), is_eager=executing_eagerly()
    )
    return _returned(results, Tout)
