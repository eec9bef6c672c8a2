"""Messages between a pipeline and its worker processes: pickles, with large arrays beside them."""

import functools
import io
import itertools
import marshal
import pickle
import socket
import struct
import sys
import types
import weakref
from collections.abc import Callable
from typing import Any

import cloudpickle
import numpy as np

Message = list[Any]
"""A pickle, and then the memory of each large array in it."""

_LARGE_BYTES = 32 << 10
_HEAD = struct.Struct("QQ")
_PATIENCE = struct.pack("ll", 0, 100_000)
_SOCKET_BYTES = 4 << 20

_next_number = itertools.count().__next__
_numbers: weakref.WeakKeyDictionary[type, int] = weakref.WeakKeyDictionary()
_lent: weakref.WeakValueDictionary[int, type] = weakref.WeakValueDictionary()
"""The classes that this process has sent by value, such as those of `__main__`."""
_borrowed: dict[type, int] = {}
"""In a worker, their copies. They go back by number, so that the originals stay untouched."""


class Channel:
    """One end of a socket. `check` is called while the other end is silent, and may raise."""

    def __init__(self, end: socket.socket, check: Callable[[], None] | None = None) -> None:
        self.socket = end
        self.check = check or (lambda: None)
        end.setblocking(True)
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BYTES)
        if check is not None:
            # The kernel's timeouts, unlike Python's, let a whole array move in one call.
            end.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, _PATIENCE)
            end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, _PATIENCE)

    def send(self, message: Message) -> None:
        body, *arrays = message
        sizes = np.array([len(array) for array in arrays], np.uint64).tobytes()
        for part in (b"".join([_HEAD.pack(len(body), len(arrays)), sizes, body]), *arrays):
            self._move(self.socket.send, memoryview(part))

    def receive(self) -> Message:
        """Raises EOFError or ConnectionError if the other end is gone."""
        length, count = _HEAD.unpack(self._read(_HEAD.size))
        data = self._read(8 * count + length)
        sizes = np.frombuffer(data, np.uint64, count).tolist()
        return [data[8 * count :], *map(self._read, sizes)]

    def _read(self, size: int) -> memoryview:
        memory = np.empty(size, np.uint8).data
        self._move(lambda rest: self.socket.recv_into(rest, 0, socket.MSG_WAITALL), memory)
        return memory

    def _move(self, transfer: Callable[[memoryview], int], rest: memoryview) -> None:
        while rest:
            try:
                moved = transfer(rest)
            except BlockingIOError:
                self.check()
                continue
            if not moved:
                raise EOFError
            rest = rest[moved:]


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, keep_in_pickle: Callable[[Any], bool]) -> None:
        super().__init__(file, 5, keep_in_pickle)
        self.classes: dict[type, int] = {}

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, types.CodeType):
            return marshal.loads, (marshal.dumps(value),)  # cloudpickle drops the file's name.
        if not isinstance(value, type | types.FunctionType):
            return NotImplemented
        if value in _borrowed:
            return _lent_class, (_borrowed[value],)
        _copy_unless_importable(value.__module__)
        reduced = super().reducer_override(value)
        if isinstance(value, type) and reduced is not NotImplemented:
            self.classes[value] = _numbers.setdefault(value, _next_number())
            _lent[self.classes[value]] = value
        return reduced


def _lent_class(number: int) -> type:
    return _lent[number]


@functools.cache
def _copy_unless_importable(name: str | None) -> None:
    """A module that was loaded from a path, as tests and configurations are, travels by value."""
    module = sys.modules.get(name or "")
    if name and name != "__main__" and str(getattr(module, "__file__", "")).endswith(".py"):
        package = name.partition(".")[0]
        if not any(finder.find_spec(package, None) for finder in sys.meta_path):
            cloudpickle.register_pickle_by_value(module)


def encode(value: Any) -> Message:
    file, arrays = io.BytesIO(), []

    def keep_in_pickle(buffer: pickle.PickleBuffer) -> bool:
        memory = buffer.raw()
        if len(memory) >= _LARGE_BYTES:
            arrays.append(memory)
        return len(memory) < _LARGE_BYTES

    pickler = _Pickler(file, keep_in_pickle)
    pickler.dump(value)
    pickler.dump(pickler.classes.copy())
    return [file.getvalue(), *arrays]


def decode(message: Message, in_worker: bool = False) -> Any:
    unpickler = pickle.Unpickler(io.BytesIO(message[0]), buffers=message[1:])
    value = unpickler.load()
    if in_worker:
        _borrowed.update(unpickler.load())
    return value
