"""A loader that is a dataset of Hugging Face's `Trainer`, or that its subclass returns."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from operator import itemgetter
from typing import Any

import torch

from feedline.errors import CheckpointError
from feedline.torch.trainers import rank_files
from feedline.torch.trainers.accelerate import AccelerateHost
from feedline.torch.trainers.callers import Callers
from feedline.torch.trainers.host import wrap
from feedline.torch.trainers.huggingface_slices import compute_loss, prediction_step, row_count

_DEFAULT_COLLATORS = ("default_data_collator", "DefaultDataCollator", "DataCollatorWithPadding")
_REORDERING = ("group_by_length", "batch_rebalance")


class TrainerHost(AccelerateHost):
    origin = "the Trainer"

    def __init__(self, loader: Any, owner: Any) -> None:
        strategy = getattr(owner.args, "train_sampling_strategy", None)
        if strategy in _REORDERING:
            raise ValueError(
                f"train_sampling_strategy={strategy!r} would choose the batches a second time: "
                "leave it out, and group by length in the pipeline"
            )
        is_new = "get_resumed_dataloader" not in vars(owner)
        super().__init__(loader, owner)
        self.epochs_ahead: int | None = 0
        """Of the Trainer's count, which for data without a length restarts on a resume."""
        self._without_unused: Callable[[list[Any]], Any] | None = None
        self._rows: int | None = None
        if is_new:
            _fit_trainer(owner)

    @property
    def accelerator(self) -> Any:
        return self.owner.accelerator

    def take_as_dataset(self) -> None:
        """The Trainer would collate a dataset's examples, and drop what the model cannot take."""
        collator = self.owner.data_collator
        name = getattr(collator, "__name__", type(collator).__name__)
        if name not in _DEFAULT_COLLATORS:
            raise ValueError(
                f"data_collator={name} would batch a feedline loader's batches a second time: "
                "pass it to the pipeline, as in distribute(global_batch_size, collate=...)"
            )
        self._without_unused = self.owner._get_collator_with_removed_columns(itemgetter(0))

    def deliver(self, batch: Any) -> Any:
        if self._without_unused and isinstance(batch, Mapping):
            batch = self._without_unused([dict(batch)])
        self._rows = row_count(batch)
        return batch

    def per_row(self, tensor: torch.Tensor) -> torch.Tensor:
        """The Trainer repeats a batch's loss by its own setting, not by the batch's rows."""
        if self._rows is None or tensor.shape != (self.owner.args.eval_batch_size,):
            return tensor
        return tensor if len(tensor) == self._rows else tensor[:1].repeat(self._rows)

    def is_evaluating(self) -> bool:
        is_trained_on = self.owner.callback_handler.train_dataloader is self.loader
        return is_trained_on and Callers(self.loader).has_function("evaluation_loop")

    def own_epoch(self, epoch: int) -> int:
        if self.epochs_ahead is None:
            self.epochs_ahead = self.loader.epoch - epoch
        return epoch + self.epochs_ahead

    def resume(self, folder: str) -> None:
        trainer, loader = self.owner, self.loader
        rank_files.load_state(loader, folder, 0, "set ignore_data_skip=True")
        self.epochs_ahead = None
        try:
            length = len(loader)
        except TypeError:
            return
        # The Trainer works out from its step how many of the epoch's batches are left.
        accumulated = trainer.args.gradient_accumulation_steps
        expected = trainer.state.global_step % math.ceil(length / accumulated) * accumulated
        if (found := loader._current().position.step) != expected:
            raise CheckpointError(
                f"the loader stopped after {found} batches of its epoch, but the Trainer counts "
                f"{expected}: resume with the gradient_accumulation_steps of the run that saved"
            )


def _host_of(loader: Any) -> TrainerHost | None:
    host = loader._hosted() if hasattr(loader, "_hosted") else None
    return host if isinstance(host, TrainerHost) else None


def _fit_trainer(trainer: Any) -> None:
    """A callback would save after the checkpoint counts as whole, and is not told of a resume."""
    wrap(trainer.accelerator, "prepare_data_loader", _unwrap_dataset)
    wrap(trainer, "get_resumed_dataloader", _skip_unless_restored)
    wrap(trainer, "_prepare_for_training", partial(_start, trainer))
    wrap(trainer, "_save_rng_state", partial(_save, trainer))
    wrap(trainer, "compute_loss", compute_loss)
    wrap(trainer, "prediction_step", partial(prediction_step, trainer))
    trainer.gather_function = trainer.accelerator.gather_for_metrics


def _unwrap_dataset(prepare: Callable[..., Any], loader: Any, *args: Any, **kwargs: Any) -> Any:
    """The Trainer puts its dataset into a `DataLoader`, which is dropped here unused."""
    if host := _host_of(loader.dataset):
        host.take_as_dataset()
        loader = host.loader
    return prepare(loader, *args, **kwargs)


def _skip_unless_restored(skip: Callable[..., Any], dataloader: Any, num_batches: int) -> Any:
    return dataloader if _host_of(dataloader) else skip(dataloader, num_batches)


def _start(
    trainer: Any, prepare: Callable[..., Any], max_steps: int, loader: Any, folder: str | None
) -> Any:
    if host := _host_of(loader):
        host.epochs_ahead = 0
        if folder is not None and not trainer.args.ignore_data_skip:
            host.resume(folder)
    return prepare(max_steps, loader, folder)


def _save(trainer: Any, save_generators: Callable[[str], None], folder: str) -> None:
    save_generators(folder)
    if host := _host_of(trainer.callback_handler.train_dataloader):
        rank_files.save_state(host.loader, folder, 0)
