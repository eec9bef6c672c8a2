"""Messages between a pipeline and its worker processes: pickles, with large arrays beside them.

Where the system has `memfd`, a large message crosses as one block of shared memory. That has no
name, so it is gone with the last process that holds it, however that ends.
"""

import errno
import functools
import io
import itertools
import marshal
import os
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

from feedline._native.shuffle import AddressList
from feedline.machine import memory_files, shared_memory
from feedline.machine.ranks import for_worker

Message = list[Any]
"""A pickle, and then the memory of each large array in it."""

LARGE_BYTES = 32 << 10
_SHARED_BYTES = 256 << 10
_DOT = memoryview(b".")
"""A descriptor travels with at least one byte."""
_HEAD = struct.Struct("QQQ")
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
        self.socket, self._blocks = end, shared_memory.Blocks()
        self.check = check or (lambda: None)
        end.setblocking(True)
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BYTES)
        if check is not None:
            # The kernel's timeouts, unlike Python's, let a whole array move in one call.
            end.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, _PATIENCE)
            end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, _PATIENCE)

    def send(self, *messages: Message) -> None:
        """Small ones go in one call, since each call lets another thread take the GIL."""
        waiting: list[Any] = []
        for message in messages:
            sizes = list(map(len, message))
            is_shared = memory_files.IS_AVAILABLE and sum(sizes) >= _SHARED_BYTES
            number, block = self._blocks.lend(message) if is_shared else (0, -1)
            done = self._blocks.done_with()
            fields = len(sizes), len(done), number, *sizes, *done
            waiting.append(struct.pack(f"{len(fields)}Q", *fields))
            waiting += message[: 0 if is_shared else 1]
            if is_shared or len(message) > 1:
                self._write(b"".join(waiting), *message[1:] * (not is_shared))
                waiting = []
            if is_shared:
                self._move(functools.partial(self._send_block, block), _DOT)
        self._write(b"".join(waiting))

    def _send_block(self, block: int, rest: memoryview) -> int:
        return socket.send_fds(self.socket, [rest], [block])

    def close(self) -> None:
        self.socket.close()
        self._blocks.close()

    def _write(self, *parts: Any) -> None:
        for part in parts:
            self._move(self.socket.send, memoryview(part))

    def receive(self) -> Message:
        """Raises EOFError or ConnectionError if the other end is gone."""
        count, returned, number = _HEAD.unpack(self._read(_HEAD.size))
        fields = np.frombuffer(self._read(8 * (count + returned)), np.uint64).tolist()
        sizes = fields[:count]
        self._blocks.take_back(fields[count:])
        if not number:
            return list(map(self._read, sizes))
        blocks: list[int] = []

        def take_block(rest: memoryview) -> int:
            data, found, *_ = socket.recv_fds(self.socket, 1, 1)
            blocks.extend(found)
            return len(data)

        try:
            self._move(take_block, _DOT)
            if not blocks:
                raise OSError(errno.EMFILE, "No descriptor is free for a worker's shared memory")
            return self._blocks.borrow(number, blocks[0], sizes)
        finally:
            for block in blocks:
                os.close(block)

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
        if type(value) is AddressList:
            return _address_list, value.encoded()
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


def _address_list(shared: list[Any], numbers: bytes) -> AddressList:
    return AddressList.decoded(tuple(shared), numbers)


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
        if len(memory) >= LARGE_BYTES:
            arrays.append(memory)
        return len(memory) < LARGE_BYTES

    pickler = _Pickler(file, keep_in_pickle)
    with for_worker():
        pickler.dump(value)
    pickler.dump(pickler.classes.copy())
    return [file.getvalue(), *arrays]


def decode(message: Message, in_worker: bool = False) -> Any:
    unpickler = pickle.Unpickler(io.BytesIO(message[0]), buffers=message[1:])
    value = unpickler.load()
    if in_worker:
        _borrowed.update(unpickler.load())
    return value
