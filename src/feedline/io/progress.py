"""A progress bar on standard error, shown only on a terminal and only for long work."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

_QUIET_SECONDS = 1.0

is_wanted = True
"""False hides every bar."""

# A terminal has room for one live display, so the bars of all threads share it.
_display: Progress | None = None
_lock = threading.Lock()


@contextmanager
def progress(
    description: str, total: int | None = None, unit: str = "bytes"
) -> Iterator[Callable[[int], None]]:
    """Gives a function to call, from any thread, with each amount of work done.

    `total` is None where it is unknown. `unit` is "bytes" or a plural noun such as "records".
    """
    if not is_wanted or sys.stderr is None or not sys.stderr.isatty():
        yield lambda amount: None
        return
    bar = _Bar(description, total, unit)
    try:
        yield bar.advance
    finally:
        bar.close()


class _Bar:
    def __init__(self, description: str, total: int | None, unit: str) -> None:
        from feedline.wording import harmless

        self._description = harmless(description)
        self._total = total
        self._unit = unit
        self._done = 0
        self._due = time.monotonic() + _QUIET_SECONDS
        self._shown: tuple[Progress, TaskID] | None = None

    def advance(self, amount: int) -> None:
        with _lock:
            self._done += amount
            now = time.monotonic()
            if now < self._due:
                return
            self._due = now + 0.1
            if self._shown is None:
                display = _started_display()
                task = display.add_task(
                    self._description,
                    total=self._total,
                    completed=self._done,
                    amount=self._amount(),
                )
                self._shown = display, task
            display, task = self._shown
            display.update(task, completed=self._done, amount=self._amount())

    def close(self) -> None:
        global _display
        with _lock:
            self._due = float("inf")
            if self._shown is None:
                return
            display, task = self._shown
            if len(display.tasks) == 1:
                display.stop()
                _display = None
            display.remove_task(task)

    def _amount(self) -> str:
        from rich.filesize import decimal

        counts = [self._done] if self._total is None else [self._done, self._total]
        if self._unit == "bytes":
            return " of ".join(map(decimal, counts))
        return " of ".join(f"{count:,}" for count in counts) + f" {self._unit}"


def _started_display() -> Progress:
    global _display
    if _display is None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

        _display = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TextColumn("{task.fields[amount]}", markup=False),
            TimeRemainingColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        _display.start()
    return _display


def _forget_display() -> None:
    global _display, _lock
    _display, _lock = None, threading.Lock()


os.register_at_fork(after_in_child=_forget_display)
