"""Parses CSV records into columns."""

import functools
import operator
import pickle
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from feedline._native import csv as native
from feedline.errors import ParseError
from feedline.io.tabular.csv_rows import cells_of, unquoted
from feedline.values.arrays import Array, as_bytes, as_dtype, dtype_name, storage_dtype
from feedline.values.packed_strings import PackedStrings
from feedline.values.placeholders import maker_of
from feedline.values.specs import TensorSpec
from feedline.wording import quoted

# In the order of the native parser's types.
_TYPES = ("int32", "int64", "float32", "float64", "bytes")
_STORAGE = [storage_dtype(as_dtype(bytes if name == "bytes" else name)) for name in _TYPES]

_QUOTES_ARE_TEXT = "if quotes are plain text in this data, pass use_quote_delim=False"
_FLAWS = {
    "unclosed": f"opens a quote that is never closed; {_QUOTES_ARE_TEXT}",
    "unescaped": f"goes on after its closing quote; {_QUOTES_ARE_TEXT}",
    "stray quote": f"has a quote but does not start with one; {_QUOTES_ARE_TEXT}",
    "line break": "has a line break outside quotes",
}
_MISFIT = b"\n\0"
_DECIMAL = re.compile(rb"\s*([-+]?\d{1,30})\.(\d{0,40})(?:[eE]\+?(\d{1,3}))?\s*")


class Column(NamedTuple):
    field: int
    type: int
    default: bytes | None


class CsvLayout(NamedTuple):
    """What a CSV record holds. The arguments of the native parser."""

    columns: tuple[Column, ...]
    delimiter: int
    quotes: bool
    missing: bytes
    width: int
    ignores_rest: bool


def decode_csv(
    records: Any,
    record_defaults: Sequence[Any],
    field_delim: str | bytes = ",",
    use_quote_delim: bool = True,
    na_value: str | bytes = "",
    select_cols: Sequence[int] | None = None,
    name: str | None = None,
) -> list[Any]:
    """Parses one CSV record, or an array of them, into a list of columns of the same shape.

    Each of `record_defaults` is the value for an empty field or one equal to `na_value`, and gives
    the column its type: int32, int64, float32, float64 or bytes. As in TensorFlow, a Python number
    means 32 bits. A dtype or an empty array makes the column required. `select_cols` lists the
    fields to read, in rising order. A bad record raises `ParseError`.
    """
    parser = parser_of(record_defaults, field_delim, use_quote_delim, na_value, select_cols)
    return list(parser(records))


def parser_of(
    record_defaults: Sequence[Any],
    field_delim: str | bytes = ",",
    use_quote_delim: bool = True,
    na_value: str | bytes = "",
    select_cols: Sequence[int] | None = None,
) -> "CsvParser":
    arguments = record_defaults, field_delim, use_quote_delim, na_value, select_cols
    return _parser_for_arguments(pickle.dumps(arguments))


@functools.lru_cache(64)
def _parser_for_arguments(pickled: bytes) -> "CsvParser":
    """A pickle is a quick key for lists and arrays, and tells 0 from 0.0 and -0.0."""
    return parser_for(csv_layout(*pickle.loads(pickled)))


def csv_layout(
    record_defaults: Sequence[Any],
    field_delim: str | bytes,
    use_quote_delim: bool,
    na_value: str | bytes,
    select_cols: Sequence[int] | None,
    exclude_cols: Sequence[int] | None = None,
) -> CsvLayout:
    """Checks the arguments that `decode_csv` and `CsvDataset` share."""
    if isinstance(record_defaults, str | bytes | dict) or not len(record_defaults):
        raise ValueError("record_defaults is a list with a default or a dtype for each column")
    delimiter = as_bytes(field_delim)
    if len(delimiter) != 1 or delimiter in (b'"\r\n' if use_quote_delim else b"\r\n"):
        raise ValueError(f"field_delim is one byte, and no quote or line end, not {field_delim!r}")
    count = len(record_defaults)
    selected, excluded = _fields("select_cols", select_cols), _fields("exclude_cols", exclude_cols)
    if selected and excluded:
        raise ValueError("pass select_cols or exclude_cols, not both")
    if selected and len(selected) != count:
        raise ValueError(f"select_cols has {len(selected)} columns, but record_defaults {count}")
    width = selected[-1] + 1 if selected else count + len(excluded)
    if excluded and excluded[-1] >= width:
        raise ValueError(f"exclude_cols has {excluded[-1]}, but there are only {width} columns")
    fields = selected or sorted(set(range(width)).difference(excluded))
    columns = tuple(map(_column, fields, record_defaults))
    quotes, missing = bool(use_quote_delim), as_bytes(na_value)
    return CsvLayout(columns, delimiter[0], quotes, missing, width, bool(selected))


