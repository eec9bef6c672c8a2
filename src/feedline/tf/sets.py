"""`tf.sets`: the last dimension of a dense or sparse tensor, as sets."""

import operator
from collections import defaultdict
from typing import Any

import numpy as np

from feedline.tf.core import dtypes
from feedline.tf.core.conversion import DTypeError, as_value, require_kind
from feedline.tf.core.op import Op
from feedline.tf.core.shapes import merged
from feedline.tf.core.value import Value
from feedline.tf.sparse.tensor import as_sparse
from feedline.values.arrays import filled
from feedline.values.sparse import SparseTensor
from feedline.values.spec_types import SparseTensorSpec

__all__ = ["difference", "intersection", "size", "union"]


def _sets(x: Any, in_order: bool) -> defaultdict[tuple[int, ...], set[Any]]:
    """By their place in the other dimensions."""
    if x.ndim < 2:
        raise ValueError(f"sets need at least two dimensions, not shape {x.shape}")
    if isinstance(x, SparseTensor):
        if (np.diff(x.places()) <= 0).any() and in_order:
            raise ValueError("the indices are repeated or out of order: see tf.sparse.reorder")
        indices, values = x.indices, x.values
    else:
        indices, values = np.argwhere(np.ones(x.shape, bool)), x.ravel()
    sets = defaultdict(set)
    for place, value in zip(indices[:, :-1].tolist(), values.tolist(), strict=True):
        sets[tuple(place)].add(value)
    return sets


def _size(x: SparseTensor, in_order: bool) -> Any:
    sizes = filled(x.shape[:-1], np.dtype(np.int32))
    for place, members in _sets(x, in_order).items():
        sizes[place] = len(members)
    return sizes


def _combined(a: Any, b: Any, how: str, in_order: bool) -> SparseTensor:
    first, second = _sets(a, in_order), _sets(b, in_order)
    if a.shape[:-1] != b.shape[:-1]:
        raise ValueError(f"the shapes {a.shape} and {b.shape} differ before their last dimension")
    indices, values = [], []
    for place in sorted({*first, *second}):
        members = sorted(getattr(operator, how)(first[place], second[place]))
        indices += [(*place, number) for number in range(len(members))]
        values += members
    table = np.array(indices, np.int64).reshape(len(indices), a.ndim)
    shape = np.array([*a.shape[:-1], table[:, -1].max(initial=-1) + 1], np.int64)
    return SparseTensor(table, np.array(values, a.dtype), shape)


def _combined_spec(a: Value, b: Value, **_: Any) -> SparseTensorSpec:
    groups = merged(a.shape[:-1].sizes, b.shape[:-1].sizes)
    return SparseTensorSpec(None if groups is None else (*groups, None), a.spec.dtype)


_SIZE = Op("set_size", _size, shape=lambda x, in_order: x.dims[:-1], dtype=dtypes.int32)
_COMBINED = Op("set_operation", _combined, spec=_combined_spec)


def _operation(a: Any, b: Any, how: str, validate_indices: bool) -> Any:
    a, b = as_value(a), as_value(b)
    require_kind(a, "iuO", "a set")
    if a.dtype is not b.dtype:
        raise DTypeError(f"the sets must have one type, not {a.dtype.name} and {b.dtype.name}")
    if any(hasattr(each, "row_splits") for each in (a, b)):
        raise DTypeError("sets are dense or sparse tensors: use to_sparse")
    return _COMBINED(a, b, how=how, in_order=bool(validate_indices))


def size(a: Any, validate_indices: bool = True) -> Any:
    require_kind(a := as_sparse(a), "iuO", "a set")
    return _SIZE(a, in_order=bool(validate_indices))


def union(a: Any, b: Any, validate_indices: bool = True) -> Any:
    return _operation(a, b, "or_", validate_indices)


def intersection(a: Any, b: Any, validate_indices: bool = True) -> Any:
    return _operation(a, b, "and_", validate_indices)


def difference(a: Any, b: Any, aminusb: bool = True, validate_indices: bool = True) -> Any:
    first, second = (a, b) if aminusb else (b, a)
    return _operation(first, second, "sub", validate_indices)
