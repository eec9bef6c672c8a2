"""A thread for code that must stay on one, as a generator that holds an SQLite cursor must."""

import queue
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from typing import Any, TypeVar

from feedline.engine.pool import SIGNAL_SECONDS
from feedline.machine.affinity import daemon_thread

T = TypeVar("T")

_PATIENCE_SECONDS = 2.0

_Requests = queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None]


class OwnThread:
    """A daemon, unlike an executor's thread, so that code which blocks cannot hold up the exit."""

    def __init__(self) -> None:
        self._requests: _Requests = queue.SimpleQueue()
        self._thread = daemon_thread("feedline-generator", partial(_serve, self._requests))
        self._thread.start()
        self._stop = weakref.finalize(self, self._requests.put, None)
        self._latest: Future[Any] | None = None

    def submit(self, work: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        self._requests.put((work, future))
        self._latest = future
        return future

    def call(self, work: Callable[[], T]) -> T:
        future = self.submit(work)
        try:
            while not future.done():
                wait([future], SIGNAL_SECONDS)
            self._latest = None
            return future.result()
        finally:
            del future  # The traceback of its error holds this frame.

    def close(self, last_work: Callable[[], Any]) -> None:
        """Does not wait if a call is under way, as that may be blocked for good."""
        is_idle = self._latest is None or self._latest.done()
        self.submit(last_work)
        self._stop()
        if is_idle and threading.current_thread() is not self._thread:
            self._thread.join(_PATIENCE_SECONDS)


def _serve(requests: _Requests) -> None:
    while request := requests.get():
        try:
            request[1].set_result(request[0]())
        except BaseException as error:
            request[1].set_exception(error)
        del request
