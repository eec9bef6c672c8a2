"""Functions of each string by itself."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from feedline._native import strings as native
from feedline._native.strings import Texts
from feedline.errors import ParseError
from feedline.strings.arrays import listed, map_strings, public, texts_of
from feedline.values.arrays import Array, cast, in_range


def is_by_character(unit: str) -> bool:
    if unit not in ("BYTE", "UTF8_CHAR"):
        raise ValueError(f"unit must be 'BYTE' or 'UTF8_CHAR', not {unit!r}")
    return unit == "UTF8_CHAR"


def length(input: Any, unit: str = "BYTE") -> Any:
    """Each string's length as int32, in a `unit` of "BYTE" or "UTF8_CHAR"."""
    by_character = is_by_character(unit)
    return map_strings(lambda texts: native.lengths(texts, by_character), input, np.int32)


@public
def lower(input: Any, encoding: str = "") -> Any:
    """Lower case: of ASCII letters, or of all with `encoding="utf-8"`."""
    return _change_case(str.lower, input, encoding)


@public
def upper(input: Any, encoding: str = "") -> Any:
    """Upper case: of ASCII letters, or of all with `encoding="utf-8"`."""
    return _change_case(str.upper, input, encoding)


def _change_case(change: Callable[[str], str], value: Any, encoding: str) -> Any:
    if encoding not in ("", "utf-8"):
        raise ValueError(f"encoding must be '' or 'utf-8', not {encoding!r}")

    def convert(texts: Texts) -> Texts:
        if not encoding or native.is_ascii(texts):
            return native.change_case(texts, change is str.upper)
        return texts_of([change(each.decode(errors="replace")).encode() for each in listed(texts)])

    return map_strings(convert, value, bytes)


@public
def strip(input: Any) -> Any:
    """Each string without ASCII whitespace at its ends."""
    return map_strings(native.strip, input, bytes)


def to_number(input: Any, out_type: DTypeLike = np.float32) -> Any:
    """Each string read as a decimal number."""
    dtype = np.dtype(out_type)
    if dtype.kind not in "iuf":
        raise TypeError(f"out_type must be an integer or float type, not {dtype}")

    def convert(texts: Texts) -> Array:
        numbers: Array | None
        if dtype.kind == "f":
            numbers = (native.parse_float32 if dtype.itemsize == 4 else native.parse_float64)(texts)
            if numbers is not None:
                return numbers.astype(dtype, copy=False)
        elif (numbers := native.parse_int64(texts)) is not None:
            with suppress(ValueError):
                return cast(numbers, dtype)
        return _numbers_one_by_one(listed(texts), dtype)

    with np.errstate(over="ignore"):
        return map_strings(convert, input, dtype)


def _numbers_one_by_one(strings: list[bytes], dtype: np.dtype[Any]) -> Array:
    """It names a string that is no number, and reads those that only uint64 holds."""
    numbers, parse = np.empty(len(strings), dtype), float if dtype.kind == "f" else int
    for index, string in enumerate(strings):
        try:
            # Python would read 1_0 as ten.
            numbers[index] = in_range(parse(string.replace(b"_", b"?")), dtype)
        except (ValueError, OverflowError):
            raise ParseError(f"Cannot read {string[:40]!r} as {dtype}", index=index) from None
    return numbers
