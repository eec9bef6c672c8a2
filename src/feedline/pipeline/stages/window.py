"""`window`: sliding windows, each a nest of datasets."""

from collections.abc import Sequence
from typing import Any

from feedline.pipeline import arguments
from feedline.pipeline.chunk import Address, Chunk, Snapshot
from feedline.pipeline.context import Context
from feedline.pipeline.cursor import LOOKAHEAD, Cursor
from feedline.pipeline.failures import raise_annotated
from feedline.pipeline.held import hold, recall
from feedline.pipeline.stage import ALL, Fetched, Stage, Unary, UnaryCursor, fetch_groups
from feedline.pipeline.stages.elements import dataset_of_elements
from feedline.values import nest
from feedline.values.nest import Nest
from feedline.values.specs import DatasetSpec


class Window(Unary):
    name = "window"
    shown = ("size", "shift", "stride", "drop_remainder")
    ignores_values = True

    def __init__(
        self, source: Stage, size: int, shift: int | None, stride: int, drop_remainder: bool
    ) -> None:
        super().__init__(source)
        self.size = arguments.integer("size", size, at_least=1)
        self.shift = arguments.integer("shift", size if shift is None else shift, at_least=1)
        self.stride = arguments.integer("stride", stride, at_least=1)
        self.drop_remainder = bool(drop_remainder)
        self.reach = (self.size - 1) * self.stride + 1

    def compute_spec(self) -> Nest:
        return nest.map_structure(DatasetSpec, self.input.spec)

    def open(self, context: Context) -> Cursor[Any]:
        return WindowCursor(self, context)

    def cardinality(self, needed: int = 0) -> int:
        count = self.input.cardinality(needed and min(needed * self.shift + self.reach, ALL))
        if count < 0:
            return count
        return len(range(0, count - self.reach + 1 if self.drop_remainder else count, self.shift))

    def fetch(self, context: Context, addresses: Sequence[Address]) -> Fetched:
        for places, groups in fetch_groups(self.input, context, addresses):
            yield places, [_as_window(group) for group in groups]

    def locate(self, address: Address, row: int | None = None) -> str | None:
        first = address and self.input.locate(address[0])
        return first and f"the window that starts with {first}"


def _as_window(values: list[Any]) -> Nest:
    return nest.map_structure(lambda *leaves: dataset_of_elements(list(leaves)), *values)


class WindowCursor(UnaryCursor[Window]):
    saved = ("input", "to_drop")
    to_drop = 0

    def __init__(self, stage: Window, context: Context) -> None:
        super().__init__(stage, context)
        self.held = Chunk([], [])

    def produce(self, limit: int) -> Chunk:
        stage = self.stage
        while self.to_drop and (dropped := len(self.input.read(min(self.to_drop, LOOKAHEAD)))):
            self.to_drop -= dropped
        while len(self.held) < stage.reach and (
            chunk := self.input.read(stage.reach - len(self.held))
        ):
            self.held.extend(chunk)
        if not self.held or (stage.drop_remainder and len(self.held) < stage.reach):
            return Chunk([], [])
        members = self.held[:: stage.stride]
        self.to_drop = max(0, stage.shift - len(self.held))
        self.held = self.held[stage.shift :]
        try:
            return Chunk([_as_window(members.values)], [members.joint_address()])
        except Exception as error:
            raise_annotated(error, stage.name, stage.locate(members.joint_address()))

    def save(self) -> Snapshot:
        return {**super().save(), "held": hold(self.held)}

    def load(self, state: dict[str, Any]) -> None:
        super().load(state)
        self.held = recall(self.stage.input, self.context, state["held"])
