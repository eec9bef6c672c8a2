"""What `Iterator.stats` reports."""

import json
import os
from collections.abc import Iterator
from typing import NamedTuple

from feedline.io.files import PathArg, atomic_write
from feedline.pipeline.context import Context
from feedline.pipeline.meter import Meter
from feedline.pipeline.stage import Stage
from feedline.pipeline.stages.distribute import Distribute
from feedline.pipeline.stages.prefetch import Prefetch


class StageStats(NamedTuple):
    name: str
    elements: int
    seconds: float
    """Time in the stage itself, summed over its threads. Quick calls are sampled."""
    parallelism: int
    buffered: int | None
    buffer_size: int | None
    skipped_errors: int


class Stats:
    """The stages as they run, source first. It prints as a table."""

    def __init__(self, plan: Stage, context: Context) -> None:
        meters: dict[Stage, Meter] = dict(context.meters or {})
        self.skipped_errors = context.run.skipped_errors
        in_order = [each for stage in plan.walk() for each in (*_steps_of(stage), stage)]
        running = [stage for stage in dict.fromkeys([*in_order, *meters]) if stage in meters]
        self.stages = [_stats_of(stage, meters[stage], meters) for stage in running]
        self.waited_seconds = _read_seconds(plan, meters)
        """How long the consumer has waited for elements."""
        self._spans = [(stage.label, list(meter.spans)) for stage, meter in meters.items()]

    def __iter__(self) -> Iterator[StageStats]:
        return iter(self.stages)

    @property
    def bottleneck(self) -> StageStats | None:
        """The stage that takes the most time for each call that it runs at once."""
        return max(self.stages, key=lambda stage: stage.seconds / stage.parallelism, default=None)

    def __str__(self) -> str:
        rows = [("stage", "elements", "seconds", "parallelism", "buffer", "")]
        slowest = self.bottleneck
        for stage in self.stages:
            buffer = "" if stage.buffered is None else f"{stage.buffered}/{stage.buffer_size}"
            remarks = ["<- bottleneck"] * (stage is slowest)
            remarks += [f"skipped {stage.skipped_errors} errors"] * bool(stage.skipped_errors)
            figures = f"{stage.elements:,}", f"{stage.seconds:.3f}", str(stage.parallelism)
            rows.append((stage.name, *figures, buffer, ", ".join(remarks)))
        widths = [max(len(row[column]) for row in rows) for column in range(5)]
        lines = [
            "  ".join(
                [name.ljust(widths[0]), *map(str.rjust, figures, widths[1:]), remark]
            ).rstrip()
            for name, *figures, remark in rows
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


def _steps_of(stage: Stage) -> tuple[Stage, ...]:
    return stage.steps if isinstance(stage, Distribute) else ()


def _stats_of(stage: Stage, meter: Meter, meters: dict[Stage, Meter]) -> StageStats:
    upstream = sum(_read_seconds(source, meters) for source in stage.inputs)
    upstream += sum(meters[step].read_seconds for step in _steps_of(stage) if step in meters)
    own = meter.work_seconds or max(0.0, meter.read_seconds - upstream)
    elements, parallelism, buffer = meter.reading()
    buffered, size = buffer or (None, None)
    seconds = 0.0 if isinstance(stage, Prefetch) else own
    return StageStats(
        stage.label, elements, seconds, parallelism, buffered, size, meter.skipped_errors
    )


def _read_seconds(stage: Stage, meters: dict[Stage, Meter]) -> float:
    if stage in meters:
        return meters[stage].read_seconds
    return sum(_read_seconds(source, meters) for source in stage.inputs)
