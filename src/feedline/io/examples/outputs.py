"""For each class of feature: the columns it reads, the value it makes of them, and its type."""

from typing import Any

import numpy as np

from feedline.io.examples import partitions
from feedline.io.examples.checking import encode_default
from feedline.io.examples.columns import Column, Misfit
from feedline.io.examples.features import (
    Feature,
    FixedLenFeature,
    FixedLenSequenceFeature,
    RaggedFeature,
    SparseFeature,
    UniformRowLength,
    VarLenFeature,
)
from feedline.io.examples.kinds import KIND_OF, Kind
from feedline.values.arrays import Array, concatenated_ranges, filled
from feedline.values.columns import SPARSE, Columns, RaggedColumn
from feedline.values.ragged import RaggedTensor
from feedline.values.sparse import SparseTensor
from feedline.values.spec_types import ArraySpec, RaggedTensorSpec, SparseTensorSpec, TensorSpec

Parsed = dict[Any, Any]
Sizes = tuple[int | None, ...]


class Output:
    """One value of the result. Its first column is returned under its name."""

    columns: list[Column]
    stackable = True
    """Whether stacking single results gives the batch's."""
    finishes_one = False
    finishes_batch = False
    """Whether the native result needs `one` or `batch`, which also take out the other columns."""

    def __init__(self, name: str, feature: Any, in_steps: bool) -> None:
        self.name, self.feature, self.in_steps = name, feature, in_steps
        self.slot = (name,) if in_steps else name
        """Its name in the native result, where a context feature may be called as a list is."""

    def column(self, key: str, **options: Any) -> Column:
        kind = KIND_OF[self.feature.dtype]
        return Column(self.slot, key.encode(), kind, self.in_steps, **options)

    def helper(self, key: str, number: int) -> Column:
        """A further column of integers."""
        return Column((self.slot, number), key.encode(), Kind.INT64, self.in_steps)

    def spec(self, batch: Sizes) -> ArraySpec:
        raise NotImplementedError

    def batch(self, parsed: Parsed) -> Any:
        raise NotImplementedError

    def one(self, parsed: Parsed) -> Any:
        raise NotImplementedError

    def rows(self, batch: Any) -> Any:
        """The native result for a batch as a column of single results, unless it `finishes_one`."""
        return RaggedColumn.of_splits(*batch) if type(batch) is tuple else batch


def _as_batch(values: Array) -> tuple[Array, Array]:
    return values, np.array([0, len(values)])


class Dense(Output):
    def __init__(self, name: str, feature: FixedLenFeature, in_steps: bool) -> None:
        super().__init__(name, feature, in_steps)
        fallback = encode_default(feature.default_value, feature.dtype)
        self.columns = [
            self.column(
                name, shape=feature.shape, fixed=True, required=not fallback, fallback=fallback
            )
        ]

    def spec(self, batch: Sizes) -> ArraySpec:
        return TensorSpec((*batch, *self.feature.shape), self.feature.dtype)


class Padded(Output):
    stackable = False
    finishes_batch = True

    def __init__(self, name: str, feature: FixedLenSequenceFeature, in_steps: bool) -> None:
        super().__init__(name, feature, in_steps)
        if in_steps and feature.default_value is not None:
            raise ValueError(f"Feature list {name!r} is padded with zeros; drop its default_value.")
        if not in_steps and not feature.allow_missing:
            raise ValueError(
                f"Feature {name!r}: FixedLenSequenceFeature needs allow_missing=True here."
            )
        required = not feature.allow_missing
        self.columns = [self.column(name, shape=feature.shape, fixed=in_steps, required=required)]

    def spec(self, batch: Sizes) -> ArraySpec:
        return TensorSpec((*batch, None, *self.feature.shape), self.feature.dtype)

    def batch(self, parsed: Parsed) -> Array:
        items, splits = parsed[self.slot]
        if len(splits) == 2:
            return items[None]  # type: ignore[no-any-return]
        lengths = splits[1:] - splits[:-1]
        longest = int(lengths.max(initial=0))
        shape = (len(lengths), longest, *items.shape[1:])
        if len(items) == len(lengths) * longest:
            return items.reshape(shape)  # type: ignore[no-any-return]
        try:
            padded = filled(shape, items.dtype, self.feature.default_value)
        except ValueError as error:
            raise Misfit(self.name, int(lengths.argmax()), f"once padded, {error}") from None
        rows = padded.reshape(len(lengths) * longest, *items.shape[1:])
        RaggedColumn.of_splits(items, splits).copy_to(rows, np.arange(len(lengths)) * longest)
        return padded


