"""The folder in which feedline keeps what it can make again."""

import os

from feedline.io.files.names import is_url
from feedline.redaction import public_name


def cache_folder() -> str:
    """FEEDLINE_CACHE_DIR, or else feedline's part of the user's cache folder."""
    return os.path.expanduser(os.environ.get("FEEDLINE_CACHE_DIR") or _default())


def local_cache_folder() -> str:
    """For what must be on this machine's disk, though FEEDLINE_CACHE_DIR may be a URL."""
    folder = cache_folder().removeprefix("file://")
    return os.path.expanduser(_default()) if is_url(folder) else folder


def _default() -> str:
    return os.path.join(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "feedline")


def cache_key(*parts: str, size: int = 16) -> bytes:
    """Names or identifies an entry of the cache folder."""
    import hashlib

    return hashlib.blake2b(
        os.fsencode("\0".join(map(public_name, parts))), digest_size=size
    ).digest()
