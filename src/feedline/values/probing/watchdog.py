"""Ends a loop that a made-up input keeps going, such as one that doubles an empty array."""

import ctypes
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


class _Call:
    def __init__(self, seconds: float) -> None:
        self.thread, self.lock, self.may_interrupt = threading.get_ident(), threading.Lock(), True
        clock_of = getattr(time, "pthread_getcpuclockid", lambda _: time.CLOCK_PROCESS_CPUTIME_ID)
        self.clock = clock_of(self.thread)
        self.deadline = time.clock_gettime(self.clock) + seconds

    def interrupt_if_late(self) -> None:
        late = time.clock_gettime(self.clock) - self.deadline
        modules = modules_in_call(sys._current_frames()[self.thread]) if late > 0 else []
        # A library may be halfway through a change, so the user's own code is waited for.
        is_due = modules and (is_users(modules[0]) or late > _LIBRARY_GRACE_SECONDS)
        if is_due and "importlib._bootstrap" not in modules:
            self.may_interrupt = False
            thread, error = ctypes.c_ulong(self.thread), ctypes.py_object(TimedOut)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, error)


class Watchdog:
    """A thread that watches the innermost call of each thread, until `cleanup` is closed."""

    def __init__(self, cleanup: ExitStack) -> None:
        self._calls: dict[int, _Call | None] = {}
        self._stop = threading.Event()
        thread = threading.Thread(target=self._watch, name="feedline-inference", daemon=True)
        thread.start()
        cleanup.callback(thread.join)
        cleanup.callback(self._stop.set)

    def _watch(self) -> None:
        while not self._stop.wait(_POLL_SECONDS):
            for call in [each for each in self._calls.copy().values() if each]:
                if call.may_interrupt:  # An interrupted thread may never release the lock.
                    with call.lock:
                        if call.may_interrupt:
                            call.interrupt_if_late()

    def call(self, seconds: float, function: Callable[[Any], Any], argument: Any) -> Any:
        """`function(argument)`, or TimedOut after `seconds` of processor time."""
        call = _Call(seconds)
        outer = self._calls.get(call.thread)
        try:
            try:
                self._calls[call.thread] = call
                return function(argument)
            finally:
                # At most one exception is sent, and none after this, so none can land later.
                with call.lock:
                    call.may_interrupt = False
                _receive_pending_exception()
        finally:
            self._calls[call.thread] = outer


def _receive_pending_exception() -> None:
    """On entering any function, Python raises an exception that another thread has sent."""
