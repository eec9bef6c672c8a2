"""`ragged[...]`, and the other ops that pick values from a ragged tensor."""

import operator
from typing import Any

import numpy as np

from feedline.tf.core import dtypes
from feedline.tf.core.api import api, unsupported
from feedline.tf.core.conversion import as_integers, as_value, require_kind, static
from feedline.tf.core.op import Op
from feedline.tf.core.shapes import axis_in
from feedline.tf.core.value import Value
from feedline.tf.ragged.specs import (
    depth_of,
    made_ragged,
    op_with_spec,
    spec_like,
    spec_with,
    splits_type,
)
from feedline.values import ragged_arrays

_TRACED = "traced"
"""In a key, it stands for the op's next input."""


def _sliced(x: Any, *numbers: Any, key: Any) -> Any:
    remaining = map(operator.index, numbers)

    def number(entry: Any) -> Any:
        return next(remaining) if entry == _TRACED else entry

    return x[tuple(slice(*map(number, k)) if type(k) is tuple else number(k) for k in key)]


def _true_places(x: Any) -> Any:
    inner = np.argwhere(x.flat_values)
    return np.column_stack([*[each[inner[:, 0]] for each in x.flat_indices()], inner[:, 1:]])


TRUE_PLACES = Op(
    "ragged_where", _true_places, shape=lambda x: (None, x.shape.rank), dtype=dtypes.int64
)
_SLICE = op_with_spec("ragged_slice", _sliced)
_EXPAND_DIMS = op_with_spec("ragged_expand_dims", ragged_arrays.expand_dims)
_GATHER = op_with_spec("ragged_gather", ragged_arrays.gather)
_GATHER_ND = op_with_spec("ragged_gather_nd", ragged_arrays.gather_nd)
_MASK = op_with_spec("ragged_boolean_mask", ragged_arrays.boolean_mask)


def expand_dims(input: Any, axis: Any) -> Any:
    axis, depth = axis_in(static(axis, "axis"), len(input.dims) + 1), depth_of(input)
    shape = (*input.dims[:axis], 1, *input.dims[axis:])
    spec = spec_like(input, shape, depth + (0 < depth >= axis))
    return _EXPAND_DIMS(input, axis=axis, spec=spec)


def _without_ellipsis(keys: list[Any], rank: int) -> list[Any]:
    """With one entry for each dimension, and any for new ones."""
    places = [place for place, key in enumerate(keys) if key is Ellipsis]
    missing = rank - sum(key is not None and key is not Ellipsis for key in keys)
    if len(places) > 1 or missing < 0:
        raise ValueError(f"the index has too many entries for {rank} dimensions")
    place = places[0] if places else len(keys)
    return [*keys[:place], *[slice(None)] * missing, *keys[place + 1 :]]


def getitem(x: Any, key: Any) -> Any:
    keys = _without_ellipsis(list(key) if isinstance(key, tuple | list) else [key], len(x.dims))
    traced: list[Value] = []

    def plain(number: Any) -> Any:
        if not isinstance(number, Value) or number.data is not None:
            return None if number is None else operator.index(number)
        number.shape.assert_has_rank(0)
        traced.append(as_integers(number, "an index"))
        return _TRACED

    entries, shape, depth = [], [], depth_of(x)
    for axis, each in enumerate(each for each in keys if each is not None):
        if not isinstance(each, slice):
            entries.append(plain(each))
            depth -= axis <= depth_of(x)
            continue
        entries.append(bounds := tuple(map(plain, (each.start, each.stop, each.step))))
        size = None if _TRACED in bounds else x.dims[axis]
        shape.append(None if size is None else len(range(size)[slice(*bounds)]))
    result = _SLICE(x, *traced, key=tuple(entries), spec=spec_like(x, shape, depth))
    for axis, each in enumerate(each for each in keys if each is None or isinstance(each, slice)):
        result = expand_dims(result, axis) if each is None else result
    return result


def reverse(tensor: Any, axis: Any) -> Any:
    axes = {axis_in(each, len(tensor.dims)) for each in static(axis, "axis")}
    return tensor[[slice(None, None, -1 if n in axes else None) for n in range(len(tensor.dims))]]


def _as_indices(indices: Any) -> Any:
    require_kind(indices := as_value(indices, dtype_hint=dtypes.int32), "iu", "an index")
    return indices


def gather(
    params: Any, indices: Any, validate_indices: Any = None, axis: Any = None, batch_dims: Any = 0
) -> Any:
    """An index past the end of its row is an error, where TensorFlow reads from the next row."""
    x, indices = as_value(params), _as_indices(indices)
    rank, batch = len(indices.dims), static(batch_dims, "batch_dims")
    batch = batch if batch == rank else axis_in(batch, rank)
    axis = axis_in(batch if axis is None else static(axis, "axis"), len(x.dims))
    if axis < batch:
        raise ValueError(f"axis {axis} comes before the end of the {batch} batch dimensions")
    if depth_of(x) > axis:
        depth = depth_of(x) + rank - batch - 1
    elif depth_of(indices) >= max(batch, 1):
        depth = axis - batch + depth_of(indices)
    else:
        depth = max(min(depth_of(x), axis - 1), depth_of(indices))
    shape = [*x.dims[:axis], *indices.dims[batch:], *x.dims[axis + 1 :]]
    if batch and shape[0] is None:
        shape[0] = indices.dims[0]
    spec = spec_with(shape, x.dtype, depth, splits_type(x, indices))
    return _GATHER(x, indices, axis=axis, batch_dims=batch, spec=spec)


def gather_nd(params: Any, indices: Any, batch_dims: Any = 0, bad_indices_policy: str = "") -> Any:
    ignores = bad_indices_policy == "IGNORE"
    unsupported("gather_nd", batch_dims=batch_dims != 0, bad_indices_policy=ignores)
    x, indices = as_value(params), _as_indices(indices)
    *outer, count = indices.dims
    if count is None or count > len(x.dims) or depth_of(indices) == len(outer) > 0:
        raise ValueError("the last dimension of indices must be dense, static and within the rank")
    depth = len(outer) + depth_of(x) - count if depth_of(x) >= max(count, 1) else depth_of(indices)
    spec = spec_with([*outer, *x.dims[count:]], x.dtype, depth, splits_type(x, indices))
    return _GATHER_ND(x, indices, spec=spec)


@api
def boolean_mask(data: Any, mask: Any) -> Any:
    x, mask = as_value(data), as_value(mask, dtypes.bool)
    require_kind(mask, "b", "a mask")
    if not 0 < (rank := len(mask.dims)) <= len(x.dims):
        raise ValueError(f"a mask of shape {mask.shape} does not fit the shape {x.shape}")
    shape = made_ragged(x.dims, min(rank - 1, 1), rank - 1)
    if rank > 1 and shape[0] is None:
        shape[0] = mask.dims[0]
    spec = spec_with(shape, x.dtype, max(depth_of(x), rank - 1), splits_type(x, mask))
    return _MASK(x, mask, spec=spec)


def masked_rows(tensor: Any, mask: Any, axis: Any = None) -> Any:
    """`tf.boolean_mask`. Only for a mask of rows is it `tf.ragged.boolean_mask`."""
    unsupported("boolean_mask", axis=bool(axis), mask=as_value(mask).shape.rank != 1)
    return boolean_mask(tensor, mask)
