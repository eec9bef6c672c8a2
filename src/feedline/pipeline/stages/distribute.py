"""`distribute`: global batches, of which each rank builds only its own slice."""

import sys
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from feedline.backports import add_note
from feedline.pipeline import arguments
from feedline.pipeline.chunk import Address, Chunk
from feedline.pipeline.context import Context
from feedline.pipeline.cursor import Cursor
from feedline.pipeline.failures import annotated, before_division, is_bad_data, raise_annotated
from feedline.pipeline.functions import Function
from feedline.pipeline.meter import Meter
from feedline.pipeline.parallel import width
from feedline.pipeline.randomness import fold
from feedline.pipeline.ranks import framework_ranks, running_ranks
from feedline.pipeline.shares import Portion
from feedline.pipeline.stage import Fetched, Positional, Stage, fetch_groups
from feedline.pipeline.stages.batching import Batch, BatchCursor, collated_spec
from feedline.pipeline.stages.combining import Concatenate, Zip
from feedline.pipeline.stages.numbering import Numbering, RandomKeys
from feedline.pipeline.stages.one_to_one import OneToOne
from feedline.pipeline.stages.prefetch import Prefetch
from feedline.pipeline.stages.shuffle import Shuffle
from feedline.pipeline.stages.slicing import Shard, require_same_order_on_all_ranks
from feedline.values import nest
from feedline.values.batching import batch_spec
from feedline.values.nest import Nest
from feedline.values.rows import pad_rows, slice_rows
from feedline.values.specs import TensorSpec

_STEP_FOR_STEP = (OneToOne, Positional, Prefetch, Numbering, Batch, Zip, Concatenate)


