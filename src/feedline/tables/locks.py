"""The locks of tables. A fork waits for all of them, so a child finds every table whole."""

import contextlib
import os
import threading
import weakref
from collections.abc import Iterable, Iterator

_all: "weakref.WeakSet[threading.RLock]" = weakref.WeakSet()
_listing = threading.RLock()
_held_for_fork: list[contextlib.ExitStack] = []


def new_lock() -> "threading.RLock":
    lock = threading.RLock()
    with _listing:
        _all.add(lock)
    return lock


@contextlib.contextmanager
def holding(locks: Iterable["threading.RLock"]) -> Iterator[None]:
    """Takes them in one order, so that two callers never wait for each other."""
    held = []
    try:
        for lock in sorted(locks, key=id):
            held.append(lock)
            lock.acquire()
        yield
    finally:
        for lock in held:
            try:  # noqa: SIM105  This is on the path of every step.
                lock.release()
            except RuntimeError:  # The wait for it was interrupted.
                pass


def _before_fork() -> None:
    with contextlib.ExitStack() as stack:
        stack.enter_context(_listing)
        stack.enter_context(holding(_all))
        _held_for_fork.append(stack.pop_all())


def _after_fork() -> None:
    if _held_for_fork:
        _held_for_fork.pop().close()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
