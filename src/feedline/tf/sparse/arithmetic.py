"""Arithmetic on sparse tensors."""

from collections.abc import Callable
from typing import Any

import numpy as np

from feedline.tf import arrays
from feedline.tf.core import structures
from feedline.tf.core.api import Public, api
from feedline.tf.core.conversion import (
    DTypeError,
    as_value,
    convert_to_tensor,
    require_kind,
    static,
)
from feedline.tf.core.op import Op
from feedline.tf.core.shapes import merged
from feedline.tf.core.value import Value
from feedline.tf.math import folding, pointwise
from feedline.tf.math.operators import NUMBERS, REALS
from feedline.tf.sparse.dense import to_dense
from feedline.tf.sparse.shaping import retain, transpose
from feedline.tf.sparse.tensor import SparseTensor, as_sparse
from feedline.values import sparse, sparse_arrays


def _same_entries(first: Any, *others: Any) -> Any:
    if not all(x.shape == first.shape and np.array_equal(x.indices, first.indices) for x in others):
        raise ValueError("the sparse arguments must have the same indices and shape")
    return first


def _values_at(x: Any, dense: Any) -> Any:
    x.validate()
    return np.broadcast_to(dense, x.shape)[tuple(x.indices.T)]


def _plus_dense(x: Any, dense: Any) -> Any:
    if x.shape != dense.shape:
        raise ValueError(f"the shapes {list(x.shape)} and {list(dense.shape)} differ")
    total = dense.flatten()
    np.add.at(total, x.places(), x.values)
    return total.reshape(dense.shape)


def _softmax(x: Any) -> Any:
    x = sparse_arrays.reorder(x)
    _, values, splits = sparse_arrays.grouped(_along(x, list(range(x.ndim - 1))))
    powers = np.exp(values - folding.MAX.segments(values, splits).repeat(np.diff(splits)))
    totals = folding.SUM.segments(powers, splits).repeat(np.diff(splits))
    return x.with_values((powers / totals).astype(x.dtype))


def _along(x: Any, axes: list[int]) -> sparse.SparseTensor:
    """With only these dimensions, so that indices repeat."""
    return sparse.SparseTensor(x.indices[:, axes], x.values, x.dense_shape[axes])


def _aligned_specs(a: Value, b: Value) -> Any:
    return [a.spec.with_shape(merged(a.spec.shape, b.spec.shape))] * 2


_SAME_ENTRIES = Op("sparse_same_entries", _same_entries, spec=lambda first, *_: first.spec)
_ALIGNED = Op("sparse_aligned", sparse_arrays.aligned, spec=_aligned_specs)
_VALUES_AT = Op("sparse_values_at", _values_at, shape=lambda x, dense: [None])
_PLUS_DENSE = Op("sparse_plus_dense", _plus_dense, shape=lambda x, y: merged(x.dims, y.spec.shape))
_SOFTMAX = Op("sparse_softmax", _softmax, spec=lambda x: x.spec)


