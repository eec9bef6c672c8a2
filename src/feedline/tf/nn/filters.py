"""Convolutions, and morphology."""

import itertools
import math
from typing import Any

import numpy as np

from feedline.tf.core.api import api
from feedline.tf.core.blocks import stacked
from feedline.tf.core.conversion import convert_to_tensor, require_kind
from feedline.tf.core.op import Op
from feedline.tf.core.value import Value
from feedline.tf.math.folding import widened
from feedline.tf.math.operators import operands
from feedline.tf.nn.windows import Sliding, sliding

_BYTES_AT_ONCE = 1 << 22


def _result_shape(x: Any, window: Any, slide: Sliding, channels: Any) -> list[Any]:
    rank = len(slide.strides)
    if len(x) < rank + 2 or len(window) != rank:
        raise ValueError(f"the input's shape {x} or the filter's rank is wrong")
    return [*x[: -rank - 1], *slide.counts(x, window), channels]


def _convolve(x: Any, filters: Any, slide: Sliding) -> Any:
    *window, depth, outputs = filters.shape
    shape = _result_shape(x.shape, window, slide, outputs)
    groups, rest = divmod(x.shape[-1], depth)
    if rest or outputs % groups:
        raise ValueError(f"filters of shape {filters.shape} do not fit {x.shape[-1]} channels")
    x, places = widened(x), math.prod(shape[:-1])
    weights = widened(filters).reshape(-1, depth, groups, outputs // groups).transpose(2, 3, 0, 1)
    total = np.zeros((groups, outputs // groups, places), x.dtype)
    # Several taps at a time make one matrix product, whose size is bounded.
    taps, step = slide.taps(x, window, 0), max(1, _BYTES_AT_ONCE // max(x.nbytes, 1))
    for start in range(0, weights.shape[2], step):
        some = [np.moveaxis(tap, -1, 0) for tap in itertools.islice(taps, step)]
        columns = np.empty((groups, len(some), depth, *shape[:-1]), x.dtype)
        for number, tap in enumerate(some):
            columns[:, number] = tap.reshape(groups, depth, *shape[:-1])
        part = weights[:, :, start : start + step].reshape(groups, -1, len(some) * depth)
        total += part @ columns.reshape(groups, len(some) * depth, places)
    return np.ascontiguousarray(total.reshape(outputs, places).T).reshape(shape)


def _for_each_tap(x: Any, weights: Any, slide: Sliding, fill: Any) -> Any:
    """Pairs of values and weights. The weights are as wide as a line, which NumPy takes in one."""
    *window, channels = weights.shape
    if channels != x.shape[-1]:
        raise ValueError(f"the filter does not fit {x.shape[-1]} channels")
    width = slide.counts(x.shape, window)[-1]
    lines = np.repeat(weights.reshape(-1, 1, channels), width, 1)
    return zip(slide.taps(x, window, fill), lines, strict=True)


def _depthwise(x: Any, filters: Any, slide: Sliding) -> Any:
    *window, channels, multiplier = filters.shape
    x = widened(x if multiplier == 1 else np.repeat(x, multiplier, -1))
    total = np.zeros(_result_shape(x.shape, window, slide, x.shape[-1]), x.dtype)
    weights, product = (
        widened(filters).reshape(*window, channels * multiplier),
        np.empty_like(total),
    )
    for values, line in _for_each_tap(x, weights, slide, 0):
        total += np.multiply(values, line, product)
    return total


def _dilate(x: Any, filters: Any, slide: Sliding) -> Any:
    total = np.full(_result_shape(x.shape, filters.shape[:-1], slide, x.shape[-1]), -np.inf)
    for values, line in _for_each_tap(x.astype(np.float64), filters, slide, -np.inf):
        np.maximum(total, values + line, out=total)
    return total


def _convolved_shape(x: Value, filters: Value, slide: Sliding) -> Any:
    return _result_shape(x.dims, filters.dims[:-2], slide, filters.dims[-1])


def _depthwise_shape(x: Value, filters: Value, slide: Sliding) -> Any:
    *window, channels, multiplier = filters.dims
    return _result_shape(x.dims, window, slide, channels and multiplier and channels * multiplier)


def _dilated_shape(x: Value, filters: Value, slide: Sliding) -> Any:
    return _result_shape(x.dims, filters.dims[:-1], slide, x.dims[-1] or filters.dims[-1])


# A matrix product may round by its size, so a convolution of a block would not equal its rows'.
_CONVOLUTION = Op("convolution", _convolve, shape=_convolved_shape)
_DEPTHWISE = Op("depthwise_conv2d", _depthwise, shape=_depthwise_shape, batch=stacked(varying=1))
_DILATION = Op("dilation2d", _dilate, shape=_dilated_shape, batch=stacked(varying=1))


def _filtered(op: Op, name: str, rank: int, input: Any, filters: Any, *geometry: Any) -> Any:
    x, filters = operands(input, filters)
    require_kind(x, "f" if op is _DEPTHWISE else "iuf", name)
    return op(x, filters, slide=sliding(name, rank, *geometry))


@api
def conv1d(
    input: Any,
    filters: Any,
    stride: Any,
    padding: Any,
    data_format: str = "NWC",
    dilations: Any = None,
) -> Any:
    return _filtered(
        _CONVOLUTION, "conv1d", 1, input, filters, stride, padding, data_format, dilations
    )


@api
def conv2d(
    input: Any,
    filters: Any,
    strides: Any,
    padding: Any,
    data_format: str = "NHWC",
    dilations: Any = None,
) -> Any:
    return _filtered(
        _CONVOLUTION, "conv2d", 2, input, filters, strides, padding, data_format, dilations
    )


@api
def conv3d(
    input: Any,
    filters: Any,
    strides: Any,
    padding: Any,
    data_format: str = "NDHWC",
    dilations: Any = None,
) -> Any:
    return _filtered(
        _CONVOLUTION, "conv3d", 3, input, filters, strides, padding, data_format, dilations
    )


@api
def convolution(
    input: Any,
    filters: Any,
    strides: Any = None,
    padding: Any = "VALID",
    data_format: str | None = None,
    dilations: Any = None,
) -> Any:
    geometry, rank = (
        (strides, padding, data_format, dilations),
        len(convert_to_tensor(filters).dims) - 2,
    )
    return _filtered(_CONVOLUTION, "convolution", rank, input, filters, *geometry)


@api
def depthwise_conv2d(
    input: Any,
    filter: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    dilations: Any = None,
) -> Any:
    geometry = strides, padding, data_format, dilations
    return _filtered(_DEPTHWISE, "depthwise_conv2d", 2, input, filter, *geometry)


@api
def separable_conv2d(
    input: Any,
    depthwise_filter: Any,
    pointwise_filter: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    dilations: Any = None,
) -> Any:
    x = depthwise_conv2d(input, depthwise_filter, strides, padding, data_format, dilations)
    return conv2d(x, pointwise_filter, 1, "VALID")


@api
def dilation2d(
    input: Any, filters: Any, strides: Any, padding: Any, data_format: str, dilations: Any
) -> Any:
    geometry = strides, padding, data_format, dilations
    return _filtered(_DILATION, "dilation2d", 2, input, filters, *geometry)


@api
def erosion2d(
    value: Any, filters: Any, strides: Any, padding: Any, data_format: str, dilations: Any
) -> Any:
    value, filters = operands(value, filters)
    return -dilation2d(-value, filters[::-1, ::-1], strides, padding, data_format, dilations)
