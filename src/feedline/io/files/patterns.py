"""Expands globs and `name@N` into file names."""

import errno
import os
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from feedline.io.files import urls
from feedline.io.files.names import PathsArg, as_path, as_text, is_temporary, is_url

_WILDCARD = re.compile(r"[*?[]")
_SHARDED = re.compile(r"(.*[^/])@([1-9][0-9]{0,5})(\.[^/@]*)?", re.DOTALL)


def expand_paths(paths: PathsArg) -> list[str]:
    """The files meant by a path, URL, glob or `name@N`, or by a list or array of them.

    Each glob's matches are sorted, and one that matches nothing is a `FileNotFoundError`. A plain
    name is not looked up. Local paths come back absolute.
    """
    return [as_path(name) for path in listed(paths) for name in _expand(as_text(path))]


def glob(pattern: str) -> list[str]:
    """The sorted matches of `pattern`. As in a shell, a wildcard does not match a leading dot."""
    if is_url(pattern):
        matches = _glob_url(pattern)
    else:
        import glob as local

        matches = local.glob(pattern, recursive=True)
    fixed = _fixed_folder(pattern)
    return sorted({name for name in matches if not is_temporary(name[len(fixed) :])})


def listed(paths: Any) -> Iterable[Any]:
    """One path or many as an iterable of paths, in an order that every process agrees on."""
    if isinstance(paths, np.ndarray):
        return list(paths.flat)
    if isinstance(paths, str | bytes | os.PathLike) or not isinstance(paths, Iterable):
        return [paths]
    if isinstance(paths, set | frozenset):
        return sorted(map(as_text, paths))
    return paths


def _expand(name: str) -> list[str]:
    if urls.is_http(name) and "?" in name:  # A query, not a wildcard.
        return [name]
    sharded = _SHARDED.fullmatch(name)
    if not (sharded or _WILDCARD.search(name)) or _exists(name):
        return [name]
    if sharded:
        stem, count, suffix = sharded[1], int(sharded[2]), sharded[3] or ""
        width = max(5, len(sharded[2]))
        return [f"{stem}-{i:0{width}}-of-{count:0{width}}{suffix}" for i in range(count)]
    matches = glob(name)
    if not matches:
        raise FileNotFoundError(errno.ENOENT, "No file matches the pattern", name)
    return matches


def _exists(name: str) -> bool:
    if not is_url(name):
        return os.path.lexists(name)
    if "*" in name and urls.is_http(name):
        return False
    return bool(urls.call(name, lambda filesystem, path: filesystem.isfile(path)))


def _fixed_folder(pattern: str) -> str:
    fixed = _WILDCARD.split(pattern, maxsplit=1)[0]
    return fixed[: fixed.rfind("/") + 1]


def _glob_url(pattern: str) -> list[str]:
    inner, matches = urls.call(pattern, lambda filesystem, path: (path, _fresh(filesystem, path)))
    fixed = len(_fixed_folder(inner))
    if "/." not in "/" + inner[fixed:]:
        matches = [name for name in matches if "/." not in "/" + name[fixed:]]
    # fsspec's names lack the scheme, the host and the rest of a chain.
    before, found, after = pattern.rpartition(inner)
    if not found:
        return urls.call(pattern, lambda fs, _: [fs.unstrip_protocol(name) for name in matches])
    return [before + name + after for name in matches]


def _fresh(filesystem: urls.Filesystem, pattern: str) -> list[str]:
    filesystem.invalidate_cache()
    return list(filesystem.glob(pattern))
