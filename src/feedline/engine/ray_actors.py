"""Workers as actors of a Ray cluster that is already running."""

from collections import deque
from typing import Any

import numpy as np

from feedline.engine.context import Run
from feedline.engine.pool import SIGNAL_SECONDS, Cancelled
from feedline.engine.process_channel import Message
from feedline.engine.process_worker import Server
from feedline.engine.processes import Remotely
from feedline.errors import WorkerError, WorkerLostError

try:
    import ray
except ImportError as error:
    raise ImportError("executor='ray' needs: pip install 'feedline[ray]'") from error


def _as_arrays(message: Message) -> list[Any]:
    """Ray moves arrays without pickling them."""
    return [np.frombuffer(part, np.uint8) for part in message]


def _writable(arrays: list[Any]) -> Message:
    """A copy also lets Ray free its own, however long the consumer keeps a batch."""
    return [array.copy().data for array in arrays]


class _Actor(Server):
    def answer_arrays(self, messages: list[list[Any]]) -> list[Any]:
        return _as_arrays(self.answer(*map(_writable, messages)))


class RayActor(Remotely):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        if not ray.is_initialized():
            ray.init(address="auto")  # It joins a cluster, and never starts one.
        self._actor: Any = ray.remote(num_cpus=1, scheduling_strategy="SPREAD")(_Actor).remote()
        self._answers: deque[Any] = deque()

    def send(self, messages: list[Message], label: str) -> None:
        self._answers.append(self._actor.answer_arrays.remote(list(map(_as_arrays, messages))))

    def receive(self, label: str) -> Message:
        while not ray.wait([self._answers[0]], timeout=SIGNAL_SECONDS)[0]:
            if self._run.cancelled:
                raise Cancelled
        try:
            return _writable(ray.get(self._answers.popleft()))
        except ray.exceptions.RayTaskError as error:
            raise WorkerError(f"a Ray actor of {label} failed: {error}") from None
        except ray.exceptions.RayError as error:
            raise WorkerLostError(f"a Ray actor of {label} was lost: {error}") from None

    def kill(self) -> None:
        if ray.is_initialized():
            ray.kill(self._actor)
