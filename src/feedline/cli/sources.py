"""Turns PATH arguments into record files, each with the format that its content shows."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Annotated

import typer

from feedline._native import records as native
from feedline.cli.ending import CommandError
from feedline.io import gfile
from feedline.io.files import ByteFile, expand_paths, is_url, open_file
from feedline.io.files.leftovers import LEROBOT_INFO, is_bookkeeping
from feedline.io.files.names import is_within
from feedline.io.files.patterns import LOST_AND_FOUND, with_braces_expanded
from feedline.io.files.shard_sets import require_whole_sets
from feedline.io.files.stand_ins import STAND_IN
from feedline.io.files.threads import concurrently
from feedline.io.files.urls import is_http
from feedline.io.records import ArrayRecordFormat, ParquetFormat, RecordFormat, TFRecordFormat
from feedline.io.records.compression import SUFFIX
from feedline.io.records.json_rows import JsonFormat
from feedline.io.records.parquet import is_table
from feedline.io.records.stream import Stream
from feedline.io.records.streamed import StreamedFormat
from feedline.io.records.tar_samples import TarFormat
from feedline.io.records.tfrecord import HEADER_BYTES
from feedline.io.tf_saved.folder import METADATA_FILE, read_folder

if TYPE_CHECKING:
    from feedline.catalog import DatasetInfo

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
_SHARD_NAME = re.compile(rf"\.(tfrecords?|tfrec|tfr|array_record){SUFFIX}$|-\d+-of-\d+$")
_TEXT_TABLE_NAME = re.compile(rf"\.(csv|tsv){SUFFIX}$", re.IGNORECASE)
_JSON_NAME = re.compile(rf"\.(jsonl?|ndjson){SUFFIX}$", re.IGNORECASE)
_TAR_NAME = re.compile(rf"\.(tar{SUFFIX}|tgz)$", re.IGNORECASE)
_HEAD_BYTES = 32
_NO_DATA = (".", "__MACOSX", LOST_AND_FOUND)
_VERSION_URL = re.compile(r".*/(\d+\.\d+\.\d+/?)?")


@dataclass(frozen=True)
class RecordFile:
    """One file of records. Nothing is read until its format is asked for."""

    path: str
    split: str | None = None
    length: int | None = None
    """The number of records that the folder's metadata states."""
    stated_format: RecordFormat | None = None
    """The one that the folder's metadata gives."""

    @cached_property
    def format(self) -> RecordFormat:
        """Where the content shows nothing, a guess, so that reading the file names the cause."""
        format = self.stated_format or format_by_content(self.path) or _format_by_name(self.path)
        if _is_table(self.path, format):
            raise CommandError(
                f"{self.path}: this is a table; `feedline convert` makes records of it"
            )
        if format:
            return format
        name = self.path.rpartition("/")[2]
        named = (format for format in _MAGIC.values() if f".{format.describe()}" in name)
        return next(named, TFRecordFormat())

    @property
    def compression(self) -> str:
        """The compression of the whole file, such as "GZIP", or ""."""
        if isinstance(self.format, StreamedFormat):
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
    info: "DatasetInfo | None" = None
    """The metadata, if the arguments were one TFDS dataset."""
    skipped: list[str] = field(default_factory=list)
    """Files of a plain folder that hold no records, and shards that metadata does not list."""
    folder: str | None = None
    """The argument, if it was one folder."""

    @property
    def tfds_folder(self) -> str | None:
        """The version folder that `info` describes."""
        return None if self.info is None else self.info.data_dir

    def split_lengths(self) -> dict[str, int]:
        """The number of records that the metadata states for each split."""
        lengths: dict[str, int] = {}
        for file in self.files:
            if file.split is not None:
                lengths[file.split] = lengths.get(file.split, 0) + (file.length or 0)
        return lengths


def resolve(paths: Sequence[str], split: str | None = None, checks_shards: bool = True) -> Source:
    """The record files of `paths`, in order. There is at least one."""
    names = expand_paths(with_braces_expanded(paths), checks_shards)
    parts = [_of_folder(name, split) if _is_folder(name) else _of_file(name) for name in names]
    for part in parts:
        if checks_shards and part.folder and not part.info:
            require_whole_sets([file.path for file in part.files])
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
    head = file.read(0, _HEAD_BYTES)
    for magic, format in _MAGIC.items():
        if head.startswith(magic):
            return format
    # A stand-in counts, so that reading it fails rather than leaving it out.
    is_tfrecord = head.startswith(STAND_IN[:HEADER_BYTES]) or _starts_with_frame(file, head)
    return TFRecordFormat() if is_tfrecord else None


def _format_by_name(path: str) -> RecordFormat | None:
    name = path.partition("?")[0] if is_http(path) else path
    return (
        JsonFormat() if _JSON_NAME.search(name) else TarFormat() if _TAR_NAME.search(name) else None
    )


def is_json_part(path: str) -> bool:
    """Whether a file in a folder holds rows. A plain `.json` there more likely describes them."""
    name = path.rpartition("/")[2].lower()
    return bool(_JSON_NAME.search(name)) and (
        not name.endswith(".json") or name.startswith("part-")
    )


