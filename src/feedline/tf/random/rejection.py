"""Gamma, Poisson and binomial numbers. All values try at once, until each has been accepted."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from feedline.tf.core import dtypes
from feedline.tf.core.conversion import convert_to_tensor, require_kind
from feedline.tf.core.dtypes import as_dtype
from feedline.tf.core.tensor import Tensor
from feedline.tf.random.basic import float_type
from feedline.tf.random.streams import RESERVED_BLOCKS, Sampler, branches, drawn
from feedline.values.arrays import Array

_log_gamma = np.vectorize(math.lgamma, [float])


class _Draws:
    """A part of a stream for each value. A block holds two numbers, which are used last first."""

    def __init__(self, streams: Array, width: int, numbers: Array) -> None:
        self._streams, self._width, self.numbers = streams, width, numbers
        self.skips = numbers * RESERVED_BLOCKS
        self._spare = np.full((2, len(numbers)), np.nan)

    def next(self, which: Array, is_normal: bool = False) -> Array:
        spare = self._spare[int(is_normal)]
        values: Array = spare[which]
        spare[which] = np.nan
        if len(empty := which[is_empty := np.isnan(values)]):
            shape, skips = (len(empty), 2), self.skips[empty]
            pairs = drawn(self._streams[empty], self._width, shape, float, is_normal, skips)
            spare[empty], values[is_empty] = pairs.T
            self.skips[empty] += 1
        return values


def _until_accepted(out: Array, which: Array, attempt: Callable[[Array], Any]) -> None:
    while len(which):
        out[which], is_accepted = attempt(which)
        which = which[~is_accepted]


def _gamma(draws: _Draws, alpha: Array) -> Array:
    """By Marsaglia and Tsang, "A simple method for generating gamma variables" (2000)."""
    shifted = alpha + np.where(alpha < 1, 2 / 3, -1 / 3)

    def attempt(which: Array) -> Any:
        d, x = shifted[which], draws.next(which, True)
        v, u = (1 + x / (3 * np.sqrt(d))) ** 3, np.ones(len(which))
        u[v > 0] = draws.next(which[v > 0])
        return d * v, np.log(u) < x * x / 2 + d * (1 - v + np.log(v))

    out, is_usual = np.where(alpha > 0, alpha, np.nan), (alpha > 0) & np.isfinite(alpha)
    _until_accepted(out, np.flatnonzero(is_usual & (alpha != 1)), attempt)
    out[alpha == 1] = -np.log1p(-draws.next(np.flatnonzero(alpha == 1)))
    small = np.flatnonzero(is_usual & (alpha < 1))
    out[small] *= draws.next(small) ** (1 / alpha[small])
    out[alpha == 0] = 0
    return out


def _poisson(draws: _Draws, rates: Array) -> Array:
    """Knuth's products for low rates, and else Hörmann's transformed rejection (1993)."""
    out, products = np.where(rates < 10, -1, rates), np.ones(len(rates))

    def multiply(which: Array) -> Any:
        products[which] *= draws.next(which)
        return out[which] + 1, products[which] <= np.exp(-rates[which])

    def attempt(which: Array) -> Any:
        rate, u, v = rates[which], draws.next(which) - 0.5, draws.next(which)
        b, edge = 0.931 + 2.53 * np.sqrt(rate), 0.5 - np.abs(u)
        a = -0.059 + 0.02483 * b
        k = np.floor((2 * a / edge + b) * u + rate + 0.43)
        is_accepted = (edge >= 0.07) & (v <= 0.9277 - 3.6224 / (b - 2))
        unsure = ~is_accepted & (k >= 0) & ((edge >= 0.013) | (v <= edge))
        height = np.log(v * (1.1239 + 1.1328 / (b - 3.4)) / (a / edge**2 + b))[unsure]
        density = (k * np.log(rate) - rate)[unsure] - _log_gamma(k[unsure] + 1)
        is_accepted[unsure] = height <= density
        return k, is_accepted

    _until_accepted(out, np.flatnonzero(rates < 10), multiply)
    _until_accepted(out, np.flatnonzero((rates >= 10) & np.isfinite(rates)), attempt)
    return out


def _binomial(draws: _Draws, counts: Array, probs: Array) -> Array:
    """Sums of geometric waits for low means, and else Hörmann's transformed rejection (1993)."""
    chances = np.minimum(probs, 1 - probs)
    is_random = (counts > 0) & np.isfinite(counts) & (chances > 0)
    is_low = is_random & (counts * chances < 10)
    out, waited = np.where(is_low, -1.0, 0.0), np.zeros(len(counts))
    draws.skips[is_low] = 42 * draws.numbers[is_low]  # TensorFlow sets less aside for these.

    def wait(which: Array) -> Any:
        waited[which] += np.ceil(np.log(draws.next(which)) / np.log1p(-chances[which]))
        return out[which] + 1, waited[which] > counts[which]

    def attempt(which: Array) -> Any:
        n, p, u, v = counts[which], chances[which], draws.next(which) - 0.5, draws.next(which)
        spread, edge = np.sqrt(n * p * (1 - p)), 0.5 - np.abs(u)
        b = 1.15 + 2.53 * spread
        a = -0.0873 + 0.0248 * b + 0.01 * p
        k = np.floor((2 * a / edge + b) * u + n * p + 0.5)
        is_accepted = (edge >= 0.07) & (v <= 0.92 - 4.2 / b)
        unsure = ~is_accepted & (k >= 0) & (k <= n)
        height = np.log(v * (2.83 + 5.1 / b) * spread / (a / edge**2 + b))[unsure]
        n, p = n[unsure], p[unsure]
        at_k, at_mode = (
            x * np.log(p / (1 - p)) - _log_gamma(x + 1) - _log_gamma(n - x + 1)
            for x in (k[unsure], np.floor((n + 1) * p))
        )
        is_accepted[unsure] = height <= at_k - at_mode
        return k, is_accepted

    _until_accepted(out, np.flatnonzero(is_low), wait)
    _until_accepted(out, np.flatnonzero(is_random & ~is_low), attempt)
    out = np.where(probs > 0.5, np.maximum(counts, 0) - out, out)
    return np.where(np.isnan(counts + probs), np.nan, out)


