"""Keeps NumPy's BLAS to one thread while the pool runs calls side by side.

OpenBLAS's own threads spin after each call, and would take the pool's cores. Its setting is the
whole process's, so it is put back whenever no such call is running.
"""

import os
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_LEAST_SECONDS = 0.02
"""Of work, before the libraries are looked for. A short job should not wait for that."""


class _Limit:
    def __init__(self) -> None:
        # Reentrant, because the garbage collector may close an iterator at any point.
        self.lock = threading.RLock()
        self.running = self.modules = 0
        self.seconds = 0.0
        self.libraries: list[Any] = []
        self.usual: dict[str, tuple[Any, int]] = {}

    def find_libraries(self) -> None:
        self.modules, self.seconds = len(sys.modules), 0.0
        from threadpoolctl import ThreadpoolController

        # One that is built on OpenMP may be the model's, and shares that runtime's threads.
        self.libraries = ThreadpoolController().select(threading_layer="pthreads").lib_controllers

    def enter(self) -> None:
        if self.seconds > _LEAST_SECONDS and self.modules != len(sys.modules):
            self.find_libraries()
        with self.lock:
            self.running += 1
            for library in self.libraries:
                if library.filepath not in self.usual:
                    self.usual[library.filepath] = library, library.get_num_threads()
                    library.set_num_threads(1)

    def leave(self, seconds: float) -> None:
        with self.lock:
            self.running, self.seconds = max(self.running - 1, 0), self.seconds + seconds
            while self.usual and not self.running:
                library, threads = self.usual.popitem()[1]
                library.set_num_threads(threads)

    def after_fork(self) -> None:
        self.lock, self.running = threading.RLock(), 0
        self.leave(0)


_limit = _Limit()
os.register_at_fork(after_in_child=_limit.after_fork)


def with_one_blas_thread(work: Callable[[], T]) -> T:
    _limit.enter()
    start = time.perf_counter()
    try:
        return work()
    finally:
        _limit.leave(time.perf_counter() - start)
