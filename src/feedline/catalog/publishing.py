"""Puts a new dataset into a folder so that, whenever the process dies, it is whole or absent.

Object stores cannot rename a folder, so everywhere it is the atomic write of dataset_info.json that
publishes. A build works in a hidden folder inside the target. To replace a dataset, it first
publishes the new one where it lies, in the hidden folder, and only then touches the old files.
"""

import errno
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from feedline.catalog.documents import (
    INFO_FILE,
    LICENSE_FILE,
    METADATA_FILE,
    read_json,
    write_json,
)
from feedline.catalog.locating import holds_dataset
from feedline.catalog.metadata import DatasetInfo
from feedline.catalog.shard_writing import move_index
from feedline.catalog.shards import is_inside
from feedline.errors import DataLossError, FeedlineError
from feedline.features.connector import FEATURES_FILE
from feedline.io import gfile
from feedline.io.files import is_url, urls
from feedline.io.files.litter import is_temporary, temporary_name
from feedline.io.files.names import is_within
from feedline.io.files.stand_ins import place_stand_ins
from feedline.io.files.threads import concurrently

_SHARD = re.compile(r"[^/]*-[0-9]+-of-[0-9]+")
_STAGING = "feedline-build"
_PLAN = "plan.json"
"""What a publication adds and removes, so that the next build can finish it or undo it."""


class Publication:
    def __init__(self, folder: str, overwrite: bool) -> None:
        self.folder = folder
        self.overwrite = overwrite
        self.staging = temporary_name(gfile.join(folder, _STAGING))

    def check_free(self, is_wanted: Callable[[str], object]) -> None:
        """Refuses a folder that holds a dataset, or a file whose name the new one wants."""
        if self.overwrite:
            return
        if holds_dataset(self.folder):
            cause = "The folder already holds a dataset; to replace it, pass overwrite=True"
            raise FileExistsError(errno.EEXIST, cause, self.folder)
        for name in filter(is_wanted, _names(self.folder)):
            cause = "The dataset needs this name; to replace the file, pass overwrite=True"
            raise FileExistsError(errno.EEXIST, cause, gfile.join(self.folder, name))

    def publish(self, files: Mapping[str, str], info: dict[str, Any], features: Any) -> None:
        """`files` gives, for each name in the finished folder, its name in the hidden one."""
        self.check_free(files.__contains__)
        if lost := set(files.values()) - set(_names(self.staging)):
            cause = "This file was written but is gone; is another build using the folder?"
            raise FileNotFoundError(errno.ENOENT, cause, gfile.join(self.staging, min(lost)))
        replacing = holds_dataset(self.folder)
        old = _dataset_files(self.folder) if replacing else []
        plan = {"version": 1, "new": list(files), "old": old, "info": info}
        write_json(gfile.join(self.staging, _PLAN), plan)
        if not replacing:
            _stand_in_for_shards(self.folder, files)
        target = self.staging if replacing else self.folder
        moves = [(f"{self.staging}/{files[name]}", f"{target}/{name}") for name in files]
        _for_each(self.folder, lambda move: _move(*move), [m for m in moves if m[0] != m[1]])
        if replacing:
            info = _pointing_into(self.staging, info, features)
        write_json(gfile.join(self.folder, INFO_FILE), info)
        if replacing:
            _finish_replacing(self.folder, self.staging)

    def publish_indexes(self, files: Mapping[str, str]) -> None:
        """After `publish`. An index only saves time, so the dataset does not wait for it."""

        def move(name: str) -> None:
            move_index(f"{self.staging}/{files[name]}", f"{self.folder}/{name}")

        _for_each(self.folder, move, list(filter(_SHARD.fullmatch, files)))


@contextmanager
def publication(folder: str, overwrite: bool) -> Iterator[Publication]:
    """Leaves nothing behind but what was published, not even what a killed build had left."""
    made = _missing_folders(folder)
    gfile.makedirs(folder)
    with _only_writer(folder):
        for name in filter(is_temporary, _names(folder)):
            if name.startswith(f".{_STAGING}."):
                _clear(folder, gfile.join(folder, name))
            elif name.startswith(f".{INFO_FILE}."):
                _remove(folder, [name])
        work = Publication(folder, overwrite)
        try:
            yield work
        except BaseException:
            with suppress(OSError):  # The first error is the one that matters.
                _clear(folder, work.staging)
                for path in made:
                    os.rmdir(path)
            raise
        _clear(folder, work.staging)


