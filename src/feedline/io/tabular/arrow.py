"""Between pyarrow's arrays and NumPy's. Importing this module needs pyarrow."""

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.io.records.parquet import require_pyarrow
from feedline.values.arrays import Array, splits_from_lengths

pa: Any = require_pyarrow()
pc: Any = import_module("pyarrow.compute")


def _json_type() -> Any:
    """`pa.json_()`, which pyarrow 18 knows only by its stored name."""
    marks = {"ARROW:extension:name": "arrow.json", "ARROW:extension:metadata": ""}
    stored = pa.schema([pa.field("", pa.string(), metadata=marks)]).serialize()
    return pa.ipc.read_schema(stored).field(0).type


JSON = _json_type()


def is_list(kind: Any) -> bool:
    types = pa.types
    is_view = types.is_list_view(kind) or types.is_large_list_view(kind)
    is_variable = is_view or types.is_list(kind) or types.is_large_list(kind)
    return bool(is_variable or types.is_fixed_size_list(kind))


def is_text(kind: Any) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view(), JSON)


def is_binary(kind: Any) -> bool:
    is_variable = kind in (pa.binary(), pa.large_binary(), pa.binary_view())
    return bool(is_variable or pa.types.is_fixed_size_binary(kind))


def plain_type(kind: Any) -> Any:
    """A type for the same values without dictionaries, maps, or extensions other than JSON."""
    if isinstance(kind, pa.BaseExtensionType) and kind != JSON:
        return plain_type(kind.storage_type)
    if pa.types.is_dictionary(kind):
        return plain_type(kind.value_type)
    if pa.types.is_struct(kind):
        return pa.struct([(field.name, plain_type(field.type)) for field in kind])
    if pa.types.is_map(kind):
        return pa.list_(plain_type(pa.struct({"key": kind.key_type, "value": kind.item_type})))
    if kind in (pa.string_view(), pa.binary_view(), pa.large_string(), pa.large_binary()):
        return pa.string() if is_text(kind) else pa.binary()
    if is_list(kind):
        return pa.list_(plain_type(kind.value_type), getattr(kind, "list_size", -1))
    return kind


def plain(column: Any) -> Any:
    """A column as one array of its `plain_type`."""
    array = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    kind = array.type
    if kind == plain_type(kind):
        return array
    # pyarrow cannot cast a list view, so containers are taken apart.
    if pa.types.is_struct(kind):
        return with_fields(array, list(map(plain, array.flatten())))
    if pa.types.is_map(kind):
        return plain(array.cast(pa.list_(pa.struct([kind.key_field, kind.item_field]))))
    if is_list(kind):
        return with_items(array, plain(array.flatten()))
    return (
        plain(array.storage)
        if isinstance(array, pa.ExtensionArray)
        else array.cast(plain_type(kind))
    )


def plain_schema(schema: Any) -> Any:
    return pa.schema([(field.name, plain_type(field.type)) for field in schema])


def empty_batch(schema: Any) -> Any:
    """`Schema.empty_table` fails on an extension type inside another type."""
    return pa.RecordBatch.from_arrays([pa.nulls(0, each.type) for each in schema], schema=schema)


def nulls(array: Any) -> NDArray[np.bool_]:
    mask: NDArray[np.bool_] = array.is_null().to_numpy(zero_copy_only=False)
    return mask


def row_splits(array: Any) -> Array:
    """Where each list lies in `array.flatten()`. A null list is empty."""
    if type(array) is pa.ListArray and len(array) and not array.null_count:
        offsets: Array = array.offsets.to_numpy().astype(np.int64)
        offsets -= offsets[0]
        return offsets
    return splits_from_lengths(pc.list_value_length(array).fill_null(0).to_numpy())


def lists(values: Any, splits: Array, null_rows: NDArray[np.bool_] | None = None) -> Any:
    mask = pa.array(null_rows) if null_rows is not None and null_rows.any() else None
    return pa.ListArray.from_arrays(pa.array(splits, pa.int32()), values, mask=mask)


def with_items(array: Any, items: Any) -> Any:
    """The lists of `array`, holding `items` in place of `array.flatten()`."""
    result = lists(items, row_splits(array), nulls(array))
    if pa.types.is_fixed_size_list(array.type):
        return result.cast(pa.list_(items.type, array.type.list_size))
    return result


def with_fields(array: Any, children: list[Any]) -> Any:
    """The structs of `array`, holding `children` in place of `array.flatten()`."""
    names = [field.name for field in array.type]
    return pa.StructArray.from_arrays(children, names, mask=array.is_null())


def fields(array: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Takes structs apart. A list of structs becomes a list for each field."""
    if pa.types.is_struct(array.type):
        for field, child in zip(array.type, array.flatten(), strict=True):
            yield from fields(child, (*path, field.name))
    elif is_list(array.type) and pa.types.is_nested(array.type.value_type):
        for inner_path, items in fields(array.flatten(), path):
            yield inner_path, with_items(array, items)
    else:
        yield path, array


def integer_type(kind: Any) -> Any:
    """The integers that a date, time or duration is counted in."""
    return pa.int32() if kind.bit_width == 32 else pa.int64()


@lru_cache(256)
def numpy_dtype(kind: Any) -> Any:
    """The dtype of `to_numpy`, with `bytes` for strings."""
    types = pa.types
    if types.is_timestamp(kind):
        return np.dtype(f"datetime64[{kind.unit}]")
    if types.is_date(kind):
        return np.dtype("datetime64[D]" if types.is_date32(kind) else "datetime64[ms]")
    if types.is_time(kind) or types.is_duration(kind):
        return np.dtype(f"timedelta64[{kind.unit}]")
    if types.is_boolean(kind) or types.is_integer(kind) or types.is_floating(kind):
        return (
            pa.nulls(0, kind).to_numpy(zero_copy_only=False).dtype
        )  # to_pandas_dtype needs pandas.
    return bytes


def _as_binary(array: Any) -> Any:
    if not (is_text(array.type) or is_binary(array.type)):
        array = array.cast(pa.string())
    return array.cast(pa.large_binary())


def text_and_bounds(array: Any) -> tuple[Any, Array]:
    """The strings of `to_numpy` as one buffer, and the int64 places at which they split."""
    array = _as_binary(array)
    _, bounds, text = array.buffers()
    if not len(array):
        return b"", np.zeros(1, np.int64)
    return text or b"", np.frombuffer(bounds, np.int64, len(array) + 1, 8 * array.offset)


def to_numpy(array: Any) -> Array:
    """A flat array, perhaps read-only, with zeros or empty strings for nulls. Decimals are text."""
    dtype = numpy_dtype(array.type)
    blank: Any
    if dtype is bytes:
        array, blank = _as_binary(array), b""
    elif dtype.kind in "mM":
        array, blank = array.view(integer_type(array.type)), 0
    else:
        blank = dtype.type(0)
    if array.null_count:
        array = array.fill_null(blank)
    values: Array = array.to_numpy(zero_copy_only=False)
    return values if dtype is bytes else values.astype(dtype, copy=False)


def partition_types(partitions: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """The type of each column that is kept in the names of folders."""
    types: dict[str, Any] = {}
    for values in partitions:
        for name, value in values.items():
            if value is not None or name not in types:
                types[name] = pa.int64() if type(value) is int else pa.string()
    return types


def constant(value: Any, kind: Any, count: int) -> Any:
    return pa.nulls(count, kind) if value is None else pa.repeat(pa.scalar(value, kind), count)
