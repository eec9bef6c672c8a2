"""Where a conversion writes: never over its input, and only once everything is written."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from feedline.backports import StrEnum
from feedline.catalog.documents import INFO_FILE
from feedline.catalog.shard_writing import index_of, move_index
from feedline.cli.convert.columns_file import columns_path
from feedline.cli.convert.inputs import KIND_BY_SUFFIX, Kind, suffix_of
from feedline.cli.ending import CommandError
from feedline.io import gfile
from feedline.io.files import as_path, is_url
from feedline.io.files.litter import temporary_name
from feedline.io.files.names import is_within
from feedline.io.files.patterns import SHARDED, shard_paths
from feedline.io.files.stand_ins import place_stand_ins


class Format(StrEnum):
    TFRECORD = "tfrecord"
    TFDS = "tfds"
    PARQUET = "parquet"
    JSONL = "jsonl"
    LEROBOT = "lerobot"
    RLDS = "rlds"


class Compression(StrEnum):
    NONE = "none"
    GZIP = "gzip"
    ZLIB = "zlib"


_BY_SUFFIX = {
    **dict.fromkeys(["tfrecord", "tfrecords", "tfrec", "tfr"], Format.TFRECORD),
    **{
        suffix: Format(kind)
        for suffix, kind in KIND_BY_SUFFIX.items()
        if kind in (Kind.JSONL, Kind.PARQUET)
    },
}


@dataclass(frozen=True)
class Destination:
    format: Format
    stem: str
    suffix: str
    shards: int | None
    compression: Compression
    overwrite: bool
    index: bool

    @property
    def paths(self) -> list[str]:
        if self.shards is None:
            return [self.stem + self.suffix]
        return shard_paths(self.stem, self.shards, self.suffix)

    def check(self, inputs: list[str]) -> None:
        """Refuses, before any work is done, what `staged` would refuse or must not do."""
        sources = set(map(_identity, inputs))
        for path in self._replaced():
            if _identity(path) in sources:
                raise CommandError(f"{path} is the input; write to another name")
        if self.format is Format.TFDS:
            if gfile.exists(gfile.join(self.stem, INFO_FILE)):
                if any(is_within(path, self.stem) for path in inputs):
                    raise CommandError(f"{self.stem} holds the input; write to another folder")
                self._refuse_to_replace([self.stem])
        else:
            self._refuse_to_replace(self._replaced())

    @contextmanager
    def staged(self) -> Iterator[dict[str, str]]:
        """Gives a hidden name for each path, to which more can be added, and renames them last."""
        hidden = {path: temporary_name(path) for path in self.paths}
        try:
            yield hidden
            self._refuse_to_replace(replaced := self._replaced())
            stale = sorted(set(replaced).difference(self.paths))
            if stale or len(self.paths) > 1:
                place_stand_ins([*stale, *self.paths])
            for path in stale:
                gfile.remove(path)
            if self.format is Format.TFRECORD:
                with suppress(FileNotFoundError):
                    gfile.remove(columns_path(self.paths[0]))
            for path in reversed(list(hidden)):  # What was added comes before the last shard.
                gfile.rename(hidden[path], path, overwrite=True)
                if self.index:
                    move_index(hidden[path], path)
                del hidden[path]
        finally:
            for name in hidden.values():
                with suppress(OSError):
                    gfile.remove(name)
                if self.index:
                    with suppress(OSError):
                        gfile.remove(index_of(name))

    def _replaced(self) -> list[str]:
        """Shards of this name go whatever their number, since a glob would read them too."""
        if self.shards is None:
            return [path for path in self.paths if gfile.exists(path)]
        folder, _, name = self.stem.rpartition("/")
        family = re.compile(rf"{re.escape(name)}-\d{{5,}}-of-\d{{5,}}{re.escape(self.suffix)}")
        names = gfile.listdir(folder or "/") if gfile.isdir(folder or "/") else []
        return [f"{folder}/{each}" for each in names if family.fullmatch(each)]

    def _refuse_to_replace(self, paths: list[str]) -> None:
        for path in paths:
            is_special = not is_url(path) and not os.path.isfile(path)
            if self.format is not Format.TFDS and is_special:
                raise CommandError(f"{path} is a folder or a device; name a file to write")
            if not self.overwrite:
                raise CommandError(f"{path} exists; pass --overwrite to replace it")


def _identity(path: str) -> object:
    if is_url(path):
        return path
    status = os.stat(path)
    return status.st_dev, status.st_ino


def destination_of(
    output: str,
    format: Format | None,
    shards: int | None,
    compression: Compression | None,
    overwrite: bool,
    index: bool,
) -> Destination:
    if output == "-":
        raise CommandError("convert writes files; `feedline head` prints records")
    stem, suffix = as_path(output), ""
    if sharded := SHARDED.fullmatch(stem):
        if shards not in (None, int(sharded[2])):
            raise CommandError(f"--shards {shards} disagrees with {output}")
        stem, shards, suffix = sharded[1], int(sharded[2]), sharded[3] or ""
    name = stem + suffix
    if suffix_of(name) in ("csv", "tsv") and not format:
        raise CommandError("CSV cannot hold types, lists or bytes; write .parquet or .jsonl")
    format = format or _BY_SUFFIX.get(suffix_of(name)) or (Format.TFRECORD if shards else None)
    if format is None:
        raise CommandError(
            f"cannot tell what to write from the name {output}; end it in .tfrecord, .parquet or "
            ".jsonl, or pass --to tfds for a TFDS folder"
        )
    if output.endswith("/") and format is not Format.TFDS:
        raise CommandError(f"{output} is a folder; name the files in it, as in {output}data")
    if shards and format is not Format.TFRECORD:
        raise CommandError(f"a number of shards is for TFRecord files, not for {format}")
    named = Compression.GZIP if name.lower().endswith(".gz") else Compression.NONE
    if named is Compression.GZIP and compression not in (None, named):
        raise CommandError(f"--compression {compression} disagrees with the name {output}")
    compression = compression or named
    allowed = {Format.TFRECORD: list(Compression), Format.JSONL: [Compression.GZIP]}
    if compression not in [Compression.NONE, *allowed.get(format, [])]:
        raise CommandError(f"{format} output cannot be compressed with {compression}")
    if index and (format not in (Format.TFRECORD, Format.TFDS) or compression != Compression.NONE):
        raise CommandError(
            "--index is for TFRecord files that are not compressed, and TFDS folders"
        )
    return Destination(format, stem, suffix, shards, compression, overwrite, index)
