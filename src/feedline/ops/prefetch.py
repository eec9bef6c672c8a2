"""`prefetch` and `with_options`, which say how a plan runs and change no element."""

import functools
from typing import Any, ClassVar

from feedline.engine.context import Context
from feedline.engine.driver import Driver
from feedline.engine.node import Node
from feedline.engine.options import Options
from feedline.engine.read_ahead import ReadAhead
from feedline.engine.running import open_node
from feedline.engine.step import Step
from feedline.engine.traits import PASSING, Traits

_TRANSPARENT = PASSING._replace(one_to_one=True, is_transparent=True)
_READING_AHEAD = _TRANSPARENT._replace(reads_ahead=True)
_DEFAULTS = Options()


class Prefetch(Node):
    name = "prefetch"
    totals: ClassVar[dict[str, int]] = {"buffer_size": 1}

    def __init__(self, source: Node, buffer_size: int | None) -> None:
        super().__init__(source)
        self.buffer_size = buffer_size
        """None sizes the buffer by bytes."""

    @property
    def traits(self) -> Traits:  # type: ignore[override]
        return _TRANSPARENT if self.buffer_size == 0 else _READING_AHEAD

    def open(self, context: Context) -> Step[Any] | Driver:
        if self.buffer_size == 0:
            return open_node(self.input, context)
        source = open_node(self.input, context._replace(is_background=True))
        return ReadAhead(self, context, source, self.buffer_size, context.buffer_bytes)


class WithOptions(Node):
    name = "with_options"
    traits = _TRANSPARENT._replace(by_position=True)

    def __init__(self, source: Node, options: Options) -> None:
        super().__init__(source)
        if not isinstance(options, Options):
            raise TypeError(f"options must be a feedline.Options, not {type(options).__name__}")
        self.options = Options().merge(options)

    def open(self, context: Context) -> Driver:
        return open_node(self.input, context)


def options_of(nodes: list[Node]) -> Options:
    """The options of a plan's nodes merged, later over earlier. The result must not be edited."""
    given = [node.options for node in nodes if hasattr(node, "options")]
    return functools.reduce(Options.merge, given, _DEFAULTS)
