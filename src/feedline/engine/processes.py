"""Worker processes for functions that hold the GIL.

A worker is a new interpreter, never a fork, and does not import `__main__`. It answers requests in
order: the tasks of a `map`, which the pool's threads hand it, or those of a `prefetch` for more.
"""

import contextlib
import io
import itertools
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
import time
import weakref
from typing import Any, NamedTuple, NoReturn

from feedline import limits
from feedline.engine.context import Run
from feedline.engine.failures import reading
from feedline.engine.pool import Cancelled
from feedline.engine.process_channel import Channel, Message, decode, encode
from feedline.engine.process_worker import Header, Remote, Reply
from feedline.engine.work import Outcomes
from feedline.errors import WorkerError, WorkerLostError
from feedline.fingerprints.reads import is_watched, report
from feedline.machine.affinity import BINDING_VARIABLES, unbind

_START = (
    "import sys; sys.path[:] = sys.argv[3:]; "
    "from feedline.engine.process_worker import main; main()"
)
_DEFAULT_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",  # The workers already fill the cores.
    # As threads do, they agree on `hash`.
    "PYTHONHASHSEED": str(int.from_bytes(os.urandom(4), "big")),
}
_FUNCTIONS_KEPT = 64
"""By each worker. Nested datasets may bring a new one with every outer element."""
_EXIT_SECONDS = 1.0


class WorkerTraceback(Exception):
    """The cause of an error from a worker, which shows where it was raised there."""


def call_in_worker(run: Run, work: Remote, values: list[Any], limit: int, label: str) -> Outcomes:
    """The outcomes of `work(values)`, from one of at most `limit` workers that run it at once."""
    with reading():  # None of these failures is an element's, so none may be skipped.
        return workers_of_run(run).call(work, values, limit, label)


def workers_of_run(run: Run) -> "Workers":
    return run.resource(Workers, lambda: Workers(run))


class _Function(NamedTuple):
    number: int
    message: Message
    slots: threading.Semaphore


class Workers:
    """The processes of one run. They start on demand and serve all of its stages."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._numbers = itertools.count()
        self._functions: weakref.WeakKeyDictionary[Remote, _Function] = weakref.WeakKeyDictionary()
        # Reentrant, because the garbage collector may close an iterator at any point.
        self._lock = threading.RLock()
        self._idle: list[Remotely] = []
        self._busy: set[Remotely] = set()

    def function(self, work: Remote, limit: int, label: str) -> _Function:
        with self._lock:
            if work not in self._functions:
                message = encoded(work, f"the function of {label}")
                slots = threading.Semaphore(limit)
                self._functions[work] = _Function(next(self._numbers), message, slots)
            return self._functions[work]

    def call(self, work: Remote, values: list[Any], limit: int, label: str) -> Outcomes:
        function = self.function(work, limit, label)
        request = encoded(values, f"an input of {label}")
        with function.slots:
            worker = self.take(WorkerProcess)
            try:
                worker.ask(function, request, label)
                outcomes = worker.outcomes(label)
            except BaseException:
                self.discard(worker)
                raise
            self.give_back(worker)
        return outcomes

    def take(self, kind: type["Remotely"]) -> "Remotely":
        with self._lock:
            if self._run.cancelled:
                raise Cancelled
            worker = next((each for each in reversed(self._idle) if type(each) is kind), None)
            if worker is None:
                worker = kind(self._run)
            else:
                self._idle.remove(worker)
            self._busy.add(worker)
            return worker

    def give_back(self, worker: "Remotely") -> None:
        with self._lock:
            if self._run.cancelled:
                self.discard(worker)
            else:
                self._busy.discard(worker)
                self._idle.append(worker)

    def discard(self, worker: "Remotely") -> None:
        with self._lock:
            worker.kill()
            worker.disconnect()
            self._busy.discard(worker)

    def close(self) -> None:
        """Idle workers get a moment to run their exit handlers."""
        with self._lock:
            for worker in list(self._busy):
                worker.kill()  # The thread that waits for it disconnects it.
            idle, self._idle = self._idle, []
        deadline = time.monotonic() + _EXIT_SECONDS
        for worker in idle:
            worker.hang_up()
        for worker in idle:
            worker.wait(deadline - time.monotonic())
            self.discard(worker)


def encoded(value: Any, what: str) -> Message:
    try:
        return encode(value)
    except Exception as error:
        raise WorkerError(f"{what} cannot be sent to a worker process: {error}") from error


def _decoded(answer: Message, label: str) -> Reply:
    try:
        reply: Reply = decode(answer)
    except Exception as error:
        raise WorkerError(f"a result of {label} cannot be unpickled: {error!r}") from error
    if reply.failure is not None:
        raise WorkerError(
            f"a worker process of {label} cannot load its function or input, or send its "
            f"result:\n{reply.failure}"
        )
    return reply


class Remotely:
    """A `Server` somewhere else. A subclass carries the messages."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._known: list[int] = []

    def ask(self, function: _Function, request: Message, label: str) -> None:
        """Does not wait for the answer."""
        is_new, settings = function.number not in self._known, {} if self._known else _limits()
        if not is_new:
            self._known.remove(function.number)
        self._known.append(function.number)
        forget = self._known.pop(0) if len(self._known) > _FUNCTIONS_KEPT else None
        header = [pickle.dumps(Header(function.number, forget, is_watched(), settings))]
        self.send([header, function.message if is_new else [b""], request], label)

    def outcomes(self, label: str) -> Outcomes:
        """Those of the earliest request that is still open."""
        reply = _decoded(self.receive(label), label)
        if reply.reads is not None:
            report(reply.reads)
        for error, text in reply.errors.values():
            error.__cause__ = WorkerTraceback(f"in a worker process:\n{text}")
        return reply.results, {place: (error, label) for place, (error, _) in reply.errors.items()}

    def send(self, messages: list[Message], label: str) -> None:
        raise NotImplementedError

    def receive(self, label: str) -> Message:
        """Raises `WorkerLostError` if it has died."""
        raise NotImplementedError

    def kill(self) -> None:
        raise NotImplementedError

    def hang_up(self) -> None:
        """Lets it end by itself."""

    def wait(self, seconds: float) -> None:
        """Until it has ended."""

    def disconnect(self) -> None:
        """Frees this side of the connection."""


