"""Turns what users pass as a path into one string."""

import os
import re
from collections.abc import Iterable
from typing import Any, TypeAlias

PathArg: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
PathsArg: TypeAlias = PathArg | Iterable[Any]

_URL = re.compile(r"(?:[A-Za-z][\w+.-]*::)*[A-Za-z][\w+.-]*://")


def is_url(path: str) -> bool:
    """Whether `path` is left to fsspec."""
    return _URL.match(path) is not None


def as_text(path: PathArg) -> str:
    """`path` as a string, with `file://` taken off."""
    # The path classes of cloud libraries print as their URL, but may download on os.fspath.
    if isinstance(path, os.PathLike) and is_url(str(path)):
        path = str(path)
    try:
        text = str(os.fsdecode(path))
    except TypeError:
        raise TypeError(f"a path is a str, bytes or PathLike, not {type(path).__name__}") from None
    if not text or "\0" in text:
        raise ValueError(f"{text!r} is not a path")
    return text.removeprefix("file://")


def as_path(path: PathArg) -> str:
    """`path` as a URL or an absolute local path, without touching the disk."""
    text = as_text(path)
    if is_url(text):
        return text
    if ".." in text:  # Dropping "link/.." would name another file.
        return os.path.join(os.getcwd(), text)
    return os.path.abspath(text)


def is_within(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies below it, once links are followed."""
    path, folder = (each if is_url(each) else os.path.realpath(each) for each in (path, folder))
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")
