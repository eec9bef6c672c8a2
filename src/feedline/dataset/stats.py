"""What `Iterator.stats` reports."""

import json
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from feedline.engine.context import Context
from feedline.engine.finishing import FinishStep
from feedline.engine.meter import Meter
from feedline.engine.node import Node
from feedline.io.files import PathArg, atomic_write


class StageStats(NamedTuple):
    name: str
    elements: int
    seconds: float
    """Time in the stage itself, summed over its threads. Quick calls are sampled."""
    parallelism: int
    buffered: int | None
    buffer_size: int | None
    skipped_errors: int


class SourceStats(NamedTuple):
    """One of the datasets of a mixture."""

    name: str
    elements: int
    share: float
    """Its part of the elements that the mixture has given."""
    passes: int
    """How often its `repeat` has been through it since the epoch began."""


class Stats:
    """The stages, source first. It prints as a table."""

    def __init__(self, plan: Node, context: Context) -> None:
        meters = dict(context.meters or {})
        self.skipped_errors = context.run.skipped_errors
        running = [node for node in dict.fromkeys(plan.walk()) if node in meters]
        self.stages = [_stats_of(node, meters) for node in running]
        mixtures = [node for node in running if hasattr(node, "source_names")]
        self.sources = [each for node in mixtures for each in _sources_of(node, meters)]
        """Those of every mixture."""
        self.waited_seconds = _read_seconds(plan, meters)
        """How long the consumer has waited for elements."""
        self._spans = [
            (node.label, list(meter.spans)) for node, meter in meters.items() if node in running
        ]

    def __iter__(self) -> Iterator[StageStats]:
        return iter(self.stages)

    @property
    def bottleneck(self) -> StageStats | None:
        """The stage that takes the most time for each call that it runs at once."""
        return max(self.stages, key=lambda node: node.seconds / node.parallelism, default=None)

    def __str__(self) -> str:
        rows = [("stage", "elements", "seconds", "parallelism", "buffer", "")]
        slowest = self.bottleneck
        for node in self.stages:
            buffer = "" if node.buffered is None else f"{node.buffered}/{node.buffer_size}"
            remarks = ["<- bottleneck"] * (node is slowest)
            remarks += [f"skipped {node.skipped_errors} errors"] * bool(node.skipped_errors)
            figures = f"{node.elements:,}", f"{node.seconds:.3f}", str(node.parallelism)
            rows.append((node.name, *figures, buffer, ", ".join(remarks)))
        widths = [max(len(row[column]) for row in rows) for column in range(5)]
        lines = [
            "  ".join(
                [name.ljust(widths[0]), *map(str.rjust, figures, widths[1:]), remark]
            ).rstrip()
            for name, *figures, remark in rows
        ]
        lines += [
            f"source {each.name}: {each.share:.1%} of its mixture, {each.elements:,} elements, "
            f"{each.passes:,} whole passes"
            for each in self.sources
        ]
        return "\n".join([*lines, f"the consumer waited {self.waited_seconds:.3f} s"])

    __repr__ = __str__

    def export_trace(self, path: PathArg) -> None:
        """Writes each stage's latest timed calls in the JSON format that Perfetto opens."""
        events = [
            {"name": name, "ph": "X", "pid": os.getpid(), "tid": thread}
            | {"ts": start * 1e6, "dur": seconds * 1e6}
            for name, spans in self._spans
            for thread, start, seconds in spans
        ]
        with atomic_write(path) as file:
            file.write(json.dumps({"traceEvents": events}).encode())


def _stats_of(node: Node, meters: dict[Any, Meter]) -> StageStats:
    reading = meters[node].reading()
    upstream = sum(_read_seconds(source, meters) for source in node.inputs)
    own = reading.work_seconds or max(0.0, reading.read_seconds - upstream)
    buffered, size = reading.buffer_use or (None, None)
    seconds = 0.0 if node.traits.reads_ahead else own
    parallelism = meters[node].parallelism * max(len(meters[node].reports), 1)
    return StageStats(
        node.label, reading.elements, seconds, parallelism, buffered, size, reading.skipped_errors
    )


def _read_seconds(node: Node, meters: dict[Any, Meter]) -> float:
    """With the time for the work that was pending on the node's rows."""
    if meter := meters.get((node, FinishStep)) or meters.get(node):
        reading = meter.reading()
        return reading.read_seconds + reading.finish_seconds
    return sum(_read_seconds(source, meters) for source in node.inputs)


def _sources_of(mixture: Any, meters: dict[Any, Meter]) -> Iterator[SourceStats]:
    chosen = meters[mixture].reading().chosen
    for number, (name, branch) in enumerate(
        zip(mixture.source_names, mixture.branches, strict=True)
    ):
        counts = [meters[node].reading().passes for node in branch.walk() if node in meters]
        passes = next((min(each.values()) for each in reversed(counts) if each), 0)
        yield SourceStats(name, chosen[number], chosen[number] / max(chosen.total(), 1), passes)
