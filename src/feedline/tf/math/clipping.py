"""Ops that limit values or norms."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.tf.core.api import api
from feedline.tf.core.blocks import elementwise
from feedline.tf.core.conversion import convert_to_tensor, require_kind
from feedline.tf.core.op import Op, broadcast_shape
from feedline.tf.core.shapes import merged
from feedline.tf.core.value import Value
from feedline.tf.math.casting import cast
from feedline.tf.math.operators import REALS, elementwise_api, operands
from feedline.tf.math.pointwise import add_n, maximum, minimum, rsqrt, sqrt
from feedline.tf.math.reductions import reduce_sum, squared_magnitude


def _clipped_shape(t: Value, low: Value, high: Value) -> Any:
    merged(t.dims, shape := broadcast_shape(t, low, high))
    return shape


def _clip(t: Any, low: Any, high: Any) -> Any:
    if t.size > 1024 and low.size == high.size == 1 and low <= high:
        return t.clip(low, high)  # It takes one pass, but lets the other bound win if they cross.
    return np.maximum(np.minimum(t, high), low)


_CLIP = Op(
    "clip_by_value",
    _clip,
    shape=_clipped_shape,
    batch=elementwise,
)


@elementwise_api
def clip_by_value(t: Any, clip_value_min: Any, clip_value_max: Any) -> Any:
    t, low, high = operands(convert_to_tensor(t), clip_value_min, clip_value_max)
    require_kind(t, REALS, "clip_by_value")
    if t.data is not None and low.data is not None and high.data is not None:
        _clipped_shape(t, low, high)
    return _CLIP(t, low, high)


@api
def clip_by_norm(t: Any, clip_norm: Any, axes: Any = None) -> Any:
    t = convert_to_tensor(t)
    clip_norm = maximum(convert_to_tensor(clip_norm, t.dtype), 0)
    norm = sqrt(reduce_sum(t * t, axes, keepdims=axes is not None))
    return t * clip_norm / maximum(norm, clip_norm)


@api
def global_norm(t_list: Sequence[Any]) -> Any:
    tensors = [convert_to_tensor(t) for t in t_list if t is not None]
    return sqrt(add_n([reduce_sum(t * t) for t in tensors]))


@api
def clip_by_global_norm(t_list: Sequence[Any], clip_norm: Any, use_norm: Any = None) -> Any:
    norm = global_norm(t_list) if use_norm is None else convert_to_tensor(use_norm)
    clip_norm = convert_to_tensor(clip_norm, norm.dtype)
    # The last term makes every value NaN if the norm is infinite.
    scale = clip_norm * minimum(1 / norm, 1 / clip_norm) + (norm - norm)
    return [None if t is None else t * scale for t in t_list], norm


@api
def l2_normalize(
    x: Any, axis: Any = None, epsilon: Any = 1e-12, name: Any = None, dim: Any = None
) -> Any:
    x, axis = convert_to_tensor(x), dim if axis is None else axis
    total = reduce_sum(squared_magnitude(x), axis, keepdims=axis is not None)
    return x * cast(rsqrt(maximum(total, epsilon)), x.dtype)
