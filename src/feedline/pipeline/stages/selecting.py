"""Stages that keep or drop elements by what they hold."""

from typing import Any

import numpy as np

from feedline.pipeline import arguments
from feedline.pipeline.chunk import Chunk, Piece, Snapshot, add_element
from feedline.pipeline.context import Context
from feedline.pipeline.cursor import LOOKAHEAD, Cursor
from feedline.pipeline.failures import annotated
from feedline.pipeline.functions import Function, consult, label
from feedline.pipeline.stage import Stage, Unary, UnaryCursor
from feedline.pipeline.stages.ignoring import (
    IgnoreErrors as IgnoreErrors,  # Checkpoints name it here.
)
from feedline.values.codec import encode_value


class Filter(Unary):
    name = "filter"

    def __init__(self, source: Stage, predicate: Function) -> None:
        super().__init__(source)
        self.predicate = arguments.function("predicate", predicate)

    @property
    def label(self) -> str:
        return label(self.name, self.predicate)

    def open(self, context: Context) -> Cursor[Any]:
        return FilterCursor(self, context)


class SelectingCursor(UnaryCursor[Any]):
    """Passes on the elements that `keeps` accepts, until `finished`."""

    finished = False

    def keeps(self, value: Any) -> Any:
        raise NotImplementedError

    def produce(self, limit: int) -> Chunk:
        while not self.finished:
            chunk = self.input.read(min(limit, LOOKAHEAD))
            if not chunk.values:
                break
            pieces: list[Piece] = []
            for value, address in zip(chunk.values, chunk.addresses, strict=True):
                try:
                    if self.keeps(value):
                        add_element(pieces, value, address)
                except Exception as error:
                    pieces.append(annotated(error, self.stage.label, self.stage.locate(address)))
            if pieces:
                return self.emit(pieces, limit)
        return Chunk([], [])


class FilterCursor(SelectingCursor):
    def keeps(self, value: Any) -> Any:
        return consult(self.stage.predicate, value)


class TakeWhile(Filter):
    name = "take_while"

    def open(self, context: Context) -> Cursor[Any]:
        return TakeWhileCursor(self, context)


class TakeWhileCursor(SelectingCursor):
    saved = ("input", "finished")

    def keeps(self, value: Any) -> Any:
        self.finished = not consult(self.stage.predicate, value)
        return not self.finished

    def produce(self, limit: int) -> Chunk:
        # Elements past the last one are never asked for.
        return super().produce(1)


class Unique(Unary):
    name = "unique"

    def open(self, context: Context) -> Cursor[Any]:
        return UniqueCursor(self, context)


class UniqueCursor(SelectingCursor):
    def __init__(self, stage: Unique, context: Context) -> None:
        super().__init__(stage, context)
        self.seen: dict[Any, None] = {}

    def keeps(self, value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.ndim == 0:
            value = value[()]
        if isinstance(value, np.integer):
            key: Any = int(value)
        else:
            key = value if isinstance(value, bytes) else (encode_value(value),)
        is_new = key not in self.seen
        self.seen[key] = None
        return is_new

    def save(self) -> Snapshot:
        return {**super().save(), "seen": tuple(self.seen)}

    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        self.seen = dict.fromkeys(state["seen"])
