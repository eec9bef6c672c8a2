"""Checks of types and shapes. What is known while tracing is checked then."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from feedline.tf.core import dtypes
from feedline.tf.core.api import api
from feedline.tf.core.conversion import as_value, convert_to_tensor, static
from feedline.tf.core.shapes import TensorShape
from feedline.tf.core.tensor import Tensor
from feedline.tf.core.value import Value
from feedline.tf.debugging.values import Assert
from feedline.tf.math.reductions import reduce_any


def _said(message: Any, problem: str) -> str:
    return f"{message}. {problem}" if isinstance(message, str) and message else problem


def _check(holds: Any, message: Any, problem: str, *data: Any, summarize: Any = None) -> None:
    if isinstance(holds, Value) and holds.data is None:
        Assert(holds, [_said(message, problem), *data], summarize)
    elif not holds:
        raise ValueError(_said(message, problem))


def _rank_of(x: Any) -> Any:
    from feedline.tf import arrays

    return arrays.rank(x) if x.shape.rank is None else convert_to_tensor(x.shape.rank)


def _check_rank(x: Any, test: Any, wanted: str, message: Any) -> None:
    x = as_value(x)
    _check(test(_rank_of(x)), message, f"A tensor of shape {x.shape} must have rank {wanted}")


@api
def assert_rank(x: Any, rank: Any, message: Any = None) -> None:
    _check_rank(x, lambda found: found == rank, f"{rank}", message)


@api
def assert_rank_at_least(x: Any, rank: Any, message: Any = None) -> None:
    _check_rank(x, lambda found: found >= rank, f"at least {rank}", message)


@api
def assert_rank_in(x: Any, ranks: Any, message: Any = None) -> None:
    _check_rank(x, lambda found: reduce_any(found == list(ranks)), f"in {ranks}", message)


@api
def assert_scalar(tensor: Any, message: Any = None) -> None:
    assert_rank(tensor, 0, message)


def _spelt_out(shape: Any) -> tuple[list[Any], bool]:
    """The sizes and symbols of a shape, and whether any more may come before them."""
    sizes = list(shape) if isinstance(shape, str) else static(shape, "a shape")
    sizes = [int(size) if isinstance(size, str) and size.isdigit() else size for size in sizes]
    if any(size in (..., "*") for size in sizes[1:]):
        raise ValueError(f"in the shape {shape}, only the first size may be ... or *")
    is_open = bool(sizes) and sizes[0] in (..., "*")
    return sizes[is_open:], is_open


@api
def assert_shapes(
    shapes: Any, data: Any = None, summarize: Any = None, message: Any = None
) -> None:
    from feedline.tf import arrays

    symbols: dict[Any, Any] = {}
    for x, shape in shapes.items() if isinstance(shapes, Mapping) else shapes:
        if shape is None or (isinstance(shape, TensorShape) and not shape):
            continue
        x, (sizes, is_open) = convert_to_tensor(x), _spelt_out(shape)
        if is_open:
            assert_rank_at_least(x, len(sizes), message)
        elif sizes in ([], [1]) or (len(sizes) == 1 and x.ndim == 0):
            # TensorFlow takes a scalar and a vector of one value for each other.
            assert_rank_in(x, (0, 1), message)
            x, sizes = arrays.reshape(x, [-1]), sizes or [1]
        else:
            assert_rank(x, len(sizes), message)
        for axis, size in enumerate(sizes, -len(sizes)):
            if size is not None and size != ".":
                found = arrays.shape(x)[axis] if x.shape[axis] is None else x.shape[axis]
                wanted = size if isinstance(size, int) else symbols.setdefault(size, found)
                problem = f"Axis {axis} of a tensor of shape {x.shape} must have the size {size}"
                shown = [found, wanted] if data is None else data
                _check(found == wanted, message, problem, *shown, summarize=summarize)


@api
def assert_type(tensor: Any, tf_type: Any, message: Any = None) -> None:
    if (found := as_value(tensor).dtype) is not (wanted := dtypes.as_dtype(tf_type)):
        raise TypeError(_said(message, f"The tensor must be {wanted.name}, not {found.name}"))


@api
def assert_integer(x: Any, message: Any = None) -> None:
    if not (found := as_value(x).dtype).is_integer:
        raise TypeError(_said(message, f"The tensor must hold integers, not {found.name}"))


def assert_same_float_dtype(tensors: Any = None, dtype: Any = None) -> dtypes.DType:
    found = [each.dtype for each in tensors or () if each is not None]
    first, *rest = map(dtypes.as_dtype, ([dtype] if dtype else []) + found or ["float32"])
    if not first.is_floating or any(each is not first for each in rest):
        raise ValueError(f"one floating type is needed, not {[first, *rest]}")
    return first


def assert_proper_iterable(values: Any) -> None:
    if isinstance(values, Value | np.ndarray | str | bytes) or not isinstance(values, Iterable):
        raise TypeError(f"a list or such is needed, not {type(values).__name__}")


def is_numeric_tensor(tensor: Any) -> bool:
    return isinstance(tensor, Tensor) and tensor.dtype.is_numeric
