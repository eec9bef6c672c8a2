"""`distribute`: global batches, of which each rank builds only its own slice."""

import sys
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.backports import add_note
from feedline.engine import arguments
from feedline.engine.block import Address, Block
from feedline.engine.context import Context
from feedline.engine.failures import before_division, is_bad_data
from feedline.engine.fetching import fetch_groups
from feedline.engine.meter import meter_of
from feedline.engine.node import Fetched, Node, Parts
from feedline.engine.step import Step
from feedline.engine.traits import Level, Portion, Traits
from feedline.machine.ranks import framework_ranks, is_for_worker, running_ranks
from feedline.ops.batch import Batch, BatchStep
from feedline.ops.functions import Function
from feedline.ops.shares import require_same_order_on_all_ranks
from feedline.values import columns, nest
from feedline.values.columns import Column
from feedline.values.nest import Nest
from feedline.values.rows import pad_rows, slice_rows
from feedline.values.spec_types import TensorSpec


class DistributeStep(BatchStep):
    """An element's error takes the place of its step, so that the ranks stay in step."""

    node: "Distribute"

    def read_group(self, batches: int = 1) -> Block:
        try:
            return super().read_group(batches)
        except Exception as error:
            if self.node.world_size > 1:
                before_division(error)
            raise

    def assemble(self, group: Block) -> Any:
        try:
            return super().assemble(group)
        except Exception as error:
            if not is_bad_data(error):
                self.input.unread([group])
            raise

    def discard(self, count: int) -> int:
        """A step that is passed over is not built, so no rank's bad element can stop a restore."""
        return int(bool(self.read_group()))


