"""Counts what many records hold, key by key."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from feedline.io.examples.columns import as_record
from feedline.io.examples.contents import RecordType, outline
from feedline.io.examples.kinds import DTYPE_OF, Kind

# A key, and the (kind, count) that it had.
_Tally = Counter[tuple[str, tuple[int, int]]]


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
        self._features: _Tally = Counter()
        self._steps: _Tally = Counter()
        self._step_counts: defaultdict[str, Counter[int]] = defaultdict(Counter)
        for record in records:
            self.add(record)

    def add(self, record: Any) -> RecordType:
        """Counts one record, and returns its type."""
        found = outline(as_record(record))
        kind: RecordType = "other"
        if found is not None:
            features, lists = found
            kind = "sequence_example" if lists else "example"
            self._features.update(features.items())
            for key, steps in lists.items():
                self._step_counts[key][len(steps)] += 1
                self._steps.update((key, step) for step in set(steps))
        self.record_types[kind] += 1
        return kind

    def features(self) -> dict[str, KeySummary]:
        """The features, or context features, in order of their keys."""
        summaries = {}
        for key, seen in sorted(_by_key(self._features).items()):
            typed = {shape: times for shape, times in seen.items() if shape[0] != Kind.NONE}
            lengths = _range([count for _, count in typed])
            summaries[key] = KeySummary(_dtypes(typed), sum(typed.values()), lengths)
        return summaries

    def feature_lists(self) -> dict[str, KeySummary]:
        """The feature lists, in order of their keys."""
        seen = _by_key(self._steps)
        return {
            key: KeySummary(
                _dtypes(seen[key]),
                counts.total(),
                _range([count for _, count in seen[key]]),
                _range(list(counts)),
            )
            for key, counts in sorted(self._step_counts.items())
        }


def _by_key(tally: _Tally) -> defaultdict[str, dict[tuple[int, int], int]]:
    grouped: defaultdict[str, dict[tuple[int, int], int]] = defaultdict(dict)
    for (key, shape), times in tally.items():
        grouped[key][shape] = times
    return grouped


def _dtypes(shapes: Iterable[tuple[int, int]]) -> tuple[type, ...]:
    kinds = {kind for kind, _ in shapes}
    return tuple(dtype for kind, dtype in DTYPE_OF.items() if kind in kinds)


def _range(numbers: list[int]) -> tuple[int, int]:
    return min(numbers, default=0), max(numbers, default=0)
