"""What a source holds, feature by feature: the facts behind `inspect` and `view`."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from feedline.cli.other_records import identify
from feedline.cli.row_survey import RowSurvey
from feedline.cli.sampling import Record, Sample
from feedline.cli.statistics import Numbers, Strings
from feedline.cli.values import KIND_NAMES, as_text, show_range, show_value, show_values
from feedline.errors import ParseError
from feedline.io.examples.contents import decode_sequence_example
from feedline.io.examples.survey import ByKey, KeySummary, Survey
from feedline.io.files.threads import map_ahead
from feedline.io.records.json_rows import JsonFormat
from feedline.io.records.tar_samples import TarFormat
from feedline.values.arrays import Array, splits_from_lengths
from feedline.wording import counted

Features = dict[str, Array | None]
FeatureLists = dict[str, list[Array | None]]
Watcher = Callable[[Record, Features, FeatureLists], None]

_SAMPLES = 3
_SAMPLED_ROWS = 50
_GROUP_BYTES = 8 << 20
"""Python's work is by key and group, so a group holds many records even if they are wide."""
_OTHER_RECORDS = 20
_OTHER_BYTES = 8 << 20
_MOST_COLUMNS = 2000
_ROW_TYPES: dict[type, str] = {JsonFormat: "json_object", TarFormat: "webdataset_sample"}
_FORMAT_NAMES = {"tfrecord": "TFRecord", "array_record": "ArrayRecord", "parquet": "Parquet"}
_TYPE_NAMES = {
    "example": "Example",
    "sequence_example": "SequenceExample",
    "json_object": "JSON object",
    "webdataset_sample": "WebDataset sample",
    "other": "other",
}


class Column:
    """The values of one key. Of a key with several kinds, the statistics are of the first."""

    def __init__(self, dtype: np.dtype[Any], joins_numbers: bool, counts: bool) -> None:
        """JSON writes a whole number without a point, so there `1` and `0.5` are of one kind."""
        self._kinds = "if" if joins_numbers and dtype.kind != "O" else dtype.kind
        self.statistics = Strings(counts) if dtype.kind == "O" else Numbers(dtype, counts)
        self.samples: dict[str, None] = {}

    def add(self, values: Array, splits: Array) -> None:
        if len(self.samples) < _SAMPLES:
            self._add_samples(values, splits[: _SAMPLED_ROWS + 1].tolist())
        if values.dtype.kind in self._kinds:
            self.statistics.add(values)

    def _add_samples(self, values: Array, splits: list[int]) -> None:
        rows = [values[start:stop] for start, stop in pairwise(splits) if start < stop]
        for row in {row.tobytes(): row for row in rows}.values():
            if len(self.samples) < _SAMPLES:
                self.samples[show_values(row)] = None


class Feature(NamedTuple):
    key: str
    summary: KeySummary
    missing: float
    """The share of records that lack it."""
    column: Column | None

    @property
    def kinds(self) -> list[str]:
        return [KIND_NAMES[dtype] for dtype in self.summary.dtypes]

    @property
    def content(self) -> str | None:
        statistics = self.column and self.column.statistics
        return statistics.content if isinstance(statistics, Strings) else None

    @property
    def samples(self) -> list[str]:
        return list(self.column.samples) if self.column else []

    def describe_kind(self) -> str:
        kinds = " and ".join(self.kinds) or "none"
        return f"{kinds} ({self.content})" if self.content else kinds

    def describe_length(self) -> str:
        length, steps = show_range(self.summary.lengths), self.summary.steps
        return length if steps is None else f"{show_range(steps)} steps of {length}"


