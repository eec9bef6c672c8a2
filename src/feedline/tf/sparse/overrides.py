"""Makes the ordinary ops take sparse tensors, where they do in TensorFlow."""

from functools import partial
from typing import Any

from feedline.tf import arrays, math
from feedline.tf.core import dtypes
from feedline.tf.core.api import Public, overrides
from feedline.tf.math.casting import cast
from feedline.tf.sparse.arithmetic import map_values
from feedline.tf.sparse.counting import dense_bincount
from feedline.tf.sparse.tensor import SparseTensor

_KEEPING_ZERO = [
    cast,
    math.abs,
    math.erf,
    math.negative,
    math.sign,
    math.sqrt,
    math.square,
    math.tanh,
]


def _shape(input: Any, out_type: Any = None, name: Any = None) -> Any:
    return cast(input.dense_shape, out_type or dtypes.int32)


def _size(input: Any, out_type: Any = None, name: Any = None) -> Any:
    return cast(math.reduce_prod(input.dense_shape), out_type or dtypes.int32)


def _rank(input: Any, name: Any = None) -> Any:
    return arrays.size(input.dense_shape)


_FORMS: dict[Public, Public] = {
    arrays.rank: _rank,
    arrays.shape: _shape,
    arrays.size: _size,
    math.bincount: dense_bincount,
}


def register() -> None:
    for dense in _KEEPING_ZERO:
        overrides(dense, SparseTensor)(partial(map_values, dense))
    for dense, form in _FORMS.items():
        overrides(dense, SparseTensor)(form)
