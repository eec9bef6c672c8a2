"""Norms of vectors and of matrices."""

import math
from typing import Any

from feedline.tf import math as ops
from feedline.tf.arrays import expand_dims, squeeze, transpose
from feedline.tf.arrays.shaping import static_axes
from feedline.tf.core.api import api
from feedline.tf.core.conversion import convert_to_tensor, require_kind
from feedline.tf.core.shapes import axis_in
from feedline.tf.linalg.solving import svd
from feedline.tf.math.casting import cast


def _matrix_norm(x: Any, order: Any, axes: tuple[int, ...]) -> Any:
    """With both axes kept."""
    if order == 2:
        axes = tuple(axis_in(axis, len(x.dims)) for axis in axes)
        others = [axis for axis in range(len(x.dims)) if axis not in axes]
        largest = ops.reduce_max(svd(transpose(x, [*others, *axes]), compute_uv=False), -1)
        return expand_dims(expand_dims(largest, min(axes)), max(axes))
    summed, compared = axes if order == 1 else axes[::-1]
    return ops.reduce_max(ops.reduce_sum(abs(x), summed, True), compared, True)


@api
def norm(tensor: Any, ord: Any = "euclidean", axis: Any = None, keepdims: Any = None) -> Any:
    require_kind(x := convert_to_tensor(tensor), "fc", "norm")
    axes, keepdims = None if axis is None else static_axes(axis), bool(keepdims)
    is_matrix = axes is not None and len(axes) == 2
    if axes is not None and (len(axes) not in (1, 2) or len(set(axes)) < len(axes)):
        raise ValueError(f"axis must be one axis or two different ones, not {axis}")
    if is_matrix:
        is_valid = ord in ("euclidean", "fro", 1, 2, math.inf)
    else:
        is_valid = ord == "euclidean" or (not isinstance(ord, str) and ord > 0)
    if not is_valid:
        raise ValueError(f"{ord!r} is no norm of a {'matrix' if is_matrix else 'vector'}")
    sizes = abs(x) if x.dtype.is_complex else x
    if axes and is_matrix and not isinstance(ord, str):
        result = _matrix_norm(x, ord, axes)
        result = result if keepdims else squeeze(result, axes)
    elif ord in ("euclidean", "fro", 2):
        result = ops.sqrt(ops.reduce_sum(sizes * sizes, axes, keepdims))
    elif ord in (1, math.inf):
        result = (ops.reduce_sum if ord == 1 else ops.reduce_max)(abs(x), axes, keepdims)
    else:
        result = ops.reduce_sum(abs(x) ** ord, axes, keepdims) ** (1 / ord)
    return cast(result, x.dtype)


@api
def normalize(tensor: Any, ord: Any = "euclidean", axis: Any = None) -> Any:
    tensor = convert_to_tensor(tensor)
    length = norm(tensor, ord, axis, keepdims=True)
    return tensor / length, length
