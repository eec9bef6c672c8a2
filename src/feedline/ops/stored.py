"""The source behind `Dataset.load` and a file `cache`, and the last stage of `save`."""

from contextlib import suppress
from typing import Any

from feedline.engine.block import END, Block
from feedline.engine.node import Node
from feedline.engine.one_to_one import OneToOne
from feedline.engine.running import UnaryStep
from feedline.engine.saved_rows import Stored
from feedline.engine.step import rows_at_once
from feedline.engine.traits import Traits
from feedline.errors import DataLossError, SpecError
from feedline.io.records import TFRecordFormat
from feedline.io.records.base import Span
from feedline.ops.elements import dataset_of_elements
from feedline.ops.files import Files
from feedline.values import columns
from feedline.values.alike_values import decode_alike
from feedline.values.codec import decode_value
from feedline.values.columns import Column
from feedline.values.nest import Nest


class Decode(OneToOne):
    name = "load"

    def __init__(self, source: Node, spec: Nest) -> None:
        super().__init__(source)
        self.signature = spec

    def describe(self) -> None:
        return None

    def compute_spec(self) -> Nest:
        raise SpecError("the type of the stored elements is unknown: pass element_spec=")

    def apply_all(self, values: Column, as_objects: bool) -> Column:
        with suppress(TypeError, ValueError):  # One by one, the error tells of damage.
            if (alike := decode_alike(columns.rows(values), dataset_of_elements)) is not None:
                return alike
        return super().apply_all(values, as_objects)

    def apply(self, value: Any) -> Any:
        try:
            return decode_value(value, dataset_of_elements)
        except (TypeError, ValueError) as error:
            raise DataLossError(f"a saved element is damaged: {error}") from error


def stored_elements(shards: list[Span], spec: Nest) -> Node:
    """Several shards are read in turn, an element from each."""
    return Decode(Files("load", TFRecordFormat(), shards, cycle_length=len(shards)), spec)


class ChunksStep(UnaryStep[Node]):
    size = 1

    def read(self, limit: int) -> Block:
        if not (block := self.input.read(self.size)):
            return END
        self.size = rows_at_once(block, self.context)
        return Block([Stored(block.values)], [None])


class Chunks(Node):
    """Yields many elements at a time, each column of them as one `Stored` value."""

    name = "save"
    traits = Traits(takes="columns")
    step_class = ChunksStep
