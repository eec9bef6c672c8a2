"""Counts what many records hold, key by key."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from feedline._native import examples as native
from feedline.errors import ParseError
from feedline.io.examples.columns import as_record, malformed
from feedline.io.examples.contents import RECORD_TYPES, RecordType
from feedline.io.examples.kinds import DTYPE_OF, Kind
from feedline.values.arrays import Array

# By key, how often it had each (kind, count).
_Tally = defaultdict[str, Counter[tuple[int, int]]]

_GROUP_BYTES = 4 << 20


class ByKey(NamedTuple):
    """Some records, regrouped. This is the costly part of a survey, and threads may share it."""

    types: list[RecordType]
    columns: list[Any]

    @classmethod
    def of(cls, records: list[bytes], keeps_values: bool = False) -> "ByKey":
        try:
            types, columns = native.by_key(records, keeps_values)
        except ValueError as error:
            raise ParseError(malformed(str(error))) from None
        return cls([RECORD_TYPES[number] for number in types], columns)

    def values(self) -> Iterator[tuple[str, bool, Array, Array]]:
        """A key, whether it is a feature list, its values, and where those of each Feature split.

        Of a key with several kinds, they are those of the first.
        """
        for key, is_list, _, _, kept in self.columns:
            if kept is not None:
                yield key, is_list, *kept


def in_groups(records: Iterable[Any]) -> Iterator[list[bytes]]:
    """A few megabytes at a time."""
    group, size = [], 0
    for record in records:
        group.append(as_record(record))
        size += len(group[-1]) + 64
        if size >= _GROUP_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


class KeySummary(NamedTuple):
    """What one key held."""

    dtypes: tuple[type, ...]
    """Empty if it never had a kind; several if the records disagree."""
    present: int
    """The records that have it. A Feature with no kind counts as absent."""
    lengths: tuple[int, int]
    """The fewest and the most values in one of those records, or in one step."""
    steps: tuple[int, int] | None = None
    """The fewest and the most steps, for a feature list."""


class Survey:
    """The keys of any number of records. It keeps counts, never values."""

    def __init__(self, records: Iterable[Any] = ()) -> None:
        self.record_types: Counter[RecordType] = Counter()
        """How many records were of each type. The "other" ones add no keys."""
        self._features: _Tally = defaultdict(Counter)
        self._steps: _Tally = defaultdict(Counter)
        self._step_counts: defaultdict[str, Counter[int]] = defaultdict(Counter)
        for group in in_groups(records):
            self.add_group(ByKey.of(group))

    def add(self, record: Any) -> RecordType:
        """Counts one record, and returns its type."""
        return self.add_group(ByKey.of([as_record(record)]))[0]

    def add_group(self, group: ByKey) -> list[RecordType]:
        """Counts many records at once, and returns their types."""
        self.record_types.update(group.types)
        for key, is_list, shapes, step_counts, _ in group.columns:
            (self._steps if is_list else self._features)[key].update(shapes)
            if is_list:
                self._step_counts[key].update(step_counts)
        return group.types

    def features(self) -> dict[str, KeySummary]:
        """The features, or context features, in order of their keys."""
        summaries = {}
        for key, seen in sorted(self._features.items()):
            typed = {shape: times for shape, times in seen.items() if shape[0] != Kind.NONE}
            lengths = _range([count for _, count in typed])
            summaries[key] = KeySummary(_dtypes(typed), sum(typed.values()), lengths)
        return summaries

    def feature_lists(self) -> dict[str, KeySummary]:
        """The feature lists, in order of their keys."""
        seen = self._steps
        return {
            key: KeySummary(
                _dtypes(seen[key]),
                counts.total(),
                _range([count for _, count in seen[key]]),
                _range(list(counts)),
            )
            for key, counts in sorted(self._step_counts.items())
        }


def _dtypes(shapes: Iterable[tuple[int, int]]) -> tuple[type, ...]:
    kinds = {kind for kind, _ in shapes}
    return tuple(dtype for kind, dtype in DTYPE_OF.items() if kind in kinds)


def _range(numbers: list[int]) -> tuple[int, int]:
    return min(numbers, default=0), max(numbers, default=0)
