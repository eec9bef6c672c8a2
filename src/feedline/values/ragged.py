"""Arrays whose rows differ in length."""

import math
import operator
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np

from feedline import limits
from feedline._native.padding import copy_ranges
from feedline.values.arrays import (
    Array,
    DType,
    as_dtype,
    axis_number,
    cast,
    concatenated_ranges,
    dtype_of,
    filled,
    integers,
    splits_from_lengths,
    to_array,
)
from feedline.values.packed_strings import PackedStrings
from feedline.values.sparse import SparseTensor


class RaggedTensor:
    """Row `i` is `values[row_splits[i]:row_splits[i + 1]]`; `values` may itself be ragged.

    The constructor trusts its arguments. The `from_*` factories check theirs.
    """

    __slots__ = ("row_splits", "uniform_row_length", "values")

    def __init__(self, values: Any, row_splits: Any, uniform_row_length: int | None = None) -> None:
        if type(values) is not np.ndarray or values.dtype.kind in "SUT":
            values = _as_values(values)
        if type(row_splits) is not np.ndarray:
            row_splits = integers(row_splits, "row_splits")
        self.values: Array | RaggedTensor = values
        self.row_splits: Array = row_splits
        self.uniform_row_length = uniform_row_length

    @classmethod
    def from_row_splits(
        cls, values: Any, row_splits: Any, *, validate: bool = True
    ) -> "RaggedTensor":
        """Rows that begin and end at consecutive `row_splits`."""
        values, splits = _as_values(values), _vector(row_splits, "row_splits")
        if validate:
            if not len(splits) or splits[0] != 0:
                raise ValueError("the first row must start at 0")
            if splits[-1] != len(values):
                raise ValueError(f"the rows hold {splits[-1]} values, but there are {len(values)}")
            if (splits[1:] < splits[:-1]).any():
                raise ValueError("a row has a negative length")
        return cls(values, splits)

    @classmethod
    def from_row_lengths(
        cls, values: Any, row_lengths: Any, *, validate: bool = True
    ) -> "RaggedTensor":
        """Consecutive rows of the given lengths."""
        lengths = _vector(row_lengths, "row_lengths")
        splits = splits_from_lengths(lengths, lengths.dtype)
        return cls.from_row_splits(values, splits, validate=validate)

    @classmethod
    def from_row_starts(
        cls, values: Any, row_starts: Any, *, validate: bool = True
    ) -> "RaggedTensor":
        """Rows that begin at `row_starts`."""
        values, starts = _as_values(values), _vector(row_starts, "row_starts")
        splits = np.insert(starts, len(starts), len(values))
        return cls.from_row_splits(values, splits, validate=validate)

    @classmethod
    def from_row_limits(
        cls, values: Any, row_limits: Any, *, validate: bool = True
    ) -> "RaggedTensor":
        """Rows that end before `row_limits`."""
        splits = np.insert(_vector(row_limits, "row_limits"), 0, 0)
        return cls.from_row_splits(values, splits, validate=validate)

    @classmethod
    def from_value_rowids(
        cls, values: Any, value_rowids: Any, nrows: int | None = None, *, validate: bool = True
    ) -> "RaggedTensor":
        """Puts `values[i]` in row `value_rowids[i]`; the ids must be sorted."""
        ids = _vector(value_rowids, "value_rowids")
        needed = int(ids[-1]) + 1 if len(ids) else 0
        nrows = needed if nrows is None else operator.index(nrows)
        if len(ids) and (ids[0] < 0 or (ids[1:] < ids[:-1]).any()):
            raise ValueError("value_rowids must be sorted and not negative")
        if nrows < needed:
            raise ValueError(f"nrows is {nrows}, but value_rowids needs {needed}")
        lengths = filled([nrows], ids.dtype)
        lengths[:needed] = np.bincount(ids)
        return cls.from_row_lengths(values, lengths, validate=validate)

    @classmethod
    def from_uniform_row_length(
        cls, values: Any, uniform_row_length: int, nrows: int | None = None
    ) -> "RaggedTensor":
        """Rows that all have one length, which shows in `shape`."""
        values, length = _as_values(values), operator.index(uniform_row_length)
        if nrows is None:
            nrows = len(values) // length if length > 0 else 0
        if length < 0 or nrows < 0 or nrows * length != len(values):
            raise ValueError(f"{len(values)} values do not make {nrows} rows of {length}")
        dtype = values.row_splits.dtype if isinstance(values, RaggedTensor) else np.int64
        return cls(values, np.arange(nrows + 1, dtype=dtype) * length, length)

    @classmethod
    def from_nested_row_splits(
        cls, flat_values: Any, nested_row_splits: Sequence[Any], *, validate: bool = True
    ) -> Any:
        """One ragged dimension for each of `nested_row_splits`, outermost first."""
        result = _as_values(flat_values)
        for splits in reversed(nested_row_splits):
            result = cls.from_row_splits(result, splits, validate=validate)
        return result

    @classmethod
    def from_nested_row_lengths(
        cls, flat_values: Any, nested_row_lengths: Sequence[Any], *, validate: bool = True
    ) -> Any:
        """One ragged dimension for each of `nested_row_lengths`, outermost first."""
        result = _as_values(flat_values)
        for lengths in reversed(nested_row_lengths):
            result = cls.from_row_lengths(result, lengths, validate=validate)
        return result

    @classmethod
    def from_tensor(
        cls,
        tensor: Any,
        lengths: Any = None,
        padding: Any = None,
        ragged_rank: int = 1,
        *,
        row_splits_dtype: Any = np.int64,
    ) -> "RaggedTensor":
        """The rows of an array, cut to `lengths` or stripped of trailing `padding`.

        Either applies to the innermost of the `ragged_rank` ragged dimensions.
        """
        array = to_array(tensor)
        if lengths is not None and padding is not None:
            raise ValueError("give lengths or padding, not both")
        if not 0 < ragged_rank < array.ndim:
            raise ValueError(f"shape {array.shape} cannot have ragged_rank {ragged_rank}")
        count, width = math.prod(array.shape[:ragged_rank]), array.shape[ragged_rank]
        rows = array.reshape(count, *array.shape[ragged_rank:])
        if padding is not None:
            differs = rows != cast(padding, dtype_of(array))
            real = differs.any(axis=tuple(range(2, rows.ndim)))
            lengths = (real * np.arange(1, width + 1)).max(axis=1, initial=0)
        if lengths is None:
            splits = splits_from_lengths(np.full(count, width), row_splits_dtype)
            result = cls(rows.reshape(count * width, *rows.shape[2:]), splits, width)
        else:
            lengths = _vector(lengths, "lengths").clip(0, width)
            if len(lengths) != count:
                raise ValueError(f"there are {count} rows, but {len(lengths)} lengths")
            kept = rows[np.arange(width) < lengths[:, None]]
            result = cls(kept, splits_from_lengths(lengths, row_splits_dtype))
        for axis in range(ragged_rank - 1, 0, -1):
            nrows = math.prod(array.shape[:axis])
            result = cls.from_uniform_row_length(result, array.shape[axis], nrows)
        return result

    @classmethod
    def from_sparse(cls, sparse: SparseTensor) -> "RaggedTensor":
        """The rows of a sparse matrix whose entries fill each row from its start."""
        if sparse.ndim != 2:
            raise ValueError(f"a sparse value of two dimensions is needed, not {sparse.shape}")
        result = cls.from_value_rowids(sparse.values, sparse.indices[:, 0], sparse.shape[0])
        if (sparse.indices[:, 1] != concatenated_ranges(0, result.row_lengths())).any():
            raise ValueError("the entries of each row must be in order, and leave no gaps")
        return result

    @classmethod
    def constant(
        cls,
        pylist: Any,
        dtype: Any = None,
        ragged_rank: int | None = None,
        *,
        row_splits_dtype: Any = np.int64,
    ) -> Any:
        """Nested lists as a ragged value. Dimensions past `ragged_rank` are dense.

        A flat list gives an array, as `tf.ragged.constant` does.
        """
        items = list(pylist)
        nested_splits: list[Array] = []
        while len(nested_splits) != ragged_rank:
            are_rows = {isinstance(item, list | tuple) or np.ndim(item) > 0 for item in items}
            if ragged_rank is None and True not in are_rows:
                break
            if False in are_rows:
                raise ValueError("the values of a ragged list must all be equally deep in it")
            if len(nested_splits) == limits.max_nesting:
                raise ValueError("lists are nested deeper than limits.max_nesting")
            nested_splits.append(splits_from_lengths(list(map(len, items)), row_splits_dtype))
            items = list(chain.from_iterable(items))
        flat = to_array(items) if dtype is None else cast(items, as_dtype(dtype))
        return cls.from_nested_row_splits(flat, nested_splits, validate=False)

    @property
    def flat_values(self) -> Array:
        """The innermost values."""
        return self.values.flat_values if isinstance(self.values, RaggedTensor) else self.values

    @property
    def nested_row_splits(self) -> tuple[Array, ...]:
        """The row splits of each ragged dimension, outermost first."""
        inner = self.values.nested_row_splits if isinstance(self.values, RaggedTensor) else ()
        return (self.row_splits, *inner)

    @property
    def ragged_rank(self) -> int:
        """The number of dimensions that have row splits."""
        return len(self.nested_row_splits)

    @property
    def shape(self) -> tuple[int | None, ...]:
        """The size of each dimension, or None where rows may differ."""
        return (len(self), self.uniform_row_length, *self.values.shape[1:])

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return self.values.ndim + 1

    @property
    def dtype(self) -> DType:
        """The NumPy dtype of the values."""
        return self.values.dtype

    def nrows(self) -> int:
        """The number of rows."""
        return len(self)

    def row_starts(self) -> Array:
        """Where each row begins in `values`."""
        return self.row_splits[:-1]

    def row_limits(self) -> Array:
        """Where each row ends in `values`."""
        return self.row_splits[1:]

    def row_lengths(self, axis: int = 1) -> Any:
        """The length of each row along `axis`; ragged for an axis past 1."""
        axis = axis_number(axis, self.ndim)
        if axis < 2:
            return self.row_splits[1:] - self.row_splits[:-1] if axis else len(self)
        if isinstance(self.values, RaggedTensor):
            return self.with_values(self.values.row_lengths(axis - 1))
        shape = self.values.shape
        return self.with_values(np.full(shape[: axis - 1], shape[axis - 1], self.row_splits.dtype))

    def nested_row_lengths(self) -> tuple[Array, ...]:
        """The row lengths of each ragged dimension, outermost first."""
        return tuple(np.diff(splits) for splits in self.nested_row_splits)

    def value_rowids(self) -> Array:
        """The row of each of `values`."""
        return np.repeat(np.arange(len(self), dtype=self.row_splits.dtype), self.row_lengths())

    def bounding_shape(self) -> Array:
        """The shape of the smallest array that holds every row."""
        width = self.uniform_row_length or self.row_lengths().max(initial=0)
        values = self.values
        inner = values.bounding_shape() if isinstance(values, RaggedTensor) else values.shape
        return np.array([len(self), width, *inner[1:]], np.int64)

    def with_values(self, new_values: Any) -> "RaggedTensor":
        """The same rows over other values."""
        values = _as_values(new_values)
        if len(values) != len(self.values):
            raise ValueError(f"{len(self.values)} values are needed, not {len(values)}")
        return RaggedTensor(values, self.row_splits, self.uniform_row_length)

    def with_flat_values(self, new_values: Any) -> "RaggedTensor":
        """The same rows, at every depth, over other innermost values."""
        if isinstance(self.values, RaggedTensor):
            new_values = self.values.with_flat_values(new_values)
        return self.with_values(new_values)

    def with_row_splits_dtype(self, dtype: Any) -> "RaggedTensor":
        """The same rows, with int32 or int64 row splits at every depth."""
        if np.dtype(dtype) not in (np.int32, np.int64):
            raise ValueError(f"row splits must be int32 or int64, not {np.dtype(dtype)}")
        values = self.values
        if isinstance(values, RaggedTensor):
            values = values.with_row_splits_dtype(dtype)
        splits = integers(self.row_splits, "row_splits", dtype)
        return RaggedTensor(values, splits, self.uniform_row_length)

    def merge_dims(self, outer_axis: int, inner_axis: int) -> Any:
        """The dimensions from `outer_axis` to `inner_axis` as one, which may leave an array."""
        outer, inner = axis_number(outer_axis, self.ndim), axis_number(inner_axis, self.ndim)
        if outer > inner:
            raise ValueError(f"outer_axis {outer} comes after inner_axis {inner}")
        return _merged(self, outer, inner)

    def flat_indices(self) -> list[Array]:
        """For each dimension down to the last ragged one, the index of each of `flat_values`."""
        places = [np.arange(len(self))]
        for lengths in self.nested_row_lengths():
            places = [np.repeat(place, lengths) for place in places]
            places.append(concatenated_ranges(0, lengths))
        return places

    def to_sparse(self) -> SparseTensor:
        """A sparse value of the bounding shape, with an entry for every value."""
        flat = self.flat_values
        inner = np.argwhere(np.ones(flat.shape[1:], bool))
        outer = np.repeat(np.stack(self.flat_indices(), 1), len(inner), 0)
        indices = np.hstack([outer, np.tile(inner, (len(flat), 1))])
        return SparseTensor(indices, flat.reshape(-1), self.bounding_shape())

    def to_list(self) -> list[Any]:
        """The rows as nested Python lists."""
        values = self.values
        items = values.to_list() if isinstance(values, RaggedTensor) else values.tolist()
        return [items[start:stop] for start, stop in pairwise(self.row_splits.tolist())]

    def to_tensor(self, default_value: Any = None, shape: Any = None) -> Array:
        """A dense array, padded with `default_value`, and padded or cut to `shape` if given."""
        bounds = self.bounding_shape().tolist()
        if shape is not None:
            if len(shape) != len(bounds):
                raise ValueError(f"shape {shape} does not have {len(bounds)} dimensions")
            bounds = [b if s in (None, -1) else int(s) for s, b in zip(shape, bounds, strict=True)]
        if default_value is not None:
            default_value = cast(default_value, dtype_of(self.flat_values))
        dense = filled(bounds, self.dtype, default_value)
        if self.ragged_rank == 1 and dense.shape[2:] == self.values.shape[1:]:
            self._copy_rows(dense)
            return dense
        kept = self if shape is None else self[tuple(slice(bound) for bound in bounds)]
        flat = kept.flat_values
        where: Any = (*kept.flat_indices(), *map(slice, flat.shape[1:]))
        dense[where] = flat
        return dense

    def _copy_rows(self, dense: Array) -> None:
        """As much of each row as fits."""
        splits, values = self.row_splits[: len(dense) + 1].astype(np.int64), self.flat_values
        width = dense.shape[1]
        starts, lengths = splits[:-1], np.minimum(splits[1:] - splits[:-1], width)
        places = np.arange(len(starts), dtype=np.int64) * width
        target = dense.reshape(len(dense) * width, *dense.shape[2:])
        if values.dtype.hasobject:
            sources = concatenated_ranges(starts, lengths)
            target[concatenated_ranges(places, lengths)] = values[sources]
        else:
            copy_ranges(np.ascontiguousarray(values), starts, lengths, target, places)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False or math.prod(self.bounding_shape().tolist()) != self.flat_values.size:
            raise ValueError("a RaggedTensor is not an array; to_tensor() pads it to one")
        return np.asarray(self.to_tensor(), dtype)

    def __len__(self) -> int:
        return len(self.row_splits) - 1

    def __iter__(self) -> Iterator[Any]:
        values = self.values
        return (values[start:stop] for start, stop in pairwise(self.row_splits.tolist()))

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple):
            return self._index_dimensions(key)
        if isinstance(key, slice):
            start, stop, step = key.indices(len(self))
            if step != 1:
                return self._gather(np.arange(start, stop, step))
            splits = self.row_splits[start : max(start, stop) + 1]
            values = self.values[splits[0] : splits[-1]]
            return RaggedTensor(values, splits - splits[0], self.uniform_row_length)
        if isinstance(key, list | np.ndarray) and np.ndim(key):
            rows = np.asarray(key)
            if rows.dtype == bool:
                rows = np.arange(len(self))[rows]
            return self._gather(_vector(rows, "an index"))
        if not -len(self) <= operator.index(key) < len(self):
            raise IndexError(f"row {key} is out of range for {len(self)} rows")
        row = operator.index(key) % len(self)
        return self.values[self.row_splits[row] : self.row_splits[row + 1]]

    def _gather(self, rows: Array) -> "RaggedTensor":
        starts = self.row_starts()[rows]
        return self._select(starts, self.row_limits()[rows] - starts, 1, self.uniform_row_length)

    def _select(self, starts: Array, lengths: Array, step: int, uniform: Any) -> "RaggedTensor":
        values = self.values[concatenated_ranges(starts, lengths, step)]
        return RaggedTensor(values, splits_from_lengths(lengths, self.row_splits.dtype), uniform)

    def _index_dimensions(self, keys: tuple[Any, ...]) -> Any:
        for at, key in enumerate(keys):
            if key is Ellipsis:
                keys = (*keys[:at], *[slice(None)] * (self.ndim - len(keys) + 1), *keys[at + 1 :])
                break
        if len(keys) < 2:
            return self[keys[0]] if keys else self
        rows, column, rest = self[keys[0]], keys[1], keys[2:]
        if not isinstance(keys[0], slice) and np.ndim(keys[0]) == 0:
            return rows[keys[1:]]
        width = self.uniform_row_length
        if not isinstance(column, slice):
            if width is None:
                raise ValueError("a ragged dimension can be sliced but not indexed")
            return rows.values[rows.row_starts() + range(width)[column]][(slice(None), *rest)]
        if column != slice(None):
            sizes, which = np.unique(rows.row_lengths(), return_inverse=True)
            spans = [range(size)[column] for size in sizes.tolist()]
            starts = rows.row_starts() + np.array([span.start for span in spans], np.int64)[which]
            lengths = np.array([len(span) for span in spans], np.int64)[which]
            width = None if width is None else len(range(width)[column])
            rows = rows._select(starts, lengths, int(column.step or 1), width)
        return rows.with_values(rows.values[(slice(None), *rest)])

    def __reduce__(self) -> tuple[Any, ...]:
        return RaggedTensor, (self.values, self.row_splits, self.uniform_row_length)

    def __repr__(self) -> str:
        if max(len(self), self.flat_values.size) > np.get_printoptions()["threshold"]:
            return f"<RaggedTensor shape={self.shape} dtype={self.dtype}>"
        return f"<RaggedTensor {self.to_list()}>"


