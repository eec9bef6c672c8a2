"""Converts the states and the included pipelines of format version 1.

Such a state follows the plan as it ran. Its planner moved one-to-one stages toward the consumer,
so their snapshots are wrapped around those of later stages, or are absent where a batch took them
in. Going down the written plan, this works out what was moved and puts each snapshot back.
"""

import importlib
import io
import pickle
import pkgutil
import re
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

from feedline import ops
from feedline.engine.block import Snapshot
from feedline.engine.node import Node
from feedline.engine.one_to_one import OneToOne
from feedline.engine.planner import has_lazy_datasets
from feedline.engine.saved_rows import saved_number, written_nodes
from feedline.engine.traits import Level

_NO_PLANNER = "with_options(planner=False)"
_MODULES = (
    *("dataset.dataset", "dataset.readers", "dataset.tables", "engine.epochs", "engine.handle"),
    *("engine.options", "engine.randomness", "io.records.base"),
)
_RENAMED = {"RankKeys": "RandomKeys", "held": "buffer", "outer": "parent"}

Layers = list[tuple[str, Any]]
"""The "skip" and "front" around a snapshot, outermost first."""


class Moved(NamedTuple):
    """A one-to-one step that could move. Those of a global shuffle or an interleave had no node."""

    name: str
    owner: Node
    level: Level
    depends_on_epoch: bool = False


def comparable(saved: str, current: str) -> tuple[str, str]:
    """Two plans, without what only one of the versions records."""
    lines = [line for line in saved.split("\n") if line != _NO_PLANNER]
    return "\n".join(lines), re.sub(r"(?m)^(parquet_columns\(.*), folders=\w+", r"\1", current)


def body(state: Mapping[str, Any], saved: Any) -> tuple[Any, Snapshot, bool]:
    """The seeds, the snapshot as a function of the node, and that all shares draw alike."""
    seeds, snapshot = saved
    return seeds, _Converter(_NO_PLANNER not in state["plan"].split("\n")).later(snapshot), False


def _peeled(snapshot: Snapshot) -> tuple[Layers, dict[str, Any]]:
    layers = []
    while not isinstance(snapshot, dict):
        kind, content, snapshot = snapshot
        layers.append((kind, content))
    return layers, snapshot