def _sampler(name: str, sample: Callable[..., Array]) -> Sampler:
    def kernel(streams: Array, shape: Array, *given: Array, width: int, dtype: Any) -> Any:
        sizes, parameters = shape.tolist(), np.broadcast_arrays(*given)
        count, tail = streams.size // width, parameters[0].shape
        if not math.prod(sizes):
            return np.empty(sizes, dtype)
        # Several streams bring their own axis, and sizes of 1 up to those of a row's parameters.
        own = list(tail[streams.ndim - (width > 1) :])
        while own[:1] == [1]:
            del own[0]
        if sizes[len(sizes) - len(own) :] != own:
            raise ValueError(f"the shape {sizes} must end with that of the parameters, {own}")
        each, kinds = math.prod(sizes) // count, math.prod(own)
        # The samples for one parameter are neighbours in the stream.
        spread = [np.repeat(parameter.astype(float), each // kinds) for parameter in parameters]
        copies, numbers = branches(streams, width, each)
        values = sample(_Draws(copies, width, numbers), *spread)
        return values.reshape(count, kinds, -1).swapaxes(1, 2).reshape(sizes).astype(dtype)

    return Sampler(name, kernel)


_GAMMA = _sampler("RandomGamma", _gamma)
_POISSON = _sampler("RandomPoisson", _poisson)
_BINOMIAL = _sampler("RandomBinomial", _binomial)


def gamma(stream: Tensor, shape: Any, alpha: Any, beta: Any, dtype: Any) -> Any:
    """Here and below, the shape ends with that of the parameters."""
    from feedline.tf.arrays import ones_like
    from feedline.tf.math import maximum

    dtype = float_type(dtype)
    alpha = convert_to_tensor(alpha, dtype)
    if beta is None:
        values = _GAMMA(stream, shape, alpha, dtype=dtype)
    else:
        beta = convert_to_tensor(beta, dtype)
        values = _GAMMA(stream, shape, alpha * ones_like(beta), dtype=dtype) / beta
    least = np.finfo(np.float32 if dtype is dtypes.bfloat16 else dtype.storage).tiny
    return maximum(values, float(least))


def poisson(stream: Tensor, shape: Any, lam: Any, dtype: Any) -> Any:
    require_kind(lam := convert_to_tensor(lam), "if", "poisson")
    return _POISSON(stream, shape, lam, dtype=as_dtype(dtype))


def binomial(stream: Tensor, shape: Any, counts: Any, probs: Any, dtype: Any) -> Any:
    probs = convert_to_tensor(probs, dtype_hint=dtypes.float32)
    counts = convert_to_tensor(counts, probs.dtype)
    return _BINOMIAL(stream, shape, counts, probs, dtype=as_dtype(dtype))
