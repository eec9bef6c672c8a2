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

from feedline.engine.alike_workers import unlike_workers
from feedline.engine.epochs import MOST_LOOKS, Draws

_PASSES_KEPT = 16
_AHEAD = 2
"""The elements that a `DataLoader` asks of each worker beyond those that were received."""


class Epochs:
    """`ranks` is the number of those that divide the dataset's random elements, or else 0."""

    def __init__(self, first: Draws, ranks: int, descriptor: Any = None) -> None:
        self._first, self._ranks = first, ranks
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
            return Epochs, (self.upcoming(), self._ranks)
        return Epochs, (
            self._first,
            self._ranks,
            multiprocessing.reduction.DupFd(self._file.fileno()),
        )

    def upcoming(self) -> Draws:
        with self._record() as record:
            return _draws(record["next"])

    def set_upcoming(self, draws: Draws) -> None:
        with self._record() as record:
            record["next"] = draws
            for latest in record["passes"][:1]:
                latest["used"] = None

    def begin(self) -> tuple[int, Draws]:
        """The first worker of a pass starts an epoch, and the others join it. Also its number."""
        worker, token, index = get_worker_info(), None, 0
        if worker is not None:
            self._passes_in_worker += 1
            base_seed, index = worker.seed - worker.id, worker.id
            token = f"{base_seed} {worker.num_workers} {self._passes_in_worker} {_result_pipe()}"
        with self._record() as record:
            passes = record["passes"]
            # Passes without workers all have one token, so only the latest counts.
            latest = next((each for each in passes if each["token"] == token), None)
            if latest is None or index in latest["joined"]:
                is_look = bool(passes) and self._is_look(passes[0])
                record["looks"] = record["looks"] + 1 if is_look else 0
                draws = passes[0]["draws"] if 0 < record["looks"] <= MOST_LOOKS else record["next"]
                number = passes[0]["number"] + 1 if passes else 0
                latest = {"number": number, "token": token, "draws": draws, "used": 0}
                latest |= {"joined": [], "samples": {}}
                record["passes"] = [latest, *passes][:_PASSES_KEPT]
                record["next"] = _draws(draws).following()
            latest["joined"].append(index)
            return latest["number"], _draws(latest["draws"])

    def _is_look(self, earlier: dict[str, Any]) -> bool:
        """Workers read ahead by a varying amount, which must not decide the next epoch."""
        if not self._ranks or earlier["used"] is None:
            return False
        if earlier["token"] is None:
            return bool(earlier["used"] == 1)
        if earlier["used"] > 1 + _AHEAD and self._ranks > 1:
            raise RuntimeError(
                "the last pass ended after a few batches, so the ranks may not agree on whether it "
                "was a look or an epoch: call set_epoch on the dataset before each pass"
            )
        return bool(earlier["used"] <= 1 + _AHEAD)

    def note_use(self, number: int, count: int | None) -> bool:
        """Notes a worker's elements so far, or None at its end. True once it is surely an epoch."""
        is_epoch = count is None or count > (1 if get_worker_info() is None else 1 + 2 * _AHEAD)
        with self._record() as record:
            for each in record["passes"]:
                if each["number"] == number and each["used"] is not None:
                    each["used"] = None if is_epoch else max(each["used"], count or 0)
        return is_epoch

    def compare(self, number: int, position: int, checksum: int) -> None:
        with self._record() as record:
            samples: dict[str, int] = next(
                (p["samples"] for p in record["passes"] if p["number"] == number), {}
            )
            is_alike = samples.setdefault(str(position), checksum) == checksum
        if not is_alike:
            raise unlike_workers("the DataLoader's", ", or use fl.torch.Loader")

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
            yield records.setdefault(owner, {"next": self._first, "passes": [], "looks": 0})
            os.pwrite(descriptor, msgpack.packb(records), 0)
        finally:
            fcntl.lockf(descriptor, fcntl.LOCK_UN)


def _draws(stored: Any) -> Draws:
    return Draws([(value, epoch) for value, epoch in stored[0]], stored[1])


def _result_pipe() -> list[int]:
    """Identifies the queue that the workers of one pass share, the last among their arguments.

    PyTorch tells a worker nothing else that is new in each pass: reseeding repeats the seed.
    """
    arguments = vars(multiprocessing.current_process())["_args"]
    queues = [each for each in arguments if isinstance(each, multiprocessing.queues.Queue)]
    return [os.fstat(vars(queue)["_reader"].fileno()).st_ino for queue in queues[-1:]]