def _merged(value: Any, outer: int, inner: int) -> Any:
    if outer == inner:
        return value
    if not isinstance(value, RaggedTensor):
        shape = value.shape
        size = math.prod(shape[outer : inner + 1])
        return value.reshape(*shape[:outer], size, *shape[inner + 1 :])
    if outer != 1:
        values = _merged(value.values, max(outer - 1, 0), inner - 1)
        return value.with_values(values) if outer else values
    values, width = value.values, value.uniform_row_length
    length = values.shape[1]
    if isinstance(values, RaggedTensor):
        splits = values.row_splits[value.row_splits]
    else:
        splits = value.row_splits * values.shape[1]
    width = None if width is None or length is None else width * length
    return _merged(RaggedTensor(_merged(values, 0, 1), splits, width), 1, inner - 1)


def unpacked(value: Any) -> Any:
    """Any value as it is, but a ragged one with its strings as objects."""
    flat: Any = value.flat_values if type(value) is RaggedTensor else None
    return _over(value, np.asarray(flat)) if type(flat) is PackedStrings else value


def _over(rows: Any, flat: Array) -> Any:
    """As `with_flat_values`, without looking at each value."""
    if not isinstance(rows, RaggedTensor):
        return flat
    return RaggedTensor(_over(rows.values, flat), rows.row_splits, rows.uniform_row_length)


def _as_values(values: Any) -> Any:
    if isinstance(values, RaggedTensor | PackedStrings):
        return values
    array = to_array(values)
    if array.ndim == 0:
        raise ValueError("the values of a RaggedTensor need at least one dimension")
    return array


def _vector(value: Any, name: str) -> Array:
    array = integers(value, name)
    if array.ndim != 1:
        raise ValueError(f"{name} must have one dimension, not shape {array.shape}")
    return array