def visible_walk(folder: str) -> Iterator[tuple[str, list[str], list[str]]]:
    """As `gfile.walk`, without what is hidden. A folder that cannot be listed is an error.

    It follows links to folders elsewhere, of which subsets of a dataset are often made.
    """
    tops, reached = [folder], set()
    for top in tops:
        for parent, folders, names in gfile.walk(top, onerror=_raise):
            if (place := parent if is_url(parent) else os.path.realpath(parent)) in reached:
                folders.clear()
                continue
            reached.add(place)
            if "_temporary" in folders and "_SUCCESS" not in names:
                _refuse_unfinished(parent)
            folders[:] = [
                name
                for name in folders
                if not name.startswith(_NO_DATA) and not is_bookkeeping(name)
            ]
            yield parent, folders, [name for name in names if not name.startswith(".")]
            links = filter(os.path.islink, [gfile.join(parent, name) for name in folders])
            tops += [link for link in links if not is_within(folder, link)]


def refuse_lerobot(paths: list[str]) -> None:
    """The tables in its `meta` folder would pass for rows, and its videos would be left out."""
    for path in paths:
        folder = path.removesuffix(f"/{LEROBOT_INFO}")
        if folder != path and any(each.startswith(f"{folder}/data/") for each in paths):
            raise CommandError(
                f"{folder} is a LeRobot folder, which only inspect, view, index and convert "
                f"--to rlds take; to convert its table of steps alone, name {folder}/data"
            )


def _refuse_unfinished(folder: str) -> None:
    if any(names for _, _, names in gfile.walk(gfile.join(folder, "_temporary"))):
        raise CommandError(
            f"{folder} has files in _temporary and no _SUCCESS, so the job that writes it has not "
            "finished; to read what is there, name the files with a glob"
        )


def _is_table(path: str, format: RecordFormat | None) -> bool:
    if isinstance(format, ParquetFormat):
        return is_table(open_file(path))
    return format is None and _TEXT_TABLE_NAME.search(path) is not None


def _holds_records(path: str) -> bool:
    format = format_by_content(path)
    return format is not None and not _is_table(path, format)


def _starts_with_frame(file: ByteFile, head: bytes) -> bool:
    if compression := TFRecordFormat().detect(head):
        head = bytes(Stream(file, compression).peek(0, HEADER_BYTES))
    return native.stated_length(head) is not None


def _is_folder(name: str) -> bool:
    if is_http(name):  # A web server lists nothing, but can hold a TFDS version folder.
        return _VERSION_URL.fullmatch(name) is not None
    # Saves a request for each of thousands of remote shards.
    return gfile.isdir(name) if os.path.exists(name) or not _SHARD_NAME.search(name) else False


def _of_file(path: str) -> Source:
    return Source([RecordFile(path)])


def _of_folder(folder: str, split: str | None) -> Source:
    from feedline.catalog import DatasetInfo
    from feedline.catalog.documents import INFO_FILE

    if is_http(folder):
        return _of_dataset(DatasetInfo(folder.rstrip("/")), split, folder, [])
    datasets, paths = [], []
    for parent, folders, names in visible_walk(folder):
        if INFO_FILE in names:
            datasets.append(parent)
            folders.clear()
        paths += [gfile.join(parent, name) for name in names]
    if gfile.join(folder, METADATA_FILE) in paths:
        format, shards, _ = read_folder(folder)
        files = [
            RecordFile(span.path, None, span.length, format) for each in shards for span in each
        ]
        if not files:
            raise CommandError(f"{folder} holds no records")
        return Source(files, folder=folder)
    if len(datasets) > 1:
        some = ", ".join(each[len(folder) :].lstrip("/") for each in datasets[:5])
        more = ", ..." if len(datasets) > 5 else ""
        raise CommandError(f"{folder} holds {len(datasets)} TFDS datasets; name one: {some}{more}")
    if datasets and (info := DatasetInfo(datasets[0].rstrip("/"))).shards:
        return _of_dataset(info, split, folder, paths)
    return _of_shards(folder, paths)


def _of_dataset(info: "DatasetInfo", split: str | None, folder: str, paths: list[str]) -> Source:
    if split is not None and split not in info.splits:
        names = ", ".join(info.splits)
        raise CommandError(f"{info.data_dir} has no split {split!r}; it has {names}")
    files = [
        RecordFile(shard.path, shard.split, shard.length)
        for shard in info.shards
        if split in (None, shard.split) and (shard.length or gfile.exists(shard.path))
    ]
    if not files:
        raise CommandError(f"{info.data_dir} holds no records")
    listed = {shard.path for shard in info.shards}
    unlisted = [path for path in paths if _SHARD_NAME.search(path) and path not in listed]
    return Source(files, info, unlisted, folder)


def _of_shards(folder: str, paths: list[str]) -> Source:
    """A shard that is empty, or damaged at its start, is known by its name."""
    unsure = [path for path in paths if not _SHARD_NAME.search(path) and not path.endswith(".spec")]
    families = set(map(_family, compress(unsure, concurrently(_holds_records, unsure, 16))))
    files, skipped = [], []
    for path in paths:
        if _SHARD_NAME.search(path) or _family(path) in families:
            files.append(RecordFile(path))
        else:
            skipped.append(path)
    if not files:
        refuse_lerobot(paths)
        files = [RecordFile(path) for path in paths if is_json_part(path) or _TAR_NAME.search(path)]
        skipped = sorted(set(paths).difference(file.path for file in files))
    if not files:
        raise CommandError(f"{folder} holds no TFRecord, ArrayRecord or Parquet files of records")
    return Source(files, skipped=skipped, folder=folder)


def _family(path: str) -> str:
    return re.sub(r"\d+", "0", path)


def _raise(error: OSError) -> None:
    raise error
