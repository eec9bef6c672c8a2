"""Keeps NumPy's BLAS to one thread while the pool runs calls side by side.

OpenBLAS's own threads spin after each call, and would take the pool's cores. Its setting is the
whole process's, so it is put back whenever no such call is running.
"""

import ctypes
import os
import sys
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from feedline.machine.libraries import loaded_libraries

T = TypeVar("T")

_STARTS, _ENDS = ("", "scipy_"), ("", "64_", "_64")
_PTHREADS = 1
_LEAST_SECONDS = 0.02
"""Of work, before the libraries are looked for. A short job should not wait for that."""


class _OpenBlas:
    def __init__(self, library: ctypes.PyDLL) -> None:
        self._library = library
        self.get, self.set = self._function("get_num_threads"), self._function("set_num_threads")
        # One that is built on OpenMP may be the model's, and shares that runtime's threads.
        self.has_own_threads = self._function("get_parallel")() == _PTHREADS

    def _function(self, name: str) -> Callable[..., int]:
        names = [f"{start}openblas_{name}{end}" for start in _STARTS for end in _ENDS]
        return next((self._library[each] for each in names if hasattr(self._library, each)), int)


class _Limit:
    def __init__(self) -> None:
        # Reentrant, because the garbage collector may close an iterator at any point.
        self.lock = threading.RLock()
        self.running = self.modules = 0
        self.seconds = 0.0
        self.libraries: dict[str, _OpenBlas] = {}
        self.usual: dict[str, int] = {}

    def find_libraries(self) -> None:
        self.seconds, self.modules = 0.0, len(sys.modules)
        loaded = loaded_libraries("libopenblas|libscipy_openblas|libblas")
        found = {path: _OpenBlas(library) for path, library in loaded.items()}
        self.libraries = self.libraries | {
            path: library for path, library in found.items() if library.has_own_threads
        }

    def enter(self) -> None:
        if self.seconds > _LEAST_SECONDS and self.modules != len(sys.modules):
            self.find_libraries()
        with self.lock:
            self.running += 1
            for path, library in self.libraries.items():
                if path not in self.usual:
                    self.usual[path] = library.get()
                    library.set(1)

    def leave(self, seconds: float) -> None:
        with self.lock:
            self.running, self.seconds = max(self.running - 1, 0), self.seconds + seconds
            while self.usual and not self.running:
                path, threads = self.usual.popitem()
                self.libraries[path].set(threads)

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
