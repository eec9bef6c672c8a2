"""`feedline convert`."""

import codecs
import sys
from dataclasses import asdict, replace
from itertools import chain
from typing import Annotated, Any

import typer

from feedline.cli.convert.columns_file import saved_schema
from feedline.cli.convert.destination import Compression, Destination, Format, destination_of
from feedline.cli.convert.inputs import Inputs, Kind, find_inputs
from feedline.cli.convert.record_output import write_records
from feedline.cli.convert.request import ReadOptions, Report, only_split
from feedline.cli.convert.splits import chosen_splits
from feedline.cli.ending import CommandError
from feedline.cli.output import JsonOption, note, print_json, say
from feedline.cli.sources import RecordFile, Source, resolve
from feedline.io.records.element_format import ElementFormat
from feedline.io.records.parquet import require_pyarrow
from feedline.wording import counted, listing

_MOST_COLUMNS_SHOWN = 60


def _csv(*names: str, help: str, metavar: str | None = None) -> Any:
    return typer.Option(
        *names, help=help, metavar=metavar, rich_help_panel="Reading CSV", show_default=False
    )


def convert(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="IN...",
            show_default=False,
            help="CSV, TSV, JSON, Parquet, WebDataset or record files, or a folder of them, of "
            "images by class, or from TFDS or tf.data.",
        ),
    ],
    output: Annotated[
        str,
        typer.Argument(
            metavar="OUT",
            show_default=False,
            help="NAME.tfrecord, NAME@N for N shards, NAME.parquet, NAME.jsonl, or a folder.",
        ),
    ],
    to: Annotated[Format | None, typer.Option(help="What to write, if OUT does not say.")] = None,
    kind: Annotated[
        Kind | None, typer.Option("--from", help="What to read, if IN does not say.")
    ] = None,
    shards: Annotated[
        int | None, typer.Option(min=1, max=99_999, help="The number of TFRecord files.")
    ] = None,
    compression: Annotated[
        Compression | None, typer.Option(help="By default gzip if OUT ends in .gz, else none.")
    ] = None,
    split: Annotated[
        str | None, typer.Option(help="The split to read from a folder, or to write into one.")
    ] = None,
    like: Annotated[
        list[str] | None,
        typer.Option(metavar="IN", help="Another input to share types or labels with. Repeatable."),
    ] = None,
    float32: Annotated[bool, typer.Option("--float32", help="Round float64 to float32.")] = False,
    encoding: Annotated[str, typer.Option(help="The encoding of a text file.")] = "utf-8",
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace OUT.")] = False,
    index: Annotated[
        bool, typer.Option("--index", help="Leave the offset index beside the records.")
    ] = False,
    fps: Annotated[
        int | None, typer.Option(min=1, help="Steps a second, for --to lerobot.")
    ] = None,
    video: Annotated[
        bool, typer.Option("--video", help="Encode images as MP4, for --to lerobot.")
    ] = False,
    delimiter: Annotated[str | None, _csv(help="One character, or tab.", metavar="CHAR")] = None,
    decimal: Annotated[str | None, _csv(help="The decimal mark: . or ,", metavar="CHAR")] = None,
    header: Annotated[
        bool | None, _csv("--header/--no-header", help="Whether the first row has the names.")
    ] = None,
    skip_rows: Annotated[int | None, _csv(help="The lines above the table.", metavar="N")] = None,
    skip_line: Annotated[
        list[int] | None, _csv(help="Leave out the row on line N. Repeatable.", metavar="N")
    ] = None,
    quotes: Annotated[
        bool | None, _csv("--quotes/--no-quotes", help="Whether quotes enclose cells, or are text.")
    ] = None,
    missing: Annotated[
        list[str] | None, _csv(help="A cell that means no value. Repeatable.", metavar="WORD")
    ] = None,
    text: Annotated[
        list[str] | None, _csv(help="Keep a column as text. Repeatable.", metavar="COLUMN")
    ] = None,
    number: Annotated[
        list[str] | None, _csv(help="Read a column as numbers. Repeatable.", metavar="COLUMN")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Convert tables, images and records, or reshard and recompress records.

    No value changes silently. The output appears only once it is complete.
    """
    delimiter = "\t" if delimiter in ("tab", "\\t") else delimiter
    lists = tuple(missing or ()), tuple(text or ()), tuple(number or ()), frozenset(skip_line or ())
    options = ReadOptions(
        split,
        encoding,
        delimiter,
        decimal,
        header,
        skip_rows,
        quotes is not False,
        *lists,
        bool(quotes),
    )
    if (fps or video) and to is not Format.LEROBOT:
        raise CommandError("--fps and --video are for --to lerobot")
    if to in (Format.LEROBOT, Format.RLDS):
        from feedline.cli.convert.episodes import convert_episodes

        if any([kind, shards, compression, like, float32, index, options != ReadOptions(split)]):
            raise CommandError(f"--to {to} takes no option for tables or record files")
        done = convert_episodes(sources, output, to, split, overwrite, fps, video)
        if as_json:
            print_json({"format": str(to), **asdict(done)})
        else:
            _print(done, output, "episode")
        return
    destination = destination_of(output, to, shards, compression, overwrite, index)
    inputs, report = find_inputs(sources, kind), Report()
    _check(options, inputs, destination)
    if like:
        others = find_inputs(like, inputs.kind)
        options = replace(options, like=tuple(others.paths))
    records = _records(inputs, destination, split, report) if inputs.kind is Kind.RECORDS else None
    destination.check([file.path for file in records.files] if records else inputs.paths)
    if records and destination.format is Format.TFRECORD:
        if float32:
            raise CommandError("--float32 is for tables; records are copied as they are")
        _copy(records, destination, report)
    else:
        require_pyarrow()
        from feedline.cli.convert.tables import convert_table

        convert_table(inputs, records, options, destination, float32, report)
    if as_json:
        print_json({"format": str(destination.format), **asdict(report)})
    else:
        _print(report, output)


def _check(options: ReadOptions, inputs: Inputs, destination: Destination) -> None:
    try:
        "".encode(codecs.lookup(options.encoding).name)
    except LookupError:
        raise CommandError(f"{options.encoding!r} is not a text encoding") from None
    mark = options.delimiter
    if mark is not None and (len(mark.encode()) != 1 or mark in '"\r\n'):
        raise CommandError(f"--delimiter is one ASCII character, or tab, not {mark!r}")
    if options.decimal not in (None, ".", ","):
        raise CommandError(f"--decimal is . or , and not {options.decimal!r}")
    if (options.skip_rows or 0) < 0:
        raise CommandError("--skip-rows cannot be negative")
    if options.skip_lines and len(inputs.paths) > 1:
        raise CommandError("--skip-line is for one file at a time")
    if both := sorted(set(options.text) & set(options.number)):
        raise CommandError(f"{listing(both)} cannot be both --text and --number")
    for_csv = replace(options, split=None, encoding=ReadOptions.encoding) != ReadOptions()
    if for_csv and inputs.kind is not Kind.CSV:
        raise CommandError(f"an option for CSV was given, but the input is {inputs.kind}")
    has_splits = inputs.kind in (Kind.RECORDS, Kind.IMAGES) or destination.format is Format.TFDS
    if options.split and not has_splits and inputs.is_listed:
        raise CommandError("--split needs a folder with splits to read, or --to tfds")


def _records(inputs: Inputs, destination: Destination, split: str | None, report: Report) -> Source:
    source, is_tfds = resolve(inputs.paths), destination.format is Format.TFDS
    if isinstance(source.files[0].format, ElementFormat):
        raise CommandError(f"{source.files[0].path} holds no records; leave out --from")
    if source.tfds_folder:
        if is_tfds:
            raise CommandError(f"{source.tfds_folder} is a TFDS folder already")
        source = resolve(inputs.paths, split)
        only_split(list(dict.fromkeys(file.split for file in source.files)), inputs.paths[0])
    else:
        splits = chosen_splits([file.path for file in source.files], inputs, split, is_tfds)
        files = [RecordFile(path, name) for name, paths in splits.items() for path in paths]
        source = replace(source, files=files)
    if source.skipped:
        report.note(f"skipped what holds no records: {listing(source.skipped)}")
    return source


def _copy(source: Source, destination: Destination, report: Report) -> None:
    """Keeps the order and the bytes of the records, whatever they hold."""
    total = None
    if all(file.length is not None for file in source.files):
        total = sum(file.length or 0 for file in source.files)
    elif (destination.shards or 1) > 1:
        total = sum(file.format.count(file.path) for file in source.files)
    blocks = chain.from_iterable(file.blocks() for file in source.files)
    schema = saved_schema([file.path for file in source.files])
    report.rows = write_records(blocks, total, destination, schema)
    report.files = destination.paths


def _print(report: Report, output: str, noun: str = "record") -> None:
    files = f" in {counted(len(report.files), 'file')}" if len(report.files) > 1 else ""
    say(f"Wrote {counted(report.rows, 'row' if report.columns else noun)} to {output}{files}")
    shown = report.columns[:_MOST_COLUMNS_SHOWN]
    width = max((len(column["name"]) for column in shown), default=0)
    for column in shown:
        missing = f"{column['missing']:,} missing" if column.get("missing") else ""
        say(f"  {column['name']:{min(width, 40)}}  {column['type']:8} {missing}".rstrip())
    if len(shown) < len(report.columns):
        say(f"  and {counted(len(report.columns) - len(shown), 'more column')}")
    sys.stdout.flush()
    for text in report.notes:
        note(f"note: {text}")
