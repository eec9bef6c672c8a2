"""The greatest or the mean value in each window."""

import functools
from typing import Any

import numpy as np

from feedline.tf.core.api import Public, api
from feedline.tf.core.blocks import stacked
from feedline.tf.core.conversion import convert_to_tensor, require_kind
from feedline.tf.core.op import Op
from feedline.tf.core.value import Value
from feedline.tf.math.folding import lowest, widened
from feedline.tf.nn.windows import Sliding, sliding, spatial


def _max_pool(x: Any, window: tuple[int, ...], slide: Sliding) -> Any:
    return functools.reduce(np.maximum, slide.taps(widened(x), window, lowest(x.dtype)))


def _avg_pool(x: Any, window: tuple[int, ...], slide: Sliding) -> Any:
    x = widened(x)
    ones = np.ones((*x.shape[-len(window) - 1 : -1], 1), x.dtype)  # Padding does not count.
    total, count = (functools.reduce(np.add, slide.taps(each, window, 0)) for each in (x, ones))
    return total / count


def _pooled_shape(x: Value, window: tuple[int, ...], slide: Sliding) -> Any:
    return (x.dims[0], *slide.counts(x.dims, window), x.dims[-1])


_POOLS = {
    "MAX": (Op("max_pool", _max_pool, shape=_pooled_shape, batch=stacked()), "iuf"),
    "AVG": (Op("avg_pool", _avg_pool, shape=_pooled_shape, batch=stacked()), "f"),
}


def _pooled(name: str, kind: str, rank: int | None, input: Any, size: Any, *geometry: Any) -> Any:
    op, kinds = _POOLS[kind]
    require_kind(x := convert_to_tensor(input), kinds, name)
    rank = rank or len(x.dims) - 2
    x.set_shape([None] * (rank + 2))
    return op(x, window=spatial(size, rank, "ksize"), slide=sliding(name, rank, *geometry))


def _pooling(name: str, rank: int | None) -> Public:
    def function(
        input: Any, ksize: Any, strides: Any, padding: Any, data_format: Any = None
    ) -> Any:
        return _pooled(name, name[:3].upper(), rank, input, ksize, strides, padding, data_format)

    function.__name__ = function.__qualname__ = name
    return api(function)


max_pool, avg_pool = _pooling("max_pool", None), _pooling("avg_pool", None)
max_pool1d, avg_pool1d = _pooling("max_pool1d", 1), _pooling("avg_pool1d", 1)
max_pool2d, avg_pool2d = _pooling("max_pool2d", 2), _pooling("avg_pool2d", 2)
max_pool3d, avg_pool3d = _pooling("max_pool3d", 3), _pooling("avg_pool3d", 3)


@api
def pool(
    input: Any,
    window_shape: Any,
    pooling_type: str,
    strides: Any = None,
    padding: Any = "VALID",
    data_format: str | None = None,
    dilations: Any = None,
) -> Any:
    if pooling_type not in _POOLS:
        raise ValueError(f'pooling_type must be "MAX" or "AVG", not {pooling_type!r}')
    geometry = strides, padding, data_format, dilations
    return _pooled("pool", pooling_type, len(window_shape), input, window_shape, *geometry)