class Distribute(Batch):
    """Neither its state nor its addresses depend on the rank, so they suit any number of ranks."""

    name = "distribute"
    shown = ("batch_size", "remainder")
    needs_planning = is_portioned = True

    def __init__(
        self,
        source: Stage,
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
        if is_for_child:
            self._check_ranks()  # A spawned worker cannot see its parent's group.
        return {**super().__getstate__(), "is_for_child": is_for_child}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """From a checkpoint it runs as the rank that loads it; in a worker, as its parent's."""
        vars(self).update(state)
        if self.follows_framework and not state["is_for_child"]:
            self.rank, self.world_size = running_ranks()

    @property
    def label(self) -> str:
        return self.name  # Its steps are measured one by one.

    @property
    def portion(self) -> Portion:
        return Portion("steps", self.world_size, self.rank)

    def collate(self, values: list[Any]) -> Any:
        try:
            return super().collate(values)
        except ValueError as error:
            if self.function is None:
                add_note(error, "distribute pads or joins unlike elements if it is given collate=")
            raise

    @property
    def stacks(self) -> bool:
        return self.function is None

    def share(self, count: int) -> range:
        """This rank's rows of a global batch of `count`. Lower ranks take the odd ones."""
        each, odd = divmod(count, self.world_size)
        start = self.rank * each + min(self.rank, odd)
        return range(start, start + each + (self.rank < odd))

    def compute_spec(self) -> Nest:
        size = None if self.remainder == "short" else len(self.share(self.batch_size))
        if self.function is None:
            batch = batch_spec(self.input.spec, size)
        else:
            batch = collated_spec(self, self.input.spec, size)
        return (batch, TensorSpec((size,), np.bool_)) if self.remainder == "pad" else batch

    def open(self, context: Context) -> Cursor[Any]:
        return DistributeCursor(self, self.inner_context(context))

    def inner_context(self, context: Context) -> Context:
        self._check_ranks()
        return context.divided(self.world_size)

    def _check_ranks(self) -> None:
        group = framework_ranks() if self.follows_framework else None
        if group not in (None, (self.rank, self.world_size)):
            raise RuntimeError(
                f"distribute was built as rank {self.rank} of {self.world_size}, but this process "
                f"now runs as (rank, size) {group}: build the pipeline after init_process_group or "
                "jax.distributed.initialize, or pass rank= and world_size="
            )

    def needed_rows(self, count: int) -> slice:
        """An empty slice borrows an element, to learn the structure and types of a batch."""
        rows = self.share(count) or range(count - 1, count)
        return slice(rows.start, rows.stop)

    def build(self, context: Context, needed: Chunk, count: int) -> Any:
        rows = len(self.share(count))
        size = len(self.share(self.batch_size)) if self.remainder == "pad" else rows
        # What `collate` returns need not have rows to add to, so its input is padded instead.
        pads_input = self.function is not None and size > 0
        batch = process_rows(self, context, needed, size if pads_input else 0)
        if not (rows or pads_input):
            batch = nest.map_structure(_emptied, batch)
        if self.remainder != "pad":
            return batch
        if rows < size and not pads_input:
            batch = pad_rows(batch, size)
        return batch, np.arange(size) < rows

    def fetch(self, context: Context, addresses: Sequence[Address]) -> Fetched:
        needed = [list(group[self.needed_rows(len(group))]) for group in addresses]
        for places, groups in fetch_groups(self.input, context, needed):
            yield (
                places,
                [
                    self.build(context, Chunk(group, needed[place]), len(addresses[place]))
                    for place, group in zip(places, groups, strict=True)
                ],
            )

    def locate(self, address: Address, row: int | None = None) -> str | None:
        return super().locate(address and address[self.needed_rows(len(address))], row)


class DistributeCursor(BatchCursor):
    """An element's error takes the place of its step, so that the ranks stay in step."""

    stage: Distribute

    def _read_group(self) -> Chunk:
        try:
            return super()._read_group()
        except Exception as error:
            if self.stage.world_size > 1:
                before_division(error)
            raise

    def _assemble(self, chunk: Chunk) -> Chunk:
        count = len(chunk.values)
        try:
            batch = self.stage.build(self.context, chunk[self.stage.needed_rows(count)], count)
        except Exception as error:
            if not is_bad_data(error):
                self.input.unread([chunk])
            raise_annotated(error, self.stage.name, None)
        return Chunk([batch], [chunk.joint_address()])

    def discard(self, count: int) -> int:
        """A step that is passed over is not built, so no rank's bad element can stop a restore."""
        return super().discard(count) if self._front else int(bool(self._read_group().values))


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


def process_rows(batch: Batch, context: Context, chunk: Chunk, at_least: int = 0) -> Any:
    """Applies a batch's steps, which may be users' functions, and collates the results.

    The last result is repeated until there are `at_least` that many.
    """
    values = chunk.values
    meters = {} if context.meters is None else context.meters
    for number, step in enumerate(batch.steps, 1):
        meter, start = meters.get(step) or meters.setdefault(step, Meter()), time.perf_counter()
        if number == len(batch.steps) and step.is_movable and batch.stacks:
            try:
                stacked = meter.timed(partial(step.apply_batch, context))(values)
            except Exception as error:
                if not is_bad_data(error):
                    raise
            else:
                meter.add_step(len(values), 1, time.perf_counter() - start)
                return stacked
        values, errors = step.parallel_outcomes(context, values, meter)
        parallelism = min(width(context.run, step.parallel_calls), len(values))
        meter.add_step(len(values), parallelism, time.perf_counter() - start)
        for index, failure in errors.items():
            raise annotated(failure, step.label, batch.input.locate(chunk.addresses[index]))
    return batch.collate(values + values[-1:] * (at_least - len(values)))


class RankKeys(RandomKeys):
    """`random_map` after `distribute` or `shard`: ranks count alike, but each draws its own."""

    def __init__(self, keys: RandomKeys, dividers: list[Distribute | Shard]) -> None:
        Stage.__init__(self, keys.input, seed=keys.seed)
        self.dividers = dividers

    def labels(self, context: Context, positions: Sequence[int]) -> list[Any]:
        labels = super().labels(context, positions)
        for number, divider in enumerate(self.dividers):
            # The first rank draws as an undivided pipeline does.
            if rank := divider.index if isinstance(divider, Shard) else divider.rank:
                labels = [(fold(fold(key, number), rank), *rest) for key, *rest in labels]
        return labels


def keys_by_rank(keys: RandomKeys) -> RandomKeys:
    dividers = [stage for stage in keys.walk() if isinstance(stage, Distribute | Shard)]
    return RankKeys(keys, dividers) if dividers else keys


def suits_any_rank(stage: Stage, is_batched: bool = False) -> bool:
    """Whether the plan is distributed, and no later stage keeps anything of this rank's slices."""
    if isinstance(stage, Distribute):
        is_first = not any(isinstance(part, Distribute) for part in stage.input.walk())
        return is_first or suits_any_rank(stage.input)
    if isinstance(stage, Shuffle) or not isinstance(stage, _STEP_FOR_STEP):
        return False
    # A batch that works ahead, or that the planner gives work to, holds on to a short group.
    if isinstance(stage, Batch) and stage.parallel_calls:
        return False
    if is_batched and isinstance(stage, OneToOne) and stage.is_movable:
        return False
    return all(
        suits_any_rank(part, is_batched or isinstance(stage, Batch)) for part in stage.inputs
    )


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
