"""`feedline index`."""

from collections.abc import Callable
from typing import NoReturn

from feedline.cli.ending import CommandError
from feedline.cli.output import JsonOption, print_json, say
from feedline.cli.sources import PathsArgument, RecordFile, SplitOption, resolve
from feedline.io.files import is_url, open_file
from feedline.io.files.threads import concurrently
from feedline.io.progress import progress
from feedline.io.records import TFRecordFormat, cache_folder
from feedline.io.records.index import IndexCache
from feedline.io.records.indexed_files import wrong_length
from feedline.wording import counted


def index(paths: PathsArgument, split: SplitOption = None, as_json: JsonOption = False) -> None:
    """Build the offset index ahead of a run that shuffles globally or reads by position."""
    files = resolve(paths, split).files
    workers = 16 if is_url(files[0].path) else 4
    sizes = concurrently(_indexable_size, files, workers)
    with progress("Indexing", sum(sizes)) as advance:
        lengths = concurrently(lambda file: _build(file, advance), files, workers)
    indexed = sum(isinstance(file.format, TFRecordFormat) for file in files)
    if as_json:
        listed = [
            {"path": file.path, "records": length}
            for file, length in zip(files, lengths, strict=True)
        ]
        print_json({"records": sum(lengths), "cache_folder": cache_folder(), "files": listed})
        return
    held = f"{counted(sum(lengths), 'record')} in {counted(len(files), 'file')}"
    if indexed:
        say(f"Indexed {held}. The index is kept in {cache_folder()}")
    else:
        say(f"Nothing to build for {held}: the format has an index of its own")


def _indexable_size(file: RecordFile) -> int:
    if file.compression:
        raise CommandError(
            f"{file.path} is {file.compression}-compressed, so it cannot be read by position; "
            "unpack it with `feedline convert`"
        )
    return open_file(file.path).size if isinstance(file.format, TFRecordFormat) else 0


def _build(file: RecordFile, advance: Callable[[int], None]) -> int:
    def refuse() -> NoReturn:
        raise CommandError(
            f"the index of {file.path} could not be kept in {cache_folder()}; set "
            "FEEDLINE_CACHE_DIR to a folder that can be written"
        )

    if isinstance(file.format, TFRecordFormat):
        opened = open_file(file.path)
        if not opened.version:
            raise CommandError(f"{file.path} has no modification time or tag to keep an index by")
        length = file.format.index(opened, IndexCache(), advance).checked_length()
        # A pipeline shrugs off a cache that it cannot write. Here, writing it is the whole job.
        IndexCache().get(file.format.index_kind(), opened, refuse, lambda _: None)
    else:
        length = file.format.count(file.path)
    if file.length not in (None, length):
        raise wrong_length(file.path, length, file.length or 0)
    return length
