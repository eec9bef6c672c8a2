"""Ops that find where the largest or smallest values are."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline.tf.core import dtypes
from feedline.tf.core.api import Public, api
from feedline.tf.core.blocks import as_stacked, as_uneven, stacked, uneven
from feedline.tf.core.conversion import as_integers, convert_to_tensor, require_kind, static
from feedline.tf.core.op import Op, known_sizes
from feedline.tf.core.shapes import axis_in, merged
from feedline.tf.core.value import Value
from feedline.tf.math.folding import folded_shape, highest, is_float, lowest, padded, widened
from feedline.tf.math.operators import REALS
from feedline.values.spec_types import TensorSpec


def _without_axis(x: Value, axis: int, dtype: Any) -> Any:
    return folded_shape(x.dims, [axis_in(axis, len(x.dims))], False)


def _place_of_extreme(name: str, find: Any, worst: Any) -> Public:
    def kernel(x: Any, axis: int, dtype: Any) -> Any:
        x = widened(x)
        if is_float(x.dtype) and (is_nan := np.isnan(x)).any():
            x = np.where(is_nan, worst(x.dtype), x)  # In NumPy a NaN wins, in TensorFlow it loses.
        return find(x, axis_in(axis, x.ndim))

    def batch(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
        axis = attributes["axis"]
        if (whole := as_stacked(inputs[0], count)) is not None:
            return kernel(whole, axis_in(axis, whole.ndim - 1) + 1, None)
        if (flat := as_uneven(inputs[0])) is None:
            return None
        values, splits = flat
        if axis_in(axis, values.ndim):
            return uneven(kernel(values, axis, None), splits)
        found = padded(values, splits, worst(values.dtype)) if np.diff(splits).all() else None
        return found and kernel(found[0], 1, None)

    op = Op(name, kernel, shape=_without_axis, dtype=lambda x, axis, dtype: dtype, batch=batch)

    def function(input: Any, axis: Any = None, output_type: Any = dtypes.int64) -> Any:
        require_kind(x := convert_to_tensor(input), "b" + REALS, name)
        axis = 0 if axis is None else static(axis, "axis")
        return op(x, axis=axis, dtype=index_dtype(output_type))

    function.__name__ = function.__qualname__ = name
    return api(function)


def index_dtype(spelling: Any) -> dtypes.DType:
    if not (dtype := dtypes.as_dtype(spelling)).is_integer:
        raise TypeError(f"indices cannot be of type {dtype.name}")
    return dtype


argmax = _place_of_extreme("argmax", np.argmax, lowest)
argmin = _place_of_extreme("argmin", np.argmin, highest)


class TopKV2(NamedTuple):
    values: Any
    indices: Any


def _least(keys: Any, k: int) -> Any:
    """The start of a stable argsort of the last axis."""
    if 0 < k < keys.shape[-1] // 64:
        last = np.partition(keys, k - 1)[..., k - 1 : k]
        # With a tie or a NaN at the last place, only a whole sort can choose.
        if ((is_taken := keys <= last).sum(-1) == k).all():
            places = np.nonzero(is_taken)[-1].reshape(*keys.shape[:-1], k)
            return np.take_along_axis(places, _least(np.take_along_axis(keys, places, -1), k), -1)
    return np.argsort(keys, -1, kind="stable")[..., :k]


def _top_k(x: Any, k: Any, dtype: Any) -> Any:
    if not x.ndim or k.ndim or not 0 <= k <= x.shape[-1]:
        raise ValueError(f"a tensor of shape {x.shape} has no top {k}")
    # Both reverse the order without overflow, so that the first of equal values stays first.
    keys = -widened(x) if is_float(x.dtype) else ~x
    indices = _least(keys, int(k))
    return np.take_along_axis(x, indices, -1), indices


def _top_k_specs(x: Value, k: Value, dtype: dtypes.DType) -> Any:
    shape = None if x.spec.shape is None else (*x.dims[:-1], *known_sizes(k)[:1])
    return TensorSpec(shape, x.spec.dtype), TensorSpec(shape, dtype.in_specs)


def _top_k_of_rows(x: Any, k: Any, dtype: Any) -> Any:
    return _top_k(x, k, dtype) if x.ndim > 1 else None


_TOP_K = Op("top_k", _top_k, spec=_top_k_specs, batch=stacked(_top_k_of_rows, 1))


@api
def top_k(input: Any, k: Any = 1, sorted: bool = True, index_type: Any = dtypes.int32) -> Any:
    """The values always come sorted, which is one of the orders that `sorted=False` allows."""
    require_kind(x := convert_to_tensor(input), REALS, "top_k")
    (k := as_integers(k, "k")).set_shape(())
    return TopKV2(*_TOP_K(x, k, dtype=index_dtype(index_type)))


def _in_top_k(targets: Any, predictions: Any, k: Any, rank: int = 2) -> Any:
    if predictions.ndim != rank or targets.shape != predictions.shape[:-1]:
        raise ValueError("predictions must be a matrix, with a row for each target")
    is_class = (targets >= 0) & (targets < predictions.shape[-1])
    own = np.take_along_axis(predictions, np.where(is_class, targets, 0)[..., None], -1)
    return is_class & np.isfinite(predictions).all(-1) & ((predictions > own).sum(-1) < k)


_IN_TOP_K = Op(
    "in_top_k",
    _in_top_k,
    shape=lambda targets, predictions, k: merged(targets.spec.shape, predictions.dims[:1]),
    dtype=dtypes.bool,
    batch=stacked(lambda *inputs: _in_top_k(inputs[0], inputs[1], inputs[2], 3), 2),
)


@api
def in_top_k(targets: Any, predictions: Any, k: Any) -> Any:
    predictions = convert_to_tensor(predictions, dtypes.float32)
    return _IN_TOP_K(as_integers(targets, "targets"), predictions, as_integers(k, "k"))


def _invert_permutation(x: Any) -> Any:
    order = np.argsort(x, -1)
    if (np.take_along_axis(x, order, -1) != np.arange(x.shape[-1])).any():
        raise ValueError(f"{x} is not a permutation")
    return order


_INVERT_PERMUTATION = Op("invert_permutation", _invert_permutation, batch=stacked())


@api
def invert_permutation(x: Any) -> Any:
    (x := as_integers(x, "x")).set_shape([None])
    return _INVERT_PERMUTATION(x)


def _order_test(name: str, compare: np.ufunc) -> Public:
    def of_rows(x: Any) -> Any:
        flat = x.reshape(len(x), x[0].size)
        return compare(flat[:, :-1], flat[:, 1:]).all(1)

    def kernel(x: Any) -> Any:
        return of_rows(x[None])[0]

    op = Op(name, kernel, shape=lambda x: (), dtype=dtypes.bool, batch=stacked(of_rows))

    def function(x: Any) -> Any:
        require_kind(x := convert_to_tensor(x), REALS, name)
        return op(x)

    function.__name__ = function.__qualname__ = name
    return api(function)


is_non_decreasing = _order_test("is_non_decreasing", np.less_equal)
is_strictly_increasing = _order_test("is_strictly_increasing", np.less)
