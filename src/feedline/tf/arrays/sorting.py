"""Ops that sort, search and count."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline.tf.arrays.rules import by_axis, rows_from
from feedline.tf.arrays.shaping import static_axis
from feedline.tf.core import dtypes
from feedline.tf.core.api import api
from feedline.tf.core.blocks import Shared, as_uneven
from feedline.tf.core.conversion import DTypeError, convert_to_tensor, of_one_type, require_kind
from feedline.tf.core.dtypes import DType, as_dtype
from feedline.tf.core.op import Op
from feedline.tf.core.shapes import axis_in
from feedline.tf.core.value import Value
from feedline.values.spec_types import TensorSpec


def _sort(x: Any, axis: int, is_descending: bool) -> Any:
    result = np.sort(x, axis)
    return np.flip(result, axis) if is_descending else result


def _argsort(x: Any, axis: int, is_descending: bool) -> Any:
    axis = axis_in(axis, x.ndim)
    if not is_descending:
        return np.argsort(x, axis, "stable")
    # Equal values keep their order in this direction too.
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, "stable"), axis)


_SORT = Op("sort", _sort, batch=by_axis())
_ARGSORT = Op("argsort", _argsort, dtype=dtypes.int32, batch=by_axis())


def _sorted_by(op: Op, values: Any, axis: Any, direction: str) -> Any:
    if direction not in ("ASCENDING", "DESCENDING"):
        raise ValueError(f"direction must be ASCENDING or DESCENDING, not {direction!r}")
    require_kind(tensor := convert_to_tensor(values), "iuf", op.name)
    return op(tensor, axis=static_axis(axis), is_descending=direction == "DESCENDING")


@api
def sort(values: Any, axis: Any = -1, direction: str = "ASCENDING") -> Any:
    return _sorted_by(_SORT, values, axis, direction)


@api
def argsort(values: Any, axis: Any = -1, direction: str = "ASCENDING", stable: bool = False) -> Any:
    return _sorted_by(_ARGSORT, values, axis, direction)


def _index_type(dtype: Any) -> DType:
    if (found := as_dtype(dtype)) not in (dtypes.int32, dtypes.int64):
        raise DTypeError(f"indices are int32 or int64, not {found.name}")
    return found


def _places(table: Any, values: Any, side: Any) -> Any:
    found = table.searchsorted(values, side)
    # TensorFlow counts what is less than the value, and nothing is less than NaN.
    return found * (values == values) if side == "left" and values.dtype.kind == "f" else found


def _searchsorted(sequences: Any, values: Any, side: Any, dtype: DType) -> Any:
    if not sequences.ndim or not values.ndim:
        raise ValueError("the sequence and the values cannot be scalars")
    tables, wanted = (x.reshape(math.prod(x.shape[:-1]), x.shape[-1]) for x in (sequences, values))
    if len(tables) != len(wanted):
        raise ValueError(f"the shapes {sequences.shape} and {values.shape} must begin alike")
    found = [_places(table, row, side) for table, row in zip(tables, wanted, strict=True)]
    return np.array(found).reshape(values.shape)


def _search_one_table(kernel: Any, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    table, flat = inputs[0], as_uneven(inputs[1])
    if type(table) is not Shared or table.data.ndim != 1 or flat is None or flat[0].ndim != 1:
        return None
    return rows_from(_places(table.data, flat[0], attributes["side"]), np.diff(flat[1]))


_SEARCHSORTED = Op(
    "searchsorted",
    _searchsorted,
    shape=lambda sequences, values, **_: values.dims,
    dtype=lambda *_, side, dtype: dtype,
    batch=_search_one_table,
)


@api
def searchsorted(
    sorted_sequence: Any, values: Any, side: str = "left", out_type: Any = dtypes.int32
) -> Any:
    if side not in ("left", "right"):
        raise ValueError(f"side must be 'left' or 'right', not {side!r}")
    sequences, values = of_one_type(sorted_sequence, values)
    return _SEARCHSORTED(sequences, values, side=side, dtype=_index_type(out_type))


class Unique(NamedTuple):
    y: Any
    idx: Any


class UniqueWithCounts(NamedTuple):
    y: Any
    idx: Any
    count: Any


def _unique(x: Any, dtype: DType) -> Any:
    if x.ndim != 1:
        raise ValueError(f"a vector is needed, not the shape {x.shape}")
    seen: dict[Any, int] = {}
    places = np.array([seen.setdefault(item, len(seen)) for item in x.tolist()], np.intp)
    return np.fromiter(seen, x.dtype, len(seen)), places, np.bincount(places)


def _unique_specs(x: Value, dtype: DType) -> Any:
    places = TensorSpec(x.shape.with_rank(1).as_list(), dtype.in_specs)
    return x.spec.with_shape([None]), places, places.with_shape([None])


_UNIQUE = Op("unique", _unique, spec=_unique_specs)


@api
def unique_with_counts(x: Any, out_idx: Any = dtypes.int32) -> Any:
    return UniqueWithCounts(*_UNIQUE(convert_to_tensor(x), dtype=_index_type(out_idx)))


@api
def unique(x: Any, out_idx: Any = dtypes.int32) -> Any:
    return Unique(*unique_with_counts(x, out_idx)[:2])
