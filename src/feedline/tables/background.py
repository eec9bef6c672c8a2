"""Calls that run behind their caller."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from feedline.machine.affinity import daemon_thread

T = TypeVar("T")


class Worker:
    """Runs calls in order, on a thread that ends when there are none.

    Python waits at exit for a `ThreadPoolExecutor`, so a call that blocks would outlast Ctrl-C.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: deque[tuple[Future[Any], Callable[[], Any]]] = deque()
        self._thread: threading.Thread | None = None

    def submit(self, call: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        with self._lock:
            if self._thread is None:
                thread = daemon_thread("feedline-tables", self._work)
                thread.start()
                self._thread = thread
            self._waiting.append((future, call))
        return future

    def _work(self) -> None:
        while due := self._next():
            future, call = due
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(call())
                except BaseException as error:
                    future.set_exception(error)

    def _next(self) -> tuple[Future[Any], Callable[[], Any]] | None:
        with self._lock:
            if self._thread is not threading.current_thread():
                return None  # Its start was interrupted, and another thread may have the work.
            if not self._waiting:
                self._thread = None
                return None
            return self._waiting.popleft()
