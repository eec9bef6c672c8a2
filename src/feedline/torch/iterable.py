"""`IterableDataset`: a dataset for code that expects a `torch.utils.data.DataLoader`."""

import pickle
from collections.abc import Mapping
from typing import Any, Self

import cloudpickle
import torch.utils.data

from feedline.pipeline import arguments
from feedline.pipeline.dataset import Dataset
from feedline.pipeline.handle import stage_of
from feedline.pipeline.iterator import Iterator
from feedline.pipeline.stage import Stage
from feedline.pipeline.stages.shuffle import known_length
from feedline.pipeline.turns import Turns
from feedline.torch.epochs import Epochs, Seeds
from feedline.torch.tensors import to_tensors


class IterableDataset(torch.utils.data.IterableDataset[Any]):
    """Yields each element once, as tensors, however many workers a `DataLoader` has.

    Batch in the pipeline and pass `batch_size=None`: the workers then take turns, and the order is
    the same as with none. Each pass is a new epoch. torchdata's `StatefulDataLoader` can save and
    restore the position.
    """

    def __init__(self, dataset: Dataset) -> None:
        self._stage = stage_of(dataset, "dataset")
        self._epochs = Epochs(_seeds_of(self._stage))
        for seed in self._stage.seeds:
            seed.next_epoch += 1  # As after `iter`, so that wrapping it anew is a new epoch too.

    def set_epoch(self, epoch: int) -> None:
        """Makes the next pass this epoch, in persistent workers too."""
        epoch = arguments.integer("epoch", epoch, at_least=0)
        self._epochs.set_upcoming([(value, epoch) for value, _ in self._epochs.upcoming()])

    def __iter__(self) -> "Elements":
        stage, worker = self._stage, torch.utils.data.get_worker_info()
        if worker is not None and worker.num_workers > 1:
            stage = Turns(stage, worker.id, worker.num_workers)
        return Elements(stage, self._epochs)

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

    def __init__(self, stage: Stage, epochs: Epochs) -> None:
        self._stage, self._epochs = stage, epochs
        for seed, (value, epoch) in zip(stage.seeds, epochs.begin(), strict=True):
            seed.value, seed.next_epoch = value, epoch
        self._iterator = Iterator(stage)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        return to_tensors(next(self._iterator))

    def state_dict(self) -> dict[str, Any]:
        return self._iterator.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._iterator.load_state_dict(state)
        self._epochs.set_upcoming(_seeds_of(self._stage))


def _seeds_of(stage: Stage) -> Seeds:
    return [(seed.value, seed.next_epoch) for seed in stage.seeds]
