"""Notes what the stages before a cache read and skip while it fills, on any thread."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from typing import Any, TypeVar

T = TypeVar("T")

_active: ContextVar[tuple["Reads", ...] | None] = ContextVar("reads", default=None)
"""The caches for which this thread works, outermost first."""
_running: list["Reads"] = []
"""Those that watch files and are at work now, on any thread."""

_PROGRAMS = ("subprocess.Popen", "argument")
_LISTINGS = ("os.listdir", "os.scandir")
_REMOVALS = ("os.remove", "tempfile.mkdtemp")
_LIBRARY_THREADS = ("feedline", "fsspecIO")
_HOUSEKEEPERS = ("importlib.", "_frozen_importlib", "zipimport", "tokenize", "tempfile", "shutil")


class Reads:
    """What one pass has depended on."""

    def __init__(self, watches_files: bool) -> None:
        self.watches_files = watches_files
        self.has_gap = False
        """Whether it met a failure that may pass."""
        self.versions: dict[str, str] = {}
        """Of each file when it was first opened. A folder that was listed ends in a slash."""
        self.by_readers: set[str] = set()
        self.own: set[str] = set()
        """The files and folders that the pass itself wrote or removed."""
        if watches_files:
            _listen()

    def run(self, work: Callable[..., T], *arguments: Any) -> T:
        return _run_for((*(_active.get() or ()), self), work, *arguments)

    def add(self, other: "Reads") -> None:
        self.has_gap |= other.has_gap
        self.by_readers |= other.by_readers
        self.own |= other.own
        for path, version in other.versions.copy().items():
            self.note(path, version)

    def note(self, path: str, version: str) -> None:
        if self.versions.setdefault(path, version) != version and path not in self.own:
            self.has_gap = True


def _run_for(active: tuple[Reads, ...], work: Callable[..., T], *arguments: Any) -> T:
    watching = [reads for reads in active if reads.watches_files]
    token = _active.set(active)
    _running.extend(watching)
    try:
        return work(*arguments)
    finally:
        _active.reset(token)
        for reads in watching:
            _running.remove(reads)


def carried(work: Callable[[], T]) -> Callable[[], T]:
    """`work`, counting toward the same caches on whichever thread runs it."""
    active = _active.get()
    return partial(_run_for, active, work) if active else work


@contextmanager
def unwatched() -> Iterator[None]:
    """For a cache's own files."""
    token = _active.set(())
    try:
        yield
    finally:
        _active.reset(token)


def is_watched() -> bool:
    return any(reads.watches_files for reads in _active.get() or ())


def report(found: Reads) -> None:
    """Passes on what a worker process has read, or an earlier cache was made from."""
    for reads in _active.get() or ():
        reads.add(found)


def report_gap() -> None:
    """Says that something was skipped for a reason that may pass, so no cache may be kept."""
    for reads in _active.get() or ():
        reads.has_gap = True


def _watchers() -> list[Reads]:
    active = _active.get()
    if active is not None:
        return [reads for reads in active if reads.watches_files]
    # A thread that a user's function hands work to cannot be told from any other of the user's.
    thread = threading.current_thread()
    is_known = thread is threading.main_thread() or thread.name.startswith(_LIBRARY_THREADS)
    return [] if is_known else _running.copy()


@cache
def _listen() -> None:
    """An audit hook cannot be removed, so only a process that fills a file cache gets one."""
    from feedline.fingerprints.sources import is_data, version_of
    from feedline.io.files import as_path, litter
    from feedline.io.files.contents import READ_EVENT

    events = {"open", "sqlite3.connect", READ_EVENT, *_PROGRAMS, *_LISTINGS, *_REMOVALS}

    def hear(event: str, details: tuple[Any, ...]) -> None:
        if not _running or event not in events or not (watchers := _watchers()):
            return
        if (
            event == "subprocess.Popen"
        ):  # A program such as ffmpeg reads the files that it is given.
            for argument in details[1] if isinstance(details[1], list | tuple) else ():
                path = os.path.join(os.fsdecode(details[2] or ""), os.fsdecode(argument))
                if os.path.isfile(path):
                    hear("argument", (path,))
            return
        try:
            path = as_path("." if details[0] is None else details[0])
        except (TypeError, ValueError):  # A descriptor.
            return
        if event in _REMOVALS or (event == "open" and details[2] & (os.O_CREAT | os.O_WRONLY)):
            for reads in watchers:
                reads.own.add(path)
            return
        path += "/" * (event in _LISTINGS)
        if event == READ_EVENT:
            for reads in watchers:
                reads.by_readers.add(path)
        if not (watchers := [reads for reads in watchers if path not in reads.versions]):
            return
        caller = str(sys._getframe(1).f_globals.get("__name__"))
        is_copied = caller == "shutil" and event == "open"
        if (caller.startswith(_HOUSEKEEPERS) and not is_copied) or caller == litter.__name__:
            return
        with unwatched():
            if is_data(path):
                version = version_of(path)
                for reads in watchers:
                    reads.versions.setdefault(path, version)

    sys.addaudithook(hear)
