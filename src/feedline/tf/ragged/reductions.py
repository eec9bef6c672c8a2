"""The ragged forms of `reduce_*` and `cumsum`."""

from typing import Any

import numpy as np

from feedline.tf import arrays, math
from feedline.tf.core.api import Public
from feedline.tf.core.conversion import static
from feedline.tf.core.op import Op
from feedline.tf.core.shapes import axis_in
from feedline.tf.math import folding
from feedline.tf.ragged.specs import depth_of, made_ragged, op_with_spec, spec_like
from feedline.values.arrays import Array, concatenated_ranges, splits_from_lengths
from feedline.values.ragged import RaggedTensor


def _by_segment(fold: folding.Fold, x: Any, ids: Array, count: int) -> Any:
    """Folds the rows that have one id. Ragged rows are lined up at their starts."""
    if isinstance(x, RaggedTensor):
        lengths = np.zeros(count, np.int64)
        np.maximum.at(lengths, ids, x.row_lengths())
        splits = splits_from_lengths(lengths)
        places = concatenated_ranges(splits[ids], x.row_lengths())
        return RaggedTensor(_by_segment(fold, x.values, places, splits[-1]), splits)
    if (ids[1:] < ids[:-1]).any():
        x = x[np.argsort(ids, kind="stable")]
    totals = fold.segments(x, splits_from_lengths(np.bincount(ids, minlength=count)))
    if x.dtype.kind == "f" and fold in (folding.MIN, folding.MAX):
        # TensorFlow starts from the furthest finite number here, and not from an infinity.
        furthest = np.finfo(x.dtype).max
        totals = fold.ufunc(totals, furthest if fold is folding.MIN else -furthest)
    return totals.astype(x.dtype, copy=False)


def _folded(fold: folding.Fold, x: Any, axis: int) -> Any:
    if axis > 1:
        return x.with_values(_folded(fold, x.values, axis - 1))
    if axis:
        return _by_segment(fold, x.values, x.value_rowids(), len(x))
    lengths = x.row_lengths()
    return _by_segment(fold, x.values, concatenated_ranges(0, lengths), lengths.max(initial=0))


def _reduction(dense: Public, fold: folding.Fold) -> Public:
    op = op_with_spec(f"ragged_{dense.__name__}", lambda x, axis: _folded(fold, x, axis))

    def along(x: Any, axis: int, keepdims: bool) -> Any:
        if not (depth := depth_of(x)):
            return dense(x, axis, keepdims)
        if axis > depth:
            return x.with_flat_values(dense(x.flat_values, axis - depth, keepdims))
        dense(np.zeros(1, x.dtype.storage))  # It checks the type.
        shape = made_ragged(x.dims, axis, depth)
        result = op(x, axis=axis, spec=spec_like(x, shape[:axis] + shape[axis + 1 :], depth - 1))
        return arrays.expand_dims(result, axis) if keepdims else result

    def function(input_tensor: Any, axis: Any = None, keepdims: Any = False) -> Any:
        x = input_tensor
        if axis is None:
            total = dense(x.flat_values)
            return arrays.reshape(total, [1] * len(x.dims)) if keepdims else total
        for each in folding.axes_in(np.ravel(static(axis, "axis")).tolist(), len(x.dims))[::-1]:
            x = along(x, each, bool(keepdims))
        return x

    return function


reduce_sum = _reduction(math.reduce_sum, folding.SUM)
reduce_prod = _reduction(math.reduce_prod, folding.PROD)
reduce_min = _reduction(math.reduce_min, folding.MIN)
reduce_max = _reduction(math.reduce_max, folding.MAX)
reduce_any = _reduction(math.reduce_any, folding.ANY)
reduce_all = _reduction(math.reduce_all, folding.ALL)


def reduce_mean(input_tensor: Any, axis: Any = None, keepdims: Any = False) -> Any:
    """Unlike that of a dense tensor, the mean of integers is a float."""
    ones = input_tensor.with_flat_values(arrays.ones_like(input_tensor.flat_values))
    return reduce_sum(input_tensor, axis, keepdims) / reduce_sum(ones, axis, keepdims)


def reduce_variance(input_tensor: Any, axis: Any = None, keepdims: Any = False) -> Any:
    mean = reduce_mean(input_tensor, axis, keepdims)
    return math.maximum(reduce_mean(input_tensor * input_tensor, axis, keepdims) - mean * mean, 0)


def reduce_std(input_tensor: Any, axis: Any = None, keepdims: Any = False) -> Any:
    return math.sqrt(reduce_variance(input_tensor, axis, keepdims))


def softmax(logits: Any, axis: Any = None) -> Any:
    axis = -1 if axis is None else axis
    powers = math.exp(logits - reduce_max(logits, axis, keepdims=True))
    return powers / reduce_sum(powers, axis, keepdims=True)


_UNPADDED = Op(
    "ragged_unpadded",
    lambda x, padded: x.with_flat_values(padded[tuple(x.flat_indices())]),
    spec=lambda x, padded: x.spec,
)


def cumsum(x: Any, axis: Any = 0, exclusive: Any = False, reverse: Any = False) -> Any:
    axis = axis_in(static(axis, "axis"), len(x.dims))
    if axis > x.ragged_rank:
        inner = math.cumsum(x.flat_values, axis - x.ragged_rank, exclusive, reverse)
        return x.with_flat_values(inner)
    if axis > 1:
        return x.with_values(cumsum(x.values, axis - 1, exclusive, reverse))
    return _UNPADDED(x, math.cumsum(x.to_tensor(), axis, exclusive, reverse))
