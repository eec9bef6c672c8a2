"""`Path`: pathlib's methods for local files and URLs alike."""

import functools
import os
import re
from collections.abc import Iterator
from glob import escape
from pathlib import Path as LocalPath
from pathlib import PurePosixPath
from typing import Any

from feedline.io import gfile

_SCHEME = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]*://")


@functools.total_ordering
class Path:
    def __init__(self, *parts: Any) -> None:
        self._scheme, self._pure = "", PurePosixPath()
        for part in map(os.fsdecode, parts):
            if scheme := _SCHEME.match(part):
                self._scheme, self._pure = scheme[0], PurePosixPath(part[scheme.end() :])
            else:
                self._scheme *= not part.startswith("/")
                self._pure /= part

    def __fspath__(self) -> str:
        return f"{self._scheme}{self._pure}"

    __str__ = as_posix = __fspath__

    def __repr__(self) -> str:
        return f"Path({str(self)!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, os.PathLike) and str(self) == os.fspath(other)

    def __lt__(self, other: Any) -> bool:
        return self.parts < Path(other).parts

    def __hash__(self) -> int:
        return hash(self._pure)

    def __truediv__(self, other: Any) -> "Path":
        return Path(self, other)

    def __rtruediv__(self, other: Any) -> "Path":
        return Path(other, self)

    def __getattr__(self, name: str) -> Any:
        if name in ("name", "stem", "suffix", "suffixes", "match"):
            return getattr(self._pure, name)
        raise AttributeError(f"feedline.tfds does not have Path.{name}")

    def _with(self, pure: PurePosixPath) -> "Path":
        return Path(f"{self._scheme}{pure}")

    @property
    def parts(self) -> tuple[str, ...]:
        return (*filter(None, [self._scheme]), *self._pure.parts)

    @property
    def parent(self) -> "Path":
        return self._with(self._pure.parent)

    @property
    def parents(self) -> list["Path"]:
        return list(map(self._with, self._pure.parents))

    def joinpath(self, *parts: Any) -> "Path":
        return Path(self, *parts)

    def with_name(self, name: str) -> "Path":
        return self._with(self._pure.with_name(name))

    def with_suffix(self, suffix: str) -> "Path":
        return self._with(self._pure.with_suffix(suffix))

    def relative_to(self, other: Any) -> "Path":
        return Path(PurePosixPath(self).relative_to(other))

    def is_absolute(self) -> bool:
        return bool(self._scheme) or self._pure.is_absolute()

    def expanduser(self) -> "Path":
        return Path(os.path.expanduser(self))

    def resolve(self, strict: bool = False) -> "Path":
        return self if self._scheme else Path(LocalPath(self).resolve(strict))

    def exists(self) -> bool:
        return gfile.exists(self)

    def is_dir(self) -> bool:
        return gfile.isdir(self)

    def is_file(self) -> bool:
        return self.exists() and not self.is_dir()

    def stat(self) -> gfile.FileStatistics:
        return gfile.stat(self)

    def iterdir(self) -> Iterator["Path"]:
        return (self / name for name in gfile.listdir(self))

    def glob(self, pattern: str) -> Iterator["Path"]:
        if self._scheme:
            return map(Path, gfile.glob(f"{escape(str(self))}/{pattern}"))
        return map(Path, sorted(LocalPath(self).glob(pattern)))

    def rglob(self, pattern: str) -> Iterator["Path"]:
        return self.glob(f"**/{pattern}")

    def open(self, mode: str = "r", encoding: str | None = None, **options: Any) -> Any:
        if not self._scheme:
            return open(
                self, mode, encoding=None if "b" in mode else encoding or "utf-8", **options
            )
        if options or (encoding or "utf-8").lower() not in ("utf-8", "utf8"):
            raise ValueError("a URL opens as bytes or as UTF-8, with no further options")
        return gfile.GFile(self, mode)

    def read_bytes(self) -> bytes:
        with self.open("rb") as file:
            return bytes(file.read())

    def read_text(self, encoding: str | None = None) -> str:
        with self.open("r", encoding) as file:
            return str(file.read())

    def write_bytes(self, data: bytes) -> int:
        with self.open("wb") as file:
            file.write(data)
        return len(data)

    def write_text(self, data: str, encoding: str | None = None) -> int:
        self.write_bytes(data.encode(encoding or "utf-8"))
        return len(data)

    def mkdir(self, mode: int | None = None, parents: bool = False, exist_ok: bool = False) -> None:
        if self._scheme:
            gfile.makedirs(self)
        else:
            LocalPath(self).mkdir(0o777 if mode is None else mode, parents, exist_ok)

    def unlink(self, missing_ok: bool = False) -> None:
        if not missing_ok or self.exists():
            gfile.remove(self)

    def rmtree(self, missing_ok: bool = False) -> None:
        if not missing_ok or self.exists():
            gfile.rmtree(self)

    def copy(self, dst: Any, overwrite: bool = False) -> "Path":
        gfile.copy(self, dst, overwrite)
        return Path(dst)

    def rename(self, target: Any) -> "Path":
        gfile.rename(self, target)
        return Path(target)

    def replace(self, target: Any) -> "Path":
        gfile.rename(self, target, overwrite=True)
        return Path(target)
