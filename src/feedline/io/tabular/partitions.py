"""The files of a table that is a folder, and the columns that its folders' names hold."""

import errno
import glob
import os
import re
from itertools import compress
from typing import TypeAlias
from urllib.parse import unquote

from feedline.io import gfile
from feedline.io.files import PathsArg, as_path, expand_paths, is_url, open_file
from feedline.io.files.names import as_text
from feedline.io.files.patterns import fixed_folder, is_glob, listed
from feedline.io.files.shard_sets import refuse_generations
from feedline.io.files.threads import concurrently
from feedline.io.files.urls import is_http
from feedline.redaction import public_name

Partitions: TypeAlias = dict[str, dict[str, int | str | None]]
"""For each file that is in a partition, the value of each such column."""

_FEW_NAMES = 4
_NULL = "__HIVE_DEFAULT_PARTITION__"
_PARQUET_NAME = re.compile(r"\.(parquet|parq|pq)(\.(snappy|gz|gzip|zstd?|lz4|br))?$", re.IGNORECASE)
_HIVE_NAME = re.compile(r"/(\d+_\d+|part-)[^/.=]*$")
_COPY_NAME = re.compile(r"\.(parquet|parq|pq)\b[^/]*$", re.IGNORECASE)
_HIDDEN = re.compile(r"/_[^/=]*(/|$)")
"""Spark and Hive keep unfinished work and their own records under such names."""
_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}")


def table_files(given: PathsArg) -> tuple[list[str], Partitions]:
    """As `expand_paths`, and a folder stands for the Parquet files in and below it."""
    names = list(map(as_text, listed(given)))
    # Of many remote names, only those that end in a slash are taken for folders.
    doubtful = [n for n in names if len(names) <= _FEW_NAMES or not is_url(n) or n.endswith("/")]
    folders = set(filter(_is_folder, doubtful))
    if not folders and not any(map(is_glob, names)):
        return expand_paths(names), {}
    tops: dict[str, str] = {}
    paths = []
    for name in names:
        top = name if name in folders else fixed_folder(name) or "."
        found = _files_below(name) if name in folders else expand_paths(name)
        tops |= dict.fromkeys(found, "" if found == [as_path(name)] else as_path(top))
        paths += found
    refuse_generations(paths)
    return paths, partitions_of(tops)


def partitions_of(tops: dict[str, str]) -> Partitions:
    """From the `name=value` folders between each file and its top folder, if it has one."""
    texts = {}
    for path, top in tops.items():
        folders = path[len(top.rstrip("/")) :].split("/")[:-1] if top else []
        pairs = [folder.split("=", 1) for folder in folders if "=" in folder[1:]]
        texts[path] = {unquote(name): unquote(value) for name, value in pairs}
    names = dict.fromkeys(name for each in texts.values() for name in each)
    # Values such as 007 are text, and then so are the others of their column.
    values = {name: {each.get(name, _NULL) for each in texts.values()} - {_NULL} for name in names}
    kinds = {name: int if all(map(_INTEGER.fullmatch, values[name])) else str for name in names}
    return {
        str(path): {n: None if each.get(n, _NULL) == _NULL else kinds[n](each[n]) for n in names}
        for path, each in texts.items()
        if names
    }


def _is_folder(name: str) -> bool:
    if not is_url(name):
        return os.path.isdir(name)
    return not (is_http(name) or is_glob(name)) and (name.endswith("/") or gfile.isdir(name))


def _files_below(folder: str) -> list[str]:
    found = expand_paths(f"{glob.escape(folder.rstrip('/'))}/**")
    parents = {path.rpartition("/")[0] for path in found}
    start = len(as_path(folder).rstrip("/"))
    files = [path for path in found if path not in parents and not _HIDDEN.search(path, start)]
    if not (paths := list(compress(files, concurrently(_is_parquet, files)))):
        raise FileNotFoundError(errno.ENOENT, "The folder holds no Parquet files", folder)
    return paths


def _is_parquet(path: str) -> bool:
    if _PARQUET_NAME.search(path) or _HIVE_NAME.search(path):
        return True
    is_parquet = (is_url(path) or os.path.isfile(path)) and open_file(path).read(0, 4) == b"PAR1"
    if is_parquet and _COPY_NAME.search(path):
        raise ValueError(
            f"{public_name(path)} may be a copy of another file of the table: remove it, or name "
            "the files with a pattern"
        )
    return is_parquet
