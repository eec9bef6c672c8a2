"""Keeps calls on made-up elements from changing files and from printing NumPy's warnings."""

import functools
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from feedline.values.probing.watchdog import modules_in_call

_FILE_EVENTS = frozenset({"open", "os.remove", "os.rename", "os.truncate", "shutil.rmtree"})


@functools.cache
def protect_files(is_active: Callable[[], bool]) -> None:
    """An audit hook cannot be removed, so only a process that infers a type gets one."""

    def refuse_changes(event: str, details: tuple[Any, ...]) -> None:
        if event in _FILE_EVENTS and is_active() and not _is_harmless(event, *details):
            raise PermissionError(f"{details[0]} would be changed by a call on made-up elements")

    sys.addaudithook(refuse_changes)


def _is_harmless(event: str, path: Any, *details: Any) -> bool:
    if isinstance(path, int) or (event == "open" and not details[1] & (os.O_WRONLY | os.O_RDWR)):
        return True
    # Imports, compilers and model hubs keep caches, and `tempfile` makes files for one call.
    name, modules = os.fsdecode(path), modules_in_call(sys._getframe())
    is_cache = "/.cache/" in name or "importlib._bootstrap" in modules
    return is_cache or "tempfile" in modules or name == os.devnull


@contextmanager
def without_warnings() -> Iterator[None]:
    """`catch_warnings` would undo the changes that other threads make to the filters meanwhile."""
    filters: Any = getattr(warnings, "_get_filters", lambda: warnings.filters)()
    silence = ("ignore", None, RuntimeWarning, None, 0)
    filters.insert(0, silence)
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        with suppress(ValueError):
            filters.remove(silence)
