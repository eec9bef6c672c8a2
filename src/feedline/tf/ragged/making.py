"""The functions of `tf.ragged` that make ragged tensors and row splits."""

import builtins
from itertools import chain
from typing import Any

import numpy as np

from feedline.tf.core import dtypes
from feedline.tf.core.api import api
from feedline.tf.core.conversion import DTypeError, convert_to_tensor, static
from feedline.tf.core.op import Op, known_sizes
from feedline.tf.core.shapes import broadcast
from feedline.tf.core.value import Value, value_of
from feedline.tf.math.casting import cast
from feedline.tf.ragged.factories import as_positions
from feedline.tf.ragged.specs import op_with_spec, spec_with
from feedline.values.arrays import concatenated_ranges, splits_from_lengths
from feedline.values.ragged import RaggedTensor

_RANGE_TYPES = [dtypes.int32, dtypes.int64, dtypes.float32, dtypes.float64]
"""Each holds those before it."""


def constant(
    pylist: Any,
    dtype: Any = None,
    ragged_rank: int | None = None,
    inner_shape: Any = None,
    name: Any = None,
    row_splits_dtype: Any = dtypes.int64,
) -> Any:
    if isinstance(pylist, Value) and hasattr(pylist, "row_splits"):
        raise TypeError("the value is a RaggedTensor already")
    if not isinstance(pylist, list | tuple) and not np.ndim(pylist):
        if ragged_rank or inner_shape:
            raise ValueError("a scalar has no ragged or inner dimensions")
        return convert_to_tensor(pylist, dtype)
    inner = None if inner_shape is None else tuple(static(inner_shape, "inner_shape"))
    if inner and ragged_rank is None:
        ragged_rank = max(RaggedTensor.constant(pylist).ndim - 1 - len(inner), 0)
    splits = dtypes.as_dtype(row_splits_dtype).storage
    rows = RaggedTensor.constant(pylist, None, ragged_rank, row_splits_dtype=splits)
    items = list(pylist)
    for _ in builtins.range(depth := getattr(rows, "ragged_rank", 0)):
        items = list(chain.from_iterable(items))
    # The items are converted again, since Python's numbers get TensorFlow's types.
    flat = convert_to_tensor(items, dtype).data
    if dtype is None and depth and flat.size and flat.dtype.kind in "iu":
        flat = convert_to_tensor(flat.tolist()).data  # So do NumPy's integers.
    if inner is not None:
        if items and flat.shape[1:] != inner:
            raise ValueError(f"the values have shape {flat.shape[1:]}, not {inner}")
        flat = flat.reshape(len(items), *inner)
    return value_of(rows.with_flat_values(flat) if depth else flat)


def _range(*bounds: Any) -> RaggedTensor:
    if len({each.shape for each in bounds if each.ndim}) > 1:
        raise ValueError("starts, limits and deltas must have one length")
    starts, limits, deltas = np.broadcast_arrays(*map(np.atleast_1d, bounds))
    if not deltas.all():
        raise ValueError("a delta is 0")
    if starts.dtype.kind == "f":
        counts = np.ceil((limits - starts) / deltas)
    else:
        counts = -((starts.astype(np.int64) - limits) // deltas)
    lengths = counts.clip(0).astype(np.int64)
    steps = concatenated_ranges(0, lengths).astype(starts.dtype)
    values = starts.repeat(lengths) + steps * deltas.repeat(lengths)
    return RaggedTensor(values, splits_from_lengths(lengths))


_RANGE = op_with_spec("ragged_range", _range)


@api
def range(
    starts: Any,
    limits: Any = None,
    deltas: Any = 1,
    dtype: Any = None,
    name: Any = None,
    row_splits_dtype: Any = dtypes.int64,
) -> Any:
    given = (0, starts, deltas) if limits is None else (starts, limits, deltas)
    bounds = [convert_to_tensor(each, dtype) for each in given]
    if any(each.dtype not in _RANGE_TYPES for each in bounds):
        raise DTypeError("a range is of int32, int64, float32 or float64")
    dtype = max((each.dtype for each in bounds), key=_RANGE_TYPES.index)
    sizes = [each.shape.with_rank_at_most(1).sizes for each in bounds]
    shape = broadcast((1,), *[(None,) if each is None else each for each in sizes])
    spec = spec_with((*shape, None), dtype, 1, dtypes.as_dtype(row_splits_dtype))
    return _RANGE(*[cast(each, dtype) for each in bounds], spec=spec)


def _segment_ids(splits: Any) -> Any:
    return np.arange(len(splits) - 1).repeat(np.diff(splits))


def _row_splits(ids: Any, count: Any = None) -> Any:
    lengths = np.bincount(ids, minlength=0 if count is None else int(count))
    return splits_from_lengths(lengths if count is None else lengths[: int(count)])


def _splits_shape(ids: Value, count: Value | None = None) -> Any:
    known = None if count is None else known_sizes(count)[0]
    return [None if known is None else known + 1]


_SEGMENT_IDS = Op("row_splits_to_segment_ids", _segment_ids, shape=lambda splits: [None])
_ROW_SPLITS = Op("segment_ids_to_row_splits", _row_splits, shape=_splits_shape)


def row_splits_to_segment_ids(splits: Any, name: Any = None, out_type: Any = None) -> Any:
    splits = as_positions(splits, "splits")
    if splits.shape.with_rank(1)[0] == 0:
        raise ValueError("row splits cannot be empty")
    return cast(_SEGMENT_IDS(splits), out_type or splits.dtype)


@api
def segment_ids_to_row_splits(
    segment_ids: Any, num_segments: Any = None, out_type: Any = None
) -> Any:
    tensors = [each for each in (segment_ids, num_segments) if isinstance(each, Value)]
    counts = [] if num_segments is None else [as_positions(num_segments, "num_segments")]
    splits = _ROW_SPLITS(cast(as_positions(segment_ids, "segment_ids"), dtypes.int64), *counts)
    return cast(splits, out_type or (tensors[0].dtype if tensors else dtypes.int64))
