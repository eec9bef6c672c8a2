"""What to parse from each key. As in TensorFlow, the classes are named tuples.

Map functions often build them once a record, so building checks little. The rest is checked when
a parser is compiled, where the message can name the key.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from feedline.backports import Self
from feedline.io.examples.kinds import dtype_name, stored_dtype

_new = tuple.__new__


class _FixedLen(NamedTuple):
    shape: Sequence[int]
    dtype: type
    default_value: Any


class FixedLenFeature(_FixedLen):
    """An array of a known shape. `default_value` stands in when a record lacks the key."""

    __slots__ = ()

    def __new__(cls, shape: Sequence[int], dtype: Any, default_value: Any = None) -> Self:
        return _new(cls, (shape, stored_dtype(dtype), default_value))


class _VarLen(NamedTuple):
    dtype: type


class VarLenFeature(_VarLen):
    """A list of any length, as a `SparseTensor`."""

    __slots__ = ()

    def __new__(cls, dtype: Any) -> Self:
        return _new(cls, (stored_dtype(dtype),))


class _FixedLenSequence(NamedTuple):
    shape: Sequence[int]
    dtype: type
    allow_missing: bool
    default_value: Any


class FixedLenSequenceFeature(_FixedLenSequence):
    """Any number of items of a known shape. A batch is padded with `default_value`."""

    __slots__ = ()

    def __new__(
        cls,
        shape: Sequence[int],
        dtype: Any,
        allow_missing: bool = False,
        default_value: Any = None,
    ) -> Self:
        return _new(cls, (shape, stored_dtype(dtype), allow_missing, default_value))


class RowSplits(NamedTuple):
    """The key of 0 and then each row's end."""

    key: str


class RowLengths(NamedTuple):
    """The key of each row's length."""

    key: str


class RowStarts(NamedTuple):
    """The key of each row's start."""

    key: str


class RowLimits(NamedTuple):
    """The key of each row's end."""

    key: str


class ValueRowIds(NamedTuple):
    """The key of each value's row."""

    key: str


class UniformRowLength(NamedTuple):
    """Rows that all have one length."""

    length: int


KeyedPartition: TypeAlias = RowSplits | RowLengths | RowStarts | RowLimits | ValueRowIds
Partition: TypeAlias = KeyedPartition | UniformRowLength


class _Ragged(NamedTuple):
    dtype: type
    value_key: str | None
    partitions: tuple[Partition, ...]
    row_splits_dtype: type
    validate: bool


class RaggedFeature(_Ragged):
    """A list of any length, cut into rows by `partitions`, the outermost first.

    Partitions are always checked against the values, whatever `validate` says.
    """

    __slots__ = ()

    RowSplits = RowSplits
    RowLengths = RowLengths
    RowStarts = RowStarts
    RowLimits = RowLimits
    ValueRowIds = ValueRowIds
    UniformRowLength = UniformRowLength

    def __new__(
        cls,
        dtype: Any,
        value_key: str | None = None,
        partitions: Sequence[Partition] = (),
        row_splits_dtype: Any = np.int32,
        validate: bool = False,
    ) -> Self:
        if row_splits_dtype is not np.int32:
            name = dtype_name(row_splits_dtype)
            if name not in ("int32", "int64"):
                raise ValueError(f"row_splits_dtype must be np.int32 or np.int64, not {name}.")
            row_splits_dtype = np.dtype(name).type
        fields = (stored_dtype(dtype), value_key, tuple(partitions), row_splits_dtype, validate)
        return _new(cls, fields)


class _Sparse(NamedTuple):
    index_key: str | Sequence[str]
    value_key: str
    dtype: type
    size: int | Sequence[int]
    already_sorted: bool


class SparseFeature(_Sparse):
    """A `SparseTensor` of shape `size`, from a key of values and one of indices a dimension."""

    __slots__ = ()

    def __new__(
        cls,
        index_key: str | Sequence[str],
        value_key: str,
        dtype: Any,
        size: int | Sequence[int],
        already_sorted: bool = False,
    ) -> Self:
        return _new(cls, (index_key, value_key, stored_dtype(dtype), size, already_sorted))


Feature: TypeAlias = (
    FixedLenFeature | VarLenFeature | FixedLenSequenceFeature | RaggedFeature | SparseFeature
)
Features: TypeAlias = Mapping[str, Feature]
