"""`tf.pad`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.tf.arrays.creating import full, scalar
from feedline.tf.arrays.rules import as_spans, is_even, per_row, rows_from
from feedline.tf.core.api import api
from feedline.tf.core.blocks import Shared, as_stacked, as_uneven
from feedline.tf.core.conversion import as_integers, convert_to_tensor
from feedline.tf.core.op import Op, known_sizes
from feedline.tf.core.value import Value, value_of
from feedline.values.arrays import Array, splits_from_lengths
from feedline.values.columns import RaggedColumn

_MODES = ("constant", "reflect", "symmetric")


def _padded(x: Array, widths: list[list[int]], value: Array, mode: str) -> Array:
    shape, inside = [], []
    for size, (before, after) in zip(x.shape, widths, strict=True):
        if before < 0 or after < 0:
            raise ValueError(f"the paddings {widths} must not be negative")
        if mode != "constant" and max(before, after) > max(size - (mode == "reflect"), 0):
            raise ValueError(f"a size of {size} is too small to mirror {max(before, after)} values")
        shape.append(before + size + after)
        inside.append(slice(before, before + size))
    if tuple(shape) == x.shape:
        return x
    if mode != "constant":
        return np.pad(x, widths, mode)  # type: ignore[call-overload, no-any-return]
    result = full(shape, value)
    result[tuple(inside)] = x
    return result


def _pad(x: Any, paddings: Any, value: Any, mode: str) -> Any:
    if paddings.shape != (x.ndim, 2) or value.ndim:
        raise ValueError(f"paddings of shape {(x.ndim, 2)} and one constant value are needed")
    return _padded(x, paddings.tolist(), value, mode)


def _padded_shape(x: Value, paddings: Value, value: Value, mode: str) -> Any:
    if not paddings.shape.is_fully_defined():
        return [None] * len(x.dims)
    sizes = x.dims if x.shape else (None,) * paddings.shape[0]
    if paddings.dims != (len(sizes), 2):
        raise ValueError(f"the paddings must have shape {(len(sizes), 2)}, not {paddings.dims}")
    widths = known_sizes(paddings)
    parts: Any = zip(sizes, widths[::2], widths[1::2], strict=True)
    return [None if None in each else max(sum(each), 0) for each in parts]


def _pad_rows(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    x, paddings, value = inputs
    widths, mode = per_row(paddings, count, 2), attributes["mode"]
    if widths is None or widths.shape[2] != 2 or not widths.size or widths.min() < 0:
        return None
    if type(value) is not Shared or value.data.ndim:
        return None
    if is_even(widths) and (whole := as_stacked(x, count)) is not None:
        return _padded(whole, [[0, 0], *widths[0].tolist()], value.data, mode)
    spans = as_spans(x, count)
    if spans is None or mode != "constant" or not is_even(widths[:, 1:]):
        return None
    if widths.shape[1] != spans.values.ndim:
        return None
    if widths[0, 1:].any() and (flat := as_uneven(spans)) is not None:
        wider = _padded(flat[0], [[0, 0], *widths[0, 1:].tolist()], value.data, mode)
        spans = RaggedColumn.of_splits(wider, flat[1])
    lengths = spans.lengths + widths[:, 0].sum(1)
    splits = splits_from_lengths(lengths)
    values = full([splits[-1], *spans.values.shape[1:]], value.data)
    spans.copy_to(values, splits[:-1] + widths[:, 0, 0])
    return rows_from(values, lengths)


_PAD = Op("pad", _pad, shape=_padded_shape, batch=_pad_rows)


@api
def pad(tensor: Any, paddings: Any, mode: str = "CONSTANT", constant_values: Any = 0) -> Any:
    tensor = convert_to_tensor(tensor)
    if mode.lower() not in _MODES:
        raise ValueError(f"mode must be CONSTANT, REFLECT or SYMMETRIC, not {mode!r}")
    is_zero = isinstance(constant_values, int | float | np.number) and constant_values == 0
    if is_zero or mode.lower() != "constant":
        constant_values = value_of(scalar(0, tensor.dtype))
    value = convert_to_tensor(constant_values, tensor.dtype)
    return _PAD(tensor, as_integers(paddings, "paddings"), value, mode=mode.lower())
