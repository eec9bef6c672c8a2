"""A spec compiled for parsing SequenceExamples."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline._native import examples as native
from feedline.io.examples.checking import check_features, describe_features
from feedline.io.examples.columns import Misfit, as_record, as_records, is_batch, parse_error
from feedline.io.examples.features import (
    Features,
    FixedLenFeature,
    FixedLenSequenceFeature,
    RaggedFeature,
    VarLenFeature,
)
from feedline.io.examples.outputs import Padded, Sizes, columns_of, outputs_of
from feedline.io.examples.parser import checked_batch_shape, note_use
from feedline.values.columns import Column
from feedline.values.placeholders import maker_of
from feedline.values.ragged import RaggedTensor
from feedline.values.sparse import SparseTensor
from feedline.values.spec_types import TensorSpec

Parts = tuple[dict[str, Any], dict[str, Any], dict[str, Any]]
"""The context, the feature lists, and the number of steps of each dense feature list."""


class SequenceExampleParser:
    """As `ExampleParser`, for SequenceExamples. Results are (context, lists, lengths)."""

    def __init__(
        self, context_features: Features | None = None, sequence_features: Features | None = None
    ) -> None:
        self._features = (
            check_features(
                context_features or {},
                (FixedLenFeature, VarLenFeature, RaggedFeature),
                "context_features",
            ),
            check_features(
                sequence_features or {},
                (FixedLenSequenceFeature, VarLenFeature, RaggedFeature),
                "sequence_features",
            ),
        )
        if not any(self._features):
            raise ValueError("context_features and sequence_features are both empty.")
        self._context = outputs_of(self._features[0])
        self._lists = outputs_of(self._features[1], in_steps=True)
        self._dense_lists = [output for output in self._lists if isinstance(output, Padded)]
        self._columns = columns_of(self._context + self._lists)
        self._native = native.Parser(self._columns, SparseTensor)

    def __call__(self, serialized: Any) -> Parts:
        """Parses one record or a batch, whichever `serialized` is."""
        return self.parse_batch(serialized) if is_batch(serialized) else self.parse_one(serialized)

    def parse_one(self, record: Any) -> Parts:
        """Parses one record."""
        record = as_record(record)
        if maker := maker_of(record):
            return maker.make(self.output_spec())  # type: ignore[no-any-return]
        try:
            context, lists, lengths = (
                {name: _only_row(value) for name, value in part.items()}
                for part in self._batch([record])
            )
        except (native.Refused, Misfit) as failure:
            raise parse_error(failure, self._columns, [record], None) from None
        return context, lists, lengths

    def parse_batch(self, records: Any) -> Parts:
        """Parses a list or a 1-d object array of records into one batch."""
        records = as_records(records)
        if maker := maker_of(records):
            return maker.make(self.output_spec((len(records),)))  # type: ignore[no-any-return]
        try:
            return self._batch(records)
        except (native.Refused, Misfit) as failure:
            raise parse_error(failure, self._columns, records, self._batch) from None

    def _parse_columns(self, records: Any) -> list[Column] | None:
        """The values of `parse_one` for each record, as columns. None if one has no such form."""
        if len(self._dense_lists) < len(self._lists) or any(o.finishes_one for o in self._context):
            return None
        records = as_records(records)
        try:
            parsed = self._native.parse_batch(records)
        except native.Refused as failure:
            raise parse_error(failure, self._columns, records, self._native.parse_batch) from None
        context, lists = (
            [output.rows(parsed[output.slot]) for output in outputs]
            for outputs in (self._context, self._lists)
        )
        return [*context, *lists, *[each.lengths for each in lists]]

    def output_spec(self, batch_shape: Sizes = ()) -> Parts:
        """The type of the result for records of shape `()`, `(n,)` or `(None,)`."""
        note_use(self)
        batch = checked_batch_shape(batch_shape)
        return (
            {output.name: output.spec(batch) for output in self._context},
            {output.name: output.spec(batch) for output in self._lists},
            {output.name: TensorSpec(batch, np.int64) for output in self._dense_lists},
        )

    def __repr__(self) -> str:
        return f"SequenceExampleParser({', '.join(map(describe_features, self._features))})"

    def __reduce__(self) -> tuple[Any, ...]:
        return SequenceExampleParser, self._features

    def _batch(self, records: Sequence[bytes]) -> Parts:
        parsed = self._native.parse_batch(records)
        context, lists = (
            {o.name: o.batch(parsed) if o.finishes_batch else parsed[o.slot] for o in outputs}
            for outputs in (self._context, self._lists)
        )
        splits = {output.name: parsed[output.slot][1] for output in self._dense_lists}
        return context, lists, {name: each[1:] - each[:-1] for name, each in splits.items()}


def _only_row(batch: Any) -> Any:
    if isinstance(batch, SparseTensor):
        return SparseTensor(batch.indices[:, 1:].copy(), batch.values, batch.dense_shape[1:].copy())
    return batch.values if isinstance(batch, RaggedTensor) else batch[0]
