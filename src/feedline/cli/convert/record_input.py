"""Examples and SequenceExamples as a table."""

import base64
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from feedline.cli.convert import example_form
from feedline.cli.convert.columns_file import saved_schema
from feedline.cli.convert.example_form import EXACT, Stored
from feedline.cli.convert.request import Report
from feedline.cli.convert.table import Tables, batch_of
from feedline.cli.ending import CommandError
from feedline.cli.sources import RecordFile
from feedline.errors import ParseError
from feedline.io.examples import RaggedFeature, SequenceExampleParser, Survey
from feedline.io.examples.contents import outline
from feedline.io.examples.kinds import dtype_name
from feedline.io.examples.survey import ByKey, KeySummary
from feedline.io.files.threads import map_ahead
from feedline.io.progress import progress
from feedline.io.tabular import arrow
from feedline.io.tabular.arrow import pa
from feedline.wording import listing

_TYPES = {bytes: pa.binary(), np.float32: pa.float32(), np.int64: pa.int64()}


def converted_blocks(
    files: list[RecordFile], convert: Callable[[list[bytes]], Any]
) -> Iterator[Any]:
    """`convert` runs on several threads at once."""

    def blocks() -> Iterator[tuple[str, int, list[bytes]]]:
        for file in files:
            first = 0
            for records in file.blocks():
                yield file.path, first, records
                first += len(records)

    def converted(block: tuple[str, int, list[bytes]]) -> Any:
        path, first, records = block
        try:
            return convert(records)
        except (ParseError, CommandError) as error:
            index = getattr(error, "index", None)
            place = f"from record {first} on" if index is None else f"record {first + index}"
            raise CommandError(f"{path}, {place}: {error}") from None

    return map_ahead(converted, blocks())


def read_records(files: list[RecordFile], report: Report) -> Tables:
    steps: dict[str, KeySummary] = {}
    if saved := saved_schema([file.path for file in files]):
        flat = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(saved)))
        counts = {file.path: file.format.count(file.path) for file in files}
    else:
        survey, counts = _survey(files)
        steps = survey.feature_lists()
        flat = _flat_schema(survey.features(), survey.record_types.total(), report)
    if not len(flat) and not steps:
        raise CommandError(f"{files[0].path}: the records hold no features to convert")
    schema = flat
    for key, summary in steps.items():
        item = _TYPES[_dtype(key, summary)]
        kind = pa.list_(item if summary.lengths == (1, 1) else pa.list_(item))
        schema = schema.append(pa.field(f"{key}.steps" if key in flat.names else key, kind))
    ragged = partial(RaggedFeature, row_splits_dtype=np.int64)
    parser = SequenceExampleParser(
        {key: ragged(dtype) for key, dtype in example_form.stored_keys(flat).items()},
        {key: ragged(_dtype(key, summary)) for key, summary in steps.items()},
    )

    def convert(records: list[bytes]) -> Any:
        context, lists, _ = parser.parse_batch(records)
        outline_of = cache(lambda row: outline(records[row]) or ({}, {}))

        def absent(splits: Any, lacks: Callable[[Any], bool]) -> Any:
            mask = np.diff(splits) == 0
            mask[mask] = [lacks(outline_of(row)) for row in np.flatnonzero(mask).tolist()]
            return mask

        def read(key: str, dtype: Any, tells_absent: bool) -> Stored:
            values, splits = context[key].values, context[key].row_splits
            lacks = lambda found: not found[0].get(key, (0, 0))[0]  # noqa: E731
            return Stored(values, splits, absent(splits, lacks) if tells_absent else None)

        def read_steps(key: str) -> Any:
            splits, inner = lists[key].row_splits, lists[key].values
            items = pa.array(inner.values, _TYPES[_dtype(key, steps[key])])
            if steps[key].lengths != (1, 1):
                items = arrow.lists(items, inner.row_splits)
            return arrow.lists(items, splits, absent(splits, lambda found: key not in found[1]))

        columns = example_form.decode(flat, read).columns
        return batch_of([*columns, *map(read_steps, steps)], schema)

    named = {file.path: [file] for file in files}
    return Tables(schema, counts, lambda path: converted_blocks(named[path], convert), not saved)


def _survey(files: list[RecordFile]) -> tuple[Survey, dict[str, int]]:
    survey, counts = Survey(), {}

    def regrouped(records: list[bytes]) -> ByKey:
        if "other" in (group := ByKey.of(records)).types:
            cause = "it is neither an Example nor a SequenceExample, so it has no columns"
            raise ParseError(cause, index=group.types.index("other"))
        return group

    with progress("Finding the types", unit="records") as advance:
        for file in files:
            counts[file.path] = 0
            for group in converted_blocks([file], regrouped):
                count = len(survey.add_group(group))
                counts[file.path] += count
                advance(count)
    return survey, counts


def _dtype(key: str, summary: KeySummary) -> Any:
    if len(summary.dtypes) > 1:
        names = " and as ".join(map(dtype_name, summary.dtypes))
        raise CommandError(
            f"{key!r} is stored as {names}, and a column has one type; `feedline head` prints "
            "such records as JSON Lines"
        )
    return summary.dtypes[0] if summary.dtypes else bytes


def _flat_schema(keys: dict[str, KeySummary], rows: int, report: Report) -> Any:
    exact = {
        key
        for key, summary in keys.items()
        if summary.dtypes == (np.float32,)
        and keys.get(key + EXACT) == summary._replace(dtypes=(bytes,))
    }
    types, emptied = {}, []
    for key, summary in keys.items():
        if key.endswith(EXACT) and key.removesuffix(EXACT) in exact:
            continue
        kind = pa.float64() if key in exact else _TYPES[_dtype(key, summary)]
        # Some writers mark a missing value with an empty list, and then never leave the key out.
        if summary.lengths == (0, 1) and summary.present == rows:
            emptied.append(key)
        elif summary.lengths != (1, 1) and summary.present:
            kind = pa.list_(kind)
        types[key] = kind
    if emptied:
        report.note(f"an empty list is read as a missing value in {listing(emptied)}")
    # The places of a list's null items are read with the list.
    for key in [key for key in types if key.endswith(".nulls1")]:
        if arrow.is_list(types.get(key.removesuffix(".nulls1"), pa.null())):
            del types[key]
    return pa.schema(types)