class VarLen(Output):
    def __init__(self, name: str, feature: VarLenFeature, in_steps: bool) -> None:
        super().__init__(name, feature, in_steps)
        self.columns = [self.column(name, sparse=not in_steps)]
        self.finishes_batch = in_steps

    def spec(self, batch: Sizes) -> ArraySpec:
        steps = (None,) * self.in_steps
        return SparseTensorSpec((*batch, *steps, None), self.feature.dtype)

    def rows(self, batch: SparseTensor) -> Columns:
        splits = batch.indices[:, 0].searchsorted(np.arange(batch.dense_shape[0] + 1))
        parts = [
            RaggedColumn.of_splits(each, splits)
            for each in (batch.indices[:, 1:].copy(), batch.values)
        ]
        return Columns(SPARSE, [*parts, np.diff(splits)[:, None]], len(splits) - 1)

    def batch(self, parsed: Parsed) -> SparseTensor:
        values, splits, step_splits = parsed[self.slot]
        lengths, steps = np.diff(splits), np.diff(step_splits)
        indices = np.empty((len(values), 3), np.int64)
        indices[:, 0] = np.repeat(np.arange(len(steps)), np.diff(splits[step_splits]))
        indices[:, 1] = np.repeat(concatenated_ranges(0, steps), lengths)
        indices[:, 2] = concatenated_ranges(0, lengths)
        shape = np.array([len(steps), steps.max(initial=0), lengths.max(initial=0)], np.int64)
        return SparseTensor(indices, values, shape)


class Ragged(Output):
    finishes_batch = True

    def __init__(self, name: str, feature: RaggedFeature, in_steps: bool) -> None:
        super().__init__(name, feature, in_steps)
        self.columns = [self.column(feature.value_key or name)]
        for number, partition in enumerate(feature.partitions):
            if not isinstance(partition, UniformRowLength):
                self.columns.append(self.helper(partition.key, number))
        self.stackable = len(self.columns) > 1
        self.finishes_one = bool(feature.partitions)

    def spec(self, batch: Sizes) -> ArraySpec:
        feature = self.feature
        inner = [p.length if isinstance(p, UniformRowLength) else None for p in feature.partitions]
        shape = (*batch, *(None,) * self.in_steps, None, *inner)
        # Uniform partitions inside the last ragged one are dimensions of the values.
        ragged_rank = max(axis for axis, size in enumerate(shape) if size is None)
        if ragged_rank == 0:
            return TensorSpec(shape, feature.dtype)
        return RaggedTensorSpec(shape, feature.dtype, ragged_rank, feature.row_splits_dtype)

    def batch(self, parsed: Parsed) -> RaggedTensor:
        values, splits, *step_splits = parsed[self.slot]
        helpers = {column.name: parsed.pop(column.name) for column in self.columns[1:]}
        if step_splits:
            for column in self.columns[1:]:
                self._expect_same_steps(column, helpers[column.name][2], step_splits[0])
        values, splits = self._cut(values, splits, helpers, *step_splits)
        for each in (splits, *step_splits):
            values = RaggedTensor(values, partitions.narrowed(each, self.feature.row_splits_dtype))
        return values  # type: ignore[no-any-return]

    def one(self, parsed: Parsed) -> Any:
        helpers = {c.name: _as_batch(parsed.pop(c.name)) for c in self.columns[1:]}
        return self._cut(*_as_batch(parsed[self.slot]), helpers)[0]

    def _cut(
        self, values: Any, splits: Array, helpers: Parsed, step_splits: Array | None = None
    ) -> tuple[Any, Array]:
        dtype = self.feature.row_splits_dtype
        try:
            for number, each in reversed(list(enumerate(self.feature.partitions))):
                if isinstance(each, UniformRowLength):
                    values, splits = partitions.cut_uniformly(values, splits, each.length, dtype)
                else:
                    bounds = helpers[self.slot, number][:2]
                    values, splits = partitions.cut(values, splits, each, bounds, dtype)
        except partitions.BadList as bad:
            place, problem = bad.args
            if step_splits is None:
                raise Misfit(self.name, place, problem) from None
            record = int(np.searchsorted(step_splits, place, "right")) - 1
            step = place - step_splits[record]
            raise Misfit(self.name, record, f"at step {step}, {problem}") from None
        return values, splits

    def _expect_same_steps(self, column: Column, found: Array, expected: Array) -> None:
        if (found != expected).any():
            record = int((found != expected).argmax()) - 1
            raise Misfit(
                self.name,
                record,
                f"expected {np.diff(expected)[record]} steps of {column.key.decode()!r}, as the "
                f"values have, found {np.diff(found)[record]}",
            )


