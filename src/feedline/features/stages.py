"""The stages that decode: records, and the items of a nested dataset."""

from typing import Any

from feedline.errors import SpecError
from feedline.features.decoding import Decoding
from feedline.features.layout import Layout
from feedline.features.places import Path, subject, unreadable
from feedline.features.tensor_info import in_sequences
from feedline.pipeline.chunk import Address, Chunk
from feedline.pipeline.context import Context
from feedline.pipeline.cursor import Cursor
from feedline.pipeline.digest import digest_of
from feedline.pipeline.handle import dataset_of
from feedline.pipeline.stage import Stage, UnaryCursor
from feedline.pipeline.stages.deferred import Deferred
from feedline.pipeline.stages.indexed import RowNumbers
from feedline.pipeline.stages.one_to_one import OneToOne, Outcomes
from feedline.values import nest
from feedline.values.arrays import as_bytes, bytes_array
from feedline.values.elements import nbytes
from feedline.values.nest import Nest
from feedline.values.rows import num_rows, take_rows
from feedline.values.specs import DatasetSpec, TensorSpec

ID_KEY = "tfds_id"

_DEFERRED_AT_ONCE = 64


class Decode(OneToOne):
    """With a user's code in it, it runs as a plain `map` does: in place, in order, once each."""

    name = "decode"

    def __init__(self, source: Stage, decoding: Decoding) -> None:
        super().__init__(source)
        self.decoding = decoding
        self.infers_spec = decoding.infers_spec
        self.holds_lazy_datasets = decoding.is_lazy
        if decoding.calls_user:
            self.is_movable, self.parallel_calls = False, None

    def compute_spec(self) -> Nest:
        return self.decoding.spec()

    def outcomes(self, context: Context, values: list[Any]) -> Outcomes:
        if self.is_movable:
            return super().outcomes(context, values)
        results, errors = [], {}
        for index, value in enumerate(values):
            result, error = super().outcomes(context, [value])
            results += result
            if error:
                errors[index] = error[0]
        return results, errors


class DecodeRecords(Decode):
    def __init__(
        self, source: Stage, decoding: Decoding, with_ids: bool, require_keys: bool
    ) -> None:
        super().__init__(source, decoding)
        self.layout = Layout(decoding.stored, require_keys)
        self.with_ids = with_ids
        if decoding.is_lazy:  # Little is decoded here, and threads would hold many episodes.
            self.parallel_calls = None
        if with_ids and (not isinstance(decoding.stored, dict) or ID_KEY in decoding.stored):
            raise SpecError(f"{ID_KEY} can only be added to a dict of features that lacks that key")

    def describe(self) -> str:
        return f"{self.name}({self.decoding.describe()}{f', {ID_KEY}' * self.with_ids})"

    def compute_spec(self) -> Nest:
        spec = self.decoding.spec()
        return {**spec, ID_KEY: TensorSpec((), bytes)} if self.with_ids else spec

    def apply(self, context: Context, value: Any) -> Any:
        if not self.with_ids:
            return self.decoding.one(self.layout.parse(value))
        return {**self.decoding.one(self.layout.parse(value[1])), ID_KEY: as_bytes(value[0])}

    def apply_all(self, context: Context, values: list[Any]) -> list[Any]:
        elements = self.decoding.each(self._columns(values), len(values))
        if self.with_ids:
            for element, (identifier, _) in zip(elements, values, strict=True):
                element[ID_KEY] = as_bytes(identifier)
        return elements

    def apply_batch(self, context: Context, values: list[Any]) -> Any:
        batch = self.decoding.batch(self._columns(values), len(values))
        if self.with_ids:
            batch[ID_KEY] = bytes_array([as_bytes(identifier) for identifier, _ in values])
        return batch

    def _columns(self, values: list[Any]) -> Nest:
        records = [record for _, record in values] if self.with_ids else values
        return self.layout.parse_columns(records)


class ItemNumbers(RowNumbers):
    name = "items"

    def __init__(self, length: int, item: Decoding) -> None:
        self.length, self.item = length, item

    def locate(self, address: Address, row: int | None = None) -> str | None:
        return None if address is None else self.item.locate(address)


class DecodeItems(Decode):
    """Decodes the rows of stored columns whose numbers it is given, and no others."""

    # An interleave has many of these open, and each would read ahead by a whole buffer.
    parallel_calls = None

    def __init__(self, columns: Nest, numbers: Stage, decoding: Decoding) -> None:
        super().__init__(numbers, decoding)
        self.columns = columns

    def describe(self) -> str:
        return f"{self.name}({self.decoding.describe()}, data={digest_of(self.columns)})"

    def deferring(self) -> Stage | None:
        return DeferredItems(self.columns, self.input, self.decoding) if self.is_movable else None

    def apply(self, context: Context, value: Any) -> Any:
        return self.apply_all(context, [value])[0]

    def apply_all(self, context: Context, values: list[Any]) -> list[Any]:
        return self.decoding.each(take_rows(self.columns, values), len(values))

    def apply_batch(self, context: Context, values: list[Any]) -> Any:
        return self.decoding.batch(take_rows(self.columns, values), len(values))


class DeferredItems(DecodeItems):
    """Each item takes a copy of its stored values, so that a buffer holds no whole episode."""

    def apply_all(self, context: Context, values: list[Any]) -> list[Any]:
        rows = self.decoding.row_format.rows(take_rows(self.columns, values), len(values))
        return [Deferred(self.decoding, *item) for item in zip(values, rows, strict=True)]

    def open(self, context: Context) -> Cursor[Any]:
        return DeferredItemsCursor(self, context)


class DeferredItemsCursor(UnaryCursor[DeferredItems]):
    """Takes items in runs, however few it is asked for. They cost little and cannot fail."""

    def produce(self, limit: int) -> Chunk:
        chunk = self.input.read(max(limit, _DEFERRED_AT_ONCE))
        if not chunk.values:
            return chunk
        items = self.stage.apply_all(self.context, chunk.values)
        return self.emit([Chunk(items, chunk.addresses)], limit)


class Lazy(Decoding):
    """Gives a dataset, which decodes an item when it is read."""

    is_lazy = True

    def __init__(self, item: Decoding, length: int | None, path: Path) -> None:
        self.item, self.path = item, path
        self.stored = in_sequences(item.stored, (length,))
        self.infers_spec = item.infers_spec
        if not nest.flatten(self.stored):
            raise SpecError(f"{subject(path)} is a Dataset of no features, so it has no length")

    def one(self, stored: Any) -> Any:
        try:
            numbers = ItemNumbers(num_rows(stored), self.item)
        except ValueError as error:
            raise unreadable(self.path, error) from None
        dataset = dataset_of(DecodeItems(stored, numbers, self.item))
        dataset.nbytes = nbytes(stored)  # For the buffers that are bounded in bytes.
        return dataset

    def spec(self) -> Nest:
        return DatasetSpec(self.item.spec())

    def describe(self) -> str:
        return f"dataset({self.item.describe()})"