class WorkerProcess(Remotely):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._is_killed = False
        end, far_end = socket.socketpair()
        reading_end, writing_end = os.pipe()
        far_lifeline, self._lifeline = io.FileIO(reading_end), io.FileIO(writing_end, "w")
        self.channel = Channel(end, self._check)
        _connected.add(self)
        with far_end, far_lifeline:
            descriptors = far_end.fileno(), far_lifeline.fileno()
            self._process = subprocess.Popen(
                [sys.executable, "-c", _START, *map(str, (*descriptors, *sys.path))],
                stdin=subprocess.DEVNULL,
                env=_environment(),
                pass_fds=descriptors,
                start_new_session=True,  # Ctrl-C is for the parent alone.
            )
        unbind(self._process.pid)

    def send(self, messages: list[Message], label: str) -> None:
        with contextlib.suppress(EOFError, ConnectionError):  # Its next answer will tell.
            self.channel.send(*messages)

    def receive(self, label: str) -> Message:
        try:
            return self.channel.receive()
        except (EOFError, ConnectionError):
            self._report_death(label)

    def hang_up(self) -> None:
        self.channel.socket.close()

    def _check(self) -> None:
        if self._run.cancelled:
            raise Cancelled
        if self._process.poll() is not None:
            raise EOFError  # A child of the worker keeps the socket open.

    def _report_death(self, label: str) -> NoReturn:
        if self._run.cancelled:
            raise Cancelled from None
        self.wait(_EXIT_SECONDS)
        self.kill()
        code = self._process.returncode
        end = f"exited with status {code}"
        if code < 0:
            end = f"was ended by signal {-code} ({signal.strsignal(-code)})"
        if code == -signal.SIGKILL:
            end += ", as happens when memory runs out"
        raise WorkerLostError(f"worker process {self._process.pid} of {label} {end}") from None

    def wait(self, seconds: float) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(max(seconds, 0))

    def kill(self) -> None:
        """Ends the worker and whatever it has started."""
        if not self._is_killed:
            self._is_killed = True
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    def disconnect(self) -> None:
        self.channel.close()
        self._lifeline.close()


def _environment() -> dict[str, str]:
    """Without OpenMP's binding, which would put all workers on the job's first core."""
    variables = _DEFAULT_ENVIRONMENT | dict(os.environ)
    return {name: value for name, value in variables.items() if name not in BINDING_VARIABLES}


def _limits() -> dict[str, Any]:
    return {name: value for name, value in vars(limits).items() if isinstance(value, int | float)}


_connected: weakref.WeakSet[WorkerProcess] = weakref.WeakSet()


def _disconnect_all() -> None:
    """A forked child that held these connections would keep its parent's workers alive."""
    for worker in list(_connected):
        worker.disconnect()


os.register_at_fork(after_in_child=_disconnect_all)
