"""Finds the version folder that a path, or `name/config:version`, stands for."""

import errno
import os
import re
from collections.abc import Sequence
from typing import TypeAlias

from feedline.catalog.documents import INFO_FILE, Message, read_json
from feedline.errors import DataLossError
from feedline.io import gfile
from feedline.io.files import PathArg, as_path
from feedline.io.files.names import as_text
from feedline.redaction import redacted

DataDir: TypeAlias = PathArg | Sequence[PathArg] | None

DATASET_NAME = re.compile(r"[a-zA-Z]\w*")
CONFIG_NAME = re.compile(r"(?!\.+$)[\w+.-]+")
VERSION = re.compile(r"[0-9]+\.[0-9]+\.[0-9]+")
_VERSION_PATTERN = re.compile(r"(?:[0-9]+|\*)(?:\.(?:[0-9]+|\*)){2}")
_REFERENCE = re.compile(r"([\w-][\w.-]*)(?:/([\w+.-]+))?(?::([^/]+))?")


def folder_path(path: PathArg) -> str:
    return as_path(os.path.expanduser(as_text(path))).rstrip("/") or "/"


def holds_dataset(folder: str) -> bool:
    return gfile.exists(gfile.join(folder, INFO_FILE))


def find_folder(
    name: PathArg, data_dir: DataDir = None, config: str | None = None, version: str | None = None
) -> str:
    """With no `data_dir`, `name` is tried as a path first, and then in TFDS's default place."""
    text = as_text(name)
    reference = _REFERENCE.fullmatch(text) if isinstance(name, str) else None
    if data_dir and reference is None:
        raise ValueError(f"with data_dir, a name is like mnist or glue/cola:2.*.*, not {text!r}")
    misses = []
    if not data_dir:
        path = folder_path(name)
        if config is None and version is None and holds_dataset(path):
            return path
        try:
            return _choose(path, config, version)
        except FileNotFoundError as miss:
            if reference is None:
                raise redacted(miss) from None
            misses.append(miss)
    if reference is not None:
        config = _either("config", reference[2], config)
        version = _either("version", reference[3], version)
        for root in _roots(data_dir):
            try:
                return _choose(gfile.join(root, reference[1]), config, version)
            except FileNotFoundError as miss:
                misses.append(miss)
    tried = "; ".join(f"{miss.filename}: {miss.strerror}" for miss in misses)
    raise redacted(
        FileNotFoundError(f"{text} was not found, and feedline downloads nothing. {tried}")
    )


def _roots(data_dir: DataDir) -> list[str]:
    given = data_dir or os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets"
    if isinstance(given, str | bytes | os.PathLike):
        return [folder_path(given)]
    return list(map(folder_path, given))


def _either(what: str, in_name: str | None, given: str | None) -> str | None:
    if in_name and given and in_name != str(given):
        raise ValueError(f"the {what} is given twice, as {in_name!r} and as {given!r}")
    return in_name or given


def _choose(dataset: str, config: str | None, version: str | None) -> str:
    """The newest complete version that matches, among those of one dataset."""
    pattern = str(version or "*.*.*")
    if not _VERSION_PATTERN.fullmatch(pattern):
        raise ValueError(f"a version is like 1.0.0 or 1.*.*, not {pattern!r}")
    parent = gfile.join(dataset, config) if config else dataset
    # Asking for it by name also works on a web server, which lists nothing.
    if "*" not in pattern and holds_dataset(gfile.join(parent, pattern)):
        return gfile.join(parent, pattern)
    if not gfile.isdir(parent):
        configs = _configs(dataset) if config and gfile.isdir(dataset) else []
        cause = f"No such config, only {configs}" if configs else "No such folder"
        if gfile.exists(parent):
            cause = f"Not a folder; name the one that holds {INFO_FILE}"
        raise FileNotFoundError(errno.ENOENT, cause, parent)
    versions = _versions(parent)
    for each in versions:
        parts = zip(pattern.split("."), each.split("."), strict=True)
        if all(wanted in ("*", part) for wanted, part in parts):
            return gfile.join(parent, each)
    if not config and (default := _default_config(dataset)):
        return _choose(dataset, default, version)
    cause = f"No version {pattern}, only {versions}"
    if not versions:
        cause = f"No {INFO_FILE} in it or in a version folder: it is no dataset, or is unfinished"
    raise FileNotFoundError(errno.ENOENT, cause, parent)


def _versions(parent: str) -> list[str]:
    names = filter(VERSION.fullmatch, gfile.listdir(parent))
    complete = [name for name in names if holds_dataset(gfile.join(parent, name))]
    return sorted(complete, key=lambda name: [int(part) for part in name.split(".")], reverse=True)


def _configs(dataset: str) -> list[str]:
    _, folders, _ = next(gfile.walk(dataset), ("", [], []))
    visible = [name for name in folders if not name.startswith(".")]
    return [name for name in visible if _versions(gfile.join(dataset, name))]


def _default_config(dataset: str) -> str | None:
    path = gfile.join(dataset, ".config", "metadata.json")
    if gfile.exists(path):
        try:
            default = Message(read_json(path)).get("defaultConfigName", str)
        except ValueError as error:
            raise DataLossError(f"{path}: {error}", path=path) from None
        if CONFIG_NAME.fullmatch(default):
            return default
    configs = _configs(dataset)
    if len(configs) > 1:
        raise ValueError(f"{dataset} has no default config; name one of {configs}")
    return configs[0] if configs else None
