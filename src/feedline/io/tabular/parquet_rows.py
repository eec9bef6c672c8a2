"""Parquet tables as files whose records come in columns."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from feedline.errors import DataLossError, ParseError
from feedline.io.files import ByteFile, open_file
from feedline.io.files.threads import concurrently
from feedline.io.records.containers import Container, ContainerFormat
from feedline.io.records.parquet import ParquetFile
from feedline.io.tabular import arrow
from feedline.io.tabular.arrow import pa
from feedline.io.tabular.partitions import Partitions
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
_SAMPLED_FILES = 16


class Leaf(NamedTuple):
    """One column of values: a column of the table, or a field of one."""

    path: tuple[str, ...]
    shape: tuple[int | None, ...]
    dtype: Any
    kind: Any
    """Its type in Arrow."""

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
    """A record is an element. With `refuses_nulls`, it is a pair: the element, and the name of a
    column in which it is null, or an empty one."""

    columns: tuple[str, ...] | None = None
    defaults: tuple[tuple[str, Any], ...] = ()
    refuses_nulls: bool = True
    paths: tuple[str, ...] = field(default=(), repr=False)
    """All the table's files. One that lacks a column of the others has nulls there."""
    partitions: Partitions | None = field(default=None, repr=False, compare=False)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name[0] != "_"}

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
        if not self.refuses_nulls:
            return records
        elements, null_keys = columns.apart(records)
        if (key := next(filter(None, columns.rows(null_keys)), None)) is not None:
            key = key.decode()
            raise ParseError(
                f"Column {key!r} is null. Give it a value with defaults={{{key!r}: ...}}.", key=key
            )
        return elements

    def leaves_of_others(self, wanted: Sequence[str]) -> list[Leaf]:
        """Those of a sample of the files, and of as many more as it takes to find `wanted`."""
        paths = self.paths if len(self.paths) > 1 else ()
        step = -(-len(paths) // _SAMPLED_FILES) or 1
        leaves = self._leaves_in([*paths[::step], *paths[-1:]])
        for stop in range(len(paths), 0, -_SAMPLED_FILES):  # Columns are added in later files.
            found = {name for leaf in leaves for name in (leaf.path[0], "/".join(leaf.path))}
            if found.issuperset(wanted):
                break
            leaves += self._leaves_in(paths[max(stop - _SAMPLED_FILES, 0) : stop])
        return leaves

    def _leaves_in(self, paths: Sequence[str]) -> list[Leaf]:
        def look(path: str) -> None:
            footer = _Footer(open_file(path))
            with suppress(DataLossError, FileNotFoundError):  # Reading that file reports it.
                footer.checked_length()
            self._footers[path] = footer.leaves

        concurrently(look, list(set(paths).difference(self._footers)))
        return list(dict.fromkeys(leaf for path in paths for leaf in self._footers[path]))

    @cached_property
    def _footers(self) -> dict[str, list[Leaf]]:
        return {}

    @cached_property
    def _partition_leaves(self) -> list[Leaf]:
        types = arrow.partition_types((self.partitions or {}).values())
        return [_leaf((name,), pa.nulls(0, kind)) for name, kind in types.items()]


class _Footer(ParquetFile):
    def __init__(self, file: ByteFile) -> None:
        super().__init__(file)
        self.leaves: list[Leaf] = []

    def check(self, reader: Any) -> None:
        schema = reader.schema_arrow
        empty = arrow.empty_batch(arrow.plain_schema(schema))
        single = [name for name in schema.names if len(schema.get_all_field_indices(name)) == 1]
        self.leaves = [_leaf(*field) for field in _fields(empty, single)]


class _Table(_Footer):
    def __init__(self, file: ByteFile, format: ParquetRowFormat) -> None:
        super().__init__(file)
        self._format = format
        self._defaults = dict(format.defaults)
        self._partition = (format.partitions or {}).get(file.path, {})
        self._stored: set[tuple[str, ...]] = set()
        self._layout: dict[str, Any] = {}

    def check(self, reader: Any) -> None:
        super().check(reader)
        format, path, names = self._format, self.file.path, reader.schema_arrow.names
        wanted = format.columns
        for name in wanted or names:
            if names.count(name) > 1:
                raise ValueError(f"{path} has {names.count(name)} columns {name!r}: {names}")
        own = [leaf for leaf in self.leaves if wanted is None or leaf.path[0] in wanted]
        # A column of nothing but nulls has no type, and takes that of the other files.
        typed = [leaf for leaf in own if not pa.types.is_null(leaf.kind)]
        named = [*(wanted or ()), *self._defaults]
        named = [name for name in named if name not in self._partition]
        is_whole = {leaf.path for leaf in typed} == {(name,) for name in named} and wanted
        others = [] if is_whole else format.leaves_of_others(named)
        others = [leaf for leaf in others if not pa.types.is_null(leaf.kind)]
        self.leaves = _united([*typed, *format._partition_leaves, *others, *own], wanted)
        self._stored = {leaf.path for leaf in typed}
        order = {name: place for place, name in enumerate(wanted or names)}
        self.leaves.sort(key=lambda leaf: order.get(leaf.path[0], len(order)))
        for name in set(wanted or ()).difference(leaf.path[0] for leaf in self.leaves):
            raise ValueError(f"{path} has no columns {name!r}: {names}")
        if wanted is not None:  # With no column at all, pyarrow would lose count of the rows.
            self.columns = [name for name in wanted if name in names] or names[:1]
        leaves = {"/".join(leaf.path): leaf for leaf in self.leaves}
        for key, default in self._defaults.items():
            if key not in leaves:
                raise ValueError(f"defaults has {key!r}, but {path} gives {list(leaves)}")
            _checked_default(default, leaves[key])
        self._layout = _nested(self.leaves, range(len(self.leaves)))

    def records(self, rows: Any, first: int) -> Column:
        parts = []
        null_keys = bytes_array([b""] * len(rows)) if self._format.refuses_nulls else None
        arrays = dict(_fields(rows, rows.schema.names))
        for leaf in self.leaves:
            key = "/".join(leaf.path)
            if leaf.path in self._stored:
                array = arrays[leaf.path]
            else:
                array = arrow.constant(self._partition.get(key), leaf.kind, len(rows))
            if type(array) in _NUMBER_ARRAYS and not array.null_count:
                parts.append(array.to_numpy())
                continue
            default = _checked_default(self._defaults[key], leaf) if key in self._defaults else None
            values, levels, nulls = _unpacked(array, leaf, default)
            parts.append(_column(values, levels, leaf, len(rows)))
            if nulls and null_keys is not None:
                null_keys[nulls] = key.encode()
            elif nulls:
                parts[-1] = list(columns.rows(parts[-1]))
                for row, value in zip(nulls, _with_nones(array.take(nulls)), strict=True):
                    parts[-1][row] = value
        elements = columns.arranged(self._layout, parts, len(rows))
        return elements if null_keys is None else columns.together(elements, null_keys)


def _fields(rows: Any, names: Iterable[str]) -> Iterator[tuple[tuple[str, ...], Any]]:
    for name in names:
        column = rows.column(name)
        if type(column) in _NUMBER_ARRAYS:
            yield (name,), column
        else:
            yield from arrow.fields(arrow.plain(column), (name,))


def _united(leaves: list[Leaf], wanted: Sequence[str] | None) -> list[Leaf]:
    """Of those that have the same place in an element, or lie one in the other, the first."""
    kept: dict[tuple[str, ...], Leaf] = {}
    inner: set[tuple[str, ...]] = set()
    for leaf in leaves:
        above = [leaf.path[:end] for end in range(1, len(leaf.path) + 1)]
        is_free = leaf.path not in inner and not any(path in kept for path in above)
        if is_free and (wanted is None or leaf.path[0] in wanted):
            kept[leaf.path] = leaf
            inner.update(above)
    return list(kept.values())


def _with_nones(array: Any) -> list[Any]:
    """The rows as Python's lists, since an array cannot hold a null."""
    if arrow.is_list(array.type):
        items = _with_nones(array.flatten())
        rows = [items[start:stop] for start, stop in pairwise(arrow.row_splits(array).tolist())]
    else:
        rows = list(arrow.to_numpy(array))
    return [None if gap else row for row, gap in zip(rows, arrow.nulls(array), strict=True)]


def _leaf(path: tuple[str, ...], array: Any) -> Leaf:
    shape, kind = [], array.type
    while arrow.is_list(kind):
        shape.append(getattr(kind, "list_size", None))
        kind = kind.value_type
    dims = (None,) * len(shape) if None in shape[1:] else tuple(shape)
    return Leaf(path, dims, arrow.numpy_dtype(kind), array.type)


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