class _Converter:
    """`moves` is the kind of work that the planner could move past a node's reader."""

    def __init__(self, is_planned: bool) -> None:
        self.base = Level.LIBRARY if is_planned else Level.NONE

    def later(self, snapshot: Snapshot) -> Any:
        return None if snapshot is None else partial(self.on_restore, snapshot)

    def on_restore(self, snapshot: Snapshot, node: Node, context: Any) -> Snapshot:
        return self.whole(node, snapshot)

    def moves_before(self, node: Node, moves: Level) -> Level | None:
        """What moved from the node's input past or into the node. None if nothing could."""
        traits = node.traits
        if not self.base:
            return None
        if traits.divides or (traits.groups and moves == Level.BATCH):
            return max(traits.divides, moves)
        if traits.groups:
            return Level.LIBRARY if node.traits.is_plain_batch else None
        if isinstance(node, OneToOne):
            return moves if traits.work <= moves else None
        is_labelling = traits.passes_rows and traits.one_to_one and moves >= Level.USER
        return moves if traits.by_position or is_labelling else None

    def split(self, node: Node, moves: Level) -> tuple[list[Moved], list[Moved]]:
        """The steps that ran just before the node, and those that it left for later."""
        traits = node.traits
        if traits.looks_up:
            inner = self.split(node.input, Level.USER)[1] if self.base else []
            steps = [Moved("lookup", node, Level.LIBRARY, bool(node.input.seeds))]
            steps += [step._replace(owner=node) for step in inner]
            return _through(steps, [step.level > moves for step in steps])
        if traits.nests:
            has_items = bool(self.base) and has_lazy_datasets(node)
            return [], [Moved("decode", node, Level.SHARED)] * has_items
        if (before := self.moves_before(node, moves)) is None:
            return [], []
        steps = self.split(node.input, before)[1]
        if traits.groups:
            is_seeded = any(step.depends_on_epoch for step in steps)
            return [], [Moved(node.name, node, Level.BATCH, is_seeded)] * (moves == Level.BATCH)
        if isinstance(node, OneToOne):
            return [], [*steps, Moved(node.name, node, traits.work)]
        return _through(steps, [node.name == "repeat" and step.depends_on_epoch for step in steps])

    def whole(self, node: Node, snapshot: Snapshot) -> Snapshot:
        """For a node that was planned by itself, and so ran with all its steps."""
        if node.traits.is_transparent and not node.traits.by_position:
            return self.whole(node.input, snapshot)
        return self.unwrapped(node, snapshot, self.base, self.split(node, self.base)[1])

    def unwrapped(
        self, node: Node, snapshot: Snapshot, moves: Level, steps: list[Moved], around: Any = ()
    ) -> Snapshot:
        """Takes the snapshots of the steps off the node's, and keeps their layers."""
        around = list(around)
        for number, step in reversed(list(enumerate(steps, 1))):
            layers, state = _peeled(snapshot)
            if state["stage"] == step.name:
                around.append((step, layers, [each.owner for each in steps[:number]]))
                snapshot = state["input"]
        return self.converted(node, snapshot, moves, around)

    def converted(
        self, node: Node, snapshot: Snapshot, moves: Level, around: list[Any]
    ) -> Snapshot:
        """`around` has each wrapping step, its layers and the nodes whose work it had done."""
        before, applied = self.moves_before(node, moves), self.split(node, moves)[0]
        if node.traits.is_transparent or node.name == "resumed":
            if before is None:
                return self.whole(node.input, snapshot)
            return self.converted(node.input, snapshot, before, around)
        if isinstance(node, OneToOne) and before is not None:
            own = [layers for step, layers, _ in around if step.owner is node]
            rest = [each for each in around if each[0].owner is not node]
            inner = self.converted(node.input, snapshot, before, rest)
            return _layered(own[0] if own else [], {"stage": node.name, "input": inner})
        if node.traits.looks_up and applied:
            moves = Level.USER if self.base else Level.LIBRARY
            return self.unwrapped(node, snapshot, moves, applied, around)
        layers, state = _peeled(snapshot)
        outer = [
            self.with_recipes(node, moves, layer, done)
            for _, each, done in around
            for layer in each
        ]
        done = [step.owner for step in applied]
        layers = [*outer, *(self.with_recipes(node, moves, layer, done) for layer in layers)]
        return _layered(layers, self.state(node, state, before, applied))

    def state(
        self, node: Node, state: dict[str, Any], before: Level | None, applied: list[Moved]
    ) -> Any:
        state = {_RENAMED.get(key, key): value for key, value in state.items()}
        if node.traits.groups and state["stage"] == "batch":
            state["stage"] = node.name  # A worker's groups had no other name.
        if node.name == "repeat" and "position" in state:
            source = node.walk()[0]
            passes, position = divmod(saved_number(state["position"]), max(source.cardinality(), 1))
            inner = {"stage": source.name, "position": position}
            state = {"stage": node.name, "input": inner, "passes": passes, "last_filled": passes}
        if "input" in state and before is None:
            state["input"] = self.whole(node.input, state["input"])
        elif "input" in state and before is not None:
            if node.traits.divides == Level.BATCH:
                applied = []
            state["input"] = self.unwrapped(node.input, state["input"], before, applied)
            if "buffer" in state:
                state["buffer"] = _with_recipe(state["buffer"], self.recipe(node.input, before, []))
        if "inputs" in state:
            state["inputs"] = tuple(map(self.whole, node.inputs, state["inputs"]))
        if node.traits.nests:
            state["slots"] = [(*slot[:2], self.nested(slot[2])) for slot in state["slots"]]
        return state

    def nested(self, snapshot: Snapshot) -> Snapshot:
        """Its plan is made only as it is restored."""
        layers, state = _peeled(snapshot)
        return _layered(layers, {**state, "inner": self.later(state["inner"])})

    def with_recipes(
        self, node: Node, moves: Level, layer: tuple[str, Any], done: list[Node]
    ) -> Any:
        kind, content = layer
        if kind != "front":
            return layer
        recipe = self.recipe(node, moves, done)
        return kind, [
            each if isinstance(each, dict) else _with_recipe(each, recipe) for each in content
        ]

    def recipe(self, node: Node, moves: Level, done: list[Node]) -> tuple[Any, ...]:
        """The work that the node's rows still needed, as `save_rows` names it."""
        before, traits = self.moves_before(node, moves), node.traits
        if before is None or node in done or (traits.groups and moves < Level.BATCH):
            return ()
        inner, number = self.recipe(node.input, before, done), len(written_nodes(node)) - 1
        if traits.groups:
            return ((number, (inner,)),)
        if isinstance(node, OneToOne):
            return (*inner, (number, ()))
        is_labelling = not (traits.by_position or traits.is_transparent or traits.divides)
        return ((number, ((), inner)),) if inner and is_labelling else inner


def _through(steps: list[Moved], must_run: list[bool]) -> tuple[list[Moved], list[Moved]]:
    count = max((number for number, must in enumerate(must_run, 1) if must), default=0)
    return steps[:count], steps[count:]


def _layered(layers: Layers, snapshot: Snapshot) -> Snapshot:
    for kind, content in reversed(layers):
        snapshot = kind, content, snapshot
    return snapshot


def _with_recipe(rows: Snapshot, recipe: tuple[Any, ...]) -> Snapshot:
    addresses, stored = rows
    return (addresses, stored, (recipe,) * len(stored.value)) if stored and recipe else rows


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.startswith("feedline.pipeline"):
            name = _RENAMED.get(name, name)
            module = _module_with(name.partition(".")[0]) or module
        return super().find_class(module, name)


def _module_with(name: str) -> str | None:
    operators = [f"ops.{each.name}" for each in pkgutil.iter_modules(ops.__path__)]
    for module in (*_MODULES, *operators):
        found = getattr(importlib.import_module(f"feedline.{module}"), name, None)
        if getattr(found, "__module__", "").startswith("feedline."):
            return f"feedline.{module}"
    return None


def load_pipeline(pickled: bytes) -> Node:
    """Runs its code."""
    plan: Node = _Unpickler(io.BytesIO(pickled)).load()
    return plan
