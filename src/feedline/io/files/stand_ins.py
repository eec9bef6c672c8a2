"""Keeps a set of record files from looking complete while it takes its names.

Several files cannot appear at once, and a pattern reads whichever are there. So every name first
gets a stand-in, which any reader of records refuses, and then its real file.
"""

import os
from contextlib import suppress

from feedline.io.files.atomic import atomic_write
from feedline.io.files.litter import temporary_name
from feedline.io.files.names import is_url
from feedline.io.files.threads import concurrently

STAND_IN = b"feedline has not finished writing this set of files.\n"


def place_stand_ins(paths: list[str]) -> None:
    """Replaces whatever has these names, though never what a link leads to.

    Local ones are all written before any is renamed, so that a full disk changes nothing.
    """
    hidden = {path: temporary_name(path) for path in paths if not is_url(path)}
    try:
        for name in hidden.values():
            _write(name)
        for path, name in hidden.items():
            os.replace(name, path)
    except BaseException:
        for name in hidden.values():
            with suppress(OSError):
                os.unlink(name)
        raise
    concurrently(_write, list(filter(is_url, paths)))


def _write(path: str) -> None:
    with atomic_write(path) as file:
        file.write(STAND_IN)
