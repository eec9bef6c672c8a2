"""Keeps made-up input from hanging the process or leaving traces in it."""

import functools
import os
import pickle
import sys
import time
import traceback
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from itertools import takewhile
from types import CodeType, FrameType
from typing import Any

import numpy as np

from feedline.values.generators import global_generators, set_state, state_of
from feedline.values.reach import generators_of


class Runaway(BaseException):
    """Ends a loop that a placeholder keeps going. `except Exception` must not catch it."""


def call_within(
    seconds: float, codes: Collection[CodeType], function: Callable[[Any], Any], argument: Any
) -> Any:
    """`function(argument)`, or Runaway from a line of `codes` after `seconds` of processor time.

    `while len(x) < 512: x = np.tile(x, 2)` never ends on an empty `x`.
    """
    # The wall clock is much cheaper to read, and is never behind.
    wall_deadline, deadline = time.perf_counter() + seconds, time.thread_time() + seconds

    def on_line(frame: FrameType, event: str, detail: Any) -> Any:
        late = event == "line" and time.perf_counter() > wall_deadline
        if late and time.thread_time() > deadline:
            raise Runaway
        return on_line

    previous = sys.gettrace()
    sys.settrace(lambda frame, *_: on_line if frame.f_code in codes else None)
    try:
        return function(argument)
    finally:
        sys.settrace(previous)


class Generators:
    """The global random generators and those that functions hold, with their states at first."""

    def __init__(self) -> None:
        self._first: dict[int, tuple[Any, Any]] = {}
        self._watched: set[CodeType] = set()
        self._add(global_generators())

    def _add(self, generators: list[Any]) -> None:
        for each in generators:
            if id(each) not in self._first:
                self._first[id(each)] = each, state_of(each)

    def watch(self, function: Any) -> None:
        code = getattr(function, "__code__", None)
        if code not in self._watched:  # A nested function comes again for each outer element.
            self._watched.update([code] if code else [])
            self._add(generators_of([function]))

    def mark(self) -> list[bytes]:
        """Differs after any draw."""
        states = [state_of(each) for each, _ in self._first.values()]
        return [pickle.dumps(each.numpy() if hasattr(each, "numpy") else each) for each in states]

    def put_back(self) -> None:
        for generator, state in self._first.values():
            set_state(generator, state)


_guards_files: ContextVar[bool] = ContextVar("feedline_guards_files", default=False)
_CHANGES = frozenset({"open", "os.remove", "os.rename", "os.truncate", "shutil.rmtree"})
_HOUSEKEEPERS = ("importlib._bootstrap", "tempfile")


@functools.cache
def _install_file_guard() -> None:
    """An audit hook cannot be removed, so only a process that infers a type gets one."""

    def refuse_changes(event: str, details: tuple[Any, ...]) -> None:
        if event in _CHANGES and _guards_files.get() and not _is_harmless(event, *details):
            raise PermissionError(f"{details[0]} would be changed by a call on made-up elements")

    sys.addaudithook(refuse_changes)


def _is_harmless(event: str, path: Any, *details: Any) -> bool:
    if isinstance(path, int) or (event == "open" and not details[1] & (os.O_WRONLY | os.O_RDWR)):
        return True
    # Imports, compilers and model hubs keep caches, and `tempfile` makes files for one call.
    name = os.fsdecode(path)
    if name == os.devnull or "/.cache/" in name:
        return True
    frames = traceback.walk_stack(sys._getframe())
    inner = takewhile(lambda pair: pair[0].f_code is not call_within.__code__, frames)
    return any(frame.f_globals.get("__name__") in _HOUSEKEEPERS for frame, _ in inner)


@contextmanager
def without_traces(generators: Generators) -> Iterator[None]:
    """Silences NumPy's warnings, refuses writes to files, and puts the generators back."""
    _install_file_guard()
    token = _guards_files.set(True)
    try:
        with _without_warnings(), np.errstate(all="ignore"):
            yield
    finally:
        _guards_files.reset(token)
        generators.put_back()


@contextmanager
def _without_warnings() -> Iterator[None]:
    if getattr(sys.flags, "context_aware_warnings", False):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)
            yield
        return
    # Otherwise two threads in `catch_warnings` could leave each other's filter in place.
    filters: Any = warnings.filters
    silence = ("ignore", None, RuntimeWarning, None, 0)
    filters.insert(0, silence)
    try:
        yield
    finally:
        with suppress(ValueError):
            filters.remove(silence)
