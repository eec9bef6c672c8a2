"""`as_supervised`, as a stage that the planner can defer along with the decoding before it."""

from typing import Any

from feedline.errors import SpecError
from feedline.pipeline.context import Context
from feedline.pipeline.stage import Stage
from feedline.pipeline.stages.one_to_one import OneToOne
from feedline.values.nest import Nest


class Supervised(OneToOne):
    name = "as_supervised"
    shown = ("keys",)
    parallel_calls = None

    def __init__(self, source: Stage, keys: Nest) -> None:
        super().__init__(source)
        self.keys = keys

    def apply(self, context: Context, value: Any) -> Any:
        return pick(self.keys, value)

    def compute_spec(self) -> Nest:
        return pick(self.keys, self.input.spec)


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
