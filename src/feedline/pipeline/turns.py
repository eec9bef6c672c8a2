"""Divides a plan among processes that take turns, as a `DataLoader`'s workers do.

Each keeps every n-th element of the whole plan's output. To spare it the others' work, a batch is
taken apart into a group of raw elements and the work of assembling it, and the planner then moves
all one-to-one work behind the choice.
"""

from collections.abc import Sequence
from typing import Any

from feedline.pipeline.chunk import Address, Chunk
from feedline.pipeline.context import Context
from feedline.pipeline.cursor import Cursor
from feedline.pipeline.failures import annotated
from feedline.pipeline.planner import rejoin, separate
from feedline.pipeline.stage import Fetched, Positional, Stage, fetch_groups
from feedline.pipeline.stages.batching import Batch, BatchCursor
from feedline.pipeline.stages.deferred import finished
from feedline.pipeline.stages.distribute import Distribute, process_rows
from feedline.pipeline.stages.numbering import Numbering
from feedline.pipeline.stages.one_to_one import OneToOne
from feedline.pipeline.stages.prefetch import Prefetch
from feedline.pipeline.stages.slicing import Shard, ShardCursor
from feedline.values import nest


class Turns(Positional):
    """Unlike `shard`, it allows unseeded stages: its caller gives all workers the same draws."""

    name = "worker"
    shown = ("index", "count")

    def __init__(self, source: Stage, index: int, count: int) -> None:
        super().__init__(source)
        self.index, self.count = index, count
        self.needs_planning = False  # It plans its input itself.

    def open(self, context: Context) -> Cursor[Any]:
        if not context.run.uses_planner:
            return _Choice(self.input, self.index, self.count).open(context)
        core, steps = separate(_taken_apart(self.input), move_functions=True)
        return rejoin(_Choice(core, self.index, self.count), steps).open(context)


def _taken_apart(stage: Stage) -> Stage:
    if isinstance(stage, Batch):
        batch = stage.with_steps(*separate(_taken_apart(stage.input), move_functions=True))
        return _Assemble(batch)
    if isinstance(stage, OneToOne | Positional | Prefetch | Numbering):
        return stage.with_inputs(_taken_apart(stage.input))
    return stage


class _Choice(Shard):
    def __init__(self, source: Stage, index: int, count: int) -> None:
        Stage.__init__(self, source)
        self.index, self.num_shards = index, count

    def open(self, context: Context) -> Cursor[Any]:
        return ShardCursor(self, context)


class _Groups(Batch):
    """Yields the inputs of each batch and their addresses, as two tuples."""

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch.input, batch.batch_size, batch.drop_remainder)
        self.batch = batch
        self.needs_planning = False

    def open(self, context: Context) -> Cursor[Any]:
        if isinstance(self.batch, Distribute):
            context = self.batch.inner_context(context)
        return _GroupsCursor(self, context)

    def fetch(self, context: Context, addresses: Sequence[Address]) -> Fetched:
        for places, groups in fetch_groups(self.input, context, addresses):
            pairs = zip(places, groups, strict=True)
            yield places, [(tuple(group), addresses[place]) for place, group in pairs]


class _GroupsCursor(BatchCursor):
    def _assemble(self, chunk: Chunk) -> Chunk:
        address = chunk.joint_address()
        values = tuple(chunk.values)
        if address is None and any(at is not None for at in chunk.addresses):
            # A state would hold the group by value, its deferred elements included.
            values = nest.map_structure(finished, values)
        return Chunk([(values, address)], [address])


class _Assemble(OneToOne):
    is_movable = False
    parallel_calls = None

    def __init__(self, batch: Batch) -> None:
        super().__init__(_Groups(batch))
        self.batch = batch
        self.name = batch.name
        self.depends_on_epoch = any(step.depends_on_epoch for step in batch.steps)

    def apply(self, context: Context, value: Any) -> Any:
        values, addresses = value
        chunk = Chunk(list(values), list(addresses or [None] * len(values)))
        if not isinstance(self.batch, Distribute):
            return process_rows(self.batch, context, chunk)
        return self.batch.build(context, chunk[self.batch.needed_rows(len(chunk))], len(chunk))

    def blame(self, error: Exception, address: Address) -> Exception:
        return annotated(error, self.name, self.locate(address))
