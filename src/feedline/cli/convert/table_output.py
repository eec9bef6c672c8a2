"""Tables as Parquet and as JSON Lines."""

import json
from collections.abc import Iterable
from typing import Any, BinaryIO

import numpy as np

from feedline.cli.ending import CommandError
from feedline.cli.output import jsonable
from feedline.io.files.threads import map_ahead
from feedline.io.tabular import arrow
from feedline.io.tabular.arrow import JSON, pa, pc

_ROW_GROUP_BYTES = 16 << 20
_LAST_YEAR = 32_766
_ESCAPED = r'[\x00-\x1f"\\]'


def write_parquet(batches: Iterable[Any], schema: Any, file: BinaryIO) -> None:
    try:
        _write_row_groups(batches, schema, file)
    except pa.ArrowNotImplementedError as error:
        raise CommandError(f"pyarrow {pa.__version__} cannot write this table: {error}") from None


def _write_row_groups(batches: Iterable[Any], schema: Any, file: BinaryIO) -> None:
    with pa.parquet.ParquetWriter(file, schema, write_page_checksum=True) as writer:
        group, size = [], 0
        for batch in batches:
            group.append(batch)
            size += batch.nbytes
            if size >= _ROW_GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(group))
                group, size = [], 0
        if group:
            writer.write_table(pa.Table.from_batches(group))


def write_json_lines(batches: Iterable[Any], file: Any) -> None:
    """Values take the forms of `jsonable`. Dates, times and decimals are text."""
    for text in map_ahead(_lines, batches):
        file.write(text)


def _lines(batch: Any) -> Any:
    lines = pc.binary_join_element_wise(_texts(batch.to_struct_array()), "\n", "")
    text, bounds = arrow.text_and_bounds(lines)
    return memoryview(text)[bounds[0] : bounds[-1]]


def _texts(array: Any) -> Any:
    """Each value as JSON."""
    kind = array.type
    if pa.types.is_struct(kind):
        parts: list[Any] = []
        for field, child in zip(kind, array.flatten(), strict=True):
            parts += [f"{', ' if parts else '{'}{_dumped(field.name)}: ", _texts(child)]
        texts = pc.if_else(array.is_null(), None, pc.binary_join_element_wise(*parts, "}", ""))
    elif arrow.is_list(kind):
        items = arrow.lists(_texts(array.flatten()), arrow.row_splits(array), arrow.nulls(array))
        texts = pc.binary_join_element_wise("[", pc.binary_join(items, ", "), "]", "")
    elif pa.types.is_floating(kind):
        texts = _float_texts(array.cast(pa.float32()) if kind == pa.float16() else array)
    elif pa.types.is_integer(kind) or pa.types.is_boolean(kind) or pa.types.is_duration(kind):
        texts = array.cast(pa.string())
    elif kind == JSON:
        texts = pa.array(list(map(_embedded, array.storage.to_pylist())), pa.string())
    elif arrow.is_text(kind) and not pc.any(pc.match_substring_regex(array, _ESCAPED)).as_py():
        texts = pc.binary_join_element_wise('"', array, '"', "")
    else:
        if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
            _check_years(array)
        values = (array if arrow.is_binary(kind) else array.cast(pa.string())).to_pylist()
        texts = pa.array([None if each is None else _dumped(each) for each in values], pa.string())
    return texts.fill_null("null")


def _check_years(times: Any) -> None:
    """Beyond these years pyarrow prints a placeholder or a wrong date, and raises nothing."""
    values = arrow.to_numpy(times)
    years = values.astype("datetime64[Y]").astype(np.int64) + 1970
    if len(far := values[abs(years) > _LAST_YEAR]):
        raise CommandError(f"the time {far[0]} is too far off for JSON Lines; write .parquet")


def _float_texts(array: Any) -> Any:
    texts = array.cast(pa.string())
    is_whole = pc.ascii_is_decimal(pc.ascii_ltrim(texts, "-"))
    texts = pc.if_else(is_whole, pc.binary_join_element_wise(texts, ".0", ""), texts)
    if pc.all(pc.is_finite(array)).as_py() is not False:
        return texts
    named = pc.binary_join_element_wise('{"float": "', texts, '"}', "")
    return pc.if_else(pc.is_finite(array), texts, named)


def _embedded(text: str | None) -> str | None:
    """Nothing makes a column that claims to be JSON hold it."""
    if text is None:
        return None
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return _dumped(text)
    return text.replace("\r", " ").replace("\n", " ")


_encode = json.JSONEncoder(ensure_ascii=False).encode


def _dumped(value: str | bytes) -> str:
    return _encode(value if type(value) is str else jsonable(value))
