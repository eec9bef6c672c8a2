"""Ends a loop that a made-up input keeps going, such as one that doubles an empty array."""

import ctypes
import math
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from itertools import takewhile
from types import FrameType
from typing import Any

from feedline.values.reach import is_users

_POLL_SECONDS = 0.005
_LIBRARY_GRACE_SECONDS = 2


class TimedOut(BaseException):
    """It is no `Exception`, so that the loop's own handlers do not catch it."""


def modules_in_call(frame: FrameType) -> list[Any]:
    """The modules on the stack from `frame` out to the nearest watched call."""
    names = (each.f_globals.get("__name__") for each, _ in traceback.walk_stack(frame))
    return list(takewhile(lambda name: name != __name__, names))


class Watchdog:
    """Watches the thread that made it, until `cleanup` is closed."""

    def __init__(self, cleanup: ExitStack) -> None:
        self._thread, self._deadline, self._is_looking = threading.get_ident(), math.inf, False
        clock_of = getattr(time, "pthread_getcpuclockid", lambda _: time.CLOCK_PROCESS_CPUTIME_ID)
        self._clock, self._stop = clock_of(self._thread), threading.Event()
        watcher = threading.Thread(target=self._watch, name="feedline-inference", daemon=True)
        watcher.start()
        cleanup.callback(watcher.join)
        cleanup.callback(self._stop.set)

    def call(self, function: Callable[[Any], Any], argument: Any, seconds: float) -> Any:
        """`function(argument)`, or TimedOut after `seconds` of processor time."""
        outer = self._deadline
        try:
            self._deadline = time.clock_gettime(self._clock) + seconds
            return function(argument)
        finally:
            self._deadline = math.inf
            while self._is_looking:  # A lock would stay taken if the exception landed on it.
                time.sleep(0)
            _receive_pending_exception()
            self._deadline = outer

    def _watch(self) -> None:
        while not self._stop.wait(_POLL_SECONDS):
            self._is_looking = True
            late = time.clock_gettime(self._clock) - self._deadline
            modules = modules_in_call(sys._current_frames()[self._thread]) if late > 0 else []
            # A library may be halfway through a change, so the user's own code is waited for.
            is_due = modules and (is_users(modules[0]) or late > _LIBRARY_GRACE_SECONDS)
            if is_due and "importlib._bootstrap" not in modules:
                self._deadline = math.inf
                thread, error = ctypes.c_ulong(self._thread), ctypes.py_object(TimedOut)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, error)
            self._is_looking = False


def _receive_pending_exception() -> None:
    """On entering any function, Python raises an exception that another thread has sent."""
