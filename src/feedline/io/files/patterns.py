"""Expands globs and `name@N` into file names."""

import errno
import fnmatch
import itertools
import math
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from feedline.io.files import urls
from feedline.io.files.contents import remote_class
from feedline.io.files.leftovers import (
    DELTA_LOG,
    delta_files,
    is_bookkeeping,
    table_folder,
    without_replaced_parts,
)
from feedline.io.files.listing import with_status
from feedline.io.files.litter import is_temporary
from feedline.io.files.names import PathsArg, as_path, as_text, is_url
from feedline.io.files.shard_sets import refuse_generations, refuse_lost_shards, require_whole_sets
from feedline.io.files.threads import concurrently
from feedline.redaction import public_name

LOST_AND_FOUND = "lost+found"
"""At the top of most Linux disks. Only root can list it, and no data is saved there."""

_Find = Callable[[str, str], dict[str, bool]]
"""The names in a folder that fit one part of a pattern, and whether each is a folder."""

_Listings = dict[str, dict[str, dict[str, Any]]]
"""For each remote folder that was listed, what fsspec says of each name."""

_WILDCARD = re.compile(r"[*?[]")
_BRACES = re.compile(r"\{(\d{1,18}\.\.\d{1,18}|[^{},]*,[^{}]*)\}")
_MOST_SPELT_OUT = 1_000_000
SHARDED = re.compile(r"(.*[^/])@([1-9][0-9]{0,5})(\.[^/@]*)?", re.DOTALL)


def expand_paths(paths: PathsArg, checks_shards: bool = True) -> list[str]:
    """The files meant by a path, URL, glob or `name@N`, or by a list or array of them.

    Each glob's matches are sorted, and one that matches nothing is a `FileNotFoundError`. A plain
    name is not looked up. Local paths come back absolute. A shard that a glob would match and does
    not find is an error, and so are two generations of one set.
    """
    given = list(map(as_text, listed(paths)))
    names = [name for path in given for name in _expand(path, checks_shards)]
    if checks_shards and len(names) > 1:
        refuse_generations(names)
        if names == given:
            refuse_lost_shards(names)
    return [name if is_url(name) else as_path(name) for name in names]


def data_among(paths: list[str], start: int) -> list[str]:
    """Without what other tools leave beside their data. Names are judged from `start` on."""
    kept = without_replaced_parts([path for path in paths if not is_bookkeeping(path[start:])])
    tables = {table_folder(as_path(path)) for path in kept if path.endswith(".parquet")}
    for folder in sorted(tables):
        if not urls.is_http(folder) and (log := _delta_log(folder)):
            live = delta_files(folder, log)
            removed = {p for p in map(as_path, kept) if table_folder(p) == folder} - live
            kept = [p for p in kept if as_path(p) not in removed or not p.endswith(".parquet")]
    return kept


def _delta_log(folder: str) -> list[str]:
    log = f"{folder}/{DELTA_LOG}"
    try:
        names = urls.call(log, urls.entries) if is_url(log) else os.listdir(log)
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [f"{log}/{name}" for name in names]


def glob(pattern: str, listings: _Listings | None = None) -> list[str]:
    """The sorted matches of `pattern`. As in a shell, a wildcard does not match a leading dot.

    A folder that cannot be listed is an error. Python's and fsspec's globs would leave it out.
    """
    fixed = fixed_folder(pattern)
    if is_url(pattern):
        matches = _glob_url(pattern, {} if listings is None else listings)
    else:
        matches = list(_matches(_find_local, [fixed], pattern[len(fixed) :].split("/"), 1))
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


def with_braces_expanded(paths: PathsArg) -> list[str]:
    """`a-{08..10}` and `a-{x,y}` spelt out as by a shell, which is how WebDataset names shards."""
    names: list[str] = []
    for path in map(as_text, listed(paths)):
        parts = [path] if not is_url(path) and os.path.lexists(path) else _BRACES.split(path)
        choices = [_choices(part) if place % 2 else [part] for place, part in enumerate(parts)]
        if math.prod(map(len, choices)) > _MOST_SPELT_OUT:
            raise ValueError(f"{public_name(path)} stands for over {_MOST_SPELT_OUT:,} files")
        names += map("".join, itertools.product(*choices))
    return names


def _choices(inside: str) -> list[str]:
    if "," in inside:
        return inside.split(",")
    first, last = inside.split("..")
    width = len(first) if first.startswith("0") else 0
    step = 1 if int(first) <= int(last) else -1
    numbers = range(int(first), int(last) + step, step)[: _MOST_SPELT_OUT + 1]
    return [f"{number:0{width}}" for number in numbers]


def shard_paths(stem: str, count: int, suffix: str) -> list[str]:
    """What `stem@count` and a suffix stand for."""
    width = max(5, len(str(count)))
    return [f"{stem}-{i:0{width}}-of-{count:0{width}}{suffix}" for i in range(count)]


def is_glob(name: str) -> bool:
    """Whether what `name` expands to was found on the disk, and not just spelt out."""
    return bool(_WILDCARD.search(name)) and not (SHARDED.fullmatch(name) or urls.has_query(name))


