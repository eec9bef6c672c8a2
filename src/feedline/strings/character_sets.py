"""Sets of code points for regular expressions, as lists of first and last."""

import functools
import itertools
import unicodedata

Ranges = list[tuple[int, int]]

LAST = 0x10FFFF
_PAST_CASED = 0x1F000

_ASCII_PAIRS = {
    "alnum": "09AZaz",
    "alpha": "AZaz",
    "ascii": "\0\x7f",
    "blank": "\t\t  ",
    "cntrl": "\0\x1f\x7f\x7f",
    "digit": "09",
    "graph": "!~",
    "lower": "az",
    "print": " ~",
    "punct": "!/:@[`{~",
    "space": "\t\r  ",
    "upper": "AZ",
    "word": "09AZ__az",
    "xdigit": "09AFaf",
    "d": "09",
    "s": "\t\n\f\r  ",
    "w": "09AZ__az",
}
ASCII: dict[str, Ranges] = {
    name: list(zip(map(ord, pairs[::2]), map(ord, pairs[1::2]), strict=True))
    for name, pairs in _ASCII_PAIRS.items()
}
"""POSIX's classes by name, and Perl's by letter."""


def others(ranges: Ranges) -> Ranges:
    gaps, start = [], 0
    for low, high in sorted([*ranges, (LAST + 1, LAST + 1)]):
        if start < low:
            gaps.append((start, low - 1))
        start = max(start, high + 1)
    return gaps


def merged(ranges: Ranges) -> Ranges:
    """In rising order, with none that touch."""
    return others(others(ranges))


@functools.cache
def _case_groups() -> list[list[int]]:
    groups: dict[str, list[int]] = {}
    for letter in map(chr, range(_PAST_CASED)):
        if letter.lower() != letter or letter.upper() != letter:
            folded = next(f for f in (letter.casefold(), letter.lower(), letter) if len(f) == 1)
            groups.setdefault(folded, []).append(ord(letter))
    return [group for group in groups.values() if len(group) > 1]


def in_any_case(ranges: Ranges) -> Ranges:
    """With the letters that Unicode's simple case folding makes equal to these."""
    held = {point for low, high in ranges for point in range(low, min(high + 1, _PAST_CASED))}
    groups = [group for group in _case_groups() if not held.isdisjoint(group)]
    return [*ranges, *[(point, point) for group in groups for point in group]]


@functools.cache
def _categories() -> dict[str, Ranges]:
    found: dict[str, Ranges] = {}
    start = 0
    for name, run in itertools.groupby(map(unicodedata.category, map(chr, range(LAST + 1)))):
        stop = start + len(list(run))
        if name != "Cn":  # RE2 counts unassigned points in no category.
            for each in name, name[0]:
                found.setdefault(each, []).append((start, stop - 1))
        start = stop
    return found


def of_category(name: str) -> Ranges | None:
    """A general category of Unicode, such as L or Lu. None for any other name."""
    return [(0, LAST)] if name == "Any" else _categories().get(name)
