"""Histograms and other tallies."""

from typing import Any

import numpy as np

from feedline.tf.core import dtypes
from feedline.tf.core.api import api
from feedline.tf.core.blocks import stacked
from feedline.tf.core.conversion import as_integers, convert_to_tensor, require_kind, static
from feedline.tf.core.op import Op, known_sizes
from feedline.tf.math.casting import cast
from feedline.tf.math.clipping import clip_by_value
from feedline.tf.math.operators import REALS, elementwise_op, operands
from feedline.tf.math.pointwise import floor, maximum, minimum
from feedline.tf.math.reductions import reduce_max
from feedline.tf.math.segments import ones_for, unsorted_segment_sum


def _bins(values: Any, size: Any, start: Any) -> Any:
    if (values < 0).any():
        raise ValueError("the values must not be negative")
    return np.where(values < size, values + start, -1)


def _cells(labels: Any, predictions: Any, size: Any) -> Any:
    if ((np.minimum(labels, predictions) < 0) | (np.maximum(labels, predictions) >= size)).any():
        raise ValueError("labels and predictions must be from 0 to num_classes - 1")
    return labels * size + predictions


_BINS = elementwise_op("bincount", _bins)
_CELLS = elementwise_op("confusion_matrix", _cells)


def _int64(value: Any, role: str) -> Any:
    return cast(as_integers(value, role), dtypes.int64)


@api
def bincount(
    arr: Any,
    weights: Any = None,
    minlength: Any = None,
    maxlength: Any = None,
    dtype: Any = dtypes.int32,
    name: Any = None,
    axis: Any = None,
    binary_output: bool = False,
) -> Any:
    from feedline.tf import arrays

    values, axis = _int64(arr, "arr"), static(axis, "axis")
    if weights is not None and binary_output:
        raise ValueError("bincount takes weights or binary_output, but not both")
    if axis not in (None, 0, -1):
        raise ValueError(f"the axis of bincount must be 0 or -1, not {axis}")
    size = maximum(reduce_max(values), -1) + 1
    if minlength is not None:
        size = maximum(size, _int64(minlength, "minlength"))
    if maxlength is not None:
        size = minimum(size, _int64(maxlength, "maxlength"))
    if type(minlength) is type(maxlength) is int and minlength >= maxlength:
        if minlength > maxlength:
            raise ValueError(f"maxlength is {maxlength}, which is less than minlength")
        size = _int64(minlength, "minlength")
    terms = ones_for(cast(values, dtypes.int32)) if weights is None else convert_to_tensor(weights)
    terms.shape.assert_same_rank(values.shape)
    if axis == -1 and len(values.dims) > 1:
        values.shape.assert_has_rank(2)
        rows = arrays.shape(values, dtypes.int64)[0]
        bins = _BINS(values, size, arrays.range(rows)[:, None] * size)
        counts = arrays.reshape(unsorted_segment_sum(terms, bins, rows * size), [rows, size])
    else:
        counts = unsorted_segment_sum(terms, _BINS(values, size, _int64(0, "start")), size)
    return counts if weights is not None else cast(counts > 0 if binary_output else counts, dtype)


@api
def confusion_matrix(
    labels: Any,
    predictions: Any,
    num_classes: Any = None,
    weights: Any = None,
    dtype: Any = dtypes.int32,
) -> Any:
    from feedline.tf.arrays import reshape

    labels, predictions = cast(labels, dtypes.int64), cast(predictions, dtypes.int64)
    if labels.ndim is not None and predictions.ndim == labels.ndim + 1:
        predictions = reshape(predictions, [-1])
    elif predictions.ndim is not None and labels.ndim == predictions.ndim + 1:
        labels = reshape(labels, [-1])
    labels.shape.with_rank(1).assert_is_compatible_with(predictions.shape)
    if num_classes is None:
        num_classes = maximum(reduce_max(labels), reduce_max(predictions)) + 1
    cells = _CELLS(labels, predictions, size := cast(num_classes, dtypes.int64))
    terms = cast(ones_for(cells) if weights is None else weights, dtype)
    return reshape(unsorted_segment_sum(terms, cells, size * size), [size, size])


def _histograms(rows: Any, value_range: Any, nbins: Any, dtype: Any) -> Any:
    if value_range.shape != (2,) or not value_range[0] < value_range[1]:
        raise ValueError(f"value_range must be a low and a higher number, not {value_range}")
    if nbins.ndim or nbins <= 0:
        raise ValueError(f"nbins must be a positive number, not {nbins}")
    low, high, size = value_range[:1], value_range[1:], int(nbins)
    offsets = np.maximum(rows.reshape(len(rows), rows[0].size), low) - low
    places = np.minimum(offsets.astype(np.float64) / (float((high - low)[0]) / size), size - 1)
    if np.isnan(places).any():
        raise ValueError("the values must not be NaN")
    bins = places.astype(np.intp) + np.arange(len(rows))[:, None] * size
    return np.bincount(bins.ravel(), minlength=len(rows) * size).reshape(len(rows), size)


_HISTOGRAM = Op(
    "histogram_fixed_width",
    lambda values, *rest, dtype: _histograms(values[None], rest[0], rest[1], dtype)[0],
    shape=lambda values, value_range, nbins, dtype: known_sizes(nbins),
    dtype=lambda *inputs, dtype: dtype,
    batch=stacked(_histograms, 1),
)


@api
def histogram_fixed_width(
    values: Any, value_range: Any, nbins: Any = 100, dtype: Any = dtypes.int32
) -> Any:
    values, value_range = operands(convert_to_tensor(values), value_range)
    require_kind(values, REALS, "histogram_fixed_width")
    nbins = as_integers(nbins, "nbins")
    return _HISTOGRAM(values, value_range, nbins, dtype=dtypes.as_dtype(dtype))


@api
def histogram_fixed_width_bins(
    values: Any, value_range: Any, nbins: Any = 100, dtype: Any = dtypes.int32
) -> Any:
    """The result is int32 whatever `dtype` says, as in TensorFlow."""
    values, value_range = operands(convert_to_tensor(values), value_range)
    require_kind(values, "f", "histogram_fixed_width_bins")
    low, high, size = value_range[0], value_range[1], cast(nbins, values.dtype)
    if (low.data is not None and low >= high) or (size.data is not None and size <= 0):
        raise ValueError("value_range must rise, and nbins must be positive")
    places = floor(size * ((values - low) / (high - low)))
    return cast(clip_by_value(places, 0, size - 1), dtypes.int32)
