"""`with_options`."""

from typing import Any

from feedline.pipeline.context import Context
from feedline.pipeline.cursor import Cursor
from feedline.pipeline.options import Options
from feedline.pipeline.stage import Indices, Positional, Stage


class WithOptions(Positional):
    """Only marks the plan: it runs as its input."""

    name = "with_options"

    def __init__(self, source: Stage, options: Options) -> None:
        super().__init__(source)
        if not isinstance(options, Options):
            raise TypeError(f"options must be a feedline.Options, not {type(options).__name__}")
        self.options = Options().merge(options)

    def describe(self) -> str | None:
        # The planner decides which cursors there are, and so what a state looks like.
        return f"{self.name}(planner=False)" if self.options.planner is False else None

    def open(self, context: Context) -> Cursor[Any]:
        return self.input.open(context)

    def cardinality(self, needed: int = 0) -> int:
        return self.input.cardinality(needed)

    def addresses_at(self, context: Context, indices: Indices) -> list[Any]:
        return self.input.addresses_at(context, indices)


_DEFAULTS = Options()


def options_of(stages: list[Stage]) -> Options:
    """The options of a plan's stages merged, later over earlier. The result must not be edited."""
    merged = _DEFAULTS
    for stage in stages:
        if isinstance(stage, WithOptions):
            merged = merged.merge(stage.options)
    return merged
