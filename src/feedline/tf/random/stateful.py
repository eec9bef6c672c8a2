"""The random ops without a seed of two integers. In a dataset they draw from the element's key."""

from typing import Any

from feedline.tf.core.api import api
from feedline.tf.core.conversion import as_integers, convert_to_tensor
from feedline.tf.core.dtypes import as_dtype, float32
from feedline.tf.core.keys import new_key
from feedline.tf.random import basic, choosing, rejection


@api
def uniform(
    shape: Any, minval: Any = 0, maxval: Any = None, dtype: Any = float32, seed: Any = None
) -> Any:
    if maxval is None and as_dtype(dtype).is_integer:
        raise ValueError(f"{as_dtype(dtype).name} values need a maxval")
    return basic.uniform(new_key(seed), shape, minval, maxval, dtype)


@api
def normal(
    shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = float32, seed: Any = None
) -> Any:
    return basic.normal(new_key(seed), shape, mean, stddev, dtype)


@api
def truncated_normal(
    shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = float32, seed: Any = None
) -> Any:
    return basic.normal(new_key(seed), shape, mean, stddev, dtype, is_truncated=True)


@api
def shuffle(value: Any, seed: Any = None) -> Any:
    return choosing.shuffle(new_key(seed), value)


@api
def categorical(logits: Any, num_samples: Any, dtype: Any = None, seed: Any = None) -> Any:
    return choosing.categorical(new_key(seed), logits, num_samples, dtype)


def _for_each(samples: Any, parameters: Any) -> Any:
    from feedline.tf.arrays import concat, shape

    samples = as_integers(samples, "shape")
    return concat([samples, shape(parameters, samples.dtype)], 0)


@api
def gamma(shape: Any, alpha: Any, beta: Any = None, dtype: Any = float32, seed: Any = None) -> Any:
    alpha = convert_to_tensor(alpha, dtype)
    both = alpha if beta is None else alpha + convert_to_tensor(beta, dtype)
    return rejection.gamma(new_key(seed), _for_each(shape, both), alpha, beta, dtype)


@api
def poisson(shape: Any, lam: Any, dtype: Any = float32, seed: Any = None) -> Any:
    return rejection.poisson(new_key(seed), _for_each(shape, lam), lam, dtype)
