"""A loader that `Accelerator.prepare` was given.

Accelerate keeps it as it is, so the loader does what Accelerate's own wrapper would.
"""

import sys
import weakref
from collections.abc import Callable
from typing import Any

import torch

from feedline.dataset.division import require_division
from feedline.dataset.loader import Epoch, Loop
from feedline.torch.mesh import data_parallel_ranks
from feedline.torch.trainers import rank_files
from feedline.torch.trainers.callers import Callers
from feedline.torch.trainers.host import Host, wrap


class Progress:
    """What Accelerate's `GradientState` reads from the loader that is being looped over."""

    end_of_dataloader = False
    remainder = 0
    """No rows are repeated to fill the last batch, so none are to be cut from a gather."""

    def __init__(self, per_row: Callable[[torch.Tensor], torch.Tensor]) -> None:
        self.per_row = per_row


class _Loop(Loop):
    """Reads one ahead, as `accumulate` steps the optimizer after an epoch's last batch."""

    def __init__(self, epoch: Epoch, host: "AccelerateHost") -> None:
        super().__init__(epoch)
        self._host, self._owner, self._progress = host, host.owner, Progress(host.per_row)
        host.accelerator.gradient_state._add_dataloader(self._progress)
        self._leave = weakref.finalize(self, _leave, host.accelerator, self._progress)
        self._leave.atexit = False

    def __next__(self) -> Any:
        # First, so that a Ctrl-C while it waits loses no batch.
        self._progress.end_of_dataloader = self.epoch.ends_within(1)
        try:
            batch = super().__next__()
        except StopIteration:
            self._leave()
            raise
        _pace_schedulers(self._host.accelerator)
        return self._host.deliver(batch)


def _leave(accelerator: Any, progress: Progress) -> None:
    if accelerator.gradient_state.initialized:
        accelerator.gradient_state._remove_dataloader(progress)
        _pace_schedulers(accelerator)


def _pace_schedulers(accelerator: Any) -> None:
    """They step once for each rank, to make up for a length that `prepare` would have divided."""
    loops = accelerator.gradient_state.dataloader_references
    has_global_steps = accelerator.split_batches or any(isinstance(x, Progress) for x in loops)
    for scheduler in accelerator._schedulers:
        scheduler.split_batches = has_global_steps


def _gather_for_metrics(
    accelerator: Any, gather: Callable[..., Any], input_data: Any, use_gather_object: bool = False
) -> Any:
    """The ranks' slices may differ in size, which Accelerate's gather does not allow for."""
    progress = accelerator.gradient_state.active_dataloader
    if use_gather_object or not isinstance(progress, Progress):
        return gather(input_data, use_gather_object)

    def gather_rows(tensor: torch.Tensor) -> Any:
        if not tensor.ndim:
            return accelerator.gather(tensor)
        tensor = progress.per_row(tensor)
        counts = accelerator.gather(torch.tensor([len(tensor)], device=tensor.device)).tolist()
        padding = tensor.new_zeros(max(counts) - len(tensor), *tensor.shape[1:])
        parts = accelerator.gather(torch.cat([tensor, padding])).tensor_split(len(counts))
        return torch.cat([part[:count] for part, count in zip(parts, counts, strict=True)])

    each_tensor = sys.modules["accelerate.utils"].recursively_apply
    try:
        each_tensor(lambda tensor: tensor, input_data, error_on_other_type=True)
    except TypeError:
        return gather(input_data, True)
    return each_tensor(gather_rows, input_data)


class AccelerateHost(Host):
    origin = "Accelerate"

    def __init__(self, loader: Any, owner: Any) -> None:
        super().__init__(loader, owner)
        accelerator = self.accelerator
        if not loader._has_mesh:
            mesh = accelerator._prepare_device_mesh()
            ranks = accelerator.process_index, accelerator.num_processes
            ranks = ranks if mesh is None else data_parallel_ranks(mesh)
            require_division(loader._stage, ranks, self.origin)
            loader._divide(ranks, self.origin)
        placement = Callers(loader).argument("device_placement")
        if accelerator.device_placement if placement is None else placement:
            loader._default_to(accelerator.device)
        if "gather_for_metrics" not in vars(accelerator):
            wrap(
                accelerator,
                "gather_for_metrics",
                lambda *args, **kwargs: _gather_for_metrics(accelerator, *args, **kwargs),
            )
            # Its own file for loaders is one that all ranks overwrite.
            accelerator.register_save_state_pre_hook(lambda _, __, to: _save(accelerator, to))
            accelerator.register_load_state_pre_hook(lambda _, at: _load(accelerator, at))

    @property
    def accelerator(self) -> Any:
        return self.owner

    def loop(self) -> Loop:
        return _Loop(self.loader._epoch_to_loop(), self)

    def deliver(self, batch: Any) -> Any:
        return batch

    def per_row(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor

    def after_load(self) -> None:
        """As with Accelerate's own loaders, a state after the last batch starts the next epoch."""
        epoch = self.loader._current()
        if epoch.position.step and epoch.ends_within(0):
            self.loader._begin_epoch()


def _prepared(accelerator: Any) -> list[tuple[int, Any]]:
    loaders = [each for each in accelerator._dataloaders if hasattr(each, "_hosted")]
    return list(enumerate(loaders))


def _save(accelerator: Any, folder: str) -> None:
    for number, loader in _prepared(accelerator):
        rank_files.save_state(loader, folder, number)


def _load(accelerator: Any, folder: str) -> None:
    for number, loader in _prepared(accelerator):
        if loader not in accelerator._custom_objects or rank_files.has_state(folder, number):
            rank_files.load_state(loader, folder, number, "prepare it after load_state")
