"""Temporary local copies of remote files that cannot be read in ranges."""

import os
import weakref
from collections import OrderedDict
from contextlib import suppress

from feedline.io.files.litter import new_scratch_file
from feedline.io.files.local import LocalFile
from feedline.redaction import public_name

_KEPT_BYTES = 4 << 30

_recent: OrderedDict[tuple[str, str], "TemporaryCopy"] = OrderedDict()


class TemporaryCopy(LocalFile):
    """An empty file for the caller to fill, which is deleted once nothing refers to it."""

    def __init__(self) -> None:
        descriptor, path = new_scratch_file()
        os.close(descriptor)
        super().__init__(path)
        weakref.finalize(self, _delete, path, os.getpid())


def recall(url: str, version: str) -> TemporaryCopy | None:
    """The copy that `remember` was given, unless newer ones have pushed it out."""
    return _recent.get((public_name(url), version))


def remember(url: str, version: str, copy: TemporaryCopy) -> None:
    """Keeps `copy` for later readers of the same version, such as the next epoch's."""
    if not version:
        return
    _recent[public_name(url), version] = copy
    kept = 0
    for key, other in reversed(_recent.copy().items()):
        kept += other.size
        if kept > _KEPT_BYTES and other is not copy:
            _recent.pop(key, None)


def _delete(path: str, owner: int) -> None:
    if os.getpid() == owner:
        with suppress(OSError):
            os.unlink(path)


os.register_at_fork(after_in_child=_recent.clear)
