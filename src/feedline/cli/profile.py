"""What a source holds, feature by feature: the facts behind `inspect` and `view`."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from feedline.cli.other_records import identify
from feedline.cli.row_survey import RowSurvey
from feedline.cli.sampling import Record, Sample
from feedline.cli.statistics import Numbers, Strings
from feedline.cli.values import KIND_NAMES, as_text, show_range, show_value, show_values
from feedline.errors import ParseError
from feedline.io.examples.contents import decode_sequence_example
from feedline.io.examples.survey import KeySummary, Survey
from feedline.io.records.json_rows import JsonFormat
from feedline.io.records.tar_samples import TarFormat
from feedline.values.arrays import Array
from feedline.wording import counted

Features = dict[str, Array | None]
FeatureLists = dict[str, list[Array | None]]
Watcher = Callable[[Record, Features, FeatureLists], None]

_SAMPLES = 3
_OTHER_RECORDS = 20
_OTHER_BYTES = 8 << 20
_MOST_COLUMNS = 2000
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

    def __init__(self, dtype: np.dtype[Any], joins_numbers: bool) -> None:
        """JSON writes a whole number without a point, so there `1` and `0.5` are of one kind."""
        self._kinds = "if" if joins_numbers and dtype.kind != "O" else dtype.kind
        self.statistics = Strings() if dtype.kind == "O" else Numbers(dtype)
        self.samples: dict[str, None] = {}

    def add(self, arrays: list[Array]) -> None:
        for values in arrays[:50]:
            if len(self.samples) < _SAMPLES and len(values):
                self.samples[show_values(values)] = None
        if alike := [values for values in arrays if values.dtype.kind in self._kinds]:
            self.statistics.add(np.concatenate(alike))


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
    """Reads the sample. `watch` sees each record that has features, decoded."""

    def __init__(self, sample: Sample, watch: Watcher | None = None) -> None:
        self.sample = sample
        self._survey, self._rows = Survey(), RowSurvey()
        self.types: Counter[str] = Counter()
        self._columns: dict[tuple[str, bool], Column] = {}
        self._others: list[bytes] = []
        for piece in sample:
            self._add(piece, watch)
        self.examples = self.types.total() - self.types["other"]
        """How many records had features."""
        self.features = self._described(self._rows.features() | self._survey.features(), False)
        self.feature_lists = self._described(self._survey.feature_lists(), True)

    def _add(self, records: list[Record], watch: Watcher | None) -> None:
        arrays: defaultdict[tuple[str, bool], list[Array]] = defaultdict(list)
        for record in records:
            kind, features, lists = self._decoded(record)
            self.types[kind] += 1
            if kind == "other":
                others = self._others
                if len(others) < _OTHER_RECORDS and sum(map(len, others)) < _OTHER_BYTES:
                    others.append(record.data)
                continue
            for key, values in features.items():
                if values is not None:
                    arrays[key, False].append(values)
            for key, steps in lists.items():
                arrays[key, True] += [values for values in steps if values is not None]
            if watch:
                watch(record, features, lists)
        for name, found in arrays.items():
            if found and name not in self._columns and len(self._columns) < _MOST_COLUMNS:
                self._columns[name] = Column(found[0].dtype, self.has_rows)
            if name in self._columns:
                self._columns[name].add(found)

    def _decoded(self, record: Record) -> tuple[str, Features, FeatureLists]:
        format = record.file.format
        if not isinstance(format, JsonFormat | TarFormat):
            kind = self._survey.add(record.data)
            features, lists = ({}, {}) if kind == "other" else decode_sequence_example(record.data)
            return kind, features, lists
        try:
            row = format.element(record.data)
        except ParseError:
            return "other", {}, {}
        name = "json_object" if isinstance(format, JsonFormat) else "webdataset_sample"
        return name, self._rows.add(row), {}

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
