"""Functions of each string by itself."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from feedline.errors import ParseError
from feedline.strings.arrays import edit_strings, map_strings
from feedline.values.arrays import Array, in_range

_UTF8_CONTINUATIONS = bytes(range(0x80, 0xC0))


def length(input: Any, unit: str = "BYTE") -> Any:
    """Each string's length as int32, in a `unit` of "BYTE" or "UTF8_CHAR"."""
    if unit not in ("BYTE", "UTF8_CHAR"):
        raise ValueError(f"unit must be 'BYTE' or 'UTF8_CHAR', not {unit!r}")

    def measure(strings: list[bytes]) -> Array:
        if unit == "UTF8_CHAR":
            strings = [string.translate(None, _UTF8_CONTINUATIONS) for string in strings]
        return np.fromiter(map(len, strings), np.int32, len(strings))

    return map_strings(measure, input, np.int32)


def lower(input: Any, encoding: str = "") -> Any:
    """Lower case: of ASCII letters, or of all with `encoding="utf-8"`."""
    if _is_utf8(encoding):
        return edit_strings(lambda text: text.decode(errors="replace").lower().encode(), input)
    return edit_strings(bytes.lower, input)


def upper(input: Any, encoding: str = "") -> Any:
    """Upper case: of ASCII letters, or of all with `encoding="utf-8"`."""
    if _is_utf8(encoding):
        return edit_strings(lambda text: text.decode(errors="replace").upper().encode(), input)
    return edit_strings(bytes.upper, input)


def strip(input: Any) -> Any:
    """Each string without ASCII whitespace at its ends."""
    return edit_strings(bytes.strip, input)


def to_number(input: Any, out_type: DTypeLike = np.float32) -> Any:
    """Each string read as a decimal number."""
    dtype = np.dtype(out_type)
    if dtype.kind not in "iuf":
        raise TypeError(f"out_type must be an integer or float type, not {dtype}")
    parse = float if dtype.kind == "f" else int

    def convert(strings: list[bytes]) -> Array:
        if b"_" not in b"".join(strings):
            with suppress(ValueError, OverflowError):
                return np.array(in_range(list(map(parse, strings)), dtype), dtype)
        numbers = np.empty(len(strings), dtype)
        for index, string in enumerate(strings):
            try:
                # Python would read 1_0 as ten.
                numbers[index] = in_range(parse(string.replace(b"_", b"?")), dtype)
            except (ValueError, OverflowError):
                raise ParseError(f"Cannot read {string[:40]!r} as {dtype}", index=index) from None
        return numbers

    with np.errstate(over="ignore"):
        return map_strings(convert, input, dtype)


def _is_utf8(encoding: str) -> bool:
    if encoding not in ("", "utf-8"):
        raise ValueError(f"encoding must be '' or 'utf-8', not {encoding!r}")
    return bool(encoding)
