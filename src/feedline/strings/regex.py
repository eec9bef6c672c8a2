"""Regular expressions in RE2's syntax, on UTF-8 text."""

import functools
import re
from typing import Any

from feedline.strings.arrays import map_strings, public
from feedline.strings.re2 import compiled
from feedline.values.arrays import as_bytes


def regex_full_match(input: Any, pattern: bytes | str) -> Any:
    """Whether each whole string matches a pattern in RE2's syntax."""
    return map_strings(compiled(as_bytes(pattern)).matcher.match_whole, input, bool)


@public
def regex_replace(
    input: Any, pattern: bytes | str, rewrite: bytes | str, replace_global: bool = True
) -> Any:
    r"""Replaces every match, or the first. In `rewrite`, `\1` to `\9` are groups, `\0` is all."""
    matcher, groups = compiled(as_bytes(pattern))
    pieces, is_global = _pieces(as_bytes(rewrite), groups), bool(replace_global)
    return map_strings(lambda texts: matcher.replace(texts, pieces, is_global), input, bytes)


@functools.lru_cache(256)
def _pieces(rewrite: bytes, groups: int) -> list[tuple[bytes, int]]:
    """Each literal, with the group that follows it or -1."""
    *parts, last = re.split(rb"(?s)\\(.?)", rewrite)
    pieces = []
    for literal, escape in zip(parts[::2], parts[1::2], strict=True):
        if escape != b"\\" and (not escape.isdigit() or int(escape) > groups):
            raise ValueError(
                f"The rewrite {rewrite!r} may have \\\\, and \\0 to \\{groups} for the pattern's "
                "groups, but no other backslash"
            )
        pieces.append((literal + escape, -1) if escape == b"\\" else (literal, int(escape)))
    return [*pieces, (bytes(last), -1)]
