"""Where `verify --salvage` puts the intact records."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import takewhile

from feedline.backports import Self
from feedline.catalog import DatasetInfo
from feedline.catalog.documents import INFO_FILE, Message, read_json, write_json
from feedline.catalog.shards import DEFAULT_TEMPLATE
from feedline.cli.ending import CommandError
from feedline.cli.sources import RecordFile, Source
from feedline.io import gfile
from feedline.io.files import as_path
from feedline.io.files.names import is_within
from feedline.io.files.stand_ins import place_stand_ins
from feedline.io.records import TFRecordWriter
from feedline.io.records.compression import WINDOW_BITS
from feedline.io.records.element_format import ElementFormat

_OTHER_ENDING = re.compile(r"\.(array_record|parquet)(?=[^/]*$)")
_SIDE_FILES = (".json", ".txt", "LICENSE")


class Salvage:
    """Writes TFRecord files, in GZIP or ZLIB if their originals are, and never over anything.

    One file gives a file. A folder or several files give a folder of the same names, and a TFDS
    folder gets metadata with the new counts, last, so that a half-made copy does not load.
    """

    def __init__(self, source: Source, out: str) -> None:
        with suppress(OSError):  # Reading the file reports it.
            if isinstance(source.files[0].format, ElementFormat):
                raise CommandError("--salvage is for TFRecord, ArrayRecord and Parquet records")
        self.path = as_path(out).rstrip("/")
        self._source = source
        self._shards: dict[str, tuple[int, int]] = {}
        self._root = source.tfds_folder or source.folder
        if self._root is None and len(source.files) > 1:
            self._root = _common_folder([file.path for file in source.files])
        is_empty_folder = self._root and gfile.isdir(self.path) and not gfile.listdir(self.path)
        if not is_empty_folder and (gfile.exists(self.path) or os.path.islink(self.path)):
            raise CommandError(f"{self.path} exists already; salvage writes only to a new place")
        original = source.tfds_folder or source.folder
        if original and is_within(self.path, original):
            raise CommandError(f"{self.path} is inside {original}, which salvage leaves untouched")
        targets = set(map(self._target, source.files))
        if len(targets) < len(source.files):
            raise CommandError("two of the files would be salvaged to one name; name each once")

    def __enter__(self) -> Self:
        if len(self._source.files) > 1:
            place_stand_ins(list(map(self._target, self._source.files)))
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None and self._source.info is not None:
            self._write_metadata(self._source.info)

    def copy(self, file: RecordFile, pieces: Iterable[list[bytes]]) -> int:
        """Writes the records of one file, and returns how many there were."""
        try:
            compression = file.compression if file.compression in WINDOW_BITS else ""
        except OSError:
            if self._root is None:  # A mistyped name should not leave an empty file behind.
                raise
            compression = ""  # Reading the pieces reports it.
        count = size = 0
        with TFRecordWriter(self._target(file), compression) as writer:
            for records in pieces:
                writer.write_many(records)
                count, size = count + len(records), size + sum(map(len, records))
        self._shards[file.path] = count, size
        return count

    def _target(self, file: RecordFile) -> str:
        if self._root is None:
            return self.path
        # Files of unrelated places keep their whole path, which must not lead out of the folder.
        parts = file.path[len(self._root) :].split("/")
        name = "/".join("__" if part == ".." else part for part in parts if part)
        return gfile.join(self.path, _OTHER_ENDING.sub(".tfrecord", name))

    def _write_metadata(self, info: DatasetInfo) -> None:
        for name in gfile.listdir(info.config_dir):
            if name != INFO_FILE and name.endswith(_SIDE_FILES):
                gfile.copy(gfile.join(info.config_dir, name), gfile.join(self.path, name))
        document = read_json(gfile.join(info.data_dir, INFO_FILE))
        for name in ("alternativeFileFormats", "alternative_file_formats", "file_format"):
            document.pop(name, None)
        splits = []
        for name in self._source.split_lengths():
            paths = info.splits[name].filepaths
            counts, sizes = zip(*(self._shards.get(path, (0, 0)) for path in paths), strict=True)
            (old,) = [split for split in document["splits"] if split["name"] == name]
            template = Message(old).get("filepathTemplate", str) or DEFAULT_TEMPLATE
            splits.append(
                {
                    "name": name,
                    "filepathTemplate": _OTHER_ENDING.sub(".tfrecord", template),
                    "shardLengths": list(map(str, counts)),
                    "numBytes": str(sum(sizes)),
                }
            )
        document.update(fileFormat="tfrecord", splits=splits)
        write_json(gfile.join(self.path, INFO_FILE), document)


def _common_folder(paths: list[str]) -> str:
    """As `os.path.commonpath`, which would mangle URLs."""
    levels = zip(*(path.split("/")[:-1] for path in paths), strict=False)
    shared = takewhile(lambda names: len(set(names)) == 1, levels)
    return "/".join(names[0] for names in shared)