def _clear(folder: str, staging: str) -> None:
    """Removes a hidden folder, once its publication is finished or undone."""
    plan = gfile.join(staging, _PLAN)
    if gfile.exists(plan):
        if not holds_dataset(folder):
            new = read_json(plan)["new"]
            with suppress(OSError):  # A full disk must not prevent the removal.
                _stand_in_for_shards(folder, set(_names(folder)).intersection(new))
            _remove(folder, new)
        elif _is_published(folder, staging):
            _finish_replacing(folder, staging)
    with suppress(FileNotFoundError):
        gfile.rmtree(staging)


def _pointing_into(staging: str, info: dict[str, Any], features: Any) -> dict[str, Any]:
    """Features inside dataset_info.json override features.json, which is still the old one."""
    hidden = staging.rpartition("/")[2]
    splits = [
        {**split, "filepathTemplate": f"{hidden}/{split['filepathTemplate']}"}
        for split in info["splits"]
    ]
    return {**info, "splits": splits, "features": features.to_json()}


def _is_published(folder: str, staging: str) -> bool:
    try:
        return DatasetInfo(folder).config_dir == staging
    except DataLossError:
        return False


def _finish_replacing(folder: str, staging: str) -> None:
    """Can be run again from any point, since the hidden folder stays whole until the end."""
    plan = read_json(gfile.join(staging, _PLAN))
    new = list(filter(is_inside, plan["new"]))
    taken = {*plan["old"], *new}
    held = _stand_in_for_shards(folder, taken)
    _remove(folder, taken - held.intersection(new))
    _for_each(folder, lambda name: _duplicate(f"{staging}/{name}", f"{folder}/{name}"), new)
    write_json(gfile.join(folder, INFO_FILE), plan["info"])


def _stand_in_for_shards(folder: str, names: Iterable[str]) -> set[str]:
    """For those who read the shards by a pattern, and never see the metadata."""
    shards = set(filter(_SHARD.fullmatch, filter(is_inside, names)))
    place_stand_ins([f"{folder}/{name}" for name in sorted(shards)])
    return shards


def _dataset_files(folder: str) -> list[str]:
    """The files that the present metadata accounts for. Where that is damaged, fewer are."""
    names = []
    with suppress(FeedlineError, ValueError, FileNotFoundError):
        info = DatasetInfo(folder)
        names += [FEATURES_FILE, METADATA_FILE, *[LICENSE_FILE] * bool(info.license)]
        for file_format in info.file_formats:
            shards = DatasetInfo(folder, file_format=file_format).shards
            names += [shard.path.removeprefix(f"{folder}/") for shard in shards]
        with tempfile.TemporaryDirectory() as scratch:
            info.features.save_config(scratch)
            names += os.listdir(scratch)
    return [name for name in names if name != INFO_FILE]


def _names(folder: str) -> list[str]:
    try:
        return gfile.listdir(folder)
    except FileNotFoundError:
        return []


def _remove(folder: str, names: Iterable[str]) -> None:
    def remove(name: str) -> None:
        path = f"{folder}/{name}"
        # A subfolder may be a link to data that other datasets share.
        if is_url(path) or is_within(os.path.dirname(path), folder):
            with suppress(FileNotFoundError):
                gfile.remove(path)

    _for_each(folder, remove, list(filter(is_inside, names)))


def _for_each(folder: str, action: Callable[[Any], None], items: list[Any]) -> None:
    concurrently(action, items, 16 if is_url(folder) else 1)


def _move(source: str, target: str) -> None:
    if is_url(source):
        _duplicate(source, target)  # The original goes with the hidden folder.
    else:
        os.replace(source, target)


def _duplicate(source: str, target: str) -> None:
    """A second name for a file, without passing its bytes through this process if possible."""
    if is_url(source):
        inner = urls.call(target, lambda _, path: path)
        try:
            urls.call(source, lambda filesystem, path: filesystem.cp_file(path, inner))
        except OSError as error:
            if error.errno != errno.ENOTSUP:
                raise
            gfile.copy(source, target, overwrite=True)
        return
    try:
        os.link(source, link := temporary_name(source))
    except OSError:  # Mounted buckets and FAT disks have no hard links.
        gfile.copy(source, target, overwrite=True)
    else:
        os.replace(link, target)


def _missing_folders(folder: str) -> list[str]:
    """The local folders that a build will have to make, innermost first."""
    missing = []
    while not is_url(folder) and not os.path.lexists(folder):
        missing.append(folder)
        folder = os.path.dirname(folder)
    return missing


@contextmanager
def _only_writer(folder: str) -> Iterator[None]:
    """Refuses a second build on this machine. The lock ends with its process."""
    if is_url(folder):
        yield
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise OSError(errno.EBUSY, "Another build is writing into the folder", folder) from None
        except OSError:
            pass  # Some network filesystems have no locks.
        yield
    finally:
        with suppress(OSError):  # Closing alone would leave it held by forked children.
            fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)
