"""The one thread pool that all pipelines share.

Whoever waits for a task that no thread has started runs it itself, so nested parallel stages
cannot deadlock. Threads start on demand and leave when idle.
"""

import atexit
import os
import sys
import threading
from collections import deque
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from feedline.machine.affinity import daemon_thread

T = TypeVar("T")

MAX_THREADS = max(32, 2 * (os.cpu_count() or 1))
_IDLE_SECONDS = 0.1
_PATIENCE_SECONDS = 2.0
"""How long closing and exiting wait for a user's function that does not return."""
_PATIENCE_AFTER_CTRL_C = 0.2
SIGNAL_SECONDS = 0.2
"""A reader wakes this often, since a signal that comes just before a wait does not end it."""


class Cancelled(BaseException):
    """Unwinds the work of an iterator that was closed."""


class Condition(threading.Condition):
    """Its `wait` ends with the lock held even under Ctrl-C.

    Take the lock itself, not the condition, which Ctrl-C could leave held.
    """

    def wait(self, timeout: float | None = None) -> bool:
        try:
            return super().wait(timeout)
        except BaseException:
            try:
                self.notify_all()  # It tells whether the lock is held.
            except RuntimeError:
                self.acquire()
            raise


class Owner:
    """Something that submits tasks and can call them off."""

    cancelled = False


class Limit:
    """Lets only `width` of the tasks that share it run at once, in the order of submission."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.busy = 0
        self.waiting: deque[Task[Any]] = deque()


class Task(Generic[T]):
    __slots__ = (
        *("_done", "_error", "_function", "_is_done", "_pool", "_value"),
        *("has_thread", "limit", "owner"),
    )

    def __init__(self, pool: "Pool", owner: Owner, limit: Limit, work: Callable[[], T]) -> None:
        self._pool = pool
        self._function: Any = work
        self._error: BaseException | None = None
        self._done = threading.Lock()
        self._done.acquire()
        self._is_done = False
        self.owner = owner
        self.limit = limit
        self.has_thread = True

    def run(self) -> None:
        try:
            self._value: T = self._function()
        except Cancelled:
            self._error = Cancelled()  # A new one, since a traceback would hold this task.
        except BaseException as error:
            self._error = error
        finally:
            self._function = None
            self._pool.release_slot(self)
            self._is_done = True
            self._done.release()

    def is_done(self) -> bool:
        return self._is_done

    def cancel(self) -> bool:
        """Withdraws the task if no thread has started it."""
        return self._pool.withdraw(self)

    def result(self) -> T:
        """Tasks that share a limit must be waited for in the order of submission."""
        if self._pool.claim(self):
            self.run()
        while not self._is_done:
            self._done.acquire(timeout=SIGNAL_SECONDS)
        error, self._error = self._error, None
        if error is None:
            return self._value
        try:
            raise error
        finally:
            del error  # Its traceback holds this frame.


class Pool:
    def __init__(self) -> None:
        # Reentrant, because the garbage collector may close an iterator at any point.
        self._lock = threading.RLock()
        self._submitted = Condition(self._lock)
        self._finished = Condition(self._lock)
        self._queue: deque[Task[Any]] = deque()
        self._running: dict[threading.Thread, Task[Any]] = {}
        self._threads: set[threading.Thread] = set()

    def submit(self, owner: Owner, work: Callable[[], T], limit: Limit | None = None) -> Task[T]:
        task = Task(self, owner, limit or Limit(1), work)
        with self._lock:
            task.limit.waiting.append(task)
            wanted = self._admit(task.limit)
        self._start_threads(wanted)
        return task

    def has_threads_to_spare(self) -> bool:
        return len(self._running) <= MAX_THREADS // 2

    def claim(self, task: Task[Any]) -> bool:
        """Takes a task that no thread has started, for the caller to run."""
        with self._lock:
            if task in self._queue:
                self._queue.remove(task)
            elif task in task.limit.waiting:
                task.limit.waiting.remove(task)
                task.limit.busy += 1
            else:
                return False
            return True

    def withdraw(self, task: Task[Any]) -> bool:
        is_claimed = self.claim(task)
        if is_claimed:
            self.release_slot(task)
        return is_claimed

    def release_slot(self, task: Task[Any]) -> None:
        with self._lock:
            thread = threading.current_thread()
            is_free = self._running.get(thread) is task
            if is_free:
                del self._running[thread]
                self._finished.notify_all()
            task.limit.busy -= 1
            wanted = self._admit(task.limit, is_free)
        self._start_threads(wanted)

    def _admit(self, limit: Limit, caller_is_free: bool = False) -> list[Task[Any]]:
        """Queues the tasks that may run, and returns those that need a new thread."""
        wanted = []
        while limit.waiting and limit.busy < limit.width:
            task = limit.waiting.popleft()
            limit.busy += 1
            self._queue.append(task)
            if caller_is_free:
                caller_is_free = False  # It takes the next task itself, and so wakes no other.
            elif len(self._queue) + len(self._running) <= len(self._threads):
                self._submitted.notify()
            else:
                wanted.append(task)
        return wanted

    def _start_threads(self, tasks: list[Task[Any]]) -> None:
        """Not under the lock, which the garbage collector may need in a thread that is starting."""
        for task in tasks:
            task.has_thread = self._start_thread()

    def join(self, owner: Owner) -> None:
        """Waits for the owner's running tasks, and then for the threads if they have no work."""
        with self._lock:
            is_over = lambda: all(t.owner is not owner for t in self._running.values())  # noqa: E731
            self._finished.wait_for(is_over, _PATIENCE_SECONDS)
            if self._running or self._queue:
                return
            leaving, self._threads = self._threads, set()
            self._submitted.notify_all()
        for thread in leaving:
            if thread.is_alive():  # Otherwise it is yet to start, and will leave at once.
                thread.join(_PATIENCE_SECONDS)

    def shut_down(self) -> None:
        """A thread that leaves a library's native code as Python exits can abort the process."""
        is_ctrl_c = isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)
        patience = _PATIENCE_AFTER_CTRL_C if is_ctrl_c else _PATIENCE_SECONDS
        with self._lock:
            for task in [*self._running.values(), *self._queue]:
                task.owner.cancelled = True
            self._finished.wait_for(lambda: not (self._running or self._queue), patience)

    def _start_thread(self) -> bool:
        thread = daemon_thread("feedline", self._work)
        is_started, handled = False, sys.exc_info()[1]
        try:
            with self._lock:
                if len(self._threads) >= MAX_THREADS:
                    return False
                self._threads.add(thread)
            thread.start()
            is_started = True
        except RuntimeError as error:
            # The system has no thread, and the waiter will run the task; or `start` met Ctrl-C.
            if error.__context__ is not None and error.__context__ is not handled:
                raise error.__context__ from None
        finally:
            if not is_started:
                with self._lock:
                    self._threads.discard(thread)
        return is_started

    def _work(self) -> None:
        thread = threading.current_thread()
        while task := self._next_task(thread):
            task.run()
            del task

    def _next_task(self, thread: threading.Thread) -> Task[Any] | None:
        with self._lock:
            while thread in self._threads:
                if self._queue:
                    task = self._running[thread] = self._queue.popleft()
                    return task
                if not self._submitted.wait(_IDLE_SECONDS) and not self._queue:
                    self._threads.discard(thread)
            return None


current = Pool()
"""This process's pool. A forked child gets a new one, as it has none of the threads."""


def _renew() -> None:
    global current
    current = Pool()


os.register_at_fork(after_in_child=_renew)
atexit.register(lambda: current.shut_down())
