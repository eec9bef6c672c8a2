"""Parquet tables as files whose records come in columns."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from feedline.errors import ParseError
from feedline.io.files import ByteFile, open_file
from feedline.io.records.containers import Container, ContainerFormat
from feedline.io.records.parquet import ParquetFile
from feedline.io.tabular import arrow
from feedline.io.tabular.arrow import pa
from feedline.values import columns
from feedline.values.arrays import bytes_array
from feedline.values.columns import Column
from feedline.values.elements import copied
from feedline.values.ragged import RaggedTensor
from feedline.values.specs import RaggedTensorSpec, TensorSpec

_NUMBER_ARRAYS = {
    pa.FloatArray,
    pa.DoubleArray,
    pa.Int8Array,
    pa.Int16Array,
    pa.Int32Array,
    pa.Int64Array,
}
"""Converting such a column takes a fraction of the time that looking at its type does."""


class Leaf(NamedTuple):
    """One column of values: a column of the table, or a field of one."""

    path: tuple[str, ...]
    shape: tuple[int | None, ...]
    dtype: Any

    @property
    def is_ragged(self) -> bool:
        return None in self.shape[1:]


def _nested(leaves: Sequence[Leaf], values: Iterable[Any]) -> dict[str, Any]:
    element: dict[str, Any] = {}
    for leaf, value in zip(leaves, values, strict=True):
        inner = element
        for name in leaf.path[:-1]:
            inner = inner.setdefault(name, {})
        inner[leaf.path[-1]] = value
    return element


def _spec(leaf: Leaf) -> Any:
    if leaf.is_ragged:
        return RaggedTensorSpec(leaf.shape, leaf.dtype, len(leaf.shape) - 1)
    return TensorSpec(leaf.shape, leaf.dtype)


@dataclass(frozen=True)
class ParquetRowFormat(ContainerFormat):
    """A record is a pair: an element, and the name of a column in which it is null, or None."""

    columns: tuple[str, ...] | None = None
    defaults: tuple[tuple[str, Any], ...] = ()

    def describe(self) -> str:
        return "parquet rows"

    def container(self, file: ByteFile) -> Container:
        return _Table(file, self)

    def spec(self, path: str) -> dict[str, Any]:
        """Reads the footer of a file."""
        table = _Table(open_file(path), self)
        table.checked_length()
        return _nested(table.leaves, map(_spec, table.leaves))

    def elements(self, records: Column) -> Column:
        elements, null_keys = columns.apart(records)
        if (key := next(filter(None, columns.rows(null_keys)), None)) is not None:
            key = key.decode()
            raise ParseError(
                f"Column {key!r} is null. Give it a value with defaults={{{key!r}: ...}}.", key=key
            )
        return elements


class _Table(ParquetFile):
    leaves: list[Leaf]

    def __init__(self, file: ByteFile, format: ParquetRowFormat) -> None:
        super().__init__(file)
        self.columns = None if format.columns is None else list(format.columns)
        self._defaults = dict(format.defaults)

    def check(self, reader: Any) -> None:
        schema, path = reader.schema_arrow, self.file.path
        for name in self.columns or schema.names:
            if (count := len(schema.get_all_field_indices(name))) != 1:
                raise ValueError(f"{path} has {count or 'no'} columns {name!r}: {schema.names}")
        empty = arrow.empty_batch(arrow.plain_schema(schema))
        self.leaves = [_leaf(*field) for field in self._fields(empty)]
        leaves = {"/".join(leaf.path): leaf for leaf in self.leaves}
        for key, default in self._defaults.items():
            if key not in leaves:
                raise ValueError(f"defaults has {key!r}, but {path} gives {list(leaves)}")
            _checked_default(default, leaves[key])

    def records(self, rows: Any, first: int) -> Column:
        parts, null_keys = [], np.empty(len(rows), object)
        for leaf, (_, array) in zip(self.leaves, self._fields(rows), strict=True):
            if type(array) in _NUMBER_ARRAYS and not array.null_count:
                parts.append(array.to_numpy())
                continue
            key = "/".join(leaf.path)
            default = _checked_default(self._defaults[key], leaf) if key in self._defaults else None
            values, levels, nulls = _unpacked(array, leaf, default)
            if nulls:
                null_keys[nulls] = key.encode()
            parts.append(_column(values, levels, leaf, len(rows)))
        layout = _nested(self.leaves, range(len(parts)))
        return columns.together(columns.arranged(layout, parts, len(rows)), null_keys)

    def _fields(self, rows: Any) -> Iterator[tuple[tuple[str, ...], Any]]:
        for name in self.columns or rows.schema.names:
            column = rows.column(name)
            if type(column) in _NUMBER_ARRAYS:
                yield (name,), column
            else:
                yield from arrow.fields(arrow.plain(column), (name,))


def _leaf(path: tuple[str, ...], array: Any) -> Leaf:
    shape, kind = [], array.type
    while arrow.is_list(kind):
        shape.append(getattr(kind, "list_size", None))
        kind = kind.value_type
    return Leaf(
        path, (None,) * len(shape) if None in shape[1:] else tuple(shape), arrow.numpy_dtype(kind)
    )


def _checked_default(default: Any, leaf: Leaf) -> Any:
    if leaf.dtype is bytes and isinstance(default, str | bytes):
        return default.encode() if isinstance(default, str) else default
    try:
        if leaf.dtype is not bytes and np.ndim(default) == 0:
            value = np.array(default, leaf.dtype)[()]
            if leaf.dtype.kind not in "biu" or value == default:
                return value
    except (TypeError, ValueError, OverflowError):
        pass
    key = "/".join(leaf.path)
    raise ValueError(f"the default {default!r} is not one value of column {key!r}: {_spec(leaf)}")


def _unpacked(array: Any, leaf: Leaf, default: Any) -> tuple[Any, list[Any], list[int]]:
    """The flat values, the splits of each level of lists, and the rows that lack a default."""
    levels: list[Any] = []
    bad_rows = []
    while True:
        if array.null_count and default is None:
            rows = np.flatnonzero(arrow.nulls(array))
            for splits in reversed(levels):
                rows = splits.searchsorted(rows, side="right") - 1
            bad_rows += rows.tolist()
        if not arrow.is_list(array.type):
            break
        if array.null_count and pa.types.is_fixed_size_list(array.type):
            array = array.fill_null(pa.scalar([None] * array.type.list_size, array.type))
        levels.append(arrow.row_splits(array))
        array = array.flatten()
    values = arrow.to_numpy(array)
    if array.null_count and default is not None:
        values = values.copy()
        values[arrow.nulls(array)] = bytes_array([default]) if leaf.dtype is bytes else default
    return values, levels, bad_rows


def _column(values: Any, levels: list[Any], leaf: Leaf, count: int) -> Column:
    if None not in leaf.shape:
        return values.reshape(count, *leaf.shape)
    if not leaf.is_ragged:
        return columns.RaggedColumn.of_splits(
            values.reshape(levels[0][-1], *leaf.shape[1:]), levels[0]
        )
    for splits in reversed(levels[1:]):
        values = RaggedTensor(values, splits)
    # Copies, so that a row in a buffer does not keep its neighbours alive.
    return [copied(values[start:stop]) for start, stop in pairwise(levels[0].tolist())]