class Distribute(Batch):
    """Neither its state nor its addresses depend on the rank, so they suit any number of ranks."""

    name = "distribute"
    shown = ("batch_size", "remainder")
    adjustable = (*shown, "drop_remainder")
    is_portioned = True

    def __init__(
        self,
        source: Node,
        global_batch_size: int,
        rank: int | None,
        world_size: int | None,
        remainder: str,
        collate: Function | None,
    ) -> None:
        self.remainder = arguments.choice("remainder", remainder, "short", "drop", "pad")
        super().__init__(source, global_batch_size, remainder == "drop", collate=collate)
        self.follows_framework = rank is None
        self.rank, self.world_size = _ranks(rank, world_size)
        require_same_order_on_all_ranks(source, self.name)

    def __getstate__(self) -> dict[str, Any]:
        starting = sys.modules.get("multiprocessing.context")
        is_for_child = starting is not None and starting.get_spawning_popen() is not None
        is_for_child = is_for_child or is_for_worker()
        if is_for_child:
            self._check_ranks()  # A spawned worker cannot see its parent's group.
        return {**super().__getstate__(), "is_for_child": is_for_child}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """From a checkpoint it runs as the rank that loads it; in a worker, as its parent's."""
        vars(self).update(state)
        if self.follows_framework and not state["is_for_child"]:
            self.rank, self.world_size = running_ranks()

    def as_rank(self, rank: int, world_size: int) -> "Distribute":
        """A copy for a loader that knows the data-parallel ranks better than the framework."""
        copy = self.with_inputs(*self.inputs)
        copy.rank, copy.world_size, copy.follows_framework = rank, world_size, False
        return copy

    @property
    def traits(self) -> Traits:  # type: ignore[override]
        return super().traits._replace(divides=Level.USER, needs_whole=True)

    @property
    def portion(self) -> Portion:
        return Portion("steps", self.world_size, self.rank)

    def open(self, context: Context) -> Step[Any]:
        self._check_ranks()
        return DistributeStep(self, context.divided(self.world_size))

    def _check_ranks(self) -> None:
        group = framework_ranks() if self.follows_framework else None
        if group not in (None, (self.rank, self.world_size)):
            raise RuntimeError(
                f"distribute was built as rank {self.rank} of {self.world_size}, but this process "
                f"now runs as (rank, size) {group}: build the pipeline after init_process_group or "
                "jax.distributed.initialize, or pass rank= and world_size="
            )

    def share(self, count: int) -> range:
        """This rank's rows of a global batch of `count`. Lower ranks take the odd ones."""
        each, odd = divmod(count, self.world_size)
        start = self.rank * each + min(self.rank, odd)
        return range(start, start + each + (self.rank < odd))

    def needed_rows(self, count: int) -> slice:
        """An empty slice borrows an element, to learn the structure and types of a batch."""
        rows = self.share(count) or range(count - 1, count)
        return slice(rows.start, rows.stop)

    def compute_spec(self) -> Nest:
        size = None if self.remainder == "short" else len(self.share(self.batch_size))
        batch = self.batch_spec(size)
        return (batch, TensorSpec((size,), np.bool_)) if self.remainder == "pad" else batch

    def assemble(self, context: Context, group: Block) -> Any:
        values = self.finished_rows(context, group[self.needed_rows(len(group))])
        return self.build(values, len(self.share(len(group))))

    def finished_rows(self, context: Context, own: Block) -> Column:
        start = time.perf_counter()
        values = super().finished_rows(context, own)
        if meter := meter_of(context.meters, self.input):
            meter.finish_seconds += time.perf_counter() - start
        return values

    def build(self, needed: Column, rows: int) -> Any:
        """A slice of `rows`, which is the length of `needed` unless that was borrowed."""
        size = len(self.share(self.batch_size)) if self.remainder == "pad" else rows
        # What `collate` returns need not have rows to add to, so its input is padded instead.
        if pads_input := self.function is not None and size > 0:
            needed = columns.rows(needed)
            needed += needed[-1:] * (size - len(needed))
        try:
            batch = self.collate(needed)
        except ValueError as error:
            if self.function is None:
                add_note(error, "distribute pads or joins unlike elements if it is given collate=")
            raise
        if not (rows or pads_input):
            batch = nest.map_structure(_emptied, batch)
        if self.remainder != "pad":
            return batch
        return pad_rows(batch, size) if rows < size and not pads_input else batch, np.arange(
            size
        ) < rows

    def fetch_finished(self, context: Context, addresses: Sequence[Address]) -> Fetched:
        needed = [group[self.needed_rows(len(group))] for group in addresses]
        build = lambda number, rows: self.build(rows, len(self.share(len(addresses[number]))))  # noqa: E731
        return fetch_groups(self.input, context, needed, build)

    def parts(self, addresses: Sequence[Address]) -> Parts:
        return super().parts([group[self.needed_rows(len(group))] for group in addresses])

    def locate(self, address: Address, row: int | None = None) -> str | None:
        return super().locate(address[self.needed_rows(len(address))], row)


def _emptied(leaf: Any) -> Any:
    """A leaf without its rows. A single number, such as a count or a longest length, is zero."""
    if leaf is None:
        return None
    if isinstance(leaf, np.ndarray | np.generic) and not leaf.ndim:
        return np.zeros_like(leaf)[()]
    try:
        return slice_rows(leaf, 0, 0)
    except (TypeError, LookupError) as error:
        raise ValueError(
            f"this rank has an empty slice, but collate returns a {type(leaf).__name__}, which "
            'cannot be emptied: pass remainder="pad" or "drop"'
        ) from error


def _ranks(rank: int | None, world_size: int | None) -> tuple[int, int]:
    if rank is None or world_size is None:
        running_rank, running_size = running_ranks()
        if rank is None and world_size not in (None, running_size):
            raise ValueError(f"world_size is {world_size}, so rank must be given too")
        rank, world_size = running_rank if rank is None else rank, running_size
    world_size = arguments.integer("world_size", world_size, at_least=1)
    rank = arguments.integer("rank", rank, at_least=0)
    if rank >= world_size:
        raise ValueError(f"rank must be below world_size, {world_size}, but is {rank}")
    return rank, world_size
