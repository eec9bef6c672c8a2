"""Tells what the inputs of a conversion are."""

import errno
import os
import re
from itertools import compress
from typing import NamedTuple

from feedline.backports import StrEnum
from feedline.catalog.documents import INFO_FILE
from feedline.cli.ending import CommandError
from feedline.cli.sources import format_by_content, is_json_part, refuse_lerobot, visible_walk
from feedline.io import gfile
from feedline.io.files import expand_paths, is_url, open_file
from feedline.io.files.patterns import data_among, is_glob, with_braces_expanded
from feedline.io.files.shard_sets import require_whole_sets
from feedline.io.records import ParquetFormat, TextLineFormat
from feedline.io.records.compression import SUFFIX
from feedline.io.records.parquet import is_table
from feedline.io.records.stream import Stream
from feedline.io.records.tar_samples import is_tar
from feedline.io.records.tfrecord import LFS_POINTER
from feedline.io.tabular.partitions import Partitions, partitions_of
from feedline.io.tf_saved.folder import METADATA_FILE

IMAGE_NAME = re.compile(r"\.(jpe?g|jfif|png|gif|bmp|webp)$", re.IGNORECASE)

_RECORDS_NAME = re.compile(
    r"\.(tfrecords?|tfrec|tfr|array_record)\b|-\d+-of-\d+" + SUFFIX + "$", re.I
)


class Kind(StrEnum):
    CSV = "csv"
    JSONL = "jsonl"
    PARQUET = "parquet"
    IMAGES = "images"
    RECORDS = "records"
    WEBDATASET = "webdataset"
    TF_DATA = "tf-data"


KIND_BY_SUFFIX = {
    **dict.fromkeys(["csv", "tsv", "tab", "psv"], Kind.CSV),
    **dict.fromkeys(["jsonl", "ndjson", "json"], Kind.JSONL),
    **dict.fromkeys(["parquet", "pq"], Kind.PARQUET),
    **dict.fromkeys(["tar", "tgz"], Kind.WEBDATASET),
}


class Inputs(NamedTuple):
    kind: Kind
    paths: list[str]
    """Files, or a folder of images or of records."""
    is_listed: bool = False
    """Whether each file was named, and not found in a folder or by a glob."""
    partitions: Partitions | None = None


def suffix_of(path: str) -> str:
    """In lower case, and without a compression's."""
    name = re.sub(SUFFIX + "$", "", path.partition("?")[0].rpartition("/")[2].lower())
    return name.rpartition(".")[2] if "." in name else ""


def files_under(folder: str) -> list[str]:
    """The sorted paths from `folder`, leaving out hidden ones."""
    paths = [
        gfile.join(parent, name) for parent, _, names in visible_walk(folder) for name in names
    ]
    return sorted(path[len(folder) :].lstrip("/") for path in paths)


def find_inputs(arguments: list[str], kind: Kind | None) -> Inputs:
    parts = [_of_path(path, kind) for path in expand_paths(with_braces_expanded(arguments))]
    for part in parts:
        if part.kind != parts[0].kind or (
            part.kind in (Kind.IMAGES, Kind.TF_DATA) and len(parts) > 1
        ):
            raise CommandError(
                f"{parts[0].paths[0]} ({parts[0].kind}) and {part.paths[0]} ({part.kind}) cannot "
                "be converted together"
            )
    kind, paths = parts[0].kind, [path for part in parts for path in part.paths]
    is_listed = all(part.is_listed for part in parts) and not any(map(is_glob, arguments))
    is_table = kind not in (Kind.IMAGES, Kind.RECORDS, Kind.TF_DATA)
    partitions = {path: each for part in parts for path, each in (part.partitions or {}).items()}
    return Inputs(kind, _filled_tables(paths) if is_table else paths, is_listed, partitions)


def _filled_tables(paths: list[str]) -> list[str]:
    """Spark and Beam leave an empty file for a part that has no rows."""
    heads = [open_file(path).read(0, len(LFS_POINTER)) for path in paths]
    if LFS_POINTER in heads:
        path = paths[heads.index(LFS_POINTER)]
        raise CommandError(f"{path} is a Git LFS pointer; fetch the data with `git lfs pull`")
    return list(compress(paths, heads)) or paths


