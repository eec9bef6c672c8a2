"""A folder of TFRecord collections, as a device would hold them."""

import errno
import os
import re
from collections.abc import Iterator

from feedline.dataset.dataset import Dataset
from feedline.engine.handle import dataset_of
from feedline.federated.stores import ExampleStore, UnknownCollectionError, unknown
from feedline.io.files import PathArg, as_path
from feedline.io.files.leftovers import is_bookkeeping
from feedline.io.files.names import is_within
from feedline.io.files.shard_sets import require_whole_sets
from feedline.io.records import TFRecordFormat
from feedline.io.records.base import Span
from feedline.ops.files import Files

_ENDING = re.compile(r"(-\d+-of-\d+)?(\.tfrecords?)?(-\d+-of-\d+)?(\.gz)?$")


class FolderStore(ExampleStore):
    """`app:/x` is the file `x` or `x.tfrecord` under `root`, its shards, or all in the folder `x`.

    A split is found in the same way inside the collection's folder.
    """

    def __init__(self, root: PathArg, app: str = "") -> None:
        self.root = os.path.realpath(as_path(root))
        self.app = app
        if not os.path.isdir(self.root):
            raise NotADirectoryError(errno.ENOTDIR, "A store needs a local folder", as_path(root))

    def collection(self, name: str, split: str | None) -> Dataset:
        paths = [self.root]
        for part in name.split("/"):
            paths = self._find(part, paths, f"collection {name!r}")
        if split is not None:
            paths = self._find(split, paths, f"split {split!r} of {name!r}")
        files = list(self._files(paths, set()))
        require_whole_sets(files)
        spans = list(map(Span, files))
        records: Dataset = dataset_of(Files("TFRecordDataset", TFRecordFormat(None), spans))
        return records

    def _find(self, part: str, places: list[str], what: str) -> list[str]:
        """Only what a folder lists is ever opened, so no name is read as a path or a pattern."""
        entries = [entry for place in places if os.path.isdir(place) for entry in _listed(place)]
        found = [entry for entry in entries if part in (entry.name, _stem(entry))]
        if not found:
            raise unknown(what, places[0], map(_stem, entries))
        return [self._inside(entry.path) for entry in found]

    def _files(self, paths: list[str], seen: set[str]) -> Iterator[str]:
        for path in paths:
            if path not in seen:  # Links may lead to a file twice, or round in a circle.
                seen.add(path)
                if os.path.isdir(path):
                    yield from self._files([self._inside(e.path) for e in _listed(path)], seen)
                else:
                    yield path

    def _inside(self, path: str) -> str:
        target = os.path.realpath(path)
        if not is_within(target, self.root):
            raise UnknownCollectionError(f"{path} is a link that leads out of the store")
        return target


def _listed(folder: str) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        visible = [entry for entry in entries if not _is_hidden(entry.name)]
    return sorted(visible, key=lambda entry: entry.name)


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or is_bookkeeping(name)


def _stem(entry: os.DirEntry[str]) -> str:
    return entry.name if entry.is_dir() else _ENDING.sub("", entry.name)
