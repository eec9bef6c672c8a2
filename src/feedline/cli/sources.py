"""Turns PATH arguments into record files, each with the format that its content shows."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated

import typer

from feedline._native import records as native
from feedline.cli.ending import CommandError
from feedline.io import gfile
from feedline.io.files import ByteFile, expand_paths, open_file
from feedline.io.files.threads import concurrently
from feedline.io.records import ArrayRecordFormat, ParquetFormat, RecordFormat, TFRecordFormat
from feedline.io.records.stream import Stream
from feedline.io.records.tfrecord import HEADER_BYTES

PathsArgument = Annotated[
    list[str],
    typer.Argument(
        metavar="PATH...",
        show_default=False,
        help="Files, globs, URLs, name@N, a folder of shards, or a TFDS folder.",
    ),
]
SplitOption = Annotated[
    str | None, typer.Option("--split", help="Only this split of a TFDS folder.")
]

_MAGIC: dict[bytes, RecordFormat] = {
    b"PAR1": ParquetFormat(),
    b"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f": ArrayRecordFormat(),
}
_SHARD_NAME = re.compile(r"\.(tfrecords?|tfrec|tfr|array_record)(\.gz|\.z|\.zlib)?$|-\d+-of-\d+$")
_METADATA = "dataset_info.json"


@dataclass(frozen=True)
class RecordFile:
    """One file of records. Nothing is read until its format is asked for."""

    path: str
    split: str | None = None
    length: int | None = None
    """The number of records that the folder's metadata states."""

    @cached_property
    def format(self) -> RecordFormat:
        """TFRecord where the content shows nothing, so that reading it names the cause."""
        return format_by_content(self.path) or TFRecordFormat()

    @property
    def compression(self) -> str:
        """The compression of a TFRecord file: "GZIP", "ZLIB" or ""."""
        if isinstance(self.format, TFRecordFormat):
            return self.format.compression_of(open_file(self.path))
        return ""

    def blocks(self) -> Iterator[list[bytes]]:
        """The records in order, some at a time. Damage is a `DataLossError`."""
        reader = self.format.open(self.path)
        while block := reader.read_block():
            yield block.records


@dataclass(frozen=True)
class Source:
    """What the PATH arguments of a command stand for."""

    files: list[RecordFile]
    tfds_folder: str | None = None
    """The version folder, if the arguments were one TFDS dataset."""
    skipped: list[str] = field(default_factory=list)
    """Files of a plain folder that hold no records."""


def resolve(paths: Sequence[str], split: str | None = None) -> Source:
    """The record files of `paths`, in order. There is at least one."""
    names = expand_paths(paths)
    parts = [_of_folder(name, split) if _is_folder(name) else _of_file(name) for name in names]
    if split is not None and not all(part.tfds_folder for part in parts):
        raise CommandError("--split needs a TFDS folder; pick other files by name or with a glob")
    if len(parts) == 1:
        return parts[0]
    return Source(
        [file for part in parts for file in part.files],
        skipped=[name for part in parts for name in part.skipped],
    )


def format_by_content(path: str) -> RecordFormat | None:
    """The format whose start the file has, or None. An empty file has none."""
    file = open_file(path)
    head = file.read(0, HEADER_BYTES)
    for magic, format in _MAGIC.items():
        if head.startswith(magic):
            return format
    return TFRecordFormat() if _starts_with_frame(file, head) else None


def _starts_with_frame(file: ByteFile, head: bytes) -> bool:
    if compression := TFRecordFormat().detect(head):
        head = bytes(Stream(file, compression).peek(0, HEADER_BYTES))
    return native.stated_length(head) is not None


def _is_folder(name: str) -> bool:
    # Saves a request for each of thousands of remote shards.
    return gfile.isdir(name) if os.path.exists(name) or not _SHARD_NAME.search(name) else False


def _of_file(path: str) -> Source:
    return Source([RecordFile(path)])


def _of_folder(folder: str, split: str | None) -> Source:
    datasets, paths = [], []
    for parent, folders, names in gfile.walk(folder, onerror=_raise):
        folders[:] = [name for name in folders if not name.startswith(".")]
        if _METADATA in names:
            datasets.append(parent)
            folders.clear()
        paths += [gfile.join(parent, name) for name in names if not name.startswith(".")]
    if len(datasets) > 1:
        some = ", ".join(each[len(folder) :].lstrip("/") for each in datasets[:5])
        more = ", ..." if len(datasets) > 5 else ""
        raise CommandError(f"{folder} holds {len(datasets)} TFDS datasets; name one: {some}{more}")
    source = _of_shards(folder, paths)
    return Source(source.files, datasets[0]) if datasets else source


def _of_shards(folder: str, paths: list[str]) -> Source:
    """A shard that is empty, or damaged at its start, is known by its name."""
    unsure = [path for path in paths if not _SHARD_NAME.search(path) and not path.endswith(".spec")]
    formats = concurrently(format_by_content, unsure, 16)
    families = {_family(path) for path, format in zip(unsure, formats, strict=True) if format}
    files, skipped = [], []
    for path in paths:
        if _SHARD_NAME.search(path) or _family(path) in families:
            files.append(RecordFile(path))
        else:
            skipped.append(path)
    if not files:
        raise CommandError(f"{folder} holds no TFRecord, ArrayRecord or Parquet files")
    return Source(files, skipped=skipped)


def _family(path: str) -> str:
    return re.sub(r"\d+", "0", path)


def _raise(error: OSError) -> None:
    raise error
