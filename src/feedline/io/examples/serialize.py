"""Writes Examples from Python values. Keys are sorted, so equal input gives equal bytes."""

import math
from collections.abc import Callable, Mapping
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline._native import examples as native
from feedline.io.examples.conversion import STRING_TYPES, Values, join, to_list
from feedline.io.examples.kinds import Kind
from feedline.values.arrays import splits_from_lengths
from feedline.values.ragged import RaggedTensor
from feedline.values.sparse import SparseTensor

# Kind, values, row splits (None if the rows are of one length), mask of the rows with no kind.
_Rows = tuple[int, Any, NDArray[Any] | None, NDArray[Any] | None]
_Source = tuple[bytes, int, Any, NDArray[Any] | None, NDArray[Any] | None]

_BYTES, _FLOAT, _INT64 = int(Kind.BYTES), int(Kind.FLOAT), int(Kind.INT64)
_STORED_AS_IS = {np.dtype(np.int64): _INT64, np.dtype(np.float32): _FLOAT}
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


def serialize_example(features: Mapping[str, Any]) -> bytes:
    """Encodes a dict of numbers, strings, arrays and lists as one Example.

    Integers and bools become int64, Python floats float32, and `str` UTF-8. Arrays are flattened.
    A value that would overflow, or a float64 array that would change, is refused. None and `[]`
    are written as a Feature with no kind, which parses as missing.
    """
    return native.write_examples(_sources(features, _one_row), 1)[0]


def serialize_examples(columns: Mapping[str, Any]) -> list[bytes]:
    """Encodes columns as one Example a row, as `serialize_example` would each row.

    A column is an array whose first axis is the rows, a list with one value a row, a
    `RaggedTensor`, or the `SparseTensor` that a `VarLenFeature` gives.
    """
    sources = _sources(columns, _many_rows)
    if not sources:
        raise ValueError("serialize_examples needs at least one column.")
    counts = {key: _row_count(column) for key, column in columns.items()}
    (first, count), *others = counts.items()
    for key, other in others:
        if other != count:
            raise ValueError(f"Column {key!r} has {other} rows, but {first!r} has {count}.")
    return native.write_examples(sources, count)


def serialize_sequence_example(
    context: Mapping[str, Any] | None = None, feature_lists: Mapping[str, Any] | None = None
) -> bytes:
    """Encodes one SequenceExample.

    `context` is as for `serialize_example`. Each of `feature_lists` is a column, as for
    `serialize_examples`, with one row a step; they may differ in length.
    """
    return native.write_sequence_example(
        _sources({} if context is None else context, _one_row),
        _sources({} if feature_lists is None else feature_lists, _steps),
    )


def _sources(values: Mapping[str, Any], convert: Callable[[Any], _Rows]) -> list[_Source]:
    if not isinstance(values, Mapping):
        raise TypeError(f"Expected a dict from keys to values, not {type(values).__name__}.")
    sources = []
    for key, value in values.items():
        if not isinstance(key, str):
            raise TypeError(f"An Example's keys are str, not {type(key).__name__}: {key!r}.")
        try:
            kind, flat, splits, kindless = convert(value)
            sources.append((key.encode(), kind, flat, splits, kindless))
        except (TypeError, ValueError) as error:
            family = TypeError if isinstance(error, TypeError) else ValueError
            raise family(f"Cannot write feature {key!r}: {error}.") from None
    sources.sort(key=itemgetter(0))
    return sources


def _one_row(value: Any) -> _Rows:
    # The commonest values go to the writer as they are.
    kind = type(value)
    if kind is int and -(2**63) <= value < 2**63:
        return _INT64, value, None, None
    if kind is float and abs(value) <= _LARGEST_FLOAT32:
        return _FLOAT, value, None, None
    if kind is bytes:
        return _BYTES, (value,), None, None
    if kind is str:
        return _BYTES, (value.encode(),), None, None
    if kind is np.int64 or kind is np.float32:
        return _INT64 if kind is np.int64 else _FLOAT, value, None, None
    return (*to_list(value), None, None)


def _row_count(column: Any) -> int:
    return int(column.dense_shape[0]) if isinstance(column, SparseTensor) else len(column)


def _many_rows(column: Any) -> _Rows:
    if type(column) is np.ndarray and column.ndim and column.dtype in _STORED_AS_IS:
        return _STORED_AS_IS[column.dtype], column.ravel(), None, None
    if isinstance(column, RaggedTensor):
        kind, values = to_list(column.values)
        width = math.prod(np.shape(column.values)[1:])
        return kind, values, column.row_splits.astype(np.int64) * width, None
    if isinstance(column, SparseTensor):
        return (*to_list(column.values), _splits_of_sparse(column), None)
    if not isinstance(column, list | tuple):
        if isinstance(column, (*STRING_TYPES, dict)) or np.ndim(column) == 0:
            raise TypeError(f"a column needs one value a row, not one {type(column).__name__}")
        column = np.asarray(column)
        if column.dtype != object or column.ndim > 1 or column.size == 0:
            return (*to_list(column), None, None)
        column = column.tolist()
    if all(issubclass(t, (*STRING_TYPES, int, float, np.generic)) for t in set(map(type, column))):
        return (*to_list(column), None, None)
    return _uneven_rows(column)


def _steps(column: Any) -> _Rows:
    kind, values, splits, kindless = _many_rows(column)
    if splits is None:
        count = _row_count(column)
        splits = np.arange(count + 1) * (len(values) // max(count, 1))
    return kind, values, splits, kindless


def _uneven_rows(rows: Any) -> _Rows:
    if set(map(type, rows)) == {np.ndarray} and len({row.dtype for row in rows}) == 1:
        splits = splits_from_lengths([row.size for row in rows])
        return (*to_list(np.concatenate(rows, axis=None)), splits, None)
    parts: list[tuple[Kind, Values]] = []
    try:
        for row in rows:
            parts.append(to_list(row))
    except (TypeError, ValueError) as error:
        family = TypeError if isinstance(error, TypeError) else ValueError
        raise family(f"in row {len(parts)}, {error}") from None
    splits = splits_from_lengths([len(values) for _, values in parts])
    kindless = np.array([kind is Kind.NONE for kind, _ in parts])
    return (*join(parts), splits, kindless if kindless.any() else None)


def _splits_of_sparse(column: SparseTensor) -> NDArray[np.int64]:
    if len(column.dense_shape) == 2:
        rows, places = column.indices.T
        splits = np.searchsorted(rows, np.arange(column.dense_shape[0] + 1))
        in_order = (rows[:-1] <= rows[1:]).all() and splits[0] == 0 and splits[-1] == len(rows)
        if in_order and (places == np.arange(len(rows)) - splits[rows]).all():
            return splits
    raise ValueError(
        "a SparseTensor is a column only if it has rank 2 and each row's entries come in order "
        "with no gaps; write its indices and values under separate keys"
    )
