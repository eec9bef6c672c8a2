"""JSON Lines, or a JSON array of objects, as a table.

Python's parser finds the types: pyarrow's rounds large integers and turns some text into
timestamps. Once they are known, pyarrow's reads the rows wherever it can.
"""

import base64
import binascii
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from itertools import chain, compress
from typing import Any, NamedTuple

from feedline import limits
from feedline._native import json as native
from feedline.cli.convert.exactness import SURE_LENGTH, survives_as_float
from feedline.cli.convert.request import ReadOptions, Report
from feedline.cli.convert.table import Tables, batch_of, leaf_types
from feedline.cli.convert.text_files import blocks, first_pass
from feedline.cli.ending import CommandError
from feedline.cli.output import jsonable
from feedline.io.files import open_file
from feedline.io.files.threads import map_ahead
from feedline.io.records.base import Flaw
from feedline.io.records.encodings import checked_encoding
from feedline.io.records.json_rows import TOO_DEEP, JsonFormat, cause_of, object_of
from feedline.io.tabular import arrow
from feedline.io.tabular.arrow import JSON, pa
from feedline.values.arrays import splits_from_lengths
from feedline.wording import quoted

_MOST_FIELDS = 1000
"""An object with more keys than this is a lookup table, not a row of fields."""
_MOST_COLUMNS = 20_000
_MINUS_ZERO = re.compile(rb"-0[\s,\]}]")
"""Python reads the integer 0, and pyarrow, in a column of floats, -0.0."""


class _Rows(NamedTuple):
    """The texts of some objects, and what to call each in an error."""

    path: str
    texts: list[bytes]
    unit: str
    numbers: Sequence[int]

    def at(self, places: Sequence[int]) -> "_Rows":
        texts, numbers = ([each[n] for n in places] for each in (self.texts, self.numbers))
        return _Rows(self.path, texts, self.unit, numbers)  # type: ignore[arg-type]


class _Digits(str):
    """A number that float64 would change, as it was written."""


_SCALARS = {
    frozenset(): pa.string(),
    frozenset([str]): pa.string(),
    frozenset([bytes]): pa.binary(),
    frozenset([str, bytes]): pa.binary(),
    frozenset([bool]): pa.bool_(),
    frozenset([int]): pa.int64(),
    frozenset([float]): pa.float64(),
    frozenset([int, float]): pa.float64(),
}


class _Shape:
    """What all the values at one place in the objects have in common."""

    def __init__(self, depth: int = 0) -> None:
        if depth > limits.max_nesting:
            raise RecursionError
        self.depth = depth
        self.kinds: set[type] = set()
        self.least = self.most = 0
        self.item: _Shape | None = None
        self.fields: dict[str, _Shape] = {}

    def add(self, values: list[Any]) -> None:
        kinds = set(map(type, values)) - {type(None)}
        self.kinds |= kinds
        if int in kinds:
            integers = [value for value in values if type(value) is int]
            self.least, self.most = min(self.least, *integers), max(self.most, *integers)
        if self.kinds == {list}:
            self.item = self.item or _Shape(self.depth + 1)
            self.item.add(list(chain.from_iterable(filter(None, values))))
        elif self.kinds == {dict} and not self.is_too_wide:
            by_key: dict[str, list[Any]] = {}
            for key, value in chain.from_iterable(map(dict.items, filter(None, values))):
                by_key.setdefault(key, []).append(value)
            for key, children in by_key.items():
                if key not in self.fields:
                    self.fields[key] = _Shape(self.depth + 1)
                self.fields[key].add(children)

    @property
    def is_too_wide(self) -> bool:
        return len(self.fields) > (_MOST_FIELDS if self.depth else _MOST_COLUMNS)

    def type(self, key: str, report: Report) -> Any:
        if self.kinds == {list} and self.item:
            return pa.list_(self.item.type(key, report))
        if self.kinds == {dict} and self.fields and not self.is_too_wide:
            fields = self.fields.items()
            return pa.struct([(name, each.type(f"{key}/{name}", report)) for name, each in fields])
        bound = 2**53 if float in self.kinds else 2**63
        scalar = _SCALARS.get(frozenset(self.kinds))
        if scalar is not None and -bound <= self.least and self.most < bound:
            return scalar
        cause = "its values are of several types"
        if scalar is not None or _Digits in self.kinds:
            cause = "it has a number that neither int64 nor float64 keeps"
        elif self.kinds == {dict}:
            cause = f"its objects have no keys, or over {_MOST_FIELDS:,}"
        report.note(f"{key!r} is kept as JSON text, because {cause}")
        return JSON


