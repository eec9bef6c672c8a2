"""Activations, and other ops of `tf.nn` that are a formula of their inputs."""

import math
from typing import Any

import numpy as np

from feedline.tf.core import dtypes
from feedline.tf.core.api import api, unsupported
from feedline.tf.core.conversion import convert_to_tensor, require_kind
from feedline.tf.math import erf, reduce_mean, reduce_sum, reduce_variance, rsqrt, sigmoid, tanh
from feedline.tf.math.casting import cast
from feedline.tf.math.clipping import clip_by_norm, clip_by_value
from feedline.tf.math.folding import widened
from feedline.tf.math.operators import elementwise_api, elementwise_op
from feedline.tf.math.pointwise import maximum

_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


def _elu(x: Any, alpha: float, scale: float) -> Any:
    x = widened(x)
    return np.where(x < 0, x.dtype.type(alpha * scale) * np.expm1(x), x.dtype.type(scale) * x)


_ELU = elementwise_op("elu", _elu)
_LEAKY_RELU = elementwise_op("leaky_relu", lambda x, alpha: np.where(x > 0, x, x * alpha))


def _floats(features: Any, name: str) -> Any:
    require_kind(x := convert_to_tensor(features), "f", name)
    return x


@elementwise_api
def relu(features: Any) -> Any:
    return maximum(convert_to_tensor(features), 0)


@elementwise_api
def relu6(features: Any) -> Any:
    return clip_by_value(features, 0, 6)


@elementwise_api
def leaky_relu(features: Any, alpha: Any = 0.2) -> Any:
    x = convert_to_tensor(features)
    x = _floats(cast(x, dtypes.float32) if x.dtype.is_integer else x, "leaky_relu")
    return _LEAKY_RELU(x, cast(cast(alpha, dtypes.float32), x.dtype))


@elementwise_api
def elu(features: Any) -> Any:
    return _ELU(_floats(features, "elu"), alpha=1.0, scale=1.0)


@elementwise_api
def selu(features: Any) -> Any:
    return _ELU(_floats(features, "selu"), alpha=_SELU_ALPHA, scale=_SELU_SCALE)


@elementwise_api
def gelu(features: Any, approximate: bool = False) -> Any:
    x = _floats(features, "gelu")
    if approximate:
        return 0.5 * x * (1 + tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return 0.5 * x * (1 + erf(x / math.sqrt(2)))


@elementwise_api
def silu(features: Any, beta: Any = 1.0) -> Any:
    x = _floats(features, "silu")
    return x * sigmoid(cast(beta, x.dtype) * x)


@api
def moments(x: Any, axes: Any, shift: Any = None, keepdims: bool = False) -> tuple[Any, Any]:
    """TensorFlow does not use `shift` either."""
    return reduce_mean(x, axes, keepdims), reduce_variance(x, axes, keepdims)


@api
def batch_normalization(
    x: Any, mean: Any, variance: Any, offset: Any, scale: Any, variance_epsilon: Any
) -> Any:
    factor = rsqrt(variance + variance_epsilon)
    factor = factor if scale is None else factor * scale
    shift = -mean * factor if offset is None else offset - mean * factor
    return (x := convert_to_tensor(x)) * cast(factor, x.dtype) + cast(shift, x.dtype)


@api
def bias_add(value: Any, bias: Any, data_format: str | None = None) -> Any:
    unsupported("nn.bias_add", data_format=not (data_format or "C").endswith("C"))
    value = convert_to_tensor(value)
    (bias := convert_to_tensor(bias, value.dtype)).shape.assert_is_compatible_with(
        [value.shape[-1]]
    )
    return value + bias


@api
def l2_loss(t: Any) -> Any:
    return reduce_sum((x := _floats(t, "l2_loss")) * x) / 2


@api
def embedding_lookup(params: Any, ids: Any, max_norm: Any = None) -> Any:
    from feedline.tf.arrays import gather

    is_list = isinstance(params, list | tuple)
    unsupported("nn.embedding_lookup", params=is_list and len(params) != 1)
    table = convert_to_tensor(params[0] if is_list else params)
    rows = gather(table, ids)
    if max_norm is None:
        return rows
    return clip_by_norm(rows, max_norm, list(range(1 - len(table.dims), 0)))


@api
def dropout(x: Any, rate: Any, noise_shape: Any = None, seed: Any = None) -> Any:
    from feedline.tf import arrays, random

    x = _floats(x, "dropout")
    if isinstance(rate, int | float) and not 0 <= rate < 1:
        raise ValueError(f"the rate must be at least 0 and less than 1, not {rate}")
    shape = arrays.shape(x) if noise_shape is None else noise_shape
    is_kept = random.uniform(shape, dtype=x.dtype, seed=seed) >= rate
    return arrays.where(is_kept, x / (1 - rate), convert_to_tensor(0, x.dtype))