def _expand(name: str, checks_shards: bool) -> list[str]:
    if urls.has_query(name):
        return [name]
    sharded = SHARDED.fullmatch(name)
    if not (sharded or _WILDCARD.search(name)):
        return [name]
    listings: _Listings = {}
    if _exists(name, None if sharded else listings):
        return [name]
    if sharded:
        return shard_paths(sharded[1], int(sharded[2]), sharded[3] or "")
    matches = glob(name, listings)
    if not is_bookkeeping(name):
        matches = data_among(matches, len(fixed_folder(name)))
    if not matches:
        raise FileNotFoundError(errno.ENOENT, "No file matches the pattern", public_name(name))
    if checks_shards:
        last = name.rpartition("/")[2]
        require_whole_sets(matches, lambda path: _fits(path.rpartition("/")[2], last))
    return matches


def _exists(name: str, listings: _Listings | None) -> bool:
    """Where a glob has to list the folder of `name` anyway, that listing tells."""
    if not is_url(name):
        return os.path.lexists(name)
    if "*" in name and urls.is_http(name):
        return False
    if listings is not None and not urls.is_http(name):
        inner = urls.call(name, lambda _, path: path)
        folder = fixed_folder(inner)
        first, slash, _ = inner[len(folder) :].partition("/")
        with suppress(PermissionError):
            info = _listing(name, folder, listings).get(first)
            if info is None or not slash:
                return info is not None and info["type"] != "directory"
    file = remote_class(name)(name)
    file.may_be_folder = False
    try:
        return file.size >= 0
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError):
        return False  # A store that may not be listed refuses a name that it lacks.


def fixed_folder(pattern: str) -> str:
    fixed = _WILDCARD.split(pattern, maxsplit=1)[0]
    return fixed[: fixed.rfind("/") + 1]


def _listing(pattern: str, folder: str, listings: _Listings) -> dict[str, dict[str, Any]]:
    if folder not in listings:
        try:
            listings[folder] = urls.call(
                pattern, lambda filesystem, _: urls.infos(filesystem, folder)
            )
        except (FileNotFoundError, NotADirectoryError):
            listings[folder] = {}
    return listings[folder]


def _glob_url(pattern: str, listings: _Listings) -> list[str]:
    def find(folder: str, part: str) -> dict[str, bool]:
        infos = _listing(pattern, folder, listings).items()
        return {name: info["type"] == "directory" for name, info in infos if _fits(name, part)}

    inner = urls.call(pattern, lambda _, path: path)
    fixed = fixed_folder(inner)
    matches = list(_matches(find, [fixed], inner[len(fixed) :].split("/"), 16))
    # fsspec's names lack the scheme, the host and the rest of a chain.
    before, found, after = pattern.rpartition(inner)
    if not found:
        return urls.call(pattern, lambda fs, _: [fs.unstrip_protocol(name) for name in matches])
    splits = ((name, *name.rpartition("/")) for name in matches)
    return [
        with_status(before + name + after, listings.get(folder + slash, {}).get(last))
        for name, folder, slash, last in splits
    ]


def _find_local(folder: str, part: str) -> dict[str, bool]:
    try:
        if not _WILDCARD.search(part):
            os.lstat(folder + part)  # Needs no leave to list the folder.
            return {part: False}
        with os.scandir(folder or ".") as entries:
            found = [e for e in entries if _fits(e.name, part) and e.name != LOST_AND_FOUND]
    except (FileNotFoundError, NotADirectoryError):
        _refuse_dangling_link(folder)
        return {}
    if part == "**" and os.path.islink(link := folder.rstrip("/")):
        _refuse_loop(link)
    return {entry.name: _is_folder(entry) for entry in found}


def _refuse_loop(link: str) -> None:
    """The system gives up only 40 links deep, and two loops make 2**40 folders by then."""
    status, above = os.lstat(link), link
    while (above := os.path.dirname(above)).strip("/"):
        if os.path.samestat(status, os.lstat(above)):
            raise OSError(errno.ELOOP, "The pattern goes round a loop of symbolic links", above)


def _refuse_dangling_link(folder: str) -> None:
    """It may stand for a disk of data that is not mounted."""
    while folder := os.path.dirname(folder):
        if os.path.exists(folder):
            return
        if os.path.islink(folder):
            cause = "The pattern has to look into a link that leads nowhere"
            raise FileNotFoundError(errno.ENOENT, cause, folder) from None


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return stat.S_ISDIR(entry.stat().st_mode) if entry.is_symlink() else entry.is_dir()
    except OSError:
        return True  # A link that cannot be followed. Looking inside it will say why.


def _fits(name: str, part: str) -> bool:
    return fnmatch.fnmatchcase(name, part) and (part.startswith(".") or not name.startswith("."))


def _matches(find: _Find, folders: list[str], parts: list[str], workers: int) -> Iterator[str]:
    """What the remaining parts of a pattern match in these folders, a level at a time."""
    part, *rest = parts
    if rest and not _WILDCARD.search(part):
        yield from _matches(find, [f"{folder}{part}/" for folder in folders], rest, workers)
        return
    listings = concurrently(lambda folder: find(folder, part), folders, workers)
    found = [
        (folder + name, is_folder)
        for folder, names in zip(folders, listings, strict=True)
        for name, is_folder in names.items()
    ]
    below = [f"{name}/" for name, is_folder in found if is_folder]
    if not rest:
        yield from (name for name, _ in found)
    else:
        yield from _matches(find, folders if part == "**" else below, rest, workers)
    if part == "**" and below:
        yield from _matches(find, below, parts, workers)