class Sparse(Output):
    finishes_one = finishes_batch = True

    def __init__(self, name: str, feature: SparseFeature, in_steps: bool) -> None:
        super().__init__(name, feature, in_steps)
        self.columns = [self.column(feature.value_key)]
        self.columns += [self.helper(key, axis) for axis, key in enumerate(feature.index_key)]

    def spec(self, batch: Sizes) -> ArraySpec:
        return SparseTensorSpec((*batch, *self.feature.size), self.feature.dtype)

    def batch(self, parsed: Parsed) -> SparseTensor:
        values, splits = parsed[self.slot]
        counts = np.diff(splits)
        axes = [np.repeat(np.arange(len(counts)), counts)]
        for column in self.columns[1:]:
            indices, index_splits = parsed.pop(column.name)
            if (index_splits != splits).any():
                record = int((index_splits != splits).argmax()) - 1
                raise self._unpaired(column, record, counts[record], np.diff(index_splits)[record])
            axes.append(indices)
        return self._tensor(axes, values, (len(counts), *self.feature.size))

    def one(self, parsed: Parsed) -> SparseTensor:
        values, axes = parsed[self.slot], []
        for column in self.columns[1:]:
            axes.append(parsed.pop(column.name))
            if len(axes[-1]) != len(values):
                raise self._unpaired(column, 0, len(values), len(axes[-1]))
        return self._tensor(axes, values, self.feature.size)

    def _tensor(self, axes: list[Array], values: Array, shape: tuple[int, ...]) -> SparseTensor:
        indices = np.stack(axes, axis=1)
        if not self.feature.already_sorted:
            order = np.lexsort(axes[::-1])
            indices, values = indices[order], values[order]
        return SparseTensor(indices, values, np.array(shape, np.int64))

    def _unpaired(self, column: Column, record: int, values: int, indices: int) -> Misfit:
        expected = f"{values} indices in {column.key.decode()!r}, one for each value"
        return Misfit(self.name, record, f"expected {expected}, found {indices}")


_OUTPUTS: dict[type, type[Output]] = {
    FixedLenFeature: Dense,
    FixedLenSequenceFeature: Padded,
    VarLenFeature: VarLen,
    RaggedFeature: Ragged,
    SparseFeature: Sparse,
}


def outputs_of(features: dict[str, Feature], in_steps: bool = False) -> list[Output]:
    """The outputs of checked features."""
    return [_OUTPUTS[type(each)](name, each, in_steps) for name, each in features.items()]


def columns_of(outputs: list[Output]) -> list[Column]:
    """Their columns, of which those with one key must agree on its kind."""
    columns = [column for output in outputs for column in output.columns]
    kinds: dict[tuple[bytes, bool], Kind] = {}
    for column in columns:
        if kinds.setdefault((column.key, column.in_steps), column.kind) != column.kind:
            raise ValueError(f"The features read key {column.key.decode()!r} as two dtypes.")
    return columns
