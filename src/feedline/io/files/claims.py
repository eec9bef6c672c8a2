"""Lets one of the processes that share a folder make a file, while the others wait for it.

A claim only saves work: if two processes both get one, they make the same file twice.
"""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from feedline.io.files import urls
from feedline.io.files.atomic import atomic_write
from feedline.io.files.contents import read_if_present
from feedline.io.files.locks import locked
from feedline.io.files.names import is_url

_LONGEST_PAUSE_SECONDS = 5.0


@contextmanager
def claimed(path: str, seconds: float, waits: bool) -> Iterator[None]:
    """Without `waits`, another's claim is a `BlockingIOError`. One at a URL lapses in `seconds`."""
    with ExitStack() as stack:
        try:
            claim = _claim_on(path)
            if is_url(claim):
                _place_marker(claim, seconds, waits)
            else:
                os.makedirs(os.path.dirname(claim), exist_ok=True)
                stack.enter_context(locked(claim, waits))
            stack.callback(_remove, claim)
        except BlockingIOError:
            raise
        except OSError:
            pass  # The folder cannot be written, or has no locks.
        yield


def _claim_on(path: str) -> str:
    """Hidden, so that one which a kill leaves is not taken for a finished file."""
    folder, separator, name = path.rpartition("/")
    return f"{folder}{separator}.{name}.claim"


def _place_marker(url: str, seconds: float, waits: bool) -> None:
    """Object stores have no locks. Of those who write a marker at once, the last one wins."""
    own, pause, deadline = b"", 0.05, time.monotonic() + seconds
    while (found := read_if_present(url)) != own or not own:
        lapse = found.partition(b" ")[0]
        if not lapse.isdigit() or int(lapse) < time.time() or time.monotonic() > deadline:
            if own:
                return
            own = b"%d %b" % (time.time() + seconds, os.urandom(8).hex().encode())
            with atomic_write(url) as file:
                file.write(own)
        elif waits:
            time.sleep(pause := min(2 * pause, _LONGEST_PAUSE_SECONDS))
        else:
            raise BlockingIOError


def _remove(claim: str) -> None:
    with suppress(OSError):
        urls.call(claim, lambda fs, path: fs.rm_file(path)) if is_url(claim) else os.unlink(claim)


def drop_claim(path: str) -> None:
    """For a file that is made: its maker may have been killed before it took its claim away."""
    if not is_url(path):  # A marker at a URL has lapsed, and is not worth a request.
        _remove(_claim_on(path))
