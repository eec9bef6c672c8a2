"""The names and types of the columns of CSV files, from their first rows."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import numpy as np

from feedline.io.records.base import Flaw
from feedline.io.tabular.csv_format import CsvFormat
from feedline.io.tabular.csv_rows import cells_of, unquoted
from feedline.wording import listing, quoted

# A leading zero marks a code, such as a postal one, which a number would lose.
_INTEGER = re.compile(rb"[-+]?(0|[1-9]\d*)")
_FLOAT = re.compile(rb"(?i)[-+]?(((0|[1-9]\d*)(\.\d*)?|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)")
_DELIMITER = re.compile(r"[,;\t|]")
_TYPES = np.int32, np.int64, np.float32, np.float64, bytes
_FLOAT32_MAX = float(np.finfo(np.float32).max)


def names_in_header(format: CsvFormat) -> list[str]:
    """Those of the first file that has any."""
    for path in format.paths:
        try:
            header = format.header_of(path)
        except Flaw as flaw:
            raise flaw.error(path, 0, 0) from None
        if not header.names:
            continue
        if "\ufffd" in "".join(header.names):
            raise ValueError(f"{path}: the header is not UTF-8; pass encoding=, such as 'cp1252'")
        text = header.text.decode()
        is_one_quoted_name = text.startswith('"') and text.count('"') == 2
        if len(header.names) == 1 and not is_one_quoted_name and (mark := _DELIMITER.search(text)):
            raise ValueError(
                f"{path}: the header has {mark[0]!r} and no {chr(format.delimiter)!r}; pass the "
                "delimiter as field_delim"
            )
        return list(header.names)
    raise ValueError(f"{listing(list(format.paths))} has no header to take the names from")


def inferred_defaults(
    format: CsvFormat, names: list[str], fields: list[int], missing: bytes, rows: int | None
) -> list[Any]:
    """For each field, the zero of the narrowest of TensorFlow's types that fits its first rows."""
    kinds: dict[int, Counter[Any]] = {field: Counter() for field in fields}
    ends: list[dict[int, bytes]] = []
    misfit, seen = None, 0
    for row in islice(_rows(format), rows):
        seen += 1
        cells = cells_of(row, format.delimiter, format.quotes)
        if len(cells) != len(names):
            misfit = misfit or row
            continue  # It fails when it is read, with its line.
        texts = {n: unquoted(cells[n]) if format.quotes else cells[n] for n in fields}
        filled = {n: text.strip() for n, text in texts.items() if text.strip() and text != missing}
        for field, text in filled.items():
            kinds[field][_type_of(text)] += 1
        ends[1:] = [filled]
    if misfit is not None and not ends:
        raise ValueError(
            f"{format.paths[0]}: no row fits the columns {listing(names)}, such as "
            f"{quoted(misfit.decode(errors='replace'))}; if the first line is a title or a "
            "`sep=`, remove it or use `feedline convert`"
        )
    # A row that merely ends the sample is not the last.
    suspects = ends[:1] if seen == rows else ends
    for field, text in chain.from_iterable(map(dict.items, suspects)):
        is_lone_word = kinds[field][bytes] == 1 and not re.search(rb"\d", text)
        if is_lone_word and _type_of(text) is bytes and kinds[field].total() > 2:
            raise ValueError(
                f"{format.paths[0]}: column {names[field]!r} has numbers, but "
                f"{quoted(text.decode(errors='replace'))} in its first or last row; remove that "
                "row if it holds units or totals, or pass na_value or column_defaults"
            )
    return [_zero(set(found)) for found in kinds.values()]


def _rows(format: CsvFormat) -> Iterator[bytes]:
    for path in format.paths:
        reader = format.open(path)
        while block := reader.read_block():
            yield from block.records


def _type_of(cell: bytes) -> Any:
    """An integer beyond int64 is text, since a float would lose its digits."""
    if _INTEGER.fullmatch(cell):
        number = int(cell) if len(cell) < 30 else 2**63
        if not -(2**63) <= number < 2**63:
            return bytes
        return np.int32 if -(2**31) <= number < 2**31 else np.int64
    if _FLOAT.fullmatch(cell):
        return np.float64 if _FLOAT32_MAX < abs(float(cell)) < np.inf else np.float32
    return bytes


def _zero(found: set[Any]) -> Any:
    kind = max(found, key=_TYPES.index, default=bytes)
    if kind is np.float32 and np.int64 in found:
        kind = np.float64
    return b"" if kind is bytes else kind(0)
