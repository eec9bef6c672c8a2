"""A spec compiled for parsing Examples."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from types import MappingProxyType
from typing import Any, get_args

from feedline._native import examples as native
from feedline.io.examples.checking import check_features, describe_features
from feedline.io.examples.columns import Misfit, as_record, as_records, is_batch, parse_error
from feedline.io.examples.features import Feature, Features
from feedline.io.examples.outputs import Sizes, columns_of, outputs_of
from feedline.values import columns
from feedline.values.placeholders import maker_of
from feedline.values.sparse import SparseTensor
from feedline.values.spec_types import ArraySpec

_watchers: ContextVar[list[Any] | None] = ContextVar("watchers", default=None)


@contextmanager
def parsers_in_use() -> Iterator[list[Any]]:
    """Lists the parsers that are asked for their type meanwhile, as a placeholder makes them."""
    parsers: list[Any] = []
    token = _watchers.set(parsers)
    try:
        yield parsers
    finally:
        _watchers.reset(token)


def note_use(parser: Any) -> None:
    if (parsers := _watchers.get()) is not None:
        parsers.append(parser)


class ExampleParser:
    """Parses Examples by one spec. It never changes, can be pickled, and may be shared by threads.

    Every result is made of new, writable arrays. A bad record raises `ParseError`.
    """

    def __init__(self, features: Features) -> None:
        self._features = check_features(features, get_args(Feature), "features")
        if not self._features:
            raise ValueError("features is empty: name at least one key to parse.")
        self._outputs = outputs_of(self._features)
        self._columns = columns_of(self._outputs)
        self._native = native.Parser(self._columns, SparseTensor)
        self._finish_one = [output for output in self._outputs if output.finishes_one]
        self._finish_batch = [output for output in self._outputs if output.finishes_batch]

    @property
    def features(self) -> Features:
        """The spec, with shapes as tuples and defaults as arrays."""
        return MappingProxyType(self._features)

    @property
    def stackable(self) -> bool:
        """Whether `parse_batch` always equals batching the results of `parse_one`."""
        return all(output.stackable for output in self._outputs)

    def __call__(self, serialized: Any) -> dict[str, Any]:
        """Parses one record or a batch, whichever `serialized` is."""
        if type(serialized) is not bytes and is_batch(serialized):
            return self.parse_batch(serialized)
        return self.parse_one(serialized)

    def parse_one(self, record: Any) -> dict[str, Any]:
        """Parses one record, as `parse_single_example` does."""
        if type(record) is not bytes:
            record = as_record(record)
            if maker := maker_of(record):
                return maker.make(self.output_spec())  # type: ignore[no-any-return]
        try:
            parsed = self._native.parse_one(record)
            for output in self._finish_one:
                parsed[output.name] = output.one(parsed)
        except (native.Refused, Misfit) as failure:
            raise parse_error(failure, self._columns, [record], None) from None
        return parsed

    def parse_batch(self, records: Any) -> dict[str, Any]:
        """Parses a list or a 1-d object array of records, as `parse_example` does."""
        records = as_records(records)
        if maker := maker_of(records):
            return maker.make(self.output_spec((len(records),)))  # type: ignore[no-any-return]
        try:
            return self._batch(records)
        except (native.Refused, Misfit) as failure:
            raise parse_error(failure, self._columns, records, self._batch) from None

    def parse_each(self, records: Any) -> list[dict[str, Any]]:
        """`parse_one` of each record, in one native call. No two results share memory."""
        records = as_records(records)
        if maker_of(records):
            return [self.parse_one(record) for record in records]
        try:
            return self._each(records)
        except (native.Refused, Misfit) as failure:
            raise parse_error(failure, self._columns, records, self._each) from None

    def _parse_columns(self, records: Any) -> columns.Column:
        """The rows that `parse_each` gives, as columns where every feature has such a form."""
        records = as_records(records)
        if self._finish_one or maker_of(records):
            return self.parse_each(records)
        try:
            parsed = self._native.parse_batch(records)
        except native.Refused as failure:
            raise parse_error(failure, self._columns, records, self._native.parse_batch) from None
        parts = [output.rows(parsed[output.name]) for output in self._outputs]
        return columns.Columns(dict.fromkeys(self._features), parts, len(records))

    def output_spec(self, batch_shape: Sizes = ()) -> dict[str, ArraySpec]:
        """The type of the result for records of shape `()`, `(n,)` or `(None,)`."""
        note_use(self)
        batch = checked_batch_shape(batch_shape)
        return {output.name: output.spec(batch) for output in self._outputs}

    def describe(self) -> str:
        """The spec as text that is the same in every process and release, in any key order."""
        return describe_features(self._features)

    def __repr__(self) -> str:
        return f"ExampleParser({self.describe()})"

    def __reduce__(self) -> tuple[Any, ...]:
        return ExampleParser, (self._features,)

    def _batch(self, records: Sequence[bytes]) -> dict[str, Any]:
        parsed = self._native.parse_batch(records)
        for output in self._finish_batch:
            parsed[output.name] = output.batch(parsed)
        return parsed

    def _each(self, records: Sequence[bytes]) -> list[dict[str, Any]]:
        elements = self._native.parse_each(records)
        for output in self._finish_one:
            for index, parsed in enumerate(elements):
                try:
                    parsed[output.name] = output.one(parsed)
                except Misfit as misfit:
                    raise Misfit(misfit.args[0], index, misfit.args[2]) from None
        return elements


def checked_batch_shape(shape: Any) -> Sizes:
    if shape is None or len(shape) > 1:
        raise ValueError(f"Records to parse come singly or in a 1-d batch, not in shape {shape}.")
    return tuple(shape)
