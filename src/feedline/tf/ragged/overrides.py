"""Makes the ordinary ops take ragged tensors, where they do in TensorFlow."""

from typing import Any

from feedline.tf import arrays, bitwise, debugging, math, nn  # noqa: F401  # All add to ELEMENTWISE.
from feedline.tf.core.api import Public, overrides
from feedline.tf.core.conversion import static
from feedline.tf.core.shapes import axis_in
from feedline.tf.math.operators import ELEMENTWISE
from feedline.tf.ragged import indexing, joining, reductions, shapes
from feedline.tf.ragged.elementwise import on_flat_values
from feedline.tf.ragged.tensor import RaggedTensor
from feedline.tf.sparse.counting import dense_bincount


def _where(condition: Any, x: Any = None, y: Any = None) -> Any:
    if x is not None or y is not None:
        return on_flat_values(arrays.where)(condition, x, y)
    return indexing.TRUE_PLACES(condition)


def _one_hot(
    indices: Any,
    depth: Any,
    on_value: Any = None,
    off_value: Any = None,
    axis: Any = None,
    dtype: Any = None,
) -> Any:
    if axis is not None:
        axis = axis_in(static(axis, "axis"), len(indices.dims) + 1) - indices.ragged_rank
        if axis < 1:
            raise ValueError("the axis of one_hot must come after the ragged dimensions")
        axis = -1 if axis == len(indices.flat_values.dims) else axis
    flat = arrays.one_hot(indices.flat_values, depth, on_value, off_value, axis, dtype)
    return indices.with_flat_values(flat)


def _without_name(function: Public) -> Public:
    return lambda *args, name=None, **kwargs: function(*args, **kwargs)


def _dynamic_partition(data: Any, partitions: Any, num_partitions: Any) -> list[Any]:
    return list(joining.stack_dynamic_partitions(data, partitions, num_partitions))


_FORMS: dict[Public, Public] = {
    **{dense: on_flat_values(dense) for dense in [*ELEMENTWISE, arrays.bitcast]},
    arrays.boolean_mask: indexing.masked_rows,
    arrays.concat: joining.concat,
    arrays.dynamic_partition: _dynamic_partition,
    arrays.expand_dims: indexing.expand_dims,
    arrays.gather: indexing.gather,
    arrays.gather_nd: indexing.gather_nd,
    arrays.one_hot: _one_hot,
    arrays.rank: shapes.rank,
    arrays.reshape: shapes.reshape,
    arrays.reverse: indexing.reverse,
    arrays.shape: shapes.shape,
    arrays.size: shapes.size,
    arrays.split: joining.split,
    arrays.squeeze: joining.squeeze,
    arrays.stack: joining.stack,
    arrays.tile: joining.tile,
    arrays.where: _where,
    math.bincount: dense_bincount,
    math.cumsum: reductions.cumsum,
    math.reduce_all: reductions.reduce_all,
    math.reduce_any: reductions.reduce_any,
    math.reduce_max: reductions.reduce_max,
    math.reduce_mean: reductions.reduce_mean,
    math.reduce_min: reductions.reduce_min,
    math.reduce_prod: reductions.reduce_prod,
    math.reduce_std: reductions.reduce_std,
    math.reduce_sum: reductions.reduce_sum,
    math.reduce_variance: reductions.reduce_variance,
    math.softmax: reductions.softmax,
}


def register() -> None:
    for dense, ragged in _FORMS.items():
        overrides(dense, RaggedTensor)(_without_name(ragged))
