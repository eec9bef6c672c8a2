"""Works out a spec from records."""

import os
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from feedline.errors import ParseError
from feedline.io.examples.columns import as_records, is_batch
from feedline.io.examples.features import (
    Feature,
    FixedLenFeature,
    FixedLenSequenceFeature,
    VarLenFeature,
)
from feedline.io.examples.kinds import dtype_name
from feedline.io.examples.survey import ByKey, KeySummary, Survey, in_groups

_INFINITE_CARDINALITY = -1


class SequenceSpec(NamedTuple):
    """The arguments of `parse_sequence_example` that follow the records."""

    context_features: dict[str, Feature]
    sequence_features: dict[str, Feature]


def infer_spec(records: Iterable[Any], max_records: int | None = None) -> Any:
    """A spec that parses all of `records`, or the first `max_records` of them.

    `records` is any iterable of serialized records or of batches of them, such as a dataset.
    A key that always has one number of values becomes a `FixedLenFeature`, and any other a
    `VarLenFeature`. Examples give a dict; SequenceExamples give a pair of dicts,
    `(context_features, sequence_features)`.
    """
    if isinstance(records, str | os.PathLike):
        raise TypeError("infer_spec takes records, not a path. Pass TFRecordDataset(path).")
    cardinality = getattr(records, "cardinality", None)
    if max_records is None and cardinality and cardinality() == _INFINITE_CARDINALITY:
        raise ValueError("The dataset never ends. Pass max_records, or infer before repeat().")
    survey = Survey()
    for group in in_groups(islice(_one_by_one(records), max_records)):
        first = survey.record_types.total()
        if "other" in (types := survey.add_group(ByKey.of(group))):
            index = first + types.index("other")
            raise ParseError(
                f"Record {index} is neither an Example nor a SequenceExample. It may be damaged, "
                "or another kind of message, such as a TensorBoard event.",
                index=index,
            )
    total = survey.record_types.total()
    features = {key: feature_for(key, each, total) for key, each in survey.features().items()}
    lists = {key: feature_for(key, each, total) for key, each in survey.feature_lists().items()}
    if not features and not lists:
        raise ValueError(f"There is no feature in the {total} records to infer a spec from.")
    return SequenceSpec(features, lists) if lists else features


def _one_by_one(records: Any) -> Iterator[Any]:
    for item in [records] if isinstance(records, bytes) else records:
        yield from as_records(item) if is_batch(item) else [item]


def feature_for(key: str, summary: KeySummary, total: int) -> Feature:
    """What parses a key in all `total` records that were surveyed."""
    if len(summary.dtypes) > 1:
        names = " and as ".join(map(dtype_name, summary.dtypes))
        raise ParseError(f"Feature {key!r} is stored as {names}; no spec reads both.", key=key)
    # Guessing for a key that never has a kind makes a later value an error, not a silent loss.
    dtype = summary.dtypes[0] if summary.dtypes else bytes
    fewest, most = summary.lengths
    shape = [] if most == 1 else [most]
    if fewest != most or most == 0:
        return VarLenFeature(dtype)
    if summary.steps is not None:
        return FixedLenSequenceFeature(shape, dtype, allow_missing=summary.present < total)
    return FixedLenFeature(shape, dtype) if summary.present == total else VarLenFeature(dtype)
