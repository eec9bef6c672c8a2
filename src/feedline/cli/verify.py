"""`feedline verify`."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import asdict, dataclass
from fnmatch import fnmatchcase
from typing import Annotated

import typer

from feedline.cli.ending import CommandError, explain
from feedline.cli.intact import intact_counts
from feedline.cli.output import JsonOption, print_json, say
from feedline.cli.pictures import cut_pictures
from feedline.cli.sources import PathsArgument, RecordFile, Source, SplitOption, resolve
from feedline.errors import DataLossError, ParseError
from feedline.io.files import as_path, is_url, open_file
from feedline.io.files.patterns import is_glob
from feedline.io.files.shard_sets import gaps, is_lost, refuse_generations
from feedline.io.progress import progress
from feedline.io.records import Damage, TFRecordFormat, scan_damage
from feedline.io.records.element_format import ElementFormat
from feedline.io.records.tar_samples import TarFormat
from feedline.io.records.tfrecord import FRAME_BYTES
from feedline.wording import counted

_PIECE_BYTES = 512 << 10


@dataclass(frozen=True)
class Problem:
    kind: str
    """One of "damage", "missing", "unreadable" and "count"."""
    path: str
    message: str
    record: int | None = None
    offset: int | None = None
    bytes_skipped: int | None = None


def verify(
    paths: PathsArgument,
    split: SplitOption = None,
    out: Annotated[
        str | None,
        typer.Option(
            "--salvage",
            metavar="OUT",
            help="Copy every intact record to this new file, or new folder for several files.",
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Check every checksum, and a folder's shards against its metadata."""
    source = resolve(paths, split, checks_shards=False)
    salvage = None
    if out is not None:
        from feedline.cli.salvage import Salvage

        salvage = Salvage(source, out)
    problems: list[Problem] = []
    failures = records = 0

    def report(problem: Problem) -> None:
        nonlocal failures
        failures += 1
        if as_json:
            problems.append(problem)
        else:
            say(problem.message)

    for problem in _set_problems(source, paths):
        report(problem)
    with salvage or nullcontext(), progress("Verifying", _total_bytes(source)) as advance:
        intact = {} if salvage else intact_counts(source.files, advance)
        for file in source.files:
            if file in intact and file.length in (None, intact[file]):
                records += intact[file]
                continue
            found = _checked(file, advance, report)
            records += salvage.copy(file, found) if salvage else sum(map(len, found))
    files = counted(len(source.files), "file")
    if as_json:
        print_json(
            {
                "ok": not failures,
                "files": len(source.files),
                "intact_records": records,
                "problems": list(map(asdict, problems)),
                "skipped_files": source.skipped,
                "salvaged_to": salvage.path if salvage else None,
            }
        )
    else:
        for path in source.skipped:
            reason = "the metadata does not list it" if source.info else "it holds no records"
            say(f"{path}: not checked, as {reason}")
        if salvage:
            say(f"Copied {counted(records, 'intact record')} to {salvage.path}")
        if not failures:
            say(f"No damage: {counted(records, 'record')} in {files}")
    if failures:
        kept = counted(records, "intact record")
        raise CommandError(f"found {counted(failures, 'problem')} and {kept} in {files}")


def _set_problems(source: Source, arguments: list[str]) -> Iterator[Problem]:
    """Of a plain folder or a glob, going by names such as `train-00001-of-00004`."""
    if source.tfds_folder is not None:
        return
    paths = [file.path for file in source.files]
    try:
        refuse_generations(paths)
    except DataLossError as error:
        yield Problem("count", str(error.path), str(error))
    patterns = ["*"] if source.folder else [as_path(each) for each in arguments if is_glob(each)]
    for gap in gaps(paths):
        path, shards, _ = gap
        if any(fnmatchcase(path, pattern) for pattern in patterns) if patterns else is_lost(gap):
            yield Problem("missing", path, f"{path}: missing from its set of {shards} shards")


def _total_bytes(source: Source) -> int | None:
    """What `_checked` will count, where that is known beforehand."""
    if not any(is_url(file.path) for file in source.files):
        with suppress(OSError):
            if all(_is_tfrecord(file) and not file.compression for file in source.files):
                return sum(open_file(file.path).size for file in source.files)
    return None


def _is_tfrecord(file: RecordFile) -> bool:
    return isinstance(file.format, TFRecordFormat)


def _checked(
    file: RecordFile, advance: Callable[[int], None], report: Callable[[Problem], None]
) -> Iterator[list[bytes]]:
    """The intact records of a file, in pieces. Everything else is reported."""
    count, lost, is_damaged = 0, 0, False
    for found in _scan(file):
        if isinstance(found, Problem):
            is_damaged = True
            lost += found.record is not None
            report(found)
            continue
        advance(sum(map(len, found)) + FRAME_BYTES * len(found))
        causes = _cut_pictures_in(file, found)
        for place, cause in causes.items():
            message = f"{file.path}: record {count + lost + place}: {cause}"
            report(Problem("damage", file.path, message, count + lost + place))
        count += len(found)
        yield [each for place, each in enumerate(found) if place not in causes] if causes else found
    if file.length not in (None, count) and (count or not is_damaged):
        held = counted(count, "intact record" if is_damaged else "record")
        message = f"{file.path}: holds {held}, but the metadata says {file.length:,}"
        report(Problem("count", file.path, message))


def _cut_pictures_in(file: RecordFile, records: list[bytes]) -> dict[int, str]:
    if not isinstance(file.format, TarFormat):
        return cut_pictures(records)
    found = (cut_pictures(list(file.format.element(record).values())) for record in records)
    return {place: causes[min(causes)] for place, causes in enumerate(found) if causes}


def _scan(file: RecordFile) -> Iterator[list[bytes] | Problem]:
    try:
        yield from _scan_frames(file) if _is_tfrecord(file) else _scan_container(file)
    except OSError as error:
        kind = "missing" if isinstance(error, FileNotFoundError) else "unreadable"
        yield Problem(kind, file.path, explain(error))


def _scan_frames(file: RecordFile) -> Iterator[list[bytes] | Problem]:
    records: list[bytes] = []
    size = 0
    for found in scan_damage(file.path):
        if isinstance(found, Damage):
            yield records
            records, size = [], 0
            yield Problem("damage", file.path, str(found), found.record, found.offset, found.size)
            continue
        records.append(found)
        size += len(found) + FRAME_BYTES
        if size >= _PIECE_BYTES:
            yield records
            records, size = [], 0
    yield records


def _scan_container(file: RecordFile) -> Iterator[list[bytes] | Problem]:
    reader = file.format.open(file.path)
    while not reader.finished:
        try:
            if block := reader.read_block():
                yield from _readable(file, block.records, block.first)
        except DataLossError as error:
            yield Problem("damage", file.path, str(error), error.record)


def _readable(
    file: RecordFile, records: list[bytes], first: int
) -> Iterator[list[bytes] | Problem]:
    if not isinstance(file.format, ElementFormat):
        yield records
        return
    for number, record in enumerate(records, first):
        try:
            file.format.element(record)
            yield [record]
        except ParseError as error:
            yield Problem("damage", file.path, f"{file.path}: record {number}: {error}", number)
