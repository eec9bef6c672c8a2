"""Counts of ids, and sums of the rows that ids pick."""

from typing import Any

import numpy as np

from feedline.tf import arrays, math
from feedline.tf.core import dtypes
from feedline.tf.core.api import Public, api
from feedline.tf.core.conversion import as_integers, as_value, require_kind, static
from feedline.tf.core.op import Op, known_sizes
from feedline.tf.core.tensor import Arithmetic
from feedline.tf.core.value import Value
from feedline.tf.math import folding
from feedline.tf.math.casting import cast
from feedline.tf.sparse.arithmetic import map_values
from feedline.tf.sparse.dense import to_dense
from feedline.values import sparse_arrays
from feedline.values.ragged import RaggedTensor
from feedline.values.sparse import SparseTensor
from feedline.values.spec_types import SparseTensorSpec


def _entries(x: Any) -> SparseTensor:
    """All the values that are there, zeros too."""
    if isinstance(x, np.ndarray):
        return SparseTensor(np.argwhere(np.ones(x.shape, bool)), x.ravel(), np.array(x.shape))
    return x.to_sparse() if isinstance(x, RaggedTensor) else x


def _counts(ids: Any, weights: Any, size: Any, kept: int) -> SparseTensor:
    ids, weights = _entries(ids), _entries(weights)
    if not np.array_equal(ids.indices, weights.indices):
        raise ValueError("there must be one weight for each value")
    if (ids.values < 0).any():
        raise ValueError("the values must not be negative")
    shape = np.append(ids.dense_shape[:kept], size)
    terms = SparseTensor(
        np.column_stack([ids.indices[:, :kept], ids.values]), weights.values, shape
    )
    indices, values, splits = sparse_arrays.grouped(sparse_arrays.retain(terms, ids.values < size))
    return SparseTensor(indices, folding.SUM.segments(values, splits).astype(values.dtype), shape)


def _counts_spec(ids: Value, weights: Value, size: Value, kept: int) -> SparseTensorSpec:
    return SparseTensorSpec((*[ids.shape[0]] * kept, *known_sizes(size)), weights.spec.dtype)


_COUNTS = Op("sparse_bincount", _counts, spec=_counts_spec)


def _ones_like(x: Any) -> Any:
    return arrays.ones_like(x) if isinstance(x, Arithmetic) else map_values(arrays.ones_like, x)


def _needed_size(ids: Any, minlength: Any) -> Any:
    require_kind(ids, "i", "bincount")
    least = cast(as_integers(0 if minlength is None else minlength, "minlength"), dtypes.int64)
    most = math.reduce_max(ids if isinstance(ids, Arithmetic) else ids.values)
    return math.maximum(cast(most, dtypes.int64) + 1, least)


def _bincount(ids: Any, weights: Any, size: Any, axis: Any, binary_output: bool) -> Any:
    if weights is not None and binary_output:
        raise ValueError("bincount takes weights or binary_output, but not both")
    if (axis := static(axis, "axis")) not in (None, 0, -1):
        raise ValueError(f"the axis of bincount must be 0 or -1, not {axis}")
    kept = len(ids.shape.with_rank_at_most(2).with_rank_at_least(1)) - 1 if axis == -1 else 0
    if weights is None:
        weights = _ones_like(ids)
    counts = _COUNTS(ids, as_value(weights), size, kept=kept)
    return _ones_like(counts) if binary_output else counts


@api
def bincount(
    values: Any,
    weights: Any = None,
    axis: Any = 0,
    minlength: Any = None,
    maxlength: Any = None,
    binary_output: bool = False,
) -> Any:
    size = _needed_size(ids := as_value(values), minlength)
    if maxlength is not None:
        size = cast(as_integers(maxlength, "maxlength"), dtypes.int64)
    return _bincount(ids, weights, size, axis, binary_output)


def dense_bincount(
    arr: Any,
    weights: Any = None,
    minlength: Any = None,
    maxlength: Any = None,
    dtype: Any = dtypes.int32,
    name: Any = None,
    axis: Any = None,
    binary_output: bool = False,
) -> Any:
    """`tf.math.bincount` of a ragged or sparse tensor."""
    size = _needed_size(ids := as_value(arr), minlength)
    if maxlength is not None:
        most = cast(as_integers(maxlength, "maxlength"), dtypes.int64)
        is_fixed = type(minlength) is type(maxlength) is int and minlength >= maxlength
        size = most if is_fixed else math.minimum(size, most)
    counts = to_dense(_bincount(ids, weights, size, axis, binary_output))
    return cast(counts, dtype) if weights is None else counts


def _of_segments(name: str, unsorted: Public) -> Public:
    def function(
        data: Any,
        indices: Any,
        segment_ids: Any,
        num_segments: Any = None,
        name: Any = None,
        sparse_gradient: bool = False,
    ) -> Any:
        ids = as_integers(segment_ids, "segment_ids")
        count = math.maximum(math.reduce_max(ids), -1) + 1 if num_segments is None else num_segments
        return unsorted(arrays.gather(data, indices), _SORTED(ids, as_value(count)), count)

    function.__name__ = function.__qualname__ = name
    return function


def _sorted(ids: Any, count: Any) -> Any:
    if (np.diff(ids, prepend=0, append=count - 1) < 0).any() and len(ids):
        raise ValueError("segment_ids must be sorted, and from 0 to num_segments - 1")
    return ids


_SORTED = Op("sparse_segment_ids", _sorted)

segment_sum = _of_segments("segment_sum", math.unsorted_segment_sum)
segment_mean = _of_segments("segment_mean", math.unsorted_segment_mean)
segment_sqrt_n = _of_segments("segment_sqrt_n", math.unsorted_segment_sqrt_n)
