"""Python's built-in functions, as converted code calls them on tensors."""

import builtins
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

from feedline.tf import arrays, control, math, strings
from feedline.tf.control.bodies import is_traced
from feedline.tf.control.branches import REQUIRE
from feedline.tf.core import dtypes, structures
from feedline.tf.core.conversion import of_one_type
from feedline.tf.core.tensor import Arithmetic, Tensor
from feedline.tf.data import Dataset
from feedline.tf.errors import OperatorNotAllowedInGraphError
from feedline.tf.math.casting import cast

OVERLOADS: dict[int, Callable[..., Any]] = {}
"""By the id of the built-in, since not all that code calls can be hashed."""


class Items:
    """What a loop can go over by a traced index."""

    def __init__(self, count: Any, at: Callable[[Any], Any]) -> None:
        self.count, self.at = count, at

    def __iter__(self) -> Iterator[Any]:
        raise OperatorNotAllowedInGraphError("only a `for` statement can go over a traced length")


def _count(tensor: Any) -> Any:
    if tensor.spec.shape == ():
        raise TypeError("a scalar tensor has no length")
    if (count := tensor.shape[0]) is not None:
        return count
    return arrays.shape(tensor)[0] if isinstance(tensor, Tensor) else tensor.nrows(dtypes.int32)


def as_items(value: Any) -> Items | None:
    if isinstance(value, Arithmetic):
        return Items(_count(value), lambda index: value[index])  # type: ignore[index]
    return value if isinstance(value, Items) else None


def _has_traced_length(value: Any) -> bool:
    return isinstance(value, Items) or (isinstance(value, Arithmetic) and value.shape[0] is None)


def _overload(builtin: Any, applies: Callable[[Any], bool]) -> Callable[[Any], Any]:
    """The function stands in for the built-in when `applies` holds for some argument."""

    def register(function: Any) -> Any:
        def call(*args: Any, **kwargs: Any) -> Any:
            return (function if any(map(applies, args)) else builtin)(*args, **kwargs)

        OVERLOADS[id(builtin)] = call
        return function

    return register


def _holds_traced(value: Any) -> bool:
    return any(map(is_traced, structures.leaves(value)))


@_overload(len, lambda x: isinstance(x, Arithmetic | control.TensorArray | Dataset))
def _len(value: Any) -> Any:
    if isinstance(value, Dataset):
        count = value.cardinality()
        REQUIRE(count >= 0, message="len() needs a dataset whose length is known and finite")
        return count
    return value.size() if isinstance(value, control.TensorArray) else _count(value)


@_overload(range, lambda x: isinstance(x, Tensor))
def _range(*bounds: Any) -> Any:
    start, stop, step = of_one_type(*[(0, *bounds, 1), (*bounds, 1), bounds][len(bounds) - 1])
    # Unlike Python's, tf.range refuses to run backwards from its start.
    return arrays.range(start, arrays.where((stop > start) == (step > 0), stop, start), step)


def _number(dtype: dtypes.DType, value: Any) -> Any:
    return strings.to_number(value, dtype) if value.dtype is dtypes.string else cast(value, dtype)


_overload(int, is_traced)(functools.partial(_number, dtypes.int32))
_overload(float, is_traced)(functools.partial(_number, dtypes.float32))


def _extreme(reduce: Any, *values: Any) -> Any:
    return reduce(values[0] if len(values) == 1 else values, axis=0)


_overload(min, _holds_traced)(functools.partial(_extreme, math.reduce_min))
_overload(max, _holds_traced)(functools.partial(_extreme, math.reduce_max))


@_overload(enumerate, lambda x: isinstance(x, Dataset) or _has_traced_length(x))
def _enumerate(iterable: Any, start: Any = 0) -> Any:
    if (items := as_items(iterable)) is None:
        return iterable.enumerate(start)
    return Items(items.count, lambda index: (index + start, items.at(index)))


@_overload(zip, lambda x: isinstance(x, Dataset) or _has_traced_length(x))
def _zip(*iterables: Any, strict: bool = False) -> Any:
    if all(isinstance(each, Dataset) for each in iterables) and not strict:
        return Dataset.zip(iterables)
    parts = [items for each in iterables if (items := as_items(each)) is not None]
    if len(parts) < len(iterables):
        return builtins.zip(*iterables, strict=strict)
    counts = [each.count for each in parts]
    if strict:
        REQUIRE(math.equal(counts, counts[0]), message="zip's arguments differ in length")
    return Items(math.reduce_min(counts), lambda index: tuple(each.at(index) for each in parts))


@_overload(print, _holds_traced)
def _print(
    *values: Any, sep: str = " ", end: str = "\n", file: Any = None, flush: bool = False
) -> None:
    control.print(*values, sep=sep, end=end, output_stream=file or sys.stdout)
