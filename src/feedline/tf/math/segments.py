"""The `segment_*` and `unsorted_segment_*` ops."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.tf.core.api import Public, api
from feedline.tf.core.blocks import as_stacked, as_uneven, uneven
from feedline.tf.core.conversion import as_integers, convert_to_tensor, require_kind
from feedline.tf.core.dtypes import as_dtype
from feedline.tf.core.op import Op, known_sizes
from feedline.tf.core.shapes import merged
from feedline.tf.core.value import Value
from feedline.tf.math.folding import MAX, MEAN, MIN, PROD, SUM, Fold, is_float
from feedline.tf.math.operators import NUMBERS, REALS, elementwise_op
from feedline.tf.math.pointwise import maximum, sqrt
from feedline.values.arrays import Array, splits_from_lengths


def _by_id(fold: Fold, data: Array, ids: Array, total: int, is_sorted: bool) -> Any:
    """The values of each id from 0 to `total`, folded. Those with a negative id are left out."""
    data = data.reshape(ids.size, *data.shape[ids.ndim :])
    ids = ids.ravel().astype(np.intp, copy=False)
    if ids.size and ids.min() < 0:
        data, ids = data[ids >= 0], ids[ids >= 0]
    if fold is SUM and data.ndim == 1 and (data.dtype.kind == "f" or data.dtype == np.int32):
        sums = np.bincount(ids, data, total)  # It needs no sort, but adds in float64.
        return sums.astype(np.int64) if data.dtype == np.int32 else sums
    lengths = np.bincount(ids, minlength=total)
    ordered = data if is_sorted else data[np.argsort(ids, kind="stable")]
    results = fold.segments(ordered, splits_from_lengths(lengths))
    if is_sorted and fold is not PROD:
        results[lengths == 0] = 0
    elif fold in (MIN, MAX) and is_float(data.dtype):
        # TensorFlow starts from the type's finite bound, and not from infinity.
        bound = as_dtype(data.dtype).max if fold is MIN else as_dtype(data.dtype).min
        results = fold.ufunc(results, np.asarray(bound, results.dtype))
    return results


def _of_rows(fold: Fold, data: Array, ids: Array, splits: Array, sizes: Array | None) -> Any:
    """For rows that lie end to end: their results, and where those split. Sorted have no sizes."""
    if data.shape[: ids.ndim] != ids.shape:
        raise ValueError(f"ids of shape {ids.shape} do not fit data of shape {data.shape}")
    lengths, is_sorted = np.diff(splits), sizes is None
    if sizes is None:
        if ids.ndim != 1:
            raise ValueError("segment_ids must be a vector")
        sizes = np.zeros(len(lengths), np.int64)
        sizes[lengths > 0] = ids[splits[1:][lengths > 0] - 1] + 1
    elif sizes.ndim != 1 or (sizes < 0).any():
        raise ValueError("num_segments must be one number, and not negative")
    ends = splits_from_lengths(sizes)

    def spread(numbers: Array) -> Array:
        each = numbers if len(numbers) == 1 else np.repeat(numbers, lengths)
        return each.reshape(-1, *[1] * (ids.ndim - 1))

    is_beyond, places = ids >= spread(sizes), np.where(ids < 0, -1, ids + spread(ends[:-1]))
    if is_sorted and (is_beyond.any() or (ids < 0).any() or (np.diff(places) < 0).any()):
        raise ValueError("segment_ids must be sorted, and not negative")
    if is_beyond.any():
        raise ValueError(f"the segment id {ids[is_beyond][0]} is not less than num_segments")
    return _by_id(fold, data, places, int(ends[-1]), is_sorted), ends


def _segment_op(name: str, fold: Fold) -> Op:
    def kernel(data: Any, ids: Any, size: Any = None) -> Any:
        if size is not None and not ids.ndim:
            data, ids = data[None], ids[None]
        splits = np.array([0, *ids.shape[:1]])
        return _of_rows(fold, data, ids, splits, None if size is None else size[None])[0]

    def batch(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
        data, ids = [_end_to_end(each, count) for each in inputs[:2]]
        sizes = as_stacked(inputs[2], count) if len(inputs) > 2 else None
        if data is None or ids is None or not np.array_equal(data[1], ids[1]):
            return None
        if len(inputs) > 2 and sizes is None:
            return None
        results, ends = _of_rows(fold, data[0], ids[0], ids[1], sizes)
        if (np.diff(ends) != ends[1]).any():
            return uneven(results, ends)
        return results.reshape(count, ends[1], *results.shape[1:])

    return Op(name, kernel, shape=_segments_shape, batch=batch)


def _end_to_end(value: Any, count: int) -> Any:
    whole = as_stacked(value, count)
    return as_uneven(value if whole is None else whole)


def _segments_shape(data: Value, ids: Value, size: Value | None = None) -> Any:
    if size is None:
        return (None, *data.dims[1:])
    merged(data.dims[: len(ids.dims)], ids.dims)
    return (*known_sizes(size), *data.dims[len(ids.dims) :])


def _sorted(name: str, fold: Fold, kinds: str) -> Public:
    op = _segment_op(name, fold)

    def function(data: Any, segment_ids: Any) -> Any:
        require_kind(data := convert_to_tensor(data), kinds, name)
        return op(data, as_integers(segment_ids, "segment_ids"))

    function.__name__ = function.__qualname__ = name
    return api(function)


def _unsorted(name: str, fold: Fold, kinds: str) -> Public:
    op = _segment_op(name, fold)

    def function(data: Any, segment_ids: Any, num_segments: Any) -> Any:
        require_kind(data := convert_to_tensor(data), kinds, name)
        ids = as_integers(segment_ids, "segment_ids")
        return op(data, ids, as_integers(num_segments, "num_segments"))

    function.__name__ = function.__qualname__ = name
    return api(function)


segment_sum = _sorted("segment_sum", SUM, NUMBERS)
segment_mean = _sorted("segment_mean", MEAN, NUMBERS)
segment_prod = _sorted("segment_prod", PROD, NUMBERS)
segment_min = _sorted("segment_min", MIN, REALS)
segment_max = _sorted("segment_max", MAX, REALS)
unsorted_segment_sum = _unsorted("unsorted_segment_sum", SUM, NUMBERS)
unsorted_segment_prod = _unsorted("unsorted_segment_prod", PROD, NUMBERS)
unsorted_segment_min = _unsorted("unsorted_segment_min", MIN, REALS)
unsorted_segment_max = _unsorted("unsorted_segment_max", MAX, REALS)

ones_for = elementwise_op("ones_for", np.ones_like)


def _sums_and_counts(data: Any, ids: Any, size: Any) -> tuple[Any, Any]:
    data = convert_to_tensor(data)
    counts = unsorted_segment_sum(ones_for(data), ids, size)
    return unsorted_segment_sum(data, ids, size), maximum(counts, 1)


@api
def unsorted_segment_mean(data: Any, segment_ids: Any, num_segments: Any) -> Any:
    sums, counts = _sums_and_counts(data, segment_ids, num_segments)
    return sums / counts


@api
def unsorted_segment_sqrt_n(data: Any, segment_ids: Any, num_segments: Any) -> Any:
    sums, counts = _sums_and_counts(data, segment_ids, num_segments)
    return sums / sqrt(counts)
