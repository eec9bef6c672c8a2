"""Parquet tables as files of rows that own their memory and are cheap to batch."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, repeat
from typing import Any, NamedTuple

import numpy as np

from feedline.errors import ParseError
from feedline.io.files import ByteFile, open_file
from feedline.io.records.containers import Container, ContainerFormat
from feedline.io.records.parquet import ParquetFile
from feedline.io.tabular import arrow
from feedline.io.tabular.arrow import pa
from feedline.values.arrays import bytes_array
from feedline.values.batching import stack
from feedline.values.elements import owned, shared
from feedline.values.ragged import RaggedTensor
from feedline.values.specs import RaggedTensorSpec, TensorSpec

Row = tuple[Any, ...]
"""Its `RowLayout`, its numbers of fixed shape packed into bytes, and then each other value.
A row that cannot be read is None and the reason."""


class Leaf(NamedTuple):
    """One column of values: a column of the table, or a field of one."""

    path: tuple[str, ...]
    shape: tuple[int | None, ...]
    dtype: Any

    @property
    def is_packed(self) -> bool:
        return self.dtype is not bytes and None not in self.shape

    @property
    def is_ragged(self) -> bool:
        return None in self.shape[1:]


class RowLayout:
    """How rows become elements. Equal layouts are usually one object, which compares quickly."""

    def __init__(self, leaves: tuple[Leaf, ...]) -> None:
        self.leaves = leaves
        packed = [
            (str(n), leaf.dtype, leaf.shape) for n, leaf in enumerate(leaves) if leaf.is_packed
        ]
        self.packed = np.dtype(packed)

    def spec(self) -> dict[str, Any]:
        return self._nested([_spec(leaf) for leaf in self.leaves])

    def batch(self, rows: list[Row]) -> dict[str, Any]:
        columns = []
        for leaf, column in zip(self.leaves, self._columns(rows), strict=True):
            if not leaf.is_packed:
                column = stack(list(column)) if leaf.shape else bytes_array(column)
            columns.append(column)
        return self._nested(columns)

    def elements(self, rows: list[Row]) -> list[dict[str, Any]]:
        columns = [
            map(owned, column) if leaf.shape else column
            for leaf, column in zip(self.leaves, self._columns(rows), strict=True)
        ]
        if all(len(leaf.path) == 1 for leaf in self.leaves):
            names = [leaf.path[0] for leaf in self.leaves]
            return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
        return [self._nested(row) for row in zip(*columns, strict=True)]

    def _columns(self, rows: list[Row]) -> Iterator[Any]:
        _, packed, *others = zip(*rows, strict=True)
        numbers = np.ndarray(len(rows), self.packed, b"".join(packed))
        rest = iter(others)
        for number, leaf in enumerate(self.leaves):
            yield numbers[str(number)].copy() if leaf.is_packed else next(rest)

    def _nested(self, values: Any) -> dict[str, Any]:
        element: dict[str, Any] = {}
        for leaf, value in zip(self.leaves, values, strict=True):
            inner = element
            for name in leaf.path[:-1]:
                inner = inner.setdefault(name, {})
            inner[leaf.path[-1]] = value
        return element


_layout_of = functools.lru_cache(64)(RowLayout)


def _spec(leaf: Leaf) -> Any:
    if leaf.is_ragged:
        return RaggedTensorSpec(leaf.shape, leaf.dtype, len(leaf.shape) - 1)
    return TensorSpec(leaf.shape, leaf.dtype)


def _common_layout(rows: list[Row]) -> RowLayout | None:
    layouts = {row[0] for row in rows}
    if None in layouts:
        _, key, message = next(row for row in rows if row[0] is None)
        raise ParseError(message, key=key)
    return layouts.pop() if len(layouts) == 1 else None


@dataclass(frozen=True)
class ParquetRowFormat(ContainerFormat):
    """Its records are `Row`s, not bytes."""

    columns: tuple[str, ...] | None = None
    defaults: tuple[tuple[str, Any], ...] = ()

    def describe(self) -> str:
        return "parquet rows"

    def container(self, file: ByteFile) -> Container:
        return _Table(file, self)

    def layout(self, path: str) -> RowLayout:
        """Reads the footer of a file."""
        table = _Table(open_file(path), self)
        table.checked_length()
        return table.layout

    def elements(self, rows: list[Row]) -> list[dict[str, Any]]:
        layout = _common_layout(rows)
        return layout.elements(rows) if layout else [row[0].elements([row])[0] for row in rows]

    def batch(self, rows: list[Row]) -> Any:
        layout = _common_layout(rows)
        return layout.batch(rows) if layout else stack(self.elements(rows))


class _Table(ParquetFile):
    layout: RowLayout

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
        self.layout = _layout_of(tuple(leaf for leaf, _ in self._leaves(empty)))
        leaves = {"/".join(leaf.path): leaf for leaf in self.layout.leaves}
        for key, default in self._defaults.items():
            if key not in leaves:
                raise ValueError(f"defaults has {key!r}, but {path} gives {list(leaves)}")
            _checked_default(default, leaves[key])

    def records(self, rows: Any, first: int) -> list[Any]:
        packed = np.zeros(len(rows), self.layout.packed)
        others, unreadable = [], {}
        for number, (leaf, array) in enumerate(self._leaves(rows)):
            key = "/".join(leaf.path)
            default = _checked_default(self._defaults[key], leaf) if key in self._defaults else None
            values, levels, nulls = _unpacked(array, leaf, default)
            problem = f"Column {key!r} is null. Give it a value with defaults={{{key!r}: ...}}."
            unreadable.update(dict.fromkeys(nulls, (None, key, problem)))
            if leaf.is_packed:
                packed[str(number)] = values.reshape(len(rows), *leaf.shape)
            else:
                others.append(_row_values(values, levels, leaf))
        size = packed.dtype.itemsize
        numbers = packed.view(f"V{size}").tolist() if size else [b""] * len(rows)
        records = list(zip(repeat(self.layout), numbers, *others))
        for index, row in unreadable.items():
            records[index] = row
        return records

    def _leaves(self, rows: Any) -> Iterator[tuple[Leaf, Any]]:
        for name in self.columns or rows.schema.names:
            for path, array in arrow.fields(arrow.plain(rows.column(name)), (name,)):
                shape, kind = [], array.type
                while arrow.is_list(kind):
                    shape.append(getattr(kind, "list_size", None))
                    kind = kind.value_type
                if None in shape[1:]:
                    shape = [None] * len(shape)
                yield Leaf(path, tuple(shape), arrow.numpy_dtype(kind)), array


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


def _row_values(values: Any, levels: list[Any], leaf: Leaf) -> list[Any]:
    if not levels:
        flat: list[bytes] = values.tolist()
        return flat
    if leaf.is_ragged:
        for splits in reversed(levels[1:]):
            values = RaggedTensor(values, splits)
    else:
        values = values.reshape(levels[0][-1], *leaf.shape[1:])
    # Copies, so that a row in a buffer does not keep its neighbours alive.
    whole = shared(values)
    return [shared(owned(whole[start:stop])) for start, stop in pairwise(levels[0].tolist())]
