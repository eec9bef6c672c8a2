"""The stages that decode: records, and the items of a nested dataset."""

from typing import Any

import numpy as np

from feedline.backports import add_note
from feedline.engine.block import Address, Block
from feedline.engine.context import Context
from feedline.engine.handle import dataset_of
from feedline.engine.node import Node
from feedline.engine.one_to_one import LIBRARY_WORK, SHARED_WORK, USER_WORK, OneToOne
from feedline.engine.step import LOOKAHEAD, WHOLE_BYTES
from feedline.engine.traits import Traits
from feedline.engine.work import Work, Worker
from feedline.errors import SpecError
from feedline.features.decoding import Decoding
from feedline.features.layout import Layout
from feedline.features.places import Path, subject, unreadable
from feedline.features.tensor_info import in_sequences
from feedline.ops.indexed import RowNumbers
from feedline.values import columns, nest
from feedline.values.arrays import as_bytes
from feedline.values.columns import Column, Columns
from feedline.values.digest import digest_of
from feedline.values.elements import nbytes
from feedline.values.nest import Nest
from feedline.values.rows import num_rows, take_rows
from feedline.values.specs import DatasetSpec, TensorSpec

ID_KEY = "tfds_id"


class Decode(OneToOne):
    """With a user's code in it, it runs as a plain `map` does: in place, in order, once each."""

    name = "decode"

    def __init__(self, source: Node, decoding: Decoding) -> None:
        super().__init__(source)
        self.decoding = decoding
        self.infers_spec = decoding.infers_spec
        self.holds_lazy_datasets = decoding.is_lazy
        if decoding.calls_user:
            self.parallel_calls = None

    @property
    def traits(self) -> Traits:  # type: ignore[override]
        return USER_WORK if self.decoding.calls_user else LIBRARY_WORK

    def compute_spec(self) -> Nest:
        return self.decoding.spec()


class DecodeRecords(Decode):
    def __init__(
        self, source: Node, decoding: Decoding, with_ids: bool, require_keys: bool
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

    def apply(self, value: Any) -> Any:
        if not self.with_ids:
            return self.decoding.one(self.layout.parse(value))
        return {**self.decoding.one(self.layout.parse(value[1])), ID_KEY: as_bytes(value[0])}

    def apply_all(self, values: Column, as_objects: bool) -> Column:
        if len(values) == 1:
            return [self.apply(columns.rows(values)[0])]
        ids, records = map(columns.rows, columns.apart(values) if self.with_ids else ([], values))
        found = self.decoding.rows(self.layout.parse_columns(records), len(records), as_objects)
        if not self.with_ids:
            return found
        ids = list(map(as_bytes, ids))
        if type(found) is list:
            return [{**element, ID_KEY: each} for element, each in zip(found, ids, strict=True)]
        return Columns({**found.model, ID_KEY: None}, [*found.parts, ids], len(ids))


class ItemNumbers(RowNumbers):
    name = "items"

    def __init__(self, length: int, item: Decoding) -> None:
        self.length, self.item = length, item

    def locate(self, address: Address, row: int | None = None) -> str | None:
        return self.item.locate(address)


class DecodeItems(Decode):
    """Decodes the rows of stored columns whose numbers it is given, and no others."""

    # An interleave has many of these open, and each would read ahead by a whole buffer.
    parallel_calls = None
    least_rows = 64

    def __init__(self, columns: Nest, numbers: Node, decoding: Decoding) -> None:
        super().__init__(numbers, decoding)
        self.columns, self.size = columns, nbytes(columns)

    def describe(self) -> str:
        return f"{self.name}({self.decoding.describe()}, data={digest_of(self.columns)})"

    @property
    def traits(self) -> Traits:  # type: ignore[override]
        return USER_WORK if self.decoding.calls_user else SHARED_WORK

    def apply_all(self, values: Column, as_objects: bool) -> Column:
        return self.decoding.rows(take_rows(self.columns, values), len(values), as_objects)

    def whole_block(self, will_copy: bool = False) -> Block | None:
        count = self.input.cardinality()
        if not (self.decoding.is_plain and self.size <= WHOLE_BYTES and 0 < count <= LOOKAHEAD):
            return None
        try:
            return Block(self.apply_all(np.arange(count), False), [*range(count)])
        except Exception:
            return None

    def deferred(self, context: Context, block: Block) -> Block:
        """Each item takes a copy of its stored values, so that a buffer holds no whole episode."""
        decoding = self.decoding
        if decoding.calls_user:
            return super().deferred(context, block)
        rows = decoding.row_format.rows(take_rows(self.columns, block.values), len(block))
        recipe = context.run.notes.setdefault(decoding, (Work(WaitingItems(decoding)),))
        return Block(list(zip(block.addresses, rows, strict=True)), block.addresses, recipe)


class WaitingItems(Worker):
    """Decodes pairs of a number and stored values, which may be of any episodes."""

    label = Decode.name

    def __init__(self, decoding: Decoding) -> None:
        self.decoding = decoding

    def apply_all(self, values: Column, as_objects: bool) -> Column:
        try:
            stored = self.decoding.row_format.columns([row for _, row in values])
            return self.decoding.rows(stored, len(values), as_objects)
        except Exception as error:
            add_note(
                error, f"in {self.decoding.locate(values[0][0])}"
            )  # It is tried alone in the end.
            raise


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
        dataset = dataset_of(items := DecodeItems(stored, numbers, self.item))
        dataset.nbytes = items.size  # For the buffers that are bounded in bytes.
        return dataset

    def spec(self) -> Nest:
        return DatasetSpec(self.item.spec())

    def describe(self) -> str:
        return f"dataset({self.item.describe()})"
