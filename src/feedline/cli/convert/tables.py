"""Conversions that go through a table. Importing this module needs pyarrow."""

import base64
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from isal import igzip

from feedline import catalog
from feedline.cli.convert import example_form
from feedline.cli.convert.csv_input import read_csv
from feedline.cli.convert.destination import Compression, Destination, Format
from feedline.cli.convert.element_input import read_saved, read_webdataset
from feedline.cli.convert.image_input import read_images
from feedline.cli.convert.inputs import Inputs, Kind
from feedline.cli.convert.json_input import read_json_lines
from feedline.cli.convert.parquet_input import read_parquet
from feedline.cli.convert.record_input import read_records
from feedline.cli.convert.record_output import CHANGED, write_records
from feedline.cli.convert.request import ReadOptions, Report, only_split
from feedline.cli.convert.splits import chosen_splits, other_splits
from feedline.cli.convert.table import Table, Tables, leaf_types, narrowed, stored_form, with_text
from feedline.cli.convert.table_output import write_json_lines, write_parquet
from feedline.cli.convert.tfds_input import read_split
from feedline.cli.convert.tfds_output import write_folder
from feedline.cli.ending import CommandError
from feedline.cli.sources import Source
from feedline.errors import FeedlineError
from feedline.io import gfile
from feedline.io.files import atomic_write
from feedline.io.files.threads import map_ahead
from feedline.io.progress import progress
from feedline.io.tabular import arrow
from feedline.io.tabular.arrow import JSON, pa
from feedline.wording import listing

_READERS = {Kind.CSV: read_csv, Kind.JSONL: read_json_lines, Kind.WEBDATASET: read_webdataset}


def convert_table(
    inputs: Inputs,
    records: Source | None,
    options: ReadOptions,
    destination: Destination,
    float32: bool,
    report: Report,
) -> None:
    tables = _read(inputs, records, options, destination.format is Format.TFDS, report)
    if not all(table.rows and len(table.schema) for table in tables.values()):
        raise CommandError(f"{inputs.paths[0]} holds no rows to convert")
    if float32:
        tables = {split: narrowed(table) for split, table in tables.items()}
    report.rows = sum(table.rows for table in tables.values())
    if destination.format is Format.TFDS:
        splits = {split or options.split or "train": table for split, table in tables.items()}
        report.files = write_folder(splits, destination, report)
        _describe(next(iter(tables.values())), report, is_stored=True)
        return
    table = tables[only_split(list(tables), inputs.paths[0])]
    if destination.format is Format.PARQUET and table.may_hide_text:
        table = with_text(table)
    _describe(table, report, is_stored=destination.format is Format.TFRECORD)
    report.files = destination.paths
    if destination.format is Format.TFRECORD:
        _write_examples(table, destination, report)
        return
    with destination.staged() as hidden, atomic_write(*hidden.values()) as file:
        if destination.format is Format.PARQUET:
            write_parquet(_counted(table, report), table.schema, file)
        elif destination.compression is Compression.GZIP:
            with igzip.IGzipFile("", "wb", fileobj=file, mtime=0) as packed:  # type: ignore[no-untyped-call]
                write_json_lines(_counted(table, report), packed)
        else:
            write_json_lines(_counted(table, report), file)


def _read(
    inputs: Inputs, records: Source | None, options: ReadOptions, keeps_apart: bool, report: Report
) -> dict[str | None, Table]:
    if records is not None:
        return _read_records(records, report)
    if inputs.kind is Kind.TF_DATA:
        return {None: read_saved(inputs.paths[0])}
    if inputs.kind is not Kind.IMAGES:
        splits = chosen_splits(inputs.paths, inputs, options.split, keeps_apart)
        chosen = [path for paths in splits.values() for path in paths]
        alike = _read_alike(inputs, chosen, options, report)
        return {split: alike.of(paths) for split, paths in splits.items()}
    tables = read_images(inputs.paths[0], options, report)
    if options.split is None or None in tables:
        return tables
    if options.split not in tables:
        names = listing([str(split) for split in tables])
        raise CommandError(f"{inputs.paths[0]} has no split {options.split!r}, only {names}")
    return {options.split: tables[options.split]}


