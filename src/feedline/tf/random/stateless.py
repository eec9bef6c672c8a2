"""The random ops whose numbers follow from a seed of two integers, and equal TensorFlow's."""

from typing import Any

from feedline.tf.core.api import api
from feedline.tf.core.conversion import convert_to_tensor
from feedline.tf.core.dtypes import float32, int32, int64
from feedline.tf.random import basic, choosing, rejection
from feedline.tf.random.streams import seeded


@api
def stateless_uniform(
    shape: Any,
    seed: Any,
    minval: Any = 0,
    maxval: Any = None,
    dtype: Any = float32,
    name: str | None = None,
    alg: Any = "auto_select",
) -> Any:
    return basic.uniform(seeded(seed, alg), shape, minval, maxval, dtype)


@api
def stateless_normal(
    shape: Any,
    seed: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = float32,
    name: str | None = None,
    alg: Any = "auto_select",
) -> Any:
    return basic.normal(seeded(seed, alg), shape, mean, stddev, dtype)


@api
def stateless_truncated_normal(
    shape: Any,
    seed: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = float32,
    name: str | None = None,
    alg: Any = "auto_select",
) -> Any:
    return basic.normal(seeded(seed, alg), shape, mean, stddev, dtype, is_truncated=True)


@api
def stateless_categorical(logits: Any, num_samples: Any, seed: Any, dtype: Any = int64) -> Any:
    return choosing.categorical(seeded(seed), logits, num_samples, dtype)


@api
def stateless_gamma(
    shape: Any, seed: Any, alpha: Any, beta: Any = None, dtype: Any = float32
) -> Any:
    return rejection.gamma(seeded(seed), shape, alpha, beta, dtype)


@api
def stateless_poisson(shape: Any, seed: Any, lam: Any, dtype: Any = int32) -> Any:
    return rejection.poisson(seeded(seed), shape, lam, dtype)


@api
def stateless_binomial(
    shape: Any, seed: Any, counts: Any, probs: Any, output_dtype: Any = int32
) -> Any:
    return rejection.binomial(seeded(seed), shape, counts, probs, output_dtype)


@api
def stateless_shuffle(value: Any, seed: Any, alg: Any = "auto_select") -> Any:
    return choosing.shuffle(seeded(seed, alg), value)


@api
def split(seed: Any, num: Any = 2, alg: Any = "auto_select") -> Any:
    stream = seeded(seed, alg)
    return basic.uniform(stream, [num, 2], None, None, stream.dtype)


@api
def fold_in(seed: Any, data: Any, alg: Any = "auto_select") -> Any:
    data = convert_to_tensor(data)
    return convert_to_tensor([basic.uniform(seeded(seed, alg), [], None, None, data.dtype), data])
