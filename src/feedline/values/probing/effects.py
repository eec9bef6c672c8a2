"""Keeps calls on made-up elements from changing files and random generators, and from warning."""

import functools
import os
import pickle
import sys
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np

from feedline.values.generators import global_generators, set_state, state_of
from feedline.values.probing.watchdog import modules_in_call
from feedline.values.reach import generators_of

_FILE_EVENTS = frozenset({"open", "os.remove", "os.rename", "os.truncate", "shutil.rmtree"})


class SideEffect(PermissionError):
    """Ends an inference, because leaving the call out could hide a branch that real data takes."""


@functools.cache
def protect_files(is_active: Callable[[], bool]) -> None:
    """An audit hook cannot be removed, so only a process that infers a type gets one."""

    def refuse_changes(event: str, details: tuple[Any, ...]) -> None:
        if event in _FILE_EVENTS and is_active() and not _is_harmless(event, *details):
            raise SideEffect(f"{details[0]} would be changed by a call on made-up elements")

    sys.addaudithook(refuse_changes)


def _is_harmless(event: str, path: Any, *details: Any) -> bool:
    if isinstance(path, int) or (event == "open" and not details[1] & (os.O_WRONLY | os.O_RDWR)):
        return True
    # Imports, compilers and model hubs keep caches, and `tempfile` makes files for one call.
    name, modules = os.fsdecode(path), modules_in_call(sys._getframe())
    is_cache = "/.cache/" in name or "importlib._bootstrap" in modules
    return is_cache or "tempfile" in modules or name == os.devnull


def silence_warnings(cleanup: ExitStack) -> None:
    """`catch_warnings` would undo the changes that other threads make to the filters meanwhile."""
    filters: Any = getattr(warnings, "_get_filters", lambda: warnings.filters)()
    filters.insert(0, silence := ("ignore", None, RuntimeWarning, None, 0))
    cleanup.callback(lambda: silence in filters and filters.remove(silence))
    cleanup.enter_context(np.errstate(all="ignore"))


def restore_generators(function: Any, cleanup: ExitStack) -> Callable[[], bool]:
    """Puts their states back on cleanup. The result tells whether any has been drawn from."""
    states = [(each, state_of(each)) for each in global_generators() + generators_of([function])]
    for generator, state in states:
        cleanup.callback(set_state, generator, state)
    return lambda: any(_as_bytes(state_of(each)) != _as_bytes(state) for each, state in states)


def _as_bytes(state: Any) -> bytes:
    return pickle.dumps(state.numpy() if hasattr(state, "numpy") else state)
