"""Tells a `DataLoader`'s workers which epoch they are in.

Workers get a new copy of the dataset for each epoch, and the training process is not told. So they
count epochs together, in a file that has no name.
"""

import fcntl
import multiprocessing
import multiprocessing.context
import multiprocessing.queues
import multiprocessing.reduction
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import msgpack
from torch.utils.data import get_worker_info

Seeds = list[tuple[int, int]]
"""The seed and the epoch of each random stage."""

_PASSES_KEPT = 16


class Epochs:
    def __init__(self, first: Seeds, descriptor: Any = None) -> None:
        self._first = first
        self._passes_in_worker = 0
        self._file: IO[bytes] = (
            tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            if descriptor is None
            else open(descriptor.detach(), "r+b", buffering=0)  # noqa: SIM115
        )

    def __del__(self) -> None:
        self._file.close()

    def __reduce__(self) -> tuple[Any, ...]:
        """A process that is being started shares the count. Any other copy has its own."""
        if multiprocessing.context.get_spawning_popen() is None:
            return Epochs, (self.upcoming(),)
        return Epochs, (self._first, multiprocessing.reduction.DupFd(self._file.fileno()))

    def upcoming(self) -> Seeds:
        with self._record() as record:
            return list(record["next"])

    def set_upcoming(self, seeds: Seeds) -> None:
        with self._record() as record:
            record["next"] = seeds

    def begin(self) -> Seeds:
        """The first worker of a pass starts an epoch, and the others join it."""
        worker, token, index = get_worker_info(), None, 0
        if worker is not None:
            self._passes_in_worker += 1
            base_seed, index = worker.seed - worker.id, worker.id
            token = f"{base_seed} {worker.num_workers} {self._passes_in_worker} {_result_pipe()}"
        with self._record() as record:
            # Passes without workers all have one token, so only the latest counts.
            latest = next((each for each in record["passes"] if each["token"] == token), None)
            if latest is None or index in latest["joined"]:
                latest = {"token": token, "seeds": record["next"], "joined": []}
                record["passes"] = [latest, *record["passes"]][:_PASSES_KEPT]
                record["next"] = [(value, epoch + 1) for value, epoch in record["next"]]
            latest["joined"].append(index)
            return list(latest["seeds"])

    @contextmanager
    def _record(self) -> Iterator[dict[str, Any]]:
        """The training process's own, since ranks may have inherited the file from one launcher."""
        parent = multiprocessing.parent_process() if get_worker_info() else None
        owner = str(os.getpid() if parent is None else parent.pid)
        descriptor = self._file.fileno()
        fcntl.lockf(descriptor, fcntl.LOCK_EX)
        try:
            unpacker = msgpack.Unpacker()  # It stops before the tail of a longer, earlier version.
            unpacker.feed(os.pread(descriptor, os.fstat(descriptor).st_size, 0))
            records: dict[str, Any] = next(unpacker, {})
            yield records.setdefault(owner, {"next": self._first, "passes": []})
            os.pwrite(descriptor, msgpack.packb(records), 0)
        finally:
            fcntl.lockf(descriptor, fcntl.LOCK_UN)


def _result_pipe() -> list[int]:
    """Identifies the queue that the workers of one pass share, the last among their arguments.

    PyTorch tells a worker nothing else that is new in each pass: reseeding repeats the seed.
    """
    arguments = vars(multiprocessing.current_process())["_args"]
    queues = [each for each in arguments if isinstance(each, multiprocessing.queues.Queue)]
    return [os.fstat(vars(queue)["_reader"].fileno()).st_ino for queue in queues[-1:]]