def read_json_lines(paths: list[str], options: ReadOptions, report: Report) -> Tables:
    shape, rows, names = _Shape(), dict.fromkeys([*paths, *options.like], 0), list[str]()
    with first_pass(list(rows)) as advance:
        for path in rows:
            for found, objects in map_ahead(_with_telling, _rows(path, options.encoding)):
                try:
                    shape.add(objects)
                except RecursionError:
                    raise CommandError(f"{path}: {TOO_DEEP}") from None
                if shape.is_too_wide:
                    raise CommandError(f"{path}: the objects have over {_MOST_COLUMNS:,} keys")
                rows[path] += len(found.texts)
                advance(sum(map(len, found.texts)) + len(found.texts))
            names = list(shape.fields) if path in paths else names
    schema = pa.schema([(name, shape.fields[name].type(name, report)) for name in names])

    is_plain = not any(kind in (JSON, pa.binary()) for kind in leaf_types(schema).values())

    def pieces(path: str) -> Iterator[_Rows]:
        # Rows that each have few of many keys would swell into a huge batch.
        step = max(1, (1 << 20) // len(schema))
        for found in _rows(path, options.encoding):
            count = len(found.texts)
            starts = range(0, count, step)
            parts = (found.at(range(count)[start : start + step]) for start in starts)
            yield from [found] if len(starts) == 1 else parts

    def converted(found: _Rows) -> Any:
        if is_plain and (batch := _read_by_pyarrow(found.texts, schema)) is not None:
            return batch
        return batch_of(_array(_objects(found), pa.struct(list(schema))).flatten(), schema)

    return Tables(schema, rows, lambda path: map_ahead(converted, pieces(path)))


def _with_telling(rows: _Rows) -> tuple[_Rows, list[Any]]:
    """The objects of those rows from which the types of all follow."""
    return rows, _objects(rows.at(native.telling_rows(tuple(rows.texts))))


def _read_by_pyarrow(texts: list[bytes], schema: Any) -> Any:
    """None if it cannot. Python's parser then reads the rows, or says what is wrong."""
    reading, text = import_module("pyarrow.json"), b"\n".join(texts)
    if _MINUS_ZERO.search(text):
        return None
    try:
        table = reading.read_json(
            pa.BufferReader(text),
            reading.ReadOptions(use_threads=False, block_size=len(text) + 1),
            reading.ParseOptions(schema, True, unexpected_field_behavior="error"),
        )
        table.validate(full=True)
    except (pa.ArrowException, OverflowError):
        return None
    return table.combine_chunks().to_batches()[0] if len(table) == len(texts) else None


def _objects(rows: _Rows) -> list[Any]:
    decode = json.JSONDecoder(parse_float=_number, object_pairs_hook=_object).decode
    objects = []
    for row, number in zip(rows.texts, rows.numbers, strict=True):
        try:
            value = decode(row.decode("utf-8-sig"))
            if type(value) is not dict:
                raise ValueError(f"{quoted(row.decode())} is not an object")
            if b"\\ud" in row or b"\\uD" in row:
                _as_json(value).encode()
        except (ValueError, RecursionError) as error:
            place = f"{rows.path}, {rows.unit} {number}"
            raise CommandError(f"{place}: {cause_of(error, row)}") from None
        objects.append(value)
    return objects


def _rows(path: str, encoding: str) -> Iterator[_Rows]:
    format = JsonFormat(encoding=checked_encoding(encoding))
    is_array = False
    with suppress(Flaw):  # Reading its lines says what is wrong.
        is_array = format.is_array(format.stream_of(open_file(path)))
    if not is_array:
        for texts, lines, _ in blocks(path, encoding):
            filled = list(map(bytes.lstrip, texts))
            yield _Rows(path, [*compress(texts, filled)], "line", [*compress(lines, filled)])
        return
    reader = format.open(path)
    while items := reader.read_block():
        yield _Rows(path, items.records, "item", range(items.first + 1, reader.number + 1))


def _number(text: str) -> float | _Digits:
    is_sure = len(text) <= SURE_LENGTH and "e" not in text and "E" not in text
    return float(text) if is_sure or survives_as_float(text) else _Digits(text)


def _object(pairs: list[tuple[str, Any]]) -> Any:
    """Also reads the forms in which feedline prints bytes, NaN and the infinities."""
    found = object_of(pairs)
    if len(pairs) == 1:
        if found.get("float") in ("nan", "inf", "-inf"):
            return float(found["float"])
        if type(found.get("base64")) is str:
            try:
                data = base64.b64decode(found["base64"], validate=True)
            except (binascii.Error, ValueError):
                return found
            return data if jsonable(data) == found else found
    return found


def _array(values: list[Any], kind: Any) -> Any:
    if kind == JSON:
        texts = [None if value is None else _as_json(value) for value in values]
        return pa.array(texts, pa.string()).cast(kind)
    if not pa.types.is_nested(kind):
        return pa.array(values, kind)
    is_null = pa.array([value is None for value in values], pa.bool_())
    if pa.types.is_struct(kind):
        objects = [value or {} for value in values]
        children = [_array([o.get(each.name) for o in objects], each.type) for each in kind]
        return pa.StructArray.from_arrays(children, fields=list(kind), mask=is_null)
    items = _array(list(chain.from_iterable(filter(None, values))), kind.value_type)
    splits = splits_from_lengths([len(value or ()) for value in values])
    return arrow.lists(items, splits, is_null.to_numpy(zero_copy_only=False))


def _as_json(value: Any) -> str:
    if type(value) is _Digits:
        return str(value)
    if type(value) is list:
        return f"[{', '.join(map(_as_json, value))}]"
    if type(value) is dict:
        return f"{{{', '.join(f'{_as_json(k)}: {_as_json(v)}' for k, v in value.items())}}}"
    return json.dumps(jsonable(value), ensure_ascii=False)
