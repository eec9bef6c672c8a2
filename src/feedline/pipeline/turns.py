"""Divides a plan among processes that take turns, as a `DataLoader`'s workers do.

Each keeps every n-th element of the whole plan's output. To spare it the others' work, a batch is
taken apart into a group of raw elements and the work of assembling it, and the planner then moves
all one-to-one work behind the choice.
"""

from collections.abc import Callable, Sequence
from typing import Any

from feedline._native.shuffle import AddressList
from feedline.pipeline.chunk import Address, Chunk
from feedline.pipeline.context import Context
from feedline.pipeline.cursor import Cursor
from feedline.pipeline.digest import checksum
from feedline.pipeline.failures import annotated
from feedline.pipeline.held import Outer
from feedline.pipeline.planner import Split, rejoin, separate
from feedline.pipeline.stage import Fetched, Positional, Stage, fetch_groups
from feedline.pipeline.stages.batching import Batch, BatchCursor
from feedline.pipeline.stages.deferred import finished
from feedline.pipeline.stages.distribute import Distribute, process_rows
from feedline.pipeline.stages.numbering import Numbering
from feedline.pipeline.stages.one_to_one import OneToOne
from feedline.pipeline.stages.prefetch import Prefetch
from feedline.pipeline.stages.slicing import Shard, ShardCursor
from feedline.values import nest

_FIRST_COMPARED = 8

Compare = Callable[[int, int], None]
"""Takes a position and a checksum of the elements before it, on which workers must agree."""


class Turns(Positional):
    """Unlike `shard`, it allows unseeded stages: its caller gives all workers the same draws."""

    name = "worker"
    shown = ("index", "count")

    def __init__(self, source: Stage, index: int, count: int, compare: Compare) -> None:
        super().__init__(source)
        self.index, self.count, self.compare = index, count, compare
        self.needs_planning = False  # It plans its input itself.

    def open(self, context: Context) -> Cursor[Any]:
        core, steps = self.parts(context.run.uses_planner)
        return rejoin(_Choice(core, self), steps).open(context)

    def parts(self, uses_planner: bool) -> Split:
        """What every worker runs, and the steps that each applies to its own elements."""
        if not uses_planner:
            return self.input, []
        return separate(_taken_apart(self.input), move_functions=True)


def _taken_apart(stage: Stage) -> Stage:
    if isinstance(stage, Batch):
        batch = stage.with_steps(*separate(_taken_apart(stage.input), move_functions=True))
        return _Assemble(batch)
    if isinstance(stage, OneToOne | Positional | Prefetch | Numbering):
        return stage.with_inputs(_taken_apart(stage.input))
    return stage


class _Choice(Shard):
    def __init__(self, source: Stage, turns: Turns) -> None:
        Stage.__init__(self, source)
        self.index, self.num_shards, self.compare = turns.index, turns.count, turns.compare

    def open(self, context: Context) -> Cursor[Any]:
        return _ChoiceCursor(self, context._replace(has_peers=True))


class _ChoiceCursor(ShardCursor):
    """Were the workers' inputs to differ, some elements would come twice and others never."""

    stage: _Choice

    def read_input(self, limit: int) -> Chunk:
        chunk = super().read_input(limit)
        if not chunk.values:
            self.stage.compare(-1, self.position)
        for place in range(len(chunk.values)):
            position = self.position + place
            if position < _FIRST_COMPARED or not position & (position - 1):
                # A function may rightly add other noise in each worker to the same record.
                address = chunk.addresses[place]
                sample = chunk.values[place] if address is None else _plain(address)
                self.stage.compare(position, checksum(sample))
        return chunk


def _plain(address: Address) -> Any:
    if isinstance(address, Outer):
        return address.position, _plain(address.address)
    return (
        [_plain(part) for part in address] if isinstance(address, tuple | AddressList) else address
    )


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