def map_values(op: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    found = [each for each in structures.leaves([args, kwargs]) if isinstance(each, SparseTensor)]
    if not found:
        raise ValueError("map_values needs a SparseTensor among its arguments")
    model = _SAME_ENTRIES(*found) if len(found) > 1 else found[0]
    args, kwargs = structures.mapped(
        lambda leaf: leaf.values if isinstance(leaf, SparseTensor) else leaf, [args, kwargs]
    )
    return model.with_values(op(*args, **kwargs))


def times_dense(x: Any, dense: Any) -> Any:
    return x.with_values(x.values * _VALUES_AT(x, convert_to_tensor(dense, x.dtype)))


def over_dense(x: Any, dense: Any) -> Any:
    return x.with_values(x.values / _VALUES_AT(x, convert_to_tensor(dense, x.dtype)))


def _aligned(a: Any, b: Any, op: str) -> Any:
    a, b = as_sparse(a), as_sparse(b)
    require_kind(a, NUMBERS, op)
    if a.dtype is not b.dtype:
        raise DTypeError(f"the operands must have one type, not {a.dtype.name} and {b.dtype.name}")
    return _ALIGNED(a, b)


def add(a: Any, b: Any, threshold: Any = 0) -> Any:
    if not isinstance(as_value(a), SparseTensor):
        a, b = b, a
    a = as_sparse(a)
    if not isinstance(as_value(b), SparseTensor):
        return _PLUS_DENSE(a, convert_to_tensor(b, a.dtype))
    # The threshold applies only where both have an entry.
    marks = _ALIGNED(*[map_values(arrays.ones_like, as_sparse(x), "int32") for x in (a, b)])
    first, second = _aligned(a, b, "add")
    total = first.values + second.values
    is_kept = (marks[0].values * marks[1].values == 0) | (abs(total) >= threshold)
    return retain(first.with_values(total), is_kept)


@api
def maximum(sp_a: Any, sp_b: Any) -> Any:
    a, b = _aligned(sp_a, sp_b, "maximum")
    return a.with_values(pointwise.maximum(a.values, b.values))


@api
def minimum(sp_a: Any, sp_b: Any) -> Any:
    a, b = _aligned(sp_a, sp_b, "minimum")
    return a.with_values(pointwise.minimum(a.values, b.values))


@api
def softmax(sp_input: Any) -> Any:
    require_kind(x := as_sparse(sp_input), "f", "softmax")
    x.shape.with_rank_at_least(2)
    return _SOFTMAX(x)


def _reduction(name: str, fold: folding.Fold, kinds: str) -> Public:
    def kernel(x: Any, axes: list[int], keepdims: bool) -> Any:
        kept = _along(x, [axis for axis in range(x.ndim) if axis not in axes])
        indices, values, splits = sparse_arrays.grouped(kept)
        totals = fold.segments(values, splits).astype(x.dtype)
        result = sparse.SparseTensor(indices, totals, kept.dense_shape)
        for axis in axes if keepdims else ():
            result = sparse_arrays.expand_dims(result, axis)
        return result

    def spec(x: Value, axes: list[int], keepdims: bool) -> Any:
        return x.spec.with_shape(folding.folded_shape(x.dims, axes, keepdims))

    op = Op(f"sparse_{name}", kernel, spec=spec)

    def function(
        sp_input: Any, axis: Any = None, keepdims: Any = None, output_is_sparse: bool = False
    ) -> Any:
        require_kind(x := as_sparse(sp_input), kinds, name)
        axes = None if axis is None else np.ravel(static(axis, "axis")).tolist()
        result = op(x, axes=folding.axes_in(axes, len(x.dims)), keepdims=bool(keepdims))
        return result if output_is_sparse else to_dense(result)

    function.__name__ = function.__qualname__ = name
    return api(function)


reduce_sum = _reduction("reduce_sum", folding.SUM, NUMBERS)
reduce_max = _reduction("reduce_max", folding.MAX, REALS)


def _matmul(a: Any, b: Any, adjoint_a: bool, adjoint_b: bool) -> Any:
    a.validate()
    if adjoint_a:
        a = sparse_arrays.transpose(a.with_values(a.values.conj()), [1, 0])
    a, b = sparse_arrays.reorder(a), b.conj().T if adjoint_b else b
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != len(b):
        raise ValueError(f"matrices of shapes {a.shape} and {b.shape} cannot be multiplied")
    splits = np.searchsorted(a.indices[:, 0], np.arange(a.shape[0] + 1))
    return folding.SUM.segments(a.values[:, None] * b[a.indices[:, 1]], splits)


_MATMUL = Op(
    "sparse_dense_matmul",
    _matmul,
    shape=lambda a, b, adjoint_a, adjoint_b: (a.shape[int(adjoint_a)], b.shape[1 - adjoint_b]),
)


@api
def sparse_dense_matmul(sp_a: Any, b: Any, adjoint_a: bool = False, adjoint_b: bool = False) -> Any:
    if not isinstance(as_value(sp_a), SparseTensor):
        # The transpose of a product is the product of the transposes, in the other order.
        flipped = sparse_dense_matmul(transpose(b), arrays.transpose(sp_a), adjoint_b, adjoint_a)
        return arrays.transpose(flipped)
    require_kind(a := as_sparse(sp_a), NUMBERS, "sparse_dense_matmul")
    dense = convert_to_tensor(b, a.dtype)
    return _MATMUL(a, dense, adjoint_a=bool(adjoint_a), adjoint_b=bool(adjoint_b))
