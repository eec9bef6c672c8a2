"""Regular expressions in RE2's syntax, on UTF-8 text."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from feedline.strings.arrays import edit_strings, map_strings
from feedline.strings.re2 import Regex, translated
from feedline.values.arrays import Array, as_bytes

_CODEC = "utf-8", "surrogateescape"


def regex_full_match(input: Any, pattern: bytes | str) -> Any:
    """Whether each whole string matches a pattern in RE2's syntax."""
    match = translated(as_bytes(pattern)).compiled.fullmatch

    def test(strings: list[bytes]) -> Array:
        return np.array([match(each.decode(*_CODEC)) is not None for each in strings], bool)

    return map_strings(test, input, bool)


def regex_replace(
    input: Any, pattern: bytes | str, rewrite: bytes | str, replace_global: bool = True
) -> Any:
    r"""Replaces every match, or the first. In `rewrite`, `\1` to `\9` are groups, `\0` is all."""
    regex = translated(as_bytes(pattern))
    replace = _replacer(regex, _template(as_bytes(rewrite), regex.compiled.groups), replace_global)
    return edit_strings(lambda text: replace(text.decode(*_CODEC)).encode(*_CODEC), input)


def _template(rewrite: bytes, groups: int) -> str:
    def convert(escape: re.Match[bytes]) -> bytes:
        if escape[1] == b"\\":
            return escape[0]
        if not escape[1].isdigit() or int(escape[1]) > groups:
            raise ValueError(
                f"The rewrite {rewrite!r} may have \\\\, and \\0 to \\{groups} for the pattern's "
                "groups, but no other backslash"
            )
        return rb"\g<%b>" % escape[1]

    return re.sub(rb"(?s)\\(.?)", convert, rewrite).decode(*_CODEC)


def _replacer(regex: Regex, template: str, is_global: bool) -> Callable[[str], str]:
    compiled = regex.compiled
    if not (is_global and regex.may_be_empty):
        return lambda text: compiled.sub(template, text, 0 if is_global else 1)

    def replace(text: str) -> str:
        """Unlike Python, RE2 moves on a character if it finds nothing where a match ended."""
        pieces, at, last_end = [], 0, -1
        while at <= len(text) and (found := compiled.search(text, at)):
            if found.end() == last_end:
                pieces.append(text[at : at + 1])
                at += 1
            else:
                pieces += text[at : found.start()], found.expand(template)
                at = last_end = found.end()
        return "".join([*pieces, text[at:]])

    return replace
