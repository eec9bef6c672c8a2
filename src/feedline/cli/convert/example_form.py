"""How the columns of a table lie in Examples, both ways. Nothing is lost on the way there.

A field of a struct has the key `column/field`. A missing value is a Feature with no kind. What a
flat list cannot tell goes under further keys, where N counts the lists around a value:

- `key.float64`: each float64 as eight little-endian bytes, beside its nearest float32 in `key`;
- `key.lengthsN`: the length of each list that is inside another;
- `key.nullsN`: the places of null items in lists, and of null structs.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from feedline._native import examples as native
from feedline.cli.convert.table import batch_of, stored_values
from feedline.cli.ending import CommandError
from feedline.io.examples.kinds import KIND_OF
from feedline.io.tabular import arrow
from feedline.io.tabular.arrow import pa
from feedline.values.arrays import Array, splits_from_lengths

EXACT = ".float64"


class Stored(NamedTuple):
    """One key of many records."""

    values: Any
    splits: Any
    absent: Array | None = None


Read = Callable[[str, Any, bool], Stored]
"""Takes a key, its dtype, and whether it matters which empty rows are absent."""


def wire_dtype(kind: Any) -> Any:
    dtype = arrow.numpy_dtype(kind)
    return bytes if dtype is bytes else np.float32 if dtype.kind == "f" else np.int64


def stored_keys(schema: Any) -> dict[str, Any]:
    """Every key that rows of this schema may use, and its dtype."""
    keys: dict[str, Any] = {}

    def read(key: str, dtype: Any, tells_absent: bool) -> Stored:
        if key in keys:
            raise CommandError(f"two columns would be stored under the key {key!r}; rename one")
        keys[key] = dtype
        return Stored(np.empty(0, object if dtype is bytes else dtype), np.zeros(1, np.int64))

    decode(schema, read)
    return keys


def encode(batch: Any) -> tuple[list[bytes], list[str]]:
    """An Example for each row, and the keys in use."""
    rows = Stored(None, np.arange(len(batch) + 1))
    sources: list[Any] = []
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        for key, (values, splits, absent) in _encoded(rows._replace(values=column), name, 0):
            kind = KIND_OF[bytes if isinstance(values, dict) else values.dtype.type]
            sources.append((key.encode(), int(kind), values, splits, absent))
    sources.sort(key=lambda source: source[0])
    return native.write_examples(sources, len(batch)), [each[0].decode() for each in sources]


def _encoded(column: Stored, key: str, depth: int) -> Iterator[tuple[str, Stored]]:
    array, splits, absent = column
    is_struct = pa.types.is_struct(array.type)
    if array.null_count:
        is_null = arrow.nulls(array)
        if depth or is_struct:
            places = np.flatnonzero(is_null)
            bounds = places.searchsorted(splits)
            in_row = places - np.repeat(splits[:-1], np.diff(bounds))
            yield f"{key}.nulls{depth}", Stored(in_row, bounds, np.diff(bounds) == 0)
        else:
            absent = is_null
        if depth or not pa.types.is_nested(array.type):
            array, splits = array.drop_null(), splits_from_lengths(1 - is_null)[splits]
    if is_struct:
        for field, child in zip(array.type, array.flatten(), strict=True):
            yield from _encoded(Stored(child, splits, absent), f"{key}/{field.name}", depth)
    elif arrow.is_list(array.type):
        inner = arrow.row_splits(array)
        if depth:
            yield f"{key}.lengths{depth}", Stored(np.diff(inner), splits, absent)
        yield from _encoded(Stored(array.flatten(), inner[splits], absent), key, depth + 1)
    else:
        if (dtype := wire_dtype(array.type)) is bytes:
            yield key, Stored(_joined(*arrow.text_and_bounds(array)), splits, absent)
            return
        values = stored_values(array)
        if values.dtype == np.float64:
            exact = _joined(values.astype("<f8"), np.arange(len(values) + 1) * 8)
            yield key + EXACT, Stored(exact, splits, absent)
        with np.errstate(all="ignore"):
            flat = values.astype(dtype, copy=False)
        # One value in each row is quickest to write if no splits say so.
        yield key, Stored(flat, splits if depth or absent is not None else None, absent)


def _joined(text: Any, bounds: Array) -> dict[str, Any]:
    """Strings as the native writer takes them, with no object for each."""
    return {"text": text, "bounds": bounds}


def decode(schema: Any, read: Read) -> Any:
    return batch_of([_decoded(each.type, each.name, 0, read).values for each in schema], schema)


def _decoded(kind: Any, key: str, depth: int, read: Read) -> Stored:
    if pa.types.is_struct(kind):
        fields = [_decoded(each.type, f"{key}/{each.name}", depth, read) for each in kind]
        mask = None if depth else pa.array(np.diff(read(f"{key}.nulls0", np.int64, False)[1]) > 0)
        names = [each.name for each in kind]
        array = pa.StructArray.from_arrays([each.values for each in fields], names, mask=mask)
        column = fields[0]._replace(values=array)
    elif arrow.is_list(kind):
        items = _decoded(kind.value_type, key, depth + 1, read)
        if depth:
            lengths, splits, _ = read(f"{key}.lengths{depth}", np.int64, False)
            array = arrow.lists(items.values, splits_from_lengths(lengths))
            column = Stored(array, splits, items.absent)
        else:
            column = items._replace(values=arrow.lists(*items))
    else:
        column = _leaf(kind, key, depth > 0, read)
        if not depth:
            is_missing = np.diff(column.splits) == 0
            rows = pa.array(column.splits[:-1], mask=is_missing)
            column = column._replace(values=column.values.take(rows))
    return _with_nulls(column, read(f"{key}.nulls{depth}", np.int64, False)) if depth else column


def _leaf(kind: Any, key: str, is_listed: bool, read: Read) -> Stored:
    column = read(key, wire_dtype(kind), is_listed)
    values = column.values
    if kind == pa.float64():
        exact = np.frombuffer(b"".join(read(key + EXACT, bytes, False).values), "<f8")
        with np.errstate(all="ignore"):
            if not np.array_equal(exact.astype(np.float32), values, equal_nan=True):
                raise CommandError(f"{key + EXACT!r} does not hold the values of {key!r}")
        values = exact
    if pa.types.is_null(kind):
        array = pa.nulls(len(values))
    elif values.dtype == object:
        array = pa.array(values, pa.binary())
        array = array.cast(kind) if arrow.is_binary(kind) else array.cast(pa.string()).cast(kind)
    elif pa.types.is_temporal(kind):
        array = pa.array(values).cast(arrow.integer_type(kind)).view(kind)
    else:
        array = pa.array(values.astype(arrow.numpy_dtype(kind)))
    return column._replace(values=array)


def _with_nulls(column: Stored, nulls: Stored) -> Stored:
    if not len(nulls.values):
        return column
    splits = column.splits + nulls.splits
    is_null = np.zeros(splits[-1], bool)
    is_null[nulls.values + np.repeat(splits[:-1], np.diff(nulls.splits))] = True
    items = pa.array(np.cumsum(~is_null) - 1, mask=is_null)
    return Stored(column.values.take(items), splits, column.absent)
