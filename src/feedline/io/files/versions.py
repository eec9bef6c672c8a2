"""Tells whether files still hold what they did, however their times have changed."""

import errno
import zlib
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from feedline.io.files.base import ByteFile
from feedline.io.files.contents import open_file, sample
from feedline.io.files.local import LocalFile
from feedline.io.files.remote import Sighting
from feedline.io.files.threads import Task
from feedline.redaction import public_name

_WHOLE_BYTES = 16 << 20
"""Files are summed in full up to this much in all, and then sampled."""
_MOST_SAMPLED = 256
_MOST_AWAITED = 4096
"""More local files are looked up while reading goes on."""


class Version(NamedTuple):
    size: int
    stamp: str
    content: int | None = None
    is_whole: bool = False
    is_fresh: bool = False
    """Whether it could have been written again and show the same stamp."""


def _content(file: ByteFile, is_whole: bool) -> int:
    return zlib.crc32(file.read(0, file.size) if is_whole else sample(file))


class Versions:
    """Some files as they were at one moment. One that could not be read is left to its reader."""

    def __init__(
        self, paths: list[str], sightings: Mapping[str, Sighting], earlier: "Versions | None"
    ) -> None:
        """Nothing is asked about the remote files, which `sightings` stands for."""
        self.sightings = sightings
        self.known: dict[str, Version] = {}
        self._earlier = {} if earlier is None else earlier.known
        files = [open_file(path) for path in dict.fromkeys(paths) if path not in sightings]
        self._room = _WHOLE_BYTES if len(files) <= _MOST_SAMPLED else None

        def look() -> None:
            for file in files:
                self._note(file)
            self._earlier = {}

        if len(files) <= _MOST_AWAITED:
            look()
        else:
            Task(look)

    def __contains__(self, path: str) -> bool:
        return path in self.known or path in self.sightings

    def first_changed(self) -> str | None:
        return next(filter(self.has_changed, [*self.known.copy(), *self.sightings]), None)

    def _note(self, file: ByteFile) -> None:
        with suppress(OSError):
            version = Version(file.size, file.version)
            earlier = self._earlier.get(file.path)
            if earlier is not None and earlier[:2] == version[:2] and not earlier.is_fresh:
                version = earlier
            elif isinstance(file, LocalFile) and self._room is not None:
                is_whole = file.size <= self._room
                self._room -= file.size * is_whole
                content = _content(file, is_whole)
                version = Version(
                    file.size, file.version, content, is_whole, bool(file.known.inode)
                )
            self.known[file.path] = version

    def differs_from(self, earlier: "Versions") -> bool:
        pairs = ((now, earlier.known.get(path, now)) for path, now in self.known.copy().items())
        return any(now[:3] != before[:3] for now, before in pairs)

    def has_changed(self, path: str) -> bool:
        if path in self.sightings:  # Each of its reads is checked.
            return self.sightings[path].has_changed
        known, file = self.known.get(path), open_file(path)
        if known is None or (known[:2] == (file.size, file.version) and not known.is_fresh):
            return False
        if known.size != file.size:
            return True
        if known.content is None:
            # A local stamp ends with the change time, which a new link or owner moves too.
            return known.stamp.split()[0] != file.version.split()[0]
        return known.content != _content(file, known.is_whole)

    def require_unchanged(self, path: str) -> None:
        if self.has_changed(path):
            raise OSError(
                errno.ESTALE, "The file has changed since this epoch began", public_name(path)
            )

    def is_only_touched(self, path: str) -> bool:
        known = self.known.get(path)
        return known is not None and known.content is not None and not self.has_changed(path)
