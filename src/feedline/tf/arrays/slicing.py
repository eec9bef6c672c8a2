"""`tensor[...]`, and the ops that take one box out of a tensor."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from feedline.tf.arrays.gathering import boolean_mask
from feedline.tf.arrays.rules import per_row
from feedline.tf.arrays.shaping import shapes_of_rows
from feedline.tf.arrays.windows import cut, one_if_alike, spelt_out
from feedline.tf.core.api import api, unsupported
from feedline.tf.core.conversion import as_integers, convert_to_tensor
from feedline.tf.core.op import Op, known_sizes
from feedline.tf.core.tensor import Tensor
from feedline.tf.core.value import Value

newaxis = None

# In the op's `key`, a slice is a tuple of three, `...` is `_REST`, and `_GIVEN` is the next input.
_GIVEN, _REST = "?", "..."


def _filled(key: tuple[Any, ...], numbers: Iterator[Any]) -> list[Any]:
    return [
        slice(*[next(numbers) if each == _GIVEN else each for each in part])
        if type(part) is tuple
        else next(numbers)
        if part == _GIVEN
        else ...
        if part == _REST
        else part
        for part in key
    ]


@functools.lru_cache(1024)
def _constant_key(key: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(_filled(key, iter(())))


def _sliced(x: Any, *bounds: Any, key: tuple[Any, ...]) -> Any:
    if not bounds:
        return x[_constant_key(key)]
    if any(each.ndim for each in bounds):
        raise ValueError("an index must be a scalar")
    return x[tuple(_filled(key, map(int, bounds)))]


def _sliced_shape(x: Value, *_: Value, key: tuple[Any, ...]) -> Any:
    sizes, result = iter(x.dims), []
    for part in spelt_out([... if part == _REST else part for part in key], len(x.dims)):
        size = 1 if part is None else next(sizes)
        if type(part) is tuple:
            is_known = size is not None and _GIVEN not in part
            result.append(len(range(size or 0)[slice(*part)]) if is_known else None)
        elif part is None or type(part) is slice:
            result.append(size)
        elif part != _GIVEN and size is not None and not -size <= part < size:
            raise ValueError(f"the index {part} is out of bounds for a size of {size}")
    return result


def _slice_rows(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    bounds: list[Any] = [per_row(each, count, 0) for each in inputs[1:]]
    if any(each is None for each in bounds):
        return None
    return cut(inputs[0], count, _filled(attributes["key"], map(one_if_alike, bounds)))


_STRIDED_SLICE = Op("strided_slice", _sliced, shape=_sliced_shape, batch=_slice_rows, moves=1)


def getitem(tensor: Any, key: Any) -> Any:
    if isinstance(key, bool) or (isinstance(key, Tensor | np.ndarray) and key.dtype == bool):
        return boolean_mask(tensor, key)
    bounds: list[Tensor] = []

    def number(index: Any) -> Any:
        if index is None or isinstance(index, int | np.integer):
            return None if index is None else int(index)
        if isinstance(index, np.ndarray):
            index = convert_to_tensor(index)
        if not isinstance(index, Tensor) or not index.dtype.is_integer or index.shape.rank:
            raise TypeError(
                f"an index is an integer, a slice, ... or None, not {index!r}: see tf.gather"
            )
        if index.data is not None:
            return int(index)
        bounds.append(index)
        return _GIVEN

    parts = tuple(
        (number(part.start), number(part.stop), number(part.step))
        if type(part) is slice
        else (_REST if part is ... else number(part))
        for part in (key if isinstance(key, list | tuple) else (key,))
    )
    if parts.count(_REST) > 1:
        raise ValueError("an index can have only one ...")
    return _STRIDED_SLICE(tensor, *bounds, key=parts)


@api
def strided_slice(
    input_: Any,
    begin: Any,
    end: Any,
    strides: Any = None,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    var: Any = None,
) -> Any:
    unsupported("strided_slice", var=var is not None)
    begin, end = as_integers(begin, "begin"), as_integers(end, "end")
    steps = [1] * len(begin) if strides is None else as_integers(strides, "strides")
    key: list[Any] = []
    for axis, (start, stop, step) in enumerate(zip(begin, end, steps, strict=True)):
        bit = 1 << axis
        if (ellipsis_mask | new_axis_mask) & bit:
            key.append(... if ellipsis_mask & bit else None)
        elif shrink_axis_mask & bit:
            key.append(start)
        else:
            key.append(
                slice(None if begin_mask & bit else start, None if end_mask & bit else stop, step)
            )
    return getitem(convert_to_tensor(input_), tuple(key))


def _box(x: Any, begin: Any, size: Any) -> Any:
    if not begin.shape == size.shape == (x.ndim,):
        raise ValueError(f"begin and size must each have {x.ndim} numbers")
    key = []
    for start, length, whole in zip(begin.tolist(), size.tolist(), x.shape, strict=True):
        stop = whole if length == -1 else start + length
        if not 0 <= start <= stop <= whole:
            raise ValueError(f"the range from {start} to {stop} is not within a size of {whole}")
        key.append(slice(start, stop))
    return x[tuple(key)]


def _box_shape(x: Value, begin: Value, size: Value) -> Any:
    if size.shape.num_elements() is None:
        return [None] * len(x.dims)
    lengths = known_sizes(size)
    unknown = (None,) * len(lengths)
    starts = unknown if begin.shape.num_elements() is None else known_sizes(begin)
    return [
        length if length != -1 else None if start is None or whole is None else whole - start
        for start, length, whole in zip(
            starts, lengths, x.dims if x.shape else unknown, strict=True
        )
    ]


def _boxes(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    shapes = per_row(shapes_of_rows(inputs[0], count), count, 1)
    starts, sizes = per_row(inputs[1], count, 1), per_row(inputs[2], count, 1)
    if shapes is None or starts is None or sizes is None:
        return None
    if not shapes.shape == starts.shape == sizes.shape:
        return None
    stops = np.where(sizes == -1, shapes, starts + sizes)
    if ((starts < 0) | (stops < starts) | (stops > shapes)).any():
        return None
    pairs = zip(starts.T, stops.T, strict=True)
    return cut(inputs[0], count, [slice(one_if_alike(a), one_if_alike(b)) for a, b in pairs])


_SLICE = Op("slice", _box, shape=_box_shape, batch=_boxes, moves=1)


@api
def slice_(input_: Any, begin: Any, size: Any) -> Any:
    return _SLICE(convert_to_tensor(input_), as_integers(begin, "begin"), as_integers(size, "size"))
