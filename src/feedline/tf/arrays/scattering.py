"""Ops that put values at given indices."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.tf.arrays.creating import scalar, zeros
from feedline.tf.arrays.gathering import refuse_policy
from feedline.tf.arrays.rules import as_flat, as_spans, require_within, rows_from
from feedline.tf.core import dtypes
from feedline.tf.core.api import api
from feedline.tf.core.conversion import as_integers, convert_to_tensor, of_one_type, require_kind
from feedline.tf.core.dtypes import as_dtype
from feedline.tf.core.op import Op
from feedline.tf.core.shapes import merged
from feedline.tf.core.value import Value
from feedline.values.arrays import Array

_COMBINE = {"add": np.add, "sub": np.subtract, "min": np.minimum, "max": np.maximum}


def _as_list_of_places(shape: Any, indices: Array, updates: Array) -> Array:
    """The indices as a matrix, once they are known to fit a tensor of this shape."""
    if indices.ndim < 2:
        raise ValueError(f"the indices must have rank 2 or more, not the shape {indices.shape}")
    depth = indices.shape[-1]
    if not 0 < depth <= len(shape) or updates.shape != indices.shape[:-1] + shape[depth:]:
        raise ValueError(
            f"updates of shape {updates.shape} at indices of shape {indices.shape} "
            f"do not fit a tensor of shape {shape}"
        )
    return indices.reshape(-1, depth)


def _write(target: Array, places: Array, updates: Array, how: str) -> Array:
    depth = places.shape[1]
    require_within(places, np.array(target.shape[:depth]))
    updates = updates.reshape(len(places), *target.shape[depth:])
    if how == "update":
        target[tuple(places.T)] = updates
    else:
        _COMBINE[how].at(target, tuple(places.T), updates)
    return target


def _scatter(tensor: Any, indices: Any, updates: Any, how: str) -> Any:
    if not indices.size and not updates.size:
        return tensor
    return _write(tensor.copy(), _as_list_of_places(tensor.shape, indices, updates), updates, how)


def _scatter_rows(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    spans = as_spans(inputs[0], count)
    indices, updates = as_flat(inputs[1], count), as_flat(inputs[2], count)
    if spans is None or indices is None or updates is None or not indices[0].size:
        return None
    if not np.array_equal(indices[1], updates[1]):
        return None
    places = _as_list_of_places(spans.values.shape, indices[0], updates[0]).astype(np.int64)
    counts = np.diff(indices[1]) * (len(places) // len(indices[0]))
    require_within(places[:, 0], np.repeat(spans.lengths, counts))
    target, splits = spans.packed()
    places[:, 0] += np.repeat(splits[:-1], counts)
    return rows_from(_write(target, places, updates[0], attributes["how"]), spans.lengths)


_SCATTER = Op("tensor_scatter_nd", _scatter, batch=_scatter_rows)


def _scattered(how: str, tensor: Any, indices: Any, updates: Any, policy: str = "") -> Any:
    refuse_policy(f"tensor_scatter_nd_{how}", policy)
    tensor, updates = of_one_type(tensor, updates)
    if how != "update":
        require_kind(tensor, "biufc", f"tensor_scatter_nd_{how}")
    return _SCATTER(tensor, as_integers(indices, "indices"), updates, how=how)


@api
def tensor_scatter_nd_update(tensor: Any, indices: Any, updates: Any) -> Any:
    return _scattered("update", tensor, indices, updates)


@api
def tensor_scatter_nd_add(
    tensor: Any, indices: Any, updates: Any, bad_indices_policy: str = ""
) -> Any:
    return _scattered("add", tensor, indices, updates, bad_indices_policy)


@api
def tensor_scatter_nd_sub(
    tensor: Any, indices: Any, updates: Any, bad_indices_policy: str = ""
) -> Any:
    return _scattered("sub", tensor, indices, updates, bad_indices_policy)


@api
def tensor_scatter_nd_min(
    tensor: Any, indices: Any, updates: Any, bad_indices_policy: str = ""
) -> Any:
    return _scattered("min", tensor, indices, updates, bad_indices_policy)


@api
def tensor_scatter_nd_max(
    tensor: Any, indices: Any, updates: Any, bad_indices_policy: str = ""
) -> Any:
    return _scattered("max", tensor, indices, updates, bad_indices_policy)


@api
def scatter_nd(indices: Any, updates: Any, shape: Any, bad_indices_policy: str = "") -> Any:
    refuse_policy("scatter_nd", bad_indices_policy)
    updates = convert_to_tensor(updates)
    return _SCATTER(
        zeros(shape, updates.dtype), as_integers(indices, "indices"), updates, how="add"
    )


def _partition(data: Any, partitions: Any, count: int) -> Any:
    require_within(partitions, count)
    merged(data.shape[: partitions.ndim], partitions.shape)
    return [data[partitions == number] for number in range(count)]


def _partition_specs(data: Value, partitions: Value, count: int) -> Any:
    is_known = data.shape and partitions.shape
    shape = (None, *data.dims[len(partitions.dims) :]) if is_known else None
    return (data.spec.with_shape(shape),) * count


_PARTITION = Op("dynamic_partition", _partition, spec=_partition_specs)


@api
def dynamic_partition(data: Any, partitions: Any, num_partitions: int) -> Any:
    tensors = convert_to_tensor(data), convert_to_tensor(partitions, dtypes.int32)
    return list(_PARTITION(*tensors, count=int(num_partitions)))


def _stitch(*arrays: Any) -> Any:
    indices, data = arrays[: len(arrays) // 2], arrays[len(arrays) // 2 :]
    rest = data[0].shape[indices[0].ndim :]
    length = max(int(each.max(initial=-1)) for each in indices) + 1
    result = np.full((length, *rest), scalar(0, as_dtype(data[0].dtype)))
    for places, values in zip(indices, data, strict=True):
        merged(places.shape + rest, values.shape)
        require_within(places, length)
        result[places.ravel()] = values.reshape(places.size, *rest)
    return result


def _stitched_shape(*values: Value) -> Any:
    indices, data = values[: len(values) // 2], values[len(values) // 2 :]
    is_known = all(each.data is not None for each in indices)
    length = max(int(each.data.max(initial=-1)) for each in indices) + 1 if is_known else None
    return (length, *data[0].dims[len(indices[0].dims) :])


_STITCH = Op("dynamic_stitch", _stitch, shape=_stitched_shape, dtype=lambda *xs: xs[-1].dtype)


@api
def dynamic_stitch(indices: Any, data: Any) -> Any:
    places = [convert_to_tensor(each, dtypes.int32) for each in indices]
    if len(places) != len(data) or not places:
        raise ValueError("indices and data must be lists of one length, and not empty")
    return _STITCH(*places, *of_one_type(*data))
