"""What runs inside a worker process."""

import fcntl
import os
import pickle
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable
from typing import Any, NamedTuple

import cloudpickle

from feedline import limits
from feedline.engine.failures import assemble_error, mark_damage
from feedline.engine.process_channel import Channel, Message, decode, encode
from feedline.fingerprints.reads import Reads
from feedline.values.generators import global_generators, reseed
from feedline.values.reach import generators_of

Remote = Callable[[list[Any]], tuple[Any, dict[int, tuple[Exception, str]]]]


class Reply(NamedTuple):
    results: Any
    errors: dict[int, tuple[Any, str]]
    """By place, each error and its traceback."""
    failure: str | None = None
    """The traceback of an error that is no element's fault."""
    reads: Reads | None = None


def main() -> None:
    end, lifeline = map(int, sys.argv[1:3])
    os.set_inheritable(end, False)
    _die_with_parent(lifeline)
    channel = Channel(socket.socket(fileno=end))
    server = Server()
    try:
        while True:
            channel.send(server.answer(*[channel.receive() for _ in range(3)]))
    except (EOFError, ConnectionError):
        return


def _die_with_parent(lifeline: int) -> None:
    """Only the parent holds the other end of this pipe, so it closes when the parent is gone."""

    def watch() -> None:
        os.read(lifeline, 1)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()
    # That thread needs the GIL. On Linux, SIGIO also ends a function that never releases it.
    signal.signal(signal.SIGIO, signal.SIG_DFL)
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


class Header(NamedTuple):
    number: int
    """Of the work to run."""
    forget: int | None
    is_watched: bool
    limits: dict[str, Any]


class Server:
    """The same in a local process and in a Ray actor."""

    def __init__(self) -> None:
        self._known: dict[int | None, Remote] = {}

    def answer(self, head: Message, work: Message, values: Message) -> Message:
        """`work` is empty unless it is new."""
        header: Header = pickle.loads(head[0])
        try:
            vars(limits).update(header.limits)
            self._known.pop(header.forget, None)
            if len(work[0]):
                self._known[header.number] = decode(work, in_worker=True)
                # Each worker of each epoch starts from the same copy, or imports the same seeds.
                for each in *global_generators(), *generators_of([self._known[header.number]]):
                    reseed(each)
            reads, function = Reads(header.is_watched), self._known[header.number]
            results, errors = reads.run(function, decode(values, in_worker=True))
            described = {at: (_portable(error), _text(error)) for at, (error, _) in errors.items()}
            return encode(Reply(results, described, None, reads if header.is_watched else None))
        except Exception as error:
            return encode(Reply([], {}, _text(error)))
        finally:
            sys.stdout.flush()


def _text(error: Exception) -> str:
    return "".join(traceback.format_exception(error)).rstrip()


def _copy(value: Any) -> Any:
    """What the parent would make of a value, or None if it cannot be sent."""
    try:
        return cloudpickle.loads(cloudpickle.dumps(value))
    except Exception:
        return None


def _portable(error: Exception) -> Any:
    """Many errors do not survive pickling, as their constructors take other arguments."""
    mark_damage(error)
    copy = _copy(error)
    return error if type(copy) is type(error) and str(copy) == str(error) else _Parts(error)


class _Parts:
    """Unpickles as an error of the same type, made without its constructor."""

    def __init__(self, error: Exception) -> None:
        self.error = error

    def __reduce__(self) -> tuple[Any, ...]:
        error = self.error
        args = error.args if _copy(error.args) is not None else (str(error),)
        fields = {name: value for name, value in vars(error).items() if _copy([value])}
        return assemble_error, (type(error), args, fields)
