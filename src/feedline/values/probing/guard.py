"""Keeps made-up input from hanging the process or leaving traces in it."""

import sys
import time
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from types import CodeType, FrameType
from typing import Any

import numpy as np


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


def random_states() -> tuple[Any, Any]:
    """The states of Python's and NumPy's global generators."""
    import random

    return random.getstate(), np.random.get_state(legacy=False)


@contextmanager
def without_traces() -> Iterator[None]:
    """Silences NumPy's warnings, and puts the global random states back afterwards."""
    import random

    python_state, numpy_state = random_states()
    # Two threads in `warnings.catch_warnings` could leave each other's filter in place.
    filters: Any = warnings.filters
    silence = ("ignore", None, RuntimeWarning, None, 0)
    filters.insert(0, silence)
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        with suppress(ValueError):
            filters.remove(silence)
        random.setstate(python_state)
        np.random.set_state(numpy_state)
