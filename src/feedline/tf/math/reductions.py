"""The `reduce_*` ops."""

from typing import Any

import numpy as np

from feedline.tf.core import dtypes
from feedline.tf.core.api import Public, api
from feedline.tf.core.conversion import convert_to_tensor, require_kind, static
from feedline.tf.core.op import Op
from feedline.tf.core.value import Value
from feedline.tf.math import folding, pointwise
from feedline.tf.math.casting import cast
from feedline.tf.math.operators import NUMBERS, REALS, not_equal, unary


def _reduced_shape(x: Value, axis: Any, keepdims: bool) -> Any:
    if axis is None and not keepdims:
        return ()
    return folding.folded_shape(x.dims, folding.axes_in(axis, len(x.dims)), keepdims)


def _reduction(name: str, fold: folding.Fold, kinds: str) -> Public:
    op = Op(name, fold.kernel, shape=_reduced_shape, batch=fold.batch)

    def function(input_tensor: Any, axis: Any = None, keepdims: Any = False) -> Any:
        hint = dtypes.bool if kinds == "b" else None
        require_kind(x := convert_to_tensor(input_tensor, dtype_hint=hint), kinds, name)
        axes = None if axis is None else tuple(np.ravel(static(axis, "axis")).tolist())
        return op(x, axis=axes, keepdims=bool(keepdims))

    function.__name__ = function.__qualname__ = name
    return api(function)


reduce_sum = _reduction("reduce_sum", folding.SUM, NUMBERS)
reduce_mean = _reduction("reduce_mean", folding.MEAN, NUMBERS)
reduce_prod = _reduction("reduce_prod", folding.PROD, NUMBERS)
reduce_min = _reduction("reduce_min", folding.MIN, REALS)
reduce_max = _reduction("reduce_max", folding.MAX, REALS)
reduce_any = _reduction("reduce_any", folding.ANY, "b")
reduce_all = _reduction("reduce_all", folding.ALL, "b")

_finite_or_zero = unary("finite_or_zero", lambda x: np.where(np.isfinite(x), x, 0), "f")


def squared_magnitude(x: Any) -> Any:
    return pointwise.real(x * pointwise.conj(x)) if x.dtype.is_complex else x * x


@api
def reduce_variance(input_tensor: Any, axis: Any = None, keepdims: Any = False) -> Any:
    require_kind(x := convert_to_tensor(input_tensor), "fc", "reduce_variance")
    deviations = x - reduce_mean(x, axis, keepdims=axis is not None)
    return reduce_mean(squared_magnitude(deviations), axis, keepdims)


@api
def reduce_std(input_tensor: Any, axis: Any = None, keepdims: Any = False) -> Any:
    return pointwise.sqrt(reduce_variance(input_tensor, axis, keepdims))


@api
def reduce_logsumexp(input_tensor: Any, axis: Any = None, keepdims: Any = False) -> Any:
    x = convert_to_tensor(input_tensor)
    peak = _finite_or_zero(reduce_max(x, axis, keepdims=axis is not None))
    total = reduce_sum(pointwise.exp(x - peak), axis, keepdims)
    return pointwise.log(total) + (peak if keepdims else reduce_max(peak, axis))


@api
def reduce_euclidean_norm(input_tensor: Any, axis: Any = None, keepdims: Any = False) -> Any:
    x = convert_to_tensor(input_tensor)
    total = reduce_sum(squared_magnitude(x), axis, keepdims)
    return cast(pointwise.sqrt(cast(total, "float64") if x.dtype.is_integer else total), x.dtype)


@api
def count_nonzero(
    input: Any, axis: Any = None, keepdims: Any = None, dtype: Any = dtypes.int64
) -> Any:
    x = convert_to_tensor(input)
    if not x.dtype.is_bool:
        x = not_equal(x, b"" if x.dtype is dtypes.string else 0)
    return cast(reduce_sum(cast(x, dtypes.int64), axis, keepdims), dtype)


@api
def zero_fraction(value: Any) -> Any:
    return cast(reduce_mean(cast(~cast(value, dtypes.bool), dtypes.float64)), dtypes.float32)


def _shifted(logits: Any, axis: Any, name: str) -> tuple[Any, Any]:
    require_kind(x := convert_to_tensor(logits), "f", name)
    axis = -1 if axis is None else axis
    return x - reduce_max(x, axis, keepdims=True), axis


@api
def softmax(logits: Any, axis: Any = None) -> Any:
    x, axis = _shifted(logits, axis, "softmax")
    return (powers := pointwise.exp(x)) / reduce_sum(powers, axis, keepdims=True)


@api
def log_softmax(logits: Any, axis: Any = None) -> Any:
    x, axis = _shifted(logits, axis, "log_softmax")
    return x - pointwise.log(reduce_sum(pointwise.exp(x), axis, keepdims=True))