def _read_alike(inputs: Inputs, paths: list[str], options: ReadOptions, report: Report) -> Tables:
    """A split that is converted on its own gets the types that it would get with the others."""
    if inputs.kind is Kind.PARQUET:
        return read_parquet(paths, inputs.partitions or {}, report)
    read = _READERS[inputs.kind]
    if options.like or inputs.kind is Kind.WEBDATASET:
        return read(paths, options, report)
    others = sorted(set(inputs.paths).difference(paths))
    if len(inputs.paths) == 1:
        others = [path for path in other_splits(paths[0]) if not gfile.isdir(path)]
    if others:
        notes = Report()
        try:
            tables = read(paths, replace(options, like=tuple(others)), notes)
        except CommandError as error:
            report.note(f"the types may differ from those of {listing(others)}: {error}")
        else:
            report.note(f"the types also fit {listing(others)}")
            report.notes += notes.notes
            return tables
    return read(paths, options, report)


def _read_records(source: Source, report: Report) -> dict[str | None, Table]:
    splits = defaultdict(list)
    for file in source.files:
        splits[file.split].append(file)
    if source.tfds_folder:
        try:
            tree = catalog.info(source.tfds_folder).features
            return {split: read_split(tree, files) for split, files in splits.items()}
        except (FeedlineError, FileNotFoundError) as error:
            report.note(f"the columns are the records' own keys, with flat lists: {error}")
    alike = read_records(source.files, report)
    return {split: alike.of([file.path for file in files]) for split, files in splits.items()}


def _counted(table: Table, report: Report) -> Iterator[Any]:
    with progress("Writing", table.rows, "rows") as advance:
        for batch in _checked(table, report):
            yield batch
            advance(len(batch))


def _checked(table: Table, report: Report) -> Iterator[Any]:
    rows = 0
    for batch in table.batches():
        rows += len(batch)
        for facts, column in zip(report.columns, batch.columns, strict=True):
            facts["missing"] = facts.get("missing", 0) + column.null_count
        yield batch
    if rows != table.rows:
        raise CommandError(CHANGED)


def _write_examples(table: Table, destination: Destination, report: Report) -> None:
    example_form.stored_keys(table.schema)  # Refuses columns whose keys collide.
    used = set()

    def blocks() -> Iterator[list[bytes]]:
        for records, keys in map_ahead(example_form.encode, _checked(table, report)):
            used.update(keys)
            yield records

    schema = base64.b64encode(table.schema.serialize()).decode()
    write_records(blocks(), table.rows, destination, schema)
    leaves = {"/".join(path): kind for path, kind in leaf_types(table.schema).items()}
    for kind, form in [
        (pa.float64(), "the nearest float32, and exactly in NAME.float64 (--float32 omits that)"),
        (pa.uint64(), "the int64 of the same bits"),
        (pa.bool_(), "0 and 1"),
    ]:
        if names := [key for key, each in leaves.items() if each == kind]:
            report.note(f"{listing(names)}: stored as {form}")
    if markers := sorted(key for key in used - set(leaves) if not key.endswith(example_form.EXACT)):
        report.note(f"lengths of inner lists and places of nulls are in {listing(markers)}")


def _describe(table: Table, report: Report, is_stored: bool) -> None:
    report.columns = [{"name": each.name, "type": _type_name(each.type)} for each in table.schema]
    for path, kind in leaf_types(table.schema).items() if is_stored else ():
        if form := stored_form(kind):
            report.note(f"{'/'.join(path)!r} is stored as {form}")


def _type_name(kind: Any) -> str:
    if pa.types.is_struct(kind):
        return f"{{{', '.join(f'{each.name}: {_type_name(each.type)}' for each in kind)}}}"
    if arrow.is_list(kind):
        return f"[{_type_name(kind.value_type)}]"
    if pa.types.is_floating(kind):
        return f"float{kind.bit_width}"
    if kind == JSON:
        return "json"
    return "text" if arrow.is_text(kind) else "bytes" if arrow.is_binary(kind) else str(kind)
