"""Ops that pick values by index or by mask."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.tf.arrays.rules import as_flat, as_spans, require_within, rows_from
from feedline.tf.arrays.shaping import static_axis
from feedline.tf.core import dtypes
from feedline.tf.core.api import api, unsupported
from feedline.tf.core.blocks import Shared, as_stacked, as_uneven, elementwise, uneven
from feedline.tf.core.conversion import as_integers, convert_to_tensor, of_one_type, static
from feedline.tf.core.op import Op, broadcast_shape
from feedline.tf.core.shapes import Dims, axis_in, merged
from feedline.tf.core.value import Value
from feedline.values.arrays import Array


def _gather_axes(params: Dims, indices: Dims, axis: int | None, batch_dims: int) -> tuple[int, int]:
    """`axis` and `batch_dims`, counted from the start."""
    batch = batch_dims + len(indices) if batch_dims < 0 else batch_dims
    axis = axis_in(batch if axis is None else axis, len(params))
    if not 0 <= batch <= min(axis, len(indices)):
        raise ValueError(f"batch_dims={batch_dims} is too many for axis {axis} and these indices")
    return axis, batch


def _gathered_shape(params: Value, indices: Value, **attributes: Any) -> Any:
    sizes, picks = params.dims, indices.dims
    axis, batch = _gather_axes(sizes, picks, **attributes)
    leading = merged(sizes[:batch], picks[:batch]) or ()
    return (*leading, *sizes[batch:axis], *picks[batch:], *sizes[axis + 1 :])


def _grid(sizes: Sequence[int], rank: int) -> list[Array]:
    """Indices that run over these leading axes of a result of this rank."""
    return [np.arange(n).reshape(n, *[1] * (rank - 1 - axis)) for axis, n in enumerate(sizes)]


def _gather(params: Any, indices: Any, axis: int | None, batch_dims: int) -> Any:
    axis, batch = _gather_axes(params.shape, indices.shape, axis, batch_dims)
    if not indices.ndim and 0 <= (index := int(indices)) < params.shape[axis]:
        return params[(*[slice(None)] * axis, index, ...)]
    require_within(indices, params.shape[axis])
    indices = indices.astype(np.intp, copy=False)
    if not batch:
        if params.flags.c_contiguous:  # Otherwise `take` would copy all of it first.
            return params.take(indices, axis)
        return params[(*[slice(None)] * axis, indices)]
    merged(params.shape[:batch], indices.shape[:batch])
    indices = indices.reshape(*indices.shape[:batch], *[1] * (axis - batch), *indices.shape[batch:])
    return params[(*_grid(params.shape[:axis], indices.ndim), indices)]


def _gather_rows(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    params, indices = inputs
    tables, picks = as_stacked(params, count), as_stacked(indices, count)
    if tables is None or picks is None:
        return _gather_uneven(params, indices, picks, count, attributes)
    axis, batch = _gather_axes(tables.shape[1:], picks.shape[1:], **attributes)
    if type(params) is Shared and not batch:
        return np.moveaxis(_gather(params.data, picks, axis, 0), axis, 0)
    if type(indices) is Shared and not batch:
        return _gather(tables, indices.data, axis + 1, 0)
    return _gather(tables, picks, axis + 1, batch + 1)


def _gather_uneven(params: Any, indices: Any, picks: Any, count: int, attributes: Any) -> Any:
    if (spans := as_spans(params, count)) is None or attributes["batch_dims"]:
        return None
    if axis := axis_in(attributes["axis"] or 0, spans.values.ndim):
        if type(indices) is not Shared or (flat := as_uneven(spans)) is None:
            return None
        return uneven(_gather(flat[0], indices.data, axis, 0), flat[1])
    starts, sizes, splits = spans.starts, spans.lengths, None
    if picks is None:
        if (flat := as_uneven(indices)) is None:
            return None
        picks, splits = flat
        if type(params) is Shared:
            return uneven(_gather(params.data, picks, 0, 0), splits)
        starts, sizes = np.repeat(starts, np.diff(splits)), np.repeat(sizes, np.diff(splits))
    trailing = (..., *[None] * (picks.ndim - 1))
    require_within(picks, sizes[trailing])
    values = spans.values[picks.astype(np.int64) + starts[trailing]]
    return values if splits is None else uneven(values, splits)


_GATHER = Op("gather", _gather, shape=_gathered_shape, batch=_gather_rows, moves=1)


@api
def gather(
    params: Any, indices: Any, validate_indices: Any = None, axis: Any = None, batch_dims: Any = 0
) -> Any:
    return _GATHER(
        convert_to_tensor(params),
        as_integers(indices, "indices"),
        axis=None if axis is None else static_axis(axis),
        batch_dims=static(batch_dims, "batch_dims"),
    )


def _gathered_nd(params: Dims, indices: Dims, batch_dims: int) -> Any:
    if not 0 <= batch_dims < len(indices) or batch_dims + (indices[-1] or 0) > len(params):
        raise ValueError(f"indices of shape {indices} do not fit a tensor of shape {params}")
    leading = merged(params[:batch_dims], indices[:batch_dims]) or ()
    if (depth := indices[-1]) is None:
        return None
    return (*leading, *indices[batch_dims:-1], *params[batch_dims + depth :])


def _gather_nd(params: Any, indices: Any, batch_dims: int) -> Any:
    shape, depth = _gathered_nd(params.shape, indices.shape, batch_dims), indices.shape[-1]
    require_within(indices, np.array(params.shape[batch_dims : batch_dims + depth], np.int64))
    if not depth:
        ones = [1] * (indices.ndim - 1 - batch_dims)
        sizes = (*params.shape[:batch_dims], *ones, *params.shape[batch_dims:])
        return np.broadcast_to(params.reshape(sizes), shape)
    grid = _grid(params.shape[:batch_dims], indices.ndim - 1)
    return params[(*grid, *[indices[..., axis] for axis in range(depth)])]


def _gather_nd_rows(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    params, indices = (as_stacked(each, count) for each in inputs)
    batch_dims = attributes["batch_dims"]
    if params is not None and indices is not None:
        return _gather_nd(params, indices, batch_dims + 1)
    spans, flat = as_spans(inputs[0], count), as_flat(inputs[1], count)
    if spans is None or flat is None or batch_dims or flat[0].ndim != 2 or not flat[0].shape[1]:
        return None
    picks, lengths = flat[0].astype(np.int64), np.diff(flat[1])
    require_within(picks[:, 0], np.repeat(spans.lengths, lengths))
    picks[:, 0] += np.repeat(spans.starts, lengths)
    return rows_from(_gather_nd(spans.values, picks, 0), lengths)


_GATHER_ND = Op(
    "gather_nd",
    _gather_nd,
    shape=lambda params, indices, batch_dims: _gathered_nd(params.dims, indices.dims, batch_dims),
    batch=_gather_nd_rows,
)


def refuse_policy(op: str, policy: str) -> None:
    unsupported(op, bad_indices_policy=policy not in ("", "DEFAULT", "ERROR"))


@api
def gather_nd(
    params: Any, indices: Any, batch_dims: Any = 0, name: Any = None, bad_indices_policy: str = ""
) -> Any:
    refuse_policy("gather_nd", bad_indices_policy)
    tensors = convert_to_tensor(params), as_integers(indices, "indices")
    return _GATHER_ND(*tensors, batch_dims=static(batch_dims, "batch_dims"))


def _masked_shape(sizes: Dims, mask: Dims, axis: int) -> Any:
    if not mask:
        raise ValueError("a mask cannot be a scalar")
    axis = axis_in(axis, len(sizes))
    merged(sizes[axis : axis + len(mask)], mask)
    return (*sizes[:axis], None, *sizes[axis + len(mask) :])


def _mask(x: Any, mask: Any, axis: int) -> Any:
    if axis or not mask.ndim or x.shape[: mask.ndim] != mask.shape:
        _masked_shape(x.shape, mask.shape, axis)
    return x[(*[slice(None)] * (axis % x.ndim), mask.astype(bool, copy=False))]


def _nonzero_in_rows(values: Array, splits: Array) -> tuple[list[Array], Array]:
    """The indices of what is true, each within its row, and how many each row has."""
    first, *rest = np.nonzero(values)
    counts = np.diff(np.searchsorted(first, splits))
    return [first - np.repeat(splits[:-1], counts), *rest], counts


def _mask_rows(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    x, mask = inputs
    if type(mask) is Shared and (whole := as_stacked(x, count)) is not None:
        return _mask(whole, mask.data, axis_in(attributes["axis"], whole.ndim - 1) + 1)
    spans, flat = as_spans(x, count), as_flat(mask, count)
    if spans is None or flat is None or attributes["axis"]:
        return None
    values, splits = flat
    if spans.values.shape[1 : values.ndim] != values.shape[1:]:
        return None
    if (spans.lengths != np.diff(splits)).any():
        return None
    (first, *rest), counts = _nonzero_in_rows(values, splits)
    return rows_from(spans.values[(first + np.repeat(spans.starts, counts), *rest)], counts)


def _mask_rule(x: Value, mask: Value, axis: int) -> Any:
    shape = _masked_shape(x.dims, mask.dims, axis)
    if mask.data is None:
        return shape
    axis %= len(x.dims)
    return (*shape[:axis], np.count_nonzero(mask.data), *shape[axis + 1 :])


_BOOLEAN_MASK = Op("boolean_mask", _mask, shape=_mask_rule, batch=_mask_rows)


@api
def boolean_mask(tensor: Any, mask: Any, axis: Any = None) -> Any:
    axis = 0 if axis is None else static_axis(axis)
    return _BOOLEAN_MASK(convert_to_tensor(tensor), convert_to_tensor(mask), axis=axis)


def _where_rows(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    if (flat := as_uneven(inputs[0])) is None:
        return None
    indices, counts = _nonzero_in_rows(*flat)
    return rows_from(np.stack(indices, 1), counts)


_WHERE = Op(
    "where",
    np.argwhere,
    shape=lambda x: (None, x.shape.rank),
    dtype=dtypes.int64,
    batch=_where_rows,
)
_SELECT = Op(
    "select", np.where, shape=broadcast_shape, dtype=lambda _, x, y: x.dtype, batch=elementwise
)


@api
def where(condition: Any, x: Any = None, y: Any = None) -> Any:
    if x is None and y is None:
        return _WHERE(convert_to_tensor(condition))
    if x is None or y is None:
        raise ValueError("where takes both x and y, or neither")
    return _SELECT(convert_to_tensor(condition, dtypes.bool), *of_one_type(x, y))