def _of_path(path: str, kind: Kind | None) -> Inputs:
    if gfile.isdir(path):
        return _of_folder(path, kind)
    if not is_url(path) and os.path.exists(path) and not os.path.isfile(path):
        raise OSError(errno.ESPIPE, "The input is read twice, so it must be a file", path)
    if kind is Kind.IMAGES or IMAGE_NAME.search(path):
        raise CommandError(f"{path} is a file; name the folder that holds the classes' folders")
    return Inputs(kind or _kind_of_file(path), [path], is_listed=True)


def _kind_of_file(path: str) -> Kind:
    if format := format_by_content(path):
        if not isinstance(format, ParquetFormat):
            return Kind.RECORDS
        # A table may have one binary column too, so TFDS's shards are known by their names.
        is_shard = _RECORDS_NAME.search(path.rpartition("/")[2]) and not is_table(open_file(path))
        return Kind.RECORDS if is_shard else Kind.PARQUET
    if suffix_of(path) in KIND_BY_SUFFIX:
        return KIND_BY_SUFFIX[suffix_of(path)]
    if _RECORDS_NAME.search(path.rpartition("/")[2]):
        return Kind.RECORDS
    file = open_file(path)
    head = bytes(Stream(file, TextLineFormat().compression_of(file)).peek(0, 512))
    if is_tar(head):
        return Kind.WEBDATASET
    return Kind.JSONL if re.match(rb"(\xef\xbb\xbf)?\s*(\[\s*)?\{", head) else Kind.CSV


def _of_folder(folder: str, kind: Kind | None) -> Inputs:
    names = files_under(folder)
    if any(name.split("/")[-1] == INFO_FILE for name in names):
        return Inputs(Kind.RECORDS, [folder])
    if METADATA_FILE in names:
        return Inputs(Kind.TF_DATA, [folder])
    by_kind: dict[Kind | None, list[str]] = {}
    for name in names:
        by_kind.setdefault(_kind_by_name(name), []).append(gfile.join(folder, name))
    for path in by_kind.get(None, []):
        if os.path.islink(path) and not os.path.exists(path):  # It may stand for a folder of data.
            raise CommandError(f"{path} is a link that leads nowhere; mend or remove it")
    if Kind.PARQUET in by_kind:
        refuse_lerobot([gfile.join(folder, name) for name in names])
    kinds = [kind] if kind else sorted(filter(None, by_kind))
    if len(kinds) > 1 and Kind.WEBDATASET in kinds:  # The rest was likely unpacked from it.
        kinds.remove(Kind.WEBDATASET)
    if len(kinds) > 1:
        raise CommandError(f"{folder} holds {' and '.join(kinds)}; choose with --from")
    if not kinds or kinds[0] is Kind.RECORDS:
        _refuse_partitions(folder, [gfile.join(folder, name) for name in names])
        return Inputs(Kind.RECORDS, [folder])
    if kinds[0] not in by_kind:
        raise CommandError(f"{folder} holds no {kinds[0]} files")
    if kinds[0] is Kind.IMAGES:
        return Inputs(Kind.IMAGES, [folder])
    paths = data_among(by_kind[kinds[0]], len(folder))
    if not paths:
        raise CommandError(f"{folder} holds no rows to convert")
    require_whole_sets(paths)
    if kinds[0] is Kind.PARQUET:
        return Inputs(kinds[0], paths, partitions=partitions_of(dict.fromkeys(paths, folder)))
    _refuse_partitions(folder, paths)
    return Inputs(kinds[0], paths)


def _refuse_partitions(folder: str, paths: list[str]) -> None:
    for path in paths:
        if partition := re.search(r"/([^/=]+=[^/]*)/", path[len(folder.rstrip("/")) :]):
            raise CommandError(
                f"{folder} keeps a column in the names of its folders ({partition[1]}), which "
                "would be lost; to convert the files without it, name them with a glob"
            )


def _kind_by_name(name: str) -> Kind | None:
    if IMAGE_NAME.search(name):
        return Kind.IMAGES
    if suffix_of(name) in KIND_BY_SUFFIX:
        is_description = suffix_of(name) == "json" and not is_json_part(name)
        return None if is_description else KIND_BY_SUFFIX[suffix_of(name)]
    return Kind.RECORDS if _RECORDS_NAME.search(name.rpartition("/")[2]) else None
