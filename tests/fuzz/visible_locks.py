"""Shows Python's locks to ThreadSanitizer. With no GIL they are atomics that it does not see."""

import ctypes
import threading


class _Lock:
    def __init__(self, make=threading.Lock):
        self._lock = make()
        self.locked = self._lock.locked
        self._at_fork_reinit = self._lock._at_fork_reinit

    def acquire(self, blocking=True, timeout=-1):
        if is_held := self._lock.acquire(blocking, timeout):
            _SANITIZER["__tsan_acquire"](ctypes.c_void_p(id(self)))
        return is_held

    def release(self):
        _SANITIZER["__tsan_release"](ctypes.c_void_p(id(self)))
        self._lock.release()

    __enter__ = acquire

    def __exit__(self, *_):
        self.release()


_SANITIZER = ctypes.CDLL(None)


def show_locks():
    threading.Lock = threading._allocate_lock = _Lock
    threading.RLock = threading._PyRLock  # It is made of the lock above.