def _fields(name: str, given: Sequence[int] | None) -> list[int]:
    fields = [] if given is None else [operator.index(field) for field in given]
    if any(first >= second for first, second in pairwise([-1, *fields])):
        raise ValueError(f"{name} must rise strictly from 0 or more, but is {fields}")
    return fields


def _column(field: int, default: Any) -> Column:
    if type(default) in (list, tuple) and len(default) <= 1:
        default = default[0] if default else np.float32
    if type(default) is float:
        default = np.float32(default)
    elif type(default) is int and -(2**31) <= default < 2**31:
        default = np.int32(default)
    if isinstance(default, str | bytes):
        return Column(field, _TYPES.index("bytes"), as_bytes(default))
    is_dtype = isinstance(default, type | np.dtype)
    array = np.empty(0, default) if is_dtype else np.asarray(default)
    name = dtype_name(as_dtype(array.dtype))
    value = as_bytes(array.item(0)) if array.size else None
    is_one_kind = name != "bytes" or not array.size or isinstance(value, bytes)
    if name not in _TYPES or array.size > 1 or not is_one_kind:
        raise TypeError(
            f"the default of column {field} is one value or a dtype, of {', '.join(_TYPES)}, "
            f"not {default!r}"
        )
    if value is not None and name != "bytes":
        value = array.astype(name).tobytes()
    return Column(field, _TYPES.index(name), value)


def misfit_row(row: bytes, found: int, expected: int) -> bytes:
    """Stands for a row whose fields do not match its header, and fails to parse saying so."""
    shown = quoted(row.decode(errors="replace"))
    return _MISFIT + f"Expected {expected} fields, found {found}: {shown}.".encode()


def _as_integer(cell: bytes) -> bytes:
    """`1.0` as `1`. `1.2E+11` is left as it is, since a spreadsheet has dropped its digits."""
    if number := _DECIMAL.fullmatch(unquoted(cell)):
        whole, fraction, shift = number[1], number[2], int(number[3] or 0)
        if shift <= len(fraction) and not fraction[shift:].strip(b"0"):
            return whole + fraction[:shift]
    return cell


