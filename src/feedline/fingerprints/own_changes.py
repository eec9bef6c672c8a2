"""Remembers what a pipeline's functions did to their own counters and memo tables.

A variable that stands as a pass left it counts as it stood before that pass. So a later pipeline
in this process gets the key that a new process would get.
"""

import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

_MOST_CHANGES = 256


class Change(NamedTuple):
    holder: Callable[[], Any]
    before: bytes
    after: bytes
    versions: dict[str, str]
    """The files that may have been loaded into it, and that a later pass would not open again."""


_changes: dict[tuple[int, str], Change] = {}


def remember(holder: Any, name: str, before: bytes, after: bytes, versions: dict[str, str]) -> None:
    try:
        reference: Callable[[], Any] = weakref.ref(holder)
    except TypeError:
        reference = lambda: holder  # noqa: E731  # A cell, or a module's variables.
    _changes.pop((id(holder), name), None)
    _changes[id(holder), name] = Change(reference, before, after, versions)
    for key in list(_changes)[:-_MOST_CHANGES]:
        _changes.pop(key, None)


def recall(holder: Any, name: str, digest: bytes) -> Change | None:
    """The change that left this variable of `holder` as it is now."""
    change = _changes.get((id(holder), name))
    return change if change and change.after == digest and change.holder() is holder else None
