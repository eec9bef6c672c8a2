"""Between sparse and dense tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.tf import arrays
from feedline.tf.core import dtypes
from feedline.tf.core.api import api
from feedline.tf.core.blocks import LARGE_ROW_BYTES, Shared, as_stacked, as_uneven, uneven
from feedline.tf.core.conversion import as_integers, convert_to_tensor, require_kind
from feedline.tf.core.op import Op, known_sizes
from feedline.tf.math.casting import cast
from feedline.tf.math.pointwise import minimum
from feedline.tf.sparse.columns import PARTS, part_of
from feedline.tf.sparse.tensor import SparseTensor, as_sparse
from feedline.values import sparse
from feedline.values.arrays import concatenated_ranges, filled, splits_from_lengths
from feedline.values.spec_types import SparseTensorSpec


def _to_dense(x: sparse.SparseTensor, default: Any, in_order: bool) -> Any:
    if default.ndim:
        raise ValueError("default_value must be a scalar")
    places = x.places()
    if in_order and (places[1:] <= places[:-1]).any():
        raise ValueError("the indices are repeated or out of order: see tf.sparse.reorder")
    dense = filled(x.shape, x.dtype, default)
    dense.reshape(-1)[places] = x.values
    return dense


def _to_dense_in_block(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    """Rows that differ only in length are one sparse value, when laid end to end."""
    rows, default = inputs
    if type(default) is not Shared or default.data.ndim:
        return None
    indices, values, shapes = (part_of(rows, part) for part in PARTS)
    flat, shapes = as_uneven(indices), as_stacked(shapes, count)
    if flat is None or shapes is None or not shapes.size or (shapes[:, 1:] != shapes[0, 1:]).any():
        return None
    indices, lengths, sizes = flat[0], np.diff(flat[1]), shapes[:, 0]
    is_full = shapes.shape[1] == 1 and np.array_equal(lengths, sizes)
    if is_full and np.array_equal(indices[:, 0], concatenated_ranges(0, lengths)):
        return values
    if (flat := as_uneven(values)) is None or (sizes < 0).any():
        return None
    if ((indices[:, 0] < 0) | (indices[:, 0] >= np.repeat(sizes, lengths))).any():
        return None
    splits, indices = splits_from_lengths(sizes), indices.copy()
    indices[:, 0] += np.repeat(splits[:-1], lengths)
    whole = sparse.SparseTensor(indices, flat[0], np.array([splits[-1], *shapes[0, 1:]]))
    try:
        return uneven(kernel(whole, default.data, **attributes), splits)
    except ValueError:  # The rows may be too large only together.
        return None


_TO_DENSE = Op(
    "sparse_to_dense", _to_dense, shape=lambda x, *_, **__: x.dims, batch=_to_dense_in_block
)
_FROM_DENSE = Op(
    "sparse_from_dense",
    sparse.SparseTensor.from_dense,
    spec=lambda x: SparseTensorSpec(x.spec.shape, x.spec.dtype),
)


@api
def to_dense(sp_input: Any, default_value: Any = None, validate_indices: bool = True) -> Any:
    x = as_sparse(sp_input)
    default = filled((), x.dtype.storage) if default_value is None else default_value
    return _TO_DENSE(x, convert_to_tensor(default, x.dtype), in_order=bool(validate_indices))


@api
def from_dense(tensor: Any) -> Any:
    return _FROM_DENSE(convert_to_tensor(tensor))


def _to_indicator(x: sparse.SparseTensor, size: Any) -> Any:
    indices = np.column_stack([x.indices[:, :-1], x.values])
    marks = sparse.SparseTensor(
        indices, np.ones(len(indices), bool), np.append(x.dense_shape[:-1], size)
    )
    return _to_dense(marks, np.asarray(False), in_order=False)


def _indicators_in_block(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    rows, size = inputs
    ids, shapes = as_uneven(part_of(rows, "values")), part_of(rows, "dense_shape")
    if type(size) is not Shared or ids is None or type(shapes) is not np.ndarray:
        return None
    if shapes.shape[1] != 1 or size.data >= LARGE_ROW_BYTES:
        return None
    owners = np.arange(count).repeat(np.diff(ids[1]))
    indices = np.column_stack([owners, owners])
    return kernel(sparse.SparseTensor(indices, ids[0], np.array([count, 0])), size.data)


_TO_INDICATOR = Op(
    "sparse_to_indicator",
    _to_indicator,
    shape=lambda x, size: (*x.dims[:-1], *known_sizes(size)),
    dtype=dtypes.bool,
    batch=_indicators_in_block,
)


@api
def to_indicator(sp_input: Any, vocab_size: Any) -> Any:
    require_kind(x := as_sparse(sp_input), "i", "to_indicator")
    return _TO_INDICATOR(x, as_integers(vocab_size, "vocab_size"))


@api
def eye(num_rows: Any, num_columns: Any = None, dtype: Any = dtypes.float32) -> Any:
    sizes = [num_rows, num_rows if num_columns is None else num_columns]
    rows, columns = (cast(as_integers(size, "a size"), dtypes.int64) for size in sizes)
    diagonal = arrays.range(minimum(rows, columns))
    indices = arrays.stack([diagonal, diagonal], axis=1)
    return SparseTensor(indices, arrays.ones_like(diagonal, dtype), [rows, columns])