class Profile:
    """Reads the sample. `watch` sees each record that has features, decoded.

    The values are counted, as charts need them, only with `watch`.
    """

    def __init__(self, sample: Sample, watch: Watcher | None = None) -> None:
        self.sample, self._watch = sample, watch
        self._survey, self._rows = Survey(), RowSurvey()
        self.types: Counter[str] = Counter()
        self._columns: dict[tuple[str, bool], Column] = {}
        self._others: list[bytes] = []
        for records, group in map_ahead(_regrouped, _groups(sample)):
            self._add_rows(records) if group is None else self._add_examples(records, group)
        self.examples = self.types.total() - self.types["other"]
        """How many records had features."""
        self.features = self._described(self._rows.features() | self._survey.features(), False)
        self.feature_lists = self._described(self._survey.feature_lists(), True)

    def _add_examples(self, records: list[Record], group: ByKey) -> None:
        types = self._survey.add_group(group)
        self.types.update(types)
        for key, is_list, values, splits in group.values():
            self._add_values((key, is_list), values, splits)
        for record, kind in zip(records, types, strict=True):
            if kind == "other":
                self._add_other(record)
            elif self._watch:
                self._watch(record, *decode_sequence_example(record.data))

    def _add_rows(self, records: list[Record]) -> None:
        arrays: defaultdict[tuple[str, str], list[Array]] = defaultdict(list)
        for record in records:
            format: Any = record.file.format
            try:
                features = self._rows.add(format.element(record.data))
            except ParseError:
                self.types["other"] += 1
                self._add_other(record)
                continue
            self.types[_ROW_TYPES[type(format)]] += 1
            for key, values in features.items():
                if values is not None:
                    arrays[key, values.dtype.kind].append(values)
            if self._watch:
                self._watch(record, features, {})
        for (key, _), found in arrays.items():
            splits = splits_from_lengths(list(map(len, found)))
            self._add_values((key, False), np.concatenate(found), splits)

    def _add_other(self, record: Record) -> None:
        if len(self._others) < _OTHER_RECORDS and sum(map(len, self._others)) < _OTHER_BYTES:
            self._others.append(record.data)

    def _add_values(self, name: tuple[str, bool], values: Array, splits: Array) -> None:
        if name not in self._columns and len(self._columns) < _MOST_COLUMNS:
            self._columns[name] = Column(values.dtype, self.has_rows, self._watch is not None)
        if name in self._columns:
            self._columns[name].add(values, splits)

    @property
    def has_rows(self) -> bool:
        """Whether some features are of records that their dataset decodes, with no parse spec."""
        return "json_object" in self.types or "webdataset_sample" in self.types

    def _described(self, summaries: dict[str, KeySummary], is_list: bool) -> list[Feature]:
        total = self.examples
        return [
            Feature(key, each, (total - each.present) / total, self._columns.get((key, is_list)))
            for key, each in summaries.items()
        ]

    @property
    def formats(self) -> list[str]:
        return sorted({file.format.describe() for file in self.sample.files_read})

    @property
    def compressions(self) -> list[str]:
        return sorted({file.compression or "none" for file in self.sample.files_read})

    @property
    def others(self) -> str | None:
        """What the records of other types look like."""
        return identify(self._others) if self._others else None

    @property
    def other_samples(self) -> list[str]:
        return [
            show_value(record) if as_text(record) else f"{show_value(record)} {record[:12]!r}"
            for record in self._others[:_SAMPLES]
        ]

    def describe_format(self) -> str:
        formats = " and ".join(_FORMAT_NAMES.get(name, name) for name in self.formats) or "empty"
        if "tfrecord" not in self.formats:
            return formats
        return f"{formats}, {' and '.join(self.compressions).replace('none', 'uncompressed')}"

    def describe_types(self) -> str:
        if len(self.types) == 1:
            return self.others or _TYPE_NAMES[next(iter(self.types))]
        parts = [
            f"{count:,} other ({self.others})"
            if name == "other"
            else counted(count, _TYPE_NAMES[name])
            for name, count in self.types.most_common()
        ]
        return ", ".join(parts) or "no records"


def _groups(sample: Sample) -> Iterator[list[Record]]:
    """Each is all Examples, or all rows that their format decodes."""
    group: list[Record] = []
    size = 0
    for piece in filter(None, sample):
        if group and (size >= _GROUP_BYTES or piece[0].file.format != group[0].file.format):
            yield group
            group, size = [], 0
        group += piece
        size += sum([len(record.data) + 256 for record in piece])
    if group:
        yield group


def _regrouped(records: list[Record]) -> tuple[list[Record], ByKey | None]:
    if type(records[0].file.format) in _ROW_TYPES:
        return records, None
    return records, ByKey.of([record.data for record in records], keeps_values=True)