class CsvParser:
    """Parses records of one layout. Threads may share it."""

    def __init__(self, layout: CsvLayout) -> None:
        self.layout = layout
        self._native = native.Parser(list(layout.columns), *layout[1:])
        types = [column.type for column in layout.columns]
        self._counts = [types.count(number) for number in range(len(_TYPES))]
        self._integer_fields = [each.field for each in layout.columns if "int" in _TYPES[each.type]]
        # Where each column is, once they are sorted by type.
        self._places: list[int] = np.argsort(np.argsort(types, kind="stable")).tolist()

    def __reduce__(self) -> tuple[Any, ...]:
        return parser_for, (self.layout,)

    def __repr__(self) -> str:
        return f"CsvParser({self.layout})"

    def __call__(self, records: Any) -> tuple[Any, ...]:
        """The columns of one record, or of an array of any shape."""
        if type(records) is bytes:
            return self.parse_each([records])[0]
        array = np.asarray(records, object)
        if maker := maker_of(array):
            return maker.make(self.output_spec(array.shape))  # type: ignore[no-any-return]
        flat = array.ravel().tolist()
        if set(map(type, flat)) != {bytes}:
            flat = list(map(as_bytes, flat))
        if array.ndim == 0:
            return self.parse_each(flat)[0]
        columns = self.parse_batch(flat)
        return columns if array.ndim == 1 else tuple(each.reshape(array.shape) for each in columns)

    def parse_batch(self, records: Sequence[bytes], packs: bool = False) -> tuple[Array, ...]:
        """If it `packs`, the columns of text are `PackedStrings`."""
        columns = [column for matrix in self._matrices(records, packs) for column in matrix]
        return tuple([columns[place] for place in self._places])

    _parse_columns = parse_batch

    def parse_each(self, records: Sequence[bytes]) -> list[tuple[Any, ...]]:
        values: list[Any] = []
        for matrix in self._matrices(records):
            values += matrix.ravel().tolist() if matrix.dtype == object else matrix.flat
        count = len(records)
        if count == 1:
            return [tuple([values[place] for place in self._places])]
        columns = [values[place * count : (place + 1) * count] for place in self._places]
        return list(zip(*columns, strict=True))

    def output_spec(self, shape: Sequence[int | None] | None = ()) -> tuple[TensorSpec, ...]:
        dtypes = [_STORAGE[column.type] for column in self.layout.columns]
        return tuple(TensorSpec(shape, dtype) for dtype in dtypes)

    def _matrices(self, records: Sequence[bytes], packs: bool = False) -> list[Any]:
        matrices: list[Any] = [
            None
            if not count or (packs and dtype.hasobject)
            else np.empty((count, len(records)), dtype)
            for count, dtype in zip(self._counts, _STORAGE, strict=True)
        ]
        refusal = self._native.parse(tuple(records), matrices)
        if refusal and refusal[0] == "number" and _as_integer(refusal[3]) != refusal[3]:
            refusal = self._native.parse(tuple(map(self._with_integers, records)), matrices)
        if refusal:
            reason, index, field, text = refusal
            message = self._explain(reason, field, text)
            if records[index].startswith(_MISFIT):
                message = records[index].removeprefix(_MISFIT).decode(errors="replace")
            if len(records) == 1:
                raise ParseError(message)
            raise ParseError(f"{message} (Record {index} of the batch.)", index=index)
        matrices[len(_TYPES) :] = [list(map(PackedStrings, matrices[len(_TYPES) :])) or None]
        return [matrix for matrix in matrices if matrix is not None]

    def _with_integers(self, record: bytes) -> bytes:
        """pandas writes the integers of a column with gaps as floats."""
        layout = self.layout
        cells = cells_of(record, layout.delimiter, layout.quotes)
        for field in self._integer_fields:
            if field < len(cells) and b"." in cells[field] and cells[field] != layout.missing:
                cells[field] = _as_integer(cells[field])
        return bytes([layout.delimiter]).join(cells)

    def _explain(self, reason: str, field: int, text: bytes) -> str:
        shown = quoted(text.decode(errors="replace"))
        if reason == "width":
            least = "at least " * self.layout.ignores_rest
            message = f"Expected {least}{self.layout.width} fields, found {field}: {shown}."
            others = [chr(each) for each in b",;\t|" if each != self.layout.delimiter]
            fitting = [
                each for each in others if text.count(each.encode()) >= self.layout.width - 1
            ]
            if fitting and field < self.layout.width:
                message += f" If the delimiter is {fitting[0]!r}, pass it as field_delim."
            return message
        if reason in _FLAWS:
            return f"Column {field}: {shown} {_FLAWS[reason]}."
        if reason == "required":
            return f"Column {field} is missing, and has no default in record_defaults."
        name = next(_TYPES[each.type] for each in self.layout.columns if each.field == field)
        problem = "is beyond the range of" if reason == "range" else "is not a valid"
        return f"Column {field}: {shown} {problem} {name}."


@functools.lru_cache(64)
def parser_for(layout: CsvLayout) -> CsvParser:
    return CsvParser(layout)
