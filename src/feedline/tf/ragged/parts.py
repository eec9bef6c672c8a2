"""The ops behind the methods of a ragged tensor."""

from typing import Any

import numpy as np

from feedline.strings.arrays import packed
from feedline.tf.core.dtypes import DType
from feedline.tf.core.op import Op, known_integers, known_sizes
from feedline.tf.core.shapes import merged
from feedline.tf.core.value import Value
from feedline.tf.ragged.specs import (
    count_of,
    depth_of,
    inner_spec,
    spec_like,
    spec_over,
    spec_with,
    splits_type,
)
from feedline.values.packed_strings import PackedStrings
from feedline.values.ragged import RaggedTensor
from feedline.values.spec_types import SparseTensorSpec


def _inner_values(x: Any, levels: int) -> Any:
    return _inner_values(x.values, levels - 1) if levels else x


def _with_inner_values(x: RaggedTensor, values: Any, levels: int) -> RaggedTensor:
    inner: Any = x.values
    return x.with_values(_with_inner_values(inner, values, levels - 1) if levels > 1 else values)


_INNER_VALUES = Op("ragged_values", _inner_values, spec=inner_spec, packs_strings=True)
_WITH_INNER_VALUES = Op(
    "ragged_with_values", _with_inner_values, spec=spec_over, packs_strings=True
)


def made_of(result: Any, values: Value, levels: int) -> Any:
    """Notes a traced tensor's values, so that asking for them costs no op and keeps their shape."""
    if result.data is None:
        result.made_of = values, levels
    return result


def inner_values(x: Any, levels: int) -> Any:
    """The values, so many ragged dimensions down."""
    if not levels:
        return x
    values, depth = getattr(x, "made_of", (None, levels + 1))
    if depth <= levels:
        return inner_values(values, levels - depth)
    return _INNER_VALUES(x, levels=levels)


def with_inner_values(x: Any, values: Any, levels: int) -> Any:
    values.shape.with_rank_at_least(1)
    if depth_of(values):
        values = values.with_row_splits_dtype(splits_type(x))
    return made_of(_WITH_INNER_VALUES(x, values, levels=levels), values, levels)


def _splits_shape(x: Value) -> Any:
    return [None if x.shape[0] is None else x.shape[0] + 1]


def _positions(name: str, kernel: Any, shape: Any) -> Op:
    return Op(f"ragged_{name}", kernel, shape=shape, dtype=splits_type, packs_strings=True)


ROW_SPLITS = _positions("row_splits", lambda x: x.row_splits, _splits_shape)
ROW_STARTS = _positions("row_starts", RaggedTensor.row_starts, lambda x: [x.shape[0]])
ROW_LIMITS = _positions("row_limits", RaggedTensor.row_limits, lambda x: [x.shape[0]])
VALUE_ROWIDS = _positions(
    "value_rowids", RaggedTensor.value_rowids, lambda x: [inner_values(x, 1).shape[0]]
)
NROWS = Op(
    "ragged_nrows", lambda x, dtype: len(x), shape=lambda x, dtype: (), dtype=lambda x, dtype: dtype
)


def _lengths_spec(x: Value, axis: int) -> Any:
    shape = [x.shape[each] for each in range(axis)]
    return spec_with(shape, splits_type(x), min(axis - 1, depth_of(x)), splits_type(x))


ROW_LENGTHS = Op(
    "ragged_row_lengths", RaggedTensor.row_lengths, spec=_lengths_spec, packs_strings=True
)
BOUNDING_SHAPE = Op(
    "ragged_bounding_shape",
    lambda x, axis, dtype: x.bounding_shape()[... if axis is None else axis],
    shape=lambda x, axis, dtype: [x.shape.rank] if axis is None else np.shape(axis),
    dtype=lambda x, axis, dtype: dtype,
)


def _retyped_spec(x: Value, dtype: DType) -> Any:
    return spec_with(x.spec.shape, x.dtype, depth_of(x), dtype)


WITH_SPLITS_TYPE = Op(
    "ragged_with_row_splits_dtype",
    lambda x, dtype: x.with_row_splits_dtype(dtype.storage),
    spec=_retyped_spec,
)


def _merged_spec(x: Value, outer: int, inner: int) -> Any:
    shape = (*x.dims[:outer], count_of(x.dims[outer : inner + 1]), *x.dims[inner + 1 :])
    return spec_like(x, shape, depth_of(x) - max(min(inner, depth_of(x)) - outer, 0))


MERGE_DIMS = Op(
    "ragged_merge_dims", lambda x, outer, inner: x.merge_dims(outer, inner), spec=_merged_spec
)


def _dense_shape(x: Value, default: Value, shape: Value | None = None) -> Any:
    if shape is None:
        return x.dims
    if known_integers(shape) is None:
        return [None] * len(x.dims)
    sizes = known_sizes(shape)
    own: Any = merged(x.spec.shape, (None,) * len(sizes))
    return [mine if size == -1 else size for mine, size in zip(own, sizes, strict=True)]


def _to_tensor(x: RaggedTensor, default: Any, shape: Any = None) -> Any:
    if default.ndim >= x.flat_values.ndim:
        raise ValueError(f"a default_value of shape {default.shape} does not fit one value")
    sizes, flat = None if shape is None else shape.tolist(), x.flat_values
    if not isinstance(flat, PackedStrings):
        return x.to_tensor(np.asarray(default), sizes)
    fill = packed(default)
    places = x.with_flat_values(flat.places()).to_tensor(fill.places() + flat.size, sizes)
    return PackedStrings(flat.texts.concat(fill.texts)).take(places)


TO_TENSOR = Op("ragged_to_tensor", _to_tensor, shape=_dense_shape, packs_strings=True)
TO_SPARSE = Op(
    "ragged_to_sparse",
    RaggedTensor.to_sparse,
    spec=lambda x: SparseTensorSpec(x.spec.shape, x.spec.dtype),
)
