"""`as_supervised`, as a stage that the planner can defer along with the decoding before it."""

from contextlib import suppress
from typing import Any

from feedline.engine.node import Node
from feedline.engine.one_to_one import OneToOne
from feedline.errors import SpecError
from feedline.values import columns, nest
from feedline.values.columns import Column, Columns
from feedline.values.nest import Nest


class Supervised(OneToOne):
    name = "as_supervised"
    shown = ("keys",)
    parallel_calls = None

    def __init__(self, source: Node, keys: Nest) -> None:
        super().__init__(source)
        self.keys = keys

    def apply(self, value: Any) -> Any:
        return pick(self.keys, value)

    def apply_all(self, values: Column, as_objects: bool) -> Column:
        if type(values) is Columns:
            with suppress(SpecError):  # The key is inside a feature that is a list of rows.
                picked = pick(self.keys, _by_name(values))
                parts = nest.flatten(picked)
                if len(set(map(id, parts))) == len(parts):  # A batch must not hold an array twice.
                    layout = nest.pack_sequence_as(picked, range(len(parts)))
                    return columns.arranged(layout, parts, len(values))
        return super().apply_all(values, as_objects)

    def compute_spec(self) -> Nest:
        return pick(self.keys, self.input.spec)


def _by_name(column: Column) -> Any:
    if type(column) is not Columns or type(column.model) is not dict:
        return column
    return dict(zip(column.model, map(_by_name, column.parts), strict=True))


def pick(keys: Nest, example: Any) -> Nest:
    """The features that a nest of keys names. "a/b" may name one inside another."""
    if isinstance(keys, dict):
        return {name: pick(key, example) for name, key in keys.items()}
    if not isinstance(keys, str):
        return tuple(pick(key, example) for key in keys)
    found, rest = example, keys
    while hasattr(found, "keys"):
        if rest in found:
            return found[rest]
        outer, _, rest = rest.partition("/")
        if outer not in found:
            break
        found = found[outer]
    names = sorted(example.keys()) if hasattr(example, "keys") else []
    raise SpecError(f"the supervised key {keys!r} is not among the features {names}")
