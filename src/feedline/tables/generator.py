"""The source of a growing tensor's segments."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent import futures
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from feedline.errors import SpecError
from feedline.tables.background import Worker
from feedline.tables.checks import whole_number

# A quick `produce` has refilled the stock when `take` returns; a slow one goes on behind it.
# It is judged by the best of its last calls, so that a busy machine does not change the verdict.
_QUICK_SECONDS = 0.002
_CALLS_JUDGED = 4
# For a `produce` that was quick and now blocks.
_REFILL_TIMEOUT_SECONDS = 1.0


class TensorGenerator:
    """Calls `produce()` for segments, one at a time, and hands them out in that order.

    A background thread keeps `prefetch` of them ready. Each result is copied, so `produce` may
    reuse its array.
    """

    def __init__(self, produce: Callable[[], ArrayLike], prefetch: int = 0) -> None:
        if not callable(produce):
            raise TypeError(f"produce must be a function, not {type(produce).__name__}")
        self._produce = produce
        self._prefetch = whole_number("prefetch", prefetch)
        self._lock = threading.Lock()
        self._stock: list[futures.Future[NDArray[Any]]] = []
        self._durations: deque[float] = deque(maxlen=_CALLS_JUDGED)
        self._start_worker()
        self._order(self._prefetch)

    def take(self, count: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> list[NDArray[Any]]:
        """Returns the next `count` segments, which must have this shape and dtype.

        If one fails, the error is raised and the good ones are kept for the next call.
        """
        with self._lock:
            if self._process != os.getpid():
                self._start_worker()
            segments = []
            for place in range(count):
                self._order(place + 1 + self._prefetch)
                if (error := _fault(self._stock[place], shape, dtype)) is not None:
                    self._stock = [s for s in self._stock if _fault(s, shape, dtype) is None]
                    raise error
                segments.append(self._stock[place].result())
            if count and min(self._durations.copy()) < _QUICK_SECONDS:
                futures.wait(self._stock[count:], timeout=_REFILL_TIMEOUT_SECONDS)
            del self._stock[:count]
            return segments

    def wait(self) -> None:
        """Returns once every call of `produce` that is due has ended."""
        futures.wait(list(self._stock))

    def _start_worker(self) -> None:
        # A forked child has no worker, so what its parent had only ordered would never come.
        self._stock = [segment for segment in self._stock if segment.done()]
        self._process = os.getpid()
        self._worker = Worker()

    def _order(self, total: int) -> None:
        while len(self._stock) < total:
            if self._prefetch:
                self._stock.append(self._worker.submit(self._segment))
            else:
                ready: futures.Future[NDArray[Any]] = futures.Future()
                ready.set_result(self._segment())
                self._stock.append(ready)

    def _segment(self) -> NDArray[Any]:
        start = time.perf_counter()
        try:
            return np.asarray(self._produce()).copy(order="C")
        finally:
            self._durations.append(time.perf_counter() - start)


def _fault(
    ordered: futures.Future[NDArray[Any]], shape: tuple[int, ...], dtype: np.dtype[Any]
) -> BaseException | None:
    if (error := ordered.exception()) is not None:
        return error
    segment = ordered.result()
    if segment.shape == shape and segment.dtype == dtype:
        return None
    return SpecError(
        f"the generator produced {segment.dtype} of shape {segment.shape}, "
        f"but a segment is {dtype} of shape {shape}"
    )
