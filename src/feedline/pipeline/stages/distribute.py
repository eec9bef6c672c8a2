"""`distribute`: global batches, of which each rank builds only its own slice."""

import os
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline.pipeline import arguments
from feedline.pipeline.chunk import Address, Chunk
from feedline.pipeline.context import Context
from feedline.pipeline.cursor import Cursor
from feedline.pipeline.failures import annotated, is_bad_data, raise_annotated
from feedline.pipeline.functions import Function
from feedline.pipeline.stage import Fetched, Stage, fetch_groups
from feedline.pipeline.stages.batching import Batch, BatchCursor, collated_spec
from feedline.pipeline.stages.slicing import require_same_order_on_all_ranks
from feedline.values.batching import batch_spec
from feedline.values.nest import Nest
from feedline.values.rows import pad_rows, slice_rows
from feedline.values.specs import TensorSpec


class Distribute(Batch):
    """Neither its state nor its addresses depend on the rank, so they suit any number of ranks."""

    name = "distribute"
    shown = ("batch_size", "remainder")
    needs_planning = True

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
        running_rank, running_size = _running_ranks()
        if rank is None and world_size not in (None, running_size):
            raise ValueError(f"world_size is {world_size}, so rank must be given too")
        size = running_size if world_size is None else world_size
        self.world_size = arguments.integer("world_size", size, at_least=1)
        self.rank = arguments.integer("rank", running_rank if rank is None else rank, at_least=0)
        if self.rank >= self.world_size:
            raise ValueError(f"rank must be below world_size, {size}, but is {self.rank}")
        require_same_order_on_all_ranks(source, self.name)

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
        return DistributeCursor(self, context.divided())

    def needed_rows(self, count: int) -> slice:
        """An empty slice borrows an element, to learn the structure and types of a batch."""
        rows = self.share(count) or range(count - 1, count)
        return slice(rows.start, rows.stop)

    def build(self, context: Context, needed: Chunk, count: int) -> Any:
        batch = self._process(context, needed)
        rows = len(self.share(count))
        if not rows:
            batch = slice_rows(batch, 0, 0)
        if self.remainder != "pad":
            return batch
        size = len(self.share(self.batch_size))
        return batch if rows == size else pad_rows(batch, size), np.arange(size) < rows

    def _process(self, context: Context, chunk: Chunk) -> Any:
        values, steps = chunk.values, self.steps
        for number, step in enumerate(steps, 1):
            if number == len(steps) and step.is_movable and self.stacks:
                try:
                    return step.apply_batch(context, values)
                except Exception as error:
                    if not is_bad_data(error):
                        raise
            values, errors = step.parallel_outcomes(context, values)
            for index, failure in errors.items():
                raise annotated(failure, step.label, self.input.locate(chunk.addresses[index]))
        return self.collate(values)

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

    def _assemble(self, chunk: Chunk) -> Chunk:
        count = len(chunk.values)
        try:
            batch = self.stage.build(self.context, chunk[self.stage.needed_rows(count)], count)
        except Exception as error:
            if not is_bad_data(error):
                self.input.unread([chunk])
            raise_annotated(error, self.stage.name, None)
        return Chunk([batch], [chunk.joint_address()])


def _running_ranks() -> tuple[int, int]:
    """The rank and world size of the framework that is running, without importing one."""
    torch = sys.modules.get("torch.distributed")
    if torch is not None and torch.is_available() and torch.is_initialized():
        return torch.get_rank(), torch.get_world_size()
    jax = sys.modules.get("jax")
    if jax is not None and (jax.distributed.is_initialized() or "WORLD_SIZE" not in os.environ):
        return jax.process_index(), jax.process_count()
    # Set by torchrun, for a pipeline that is built before the process group.
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
