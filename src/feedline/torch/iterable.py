"""`IterableDataset`: a dataset for code that expects a `torch.utils.data.DataLoader`."""

import pickle
from collections.abc import Mapping
from functools import partial
from typing import Any

import cloudpickle
import torch.utils.data

from feedline.backports import Self
from feedline.dataset.dataset import Dataset
from feedline.dataset.draws import begin_epoch, division_of, upcoming_draws
from feedline.dataset.iterator import Iterator
from feedline.engine import arguments
from feedline.engine.alike_workers import renew_generators
from feedline.engine.epochs import Pass
from feedline.engine.handle import node_of
from feedline.engine.node import Node
from feedline.engine.traits import Demand, Level
from feedline.ops.global_shuffle import known_length
from feedline.ops.worker_share import WorkerShare
from feedline.torch.epochs import Epochs
from feedline.torch.one_block import in_blocks
from feedline.torch.tensors import to_tensors
from feedline.torch.trainers.sharding import refuse_second_division


class IterableDataset(torch.utils.data.IterableDataset[Any]):
    """Yields each element once, as tensors, however many workers a `DataLoader` has.

    Batch in the pipeline and pass `batch_size=None`: the workers then take turns, and the order is
    the same as with none. Each pass is a new epoch. torchdata's `StatefulDataLoader` can save and
    restore the position.
    """

    def __init__(self, dataset: Dataset) -> None:
        self._stage = node_of(dataset, "dataset")
        # As `iter` does, so that wrapping the dataset anew is a new epoch too.
        first = begin_epoch(self._stage, Pass())
        ranks = max((count for count, _ in division_of(self._stage)), default=0)
        self._epochs = Epochs(first, ranks)

    def set_epoch(self, epoch: int) -> None:
        """Makes the next pass this epoch, in persistent workers too."""
        epoch = arguments.integer("epoch", epoch, at_least=0)
        refuse_second_division(self._stage)
        draws = self._epochs.upcoming()
        self._epochs.set_upcoming(draws._replace(seeds=[(seed, epoch) for seed, _ in draws.seeds]))

    def __iter__(self) -> "Elements":
        return Elements(self._stage, self._epochs)

    def __len__(self) -> int:
        return known_length(self._stage)

    def __bool__(self) -> bool:
        return True

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_stage": cloudpickle.dumps(self._stage)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _stage=pickle.loads(state["_stage"]))


class Elements:
    """One worker's part of one epoch."""

    def __init__(self, stage: Node, epochs: Epochs) -> None:
        self._number, draws = epochs.begin()
        if worker := torch.utils.data.get_worker_info():
            share = WorkerShare(
                stage, worker.id, worker.num_workers, partial(epochs.compare, self._number)
            )
            seeds = worker.seed, worker.seed - worker.id
            renew_generators(stage, Demand(Level.BATCH), *seeds, self._number)
            stage = share if worker.num_workers > 1 else stage
        self._stage, self._epochs, self._is_worker = stage, epochs, worker is not None
        self._iterator = Iterator(stage, draws)
        self._count, self._is_epoch = 0, False

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        element = next(self._iterator, self)
        if not self._is_epoch:
            self._count += 1
            count = None if element is self else self._count
            self._is_epoch = self._epochs.note_use(self._number, count)
        if element is self:
            raise StopIteration
        return in_blocks(to_tensors(element)) if self._is_worker else to_tensors(element)

    def state_dict(self) -> dict[str, Any]:
        return self._iterator.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._iterator.load_state_dict(state)
        self._epochs.set_upcoming(upcoming_draws(self._stage))
