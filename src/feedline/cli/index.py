"""`feedline index`."""

from collections.abc import Callable
from typing import Annotated, NoReturn

import typer

from feedline.cli.ending import CommandError
from feedline.cli.output import JsonOption, print_json, say
from feedline.cli.sources import PathsArgument, RecordFile, SplitOption, resolve
from feedline.io.files import is_url, open_file
from feedline.io.files.threads import concurrently
from feedline.io.progress import progress
from feedline.io.records import cache_folder
from feedline.io.records.index import IndexCache, leave_beside_data
from feedline.io.records.indexed_files import wrong_length
from feedline.io.records.streamed import StreamedFormat
from feedline.wording import counted


def index(
    paths: PathsArgument,
    split: SplitOption = None,
    beside: Annotated[
        bool, typer.Option("--beside", help="Leave it beside the data, for every job and machine.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Build the offset index ahead of a run that shuffles globally or reads by position."""
    from feedline.cli import episodes

    place = "beside the data" if beside else f"in {cache_folder()}"
    if folder := episodes.lerobot_folder(paths):
        steps = episodes.index_steps(folder, [split or "all"], beside)
        if as_json:
            print_json({"steps": steps, "cache_folder": cache_folder()})
        else:
            say(f"Indexed {counted(steps, 'step')}. The index is kept {place}")
        return
    source = resolve(paths, split)
    files = source.files
    workers = 16 if is_url(files[0].path) else 4
    sizes = concurrently(_indexable_size, files, workers)
    with progress("Indexing", sum(sizes)) as advance:
        lengths = concurrently(lambda file: _build(file, beside, advance), files, workers)
    indexed = sum(isinstance(file.format, StreamedFormat) for file in files)
    found = {"records": sum(lengths)}
    if source.tfds_folder and episodes.is_rlds(source):
        splits = [name for name, count in source.split_lengths().items() if count]
        found["steps"] = episodes.index_steps(source.tfds_folder, splits, beside)
    if as_json:
        listed = [
            {"path": file.path, "records": length}
            for file, length in zip(files, lengths, strict=True)
        ]
        print_json({**found, "cache_folder": cache_folder(), "files": listed})
        return
    held = f"{counted(sum(lengths), 'record')} in {counted(len(files), 'file')}"
    if "steps" in found:
        say(f"Indexed {held}, with {counted(found['steps'], 'step')}. The index is kept {place}")
    elif indexed:
        say(f"Indexed {held}. The index is kept {place}")
    else:
        say(f"Nothing to build for {held}: the format has an index of its own")


def _indexable_size(file: RecordFile) -> int:
    if file.compression:
        raise CommandError(
            f"{file.path} is {file.compression}-compressed, so it cannot be read by position; "
            "unpack it with `feedline convert`"
        )
    return open_file(file.path).size if isinstance(file.format, StreamedFormat) else 0


def _build(file: RecordFile, beside: bool, advance: Callable[[int], None]) -> int:
    def refuse() -> NoReturn:
        raise CommandError(
            f"the index of {file.path} could not be kept in {cache_folder()}; set "
            "FEEDLINE_CACHE_DIR to a folder that can be written"
        )

    if isinstance(file.format, StreamedFormat):
        opened = open_file(file.path)
        if not (opened.version or beside):
            raise CommandError(f"{file.path} has no modification time or tag to keep an index by")
        kind, found = file.format.index_kind(), file.format.index(opened, IndexCache(), advance)
        length = found.checked_length()
        if beside:
            try:
                leave_beside_data(kind, opened, found.offsets)
            except ValueError as error:
                raise CommandError(str(error)) from None
        else:  # A pipeline shrugs off a cache that it cannot write. Here, that is the whole job.
            IndexCache().get(kind, opened, refuse, lambda _: None)
    else:
        length = file.format.count(file.path)
    if file.length not in (None, length):
        raise wrong_length(file.path, length, file.length or 0)
    return length
