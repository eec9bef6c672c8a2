"""Lets one rank of a PyTorch job make something, and hands it to the others.

It goes through the process group's key-value store, which is no collective: a rank that does not
need the thing takes no part, and any thread may ask.
"""

import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

_MOST_BYTES = 7 << 20  # The store refuses values of 8 MiB.
_LONGEST_PAUSE_SECONDS = 1.0

_is_forked = False


def made_once(name: str, make: Callable[[], bytes], seconds: float, waits: bool) -> bytes:
    """What `make` gives on the first rank to ask. Empty if that failed or took over `seconds`.

    Without `waits`, it is a `BlockingIOError` that another rank is still at work.
    """
    store, key = _store(), f"feedline/made/{name}"
    try:
        if store is not None and store.add(f"{key}/claim", 1) > 1:
            return _awaited(store, key, time.monotonic() + seconds, waits)
    except RuntimeError:  # The store has gone, with the rank that held it.
        store = None
    data = b""
    try:
        data = make()
        return data
    finally:
        if store is not None:
            with suppress(RuntimeError):
                store.set(key, b"+" + (data if len(data) <= _MOST_BYTES else b""))


def _awaited(store: Any, key: str, deadline: float, waits: bool) -> bytes:
    """The store's own `wait` would hold up every other use of it in this process."""
    pause = 0.01
    while not store.check([key]):
        if not waits:
            raise BlockingIOError
        if time.monotonic() > deadline:
            return b""
        time.sleep(pause := min(2 * pause, _LONGEST_PAUSE_SECONDS))
    return bytes(store.get(key))[1:]


def _store() -> Any:
    torch = sys.modules.get("torch.distributed")
    if _is_forked or not (torch and torch.is_available() and torch.is_initialized()):
        return None
    return torch.distributed_c10d._get_default_store() if torch.get_world_size() > 1 else None


def _after_fork() -> None:
    """A child must not talk on its parent's connection to the store."""
    global _is_forked
    _is_forked = _is_forked or _store() is not None


os.register_at_fork(after_in_child=_after_fork)
