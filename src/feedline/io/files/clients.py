"""Finds the fsspec filesystem for a URL, set up for many threads and for forks."""

import inspect
import os
import sys
import threading
from typing import Any, TypeAlias

from feedline.io import settings

Filesystem: TypeAlias = Any

_SHARED_SCHEMES = {"s3", "s3a", "gs", "gcs", "hf", "http", "https"}
_S3_CONNECTIONS = 128  # botocore's default is 10.

_shared: dict[tuple[Any, str], Filesystem] = {}
_making = threading.Lock()

# A forked child that collected one of these would take its connections off the event queue that it
# shares with its parent, and the parent's next requests would hang.
_never_collected: dict[int, Filesystem] = {}


def locate(url: str) -> tuple[Filesystem, str]:
    """The filesystem of `url`, and the path in it."""
    from fsspec.core import get_filesystem_class, url_to_fs

    schemes, mark, rest = url.partition("://")
    kind = get_filesystem_class(schemes.split("::")[-1])
    if schemes in _SHARED_SCHEMES:
        filesystem, path = _shared_filesystem(kind, url), kind._strip_protocol(url)
    else:
        # fsspec takes any "::" for a link of a chain, and so would cut a store's name short there.
        if "::" in rest and not _wraps_another(kind):
            rest = rest.replace("::", "\0")
        filesystem, path = url_to_fs(schemes + mark + rest)
    if filesystem.async_impl and filesystem.cachable:
        _never_collected[id(filesystem)] = filesystem
    return filesystem, path.replace("\0", "::")


def silence_timeout() -> Any:
    """For aiohttp: no limit on a request that goes on, but one on a request that has stalled."""
    import aiohttp

    seconds = settings.silence_seconds
    return aiohttp.ClientTimeout(sock_connect=seconds, sock_read=seconds)


def _shared_filesystem(kind: Any, url: str) -> Filesystem:
    """Several releases of fsspec make one for each thread, with connections and a login each."""
    from fsspec.config import apply_config

    options = apply_config(kind, kind._get_kwargs_from_urls(url))
    key = kind, repr(options)
    with _making:
        known = _shared.get(key)
        # Clearing fsspec's own instances is how users have new credentials read.
        if known is None or type(known)._cache.get(known._fs_token) is not known:
            known = _shared[key] = _new_filesystem(kind, options)
    return known


def _new_filesystem(kind: Any, options: dict[str, Any]) -> Filesystem:
    package = kind.__module__.partition(".")[0]
    if package == "s3fs":
        config = {"max_pool_connections": _S3_CONNECTIONS, **(options.get("config_kwargs") or {})}
        options = {**options, "config_kwargs": config}
    elif package == "gcsfs":
        # Its default class asks for each bucket's layout by gRPC, which hangs in a forked child.
        kind = sys.modules["gcsfs.core"].GCSFileSystem
        if "timeout" not in (options.get("session_kwargs") or {}):  # Older ones wait for ever.
            options = {"requests_timeout": silence_timeout(), **options}
    return kind(**options)


def _wraps_another(kind: Any) -> bool:
    """fsspec hands the next link to a filesystem under these two names."""
    taken = (inspect.signature(base.__init__).parameters for base in kind.__mro__)
    return any("fo" in names or "target_protocol" in names for names in taken)


def _before_fork() -> None:
    """The program's own filesystems share that queue, and a child's first read would drop them."""
    base = getattr(sys.modules.get("fsspec.asyn"), "AsyncFileSystem", None)
    kinds: list[Any] = [base] if base else []
    for kind in kinds:
        kinds += kind.__subclasses__()
        _never_collected.update({id(each): each for each in list(kind._cache.values())})


def _after_fork() -> None:
    global _making
    _making = threading.Lock()
    _shared.clear()
    # Older releases of fsspec would go on with the parent's event loop, which no thread runs here.
    if reset := getattr(sys.modules.get("fsspec.asyn"), "reset_lock", None):
        reset()


os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
