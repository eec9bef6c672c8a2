"""The `from_*` methods of `RaggedTensor`. They check their arguments whatever `validate` says."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.tf.core import dtypes
from feedline.tf.core.conversion import DTypeError, as_value, convert_to_tensor, static
from feedline.tf.core.dtypes import DType
from feedline.tf.core.op import Op
from feedline.tf.core.value import Value
from feedline.tf.math.casting import cast
from feedline.tf.ragged.parts import made_of
from feedline.tf.ragged.specs import depth_of, spec_with, splits_type
from feedline.tf.sparse.tensor import as_sparse
from feedline.values.ragged import RaggedTensor


def as_positions(value: Any, role: str, hint: DType = dtypes.int64) -> Any:
    """An argument such as row splits. Plain integers become int64."""
    tensor = convert_to_tensor(value, dtype_hint=hint)
    if isinstance(value, list | tuple) and tensor.dtype.is_integer:
        tensor = cast(tensor, hint)
    elif getattr(value, "dtype", None) == "int32":
        tensor = cast(tensor, dtypes.int32)
    if tensor.dtype not in (dtypes.int32, dtypes.int64):
        raise DTypeError(f"{role} must be int32 or int64, not {tensor.dtype.name}")
    return tensor


def _number(scalar: Value) -> int | None:
    scalar.shape.assert_has_rank(0)
    return None if scalar.data is None else int(scalar.data)


def _rows_spec(values: Value, partition: Value, nrows: Any, width: Any = None) -> Any:
    values.shape.with_rank_at_least(1)
    shape = None if values.spec.shape is None else (nrows, width, *values.dims[1:])
    return spec_with(shape, values.dtype, depth_of(values) + 1, partition.dtype)


def _by_vector(name: str, extra: int = 0) -> Op:
    def spec(values: Value, partition: Value) -> Any:
        count = partition.shape.with_rank(1)[0]
        return _rows_spec(values, partition, None if count is None else count - extra)

    return Op(f"ragged_{name}", getattr(RaggedTensor, name), spec=spec)


def _rowids_spec(values: Value, ids: Value, nrows: Value | None = None) -> Any:
    if nrows is None and ids.data is not None:
        return _rows_spec(values, ids, int(ids.data.max(initial=-1)) + 1)
    return _rows_spec(values, ids, None if nrows is None else _number(nrows))


def _uniform_spec(values: Value, length: Value, nrows: Value | None = None) -> Any:
    width, total = _number(length), values.shape.with_rank_at_least(1)[0]
    count = total // width if width and total is not None else None
    return _rows_spec(values, length, count if nrows is None else _number(nrows), width)


def _uniform(values: Any, length: Any, nrows: Any = None) -> RaggedTensor:
    result = RaggedTensor.from_uniform_row_length(values, length, nrows)
    return result.with_row_splits_dtype(length.dtype)


_SPLITS = _by_vector("from_row_splits", 1)
_LENGTHS, _STARTS, _LIMITS = (_by_vector(f"from_row_{x}") for x in ("lengths", "starts", "limits"))
_ROWIDS = Op("ragged_from_value_rowids", RaggedTensor.from_value_rowids, spec=_rowids_spec)
_UNIFORM = Op("ragged_from_uniform_row_length", _uniform, spec=_uniform_spec)


def _partitioned(op: Op, values: Any, partition: Any, nrows: Any = None) -> Any:
    values = as_value(values)
    partition = as_positions(partition, "a row partition", splits_type(values))
    if depth_of(values) and partition.dtype is not splits_type(values):
        values, partition = values.with_row_splits_dtype(dtypes.int64), cast(partition, "int64")
    counts = [] if nrows is None else [as_positions(nrows, "nrows")]
    return made_of(op(values, partition, *counts), values, 1)


def from_row_splits(values: Any, row_splits: Any, name: Any = None, validate: bool = True) -> Any:
    return _partitioned(_SPLITS, values, row_splits)


def from_row_lengths(values: Any, row_lengths: Any, name: Any = None, validate: bool = True) -> Any:
    return _partitioned(_LENGTHS, values, row_lengths)


def from_row_starts(values: Any, row_starts: Any, name: Any = None, validate: bool = True) -> Any:
    return _partitioned(_STARTS, values, row_starts)


def from_row_limits(values: Any, row_limits: Any, name: Any = None, validate: bool = True) -> Any:
    return _partitioned(_LIMITS, values, row_limits)


def from_value_rowids(
    values: Any, value_rowids: Any, nrows: Any = None, name: Any = None, validate: bool = True
) -> Any:
    return _partitioned(_ROWIDS, values, value_rowids, nrows)


def from_uniform_row_length(
    values: Any, uniform_row_length: Any, nrows: Any = None, validate: bool = True, name: Any = None
) -> Any:
    return _partitioned(_UNIFORM, values, uniform_row_length, nrows)


def _nested(op: Op, flat_values: Any, partitions: Sequence[Any], counts: Any = None) -> Any:
    if isinstance(partitions, Value):
        raise TypeError("the partitions must be a list of tensors, and not one tensor")
    result = as_value(flat_values)
    counts = [None] * len(partitions) if counts is None else counts
    for partition, nrows in reversed(list(zip(partitions, counts, strict=True))):
        result = _partitioned(op, result, partition, nrows)
    return result


def from_nested_row_splits(
    flat_values: Any, nested_row_splits: Any, name: Any = None, validate: bool = True
) -> Any:
    return _nested(_SPLITS, flat_values, nested_row_splits)


def from_nested_row_lengths(
    flat_values: Any, nested_row_lengths: Any, name: Any = None, validate: bool = True
) -> Any:
    return _nested(_LENGTHS, flat_values, nested_row_lengths)


def from_nested_value_rowids(
    flat_values: Any,
    nested_value_rowids: Any,
    nested_nrows: Any = None,
    name: Any = None,
    validate: bool = True,
) -> Any:
    return _nested(_ROWIDS, flat_values, nested_value_rowids, nested_nrows)


def _from_tensor(tensor: Any, *given: Any, cut_by: str, depth: int, splits: DType) -> Any:
    if cut_by == "nested lengths":
        mask = RaggedTensor.from_nested_row_lengths(np.ones(given[-1].sum(), bool), given)
        kept = mask.to_tensor(shape=tensor.shape[: depth + 1])
        return mask.with_flat_values(tensor[kept]).with_row_splits_dtype(splits.storage)
    cut = {cut_by: given[0]} if given else {}
    return RaggedTensor.from_tensor(
        tensor, **cut, ragged_rank=depth, row_splits_dtype=splits.storage
    )


def _from_tensor_spec(tensor: Value, *given: Value, cut_by: str, depth: int, splits: DType) -> Any:
    shape = tensor.shape.with_rank_at_least(depth + 1).sizes
    if shape is not None and given:
        shape = (*shape[: depth + 1 - len(given)], *[None] * len(given), *shape[depth + 1 :])
    return spec_with(shape, tensor.dtype, depth, splits)


_FROM_TENSOR = Op("ragged_from_tensor", _from_tensor, spec=_from_tensor_spec)
_FROM_SPARSE = Op(
    "ragged_from_sparse",
    lambda x, splits: RaggedTensor.from_sparse(x).with_row_splits_dtype(splits.storage),
    spec=lambda x, splits: spec_with((x.shape.with_rank(2)[0], None), x.dtype, 1, splits),
)


def from_tensor(
    tensor: Any,
    lengths: Any = None,
    padding: Any = None,
    ragged_rank: int = 1,
    name: Any = None,
    row_splits_dtype: Any = dtypes.int64,
) -> Any:
    tensor, depth = convert_to_tensor(tensor), static(ragged_rank, "ragged_rank")
    if lengths is not None and padding is not None:
        raise ValueError("give lengths or padding, not both")
    if depth < 1:
        raise ValueError(f"ragged_rank must be at least 1, not {depth}")
    cut_by, given = "lengths", [] if lengths is None else [lengths]
    if isinstance(lengths, list | tuple) and lengths and as_value(lengths[0]).shape.rank != 0:
        if depth not in (1, len(lengths)):
            raise ValueError("ragged_rank must be the number of tensors in lengths")
        cut_by, given, depth = "nested lengths", list(lengths), len(lengths)
    given = [as_positions(each, "lengths") for each in given]
    if padding is not None:
        cut_by, given = "padding", [convert_to_tensor(padding, tensor.dtype)]
    splits = dtypes.as_dtype(row_splits_dtype)
    return _FROM_TENSOR(tensor, *given, cut_by=cut_by, depth=depth, splits=splits)


def from_sparse(st_input: Any, name: Any = None, row_splits_dtype: Any = dtypes.int64) -> Any:
    return _FROM_SPARSE(as_sparse(st_input), splits=dtypes.as_dtype(row_splits_dtype))
