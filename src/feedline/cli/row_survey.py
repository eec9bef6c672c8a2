"""Counts what JSON objects and WebDataset samples hold, key by key, as `Survey` does Examples."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from feedline.io.examples.survey import KeySummary
from feedline.values.arrays import Array

_DTYPES: dict[type, type] = {
    str: bytes,
    bytes: bytes,
    float: np.float64,
    int: np.int64,
    bool: np.bool_,
}


class RowSurvey:
    def __init__(self) -> None:
        self._lengths: defaultdict[str, Counter[int]] = defaultdict(Counter)
        self._dtypes: defaultdict[str, set[type]] = defaultdict(set)

    def add(self, row: dict[str, Any]) -> dict[str, Array | None]:
        """Counts one row, and returns its values as the features of an Example would be."""
        found: dict[str, list[Any] | None] = {}
        for key, value in row.items():
            _gather(found, key, value)
        features: dict[str, Array | None] = dict.fromkeys(found)
        for key, values in found.items():
            lengths = self._lengths[key]
            if values is not None:
                lengths[len(values)] += 1
            if values:
                dtypes = {_DTYPES[kind] for kind in set(map(type, values))}
                self._dtypes[key] |= dtypes
                features[key] = _array(values, dtypes)
        return features

    def features(self) -> dict[str, KeySummary]:
        return {
            key: KeySummary(
                tuple(
                    each for each in dict.fromkeys(_DTYPES.values()) if each in self._dtypes[key]
                ),
                lengths.total(),
                (min(lengths, default=0), max(lengths, default=0)),
            )
            for key, lengths in sorted(self._lengths.items())
        }


def _gather(found: dict[str, list[Any] | None], key: str, value: Any) -> None:
    """An object's entries are under `key/name`, and a list's values all under its key."""
    if type(value) is dict and value:
        for name, each in value.items():
            _gather(found, f"{key}/{name}", each)
    elif value is None or type(value) is dict:
        found.setdefault(key, None)
    elif type(value) is list and not _DTYPES.keys() >= set(map(type, value)):
        for each in value:
            _gather(found, key, each)
    else:
        values = found[key] = found.get(key) or []
        values += value if type(value) is list else [value]


def _array(values: list[Any], dtypes: set[type]) -> Array:
    if bytes not in dtypes:
        try:
            return np.array(values, np.float64 if np.float64 in dtypes else np.int64)
        except OverflowError:
            pass  # Such integers are shown by their digits.
    texts = [each if type(each) is bytes else str(each).encode(errors="replace") for each in values]
    return np.array(texts, object)
