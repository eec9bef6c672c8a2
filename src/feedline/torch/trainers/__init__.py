"""What a loader does inside other libraries' training loops. None of them is imported."""

from typing import Any

from torch.utils.data import DistributedSampler

from feedline.errors import FeedlineError
from feedline.torch.trainers.accelerate import AccelerateHost
from feedline.torch.trainers.callers import Callers
from feedline.torch.trainers.host import Host
from feedline.torch.trainers.huggingface import TrainerHost
from feedline.torch.trainers.lightning import (
    FabricHost,
    FitHost,
    divide_as,
    divide_for_training,
    load_loaders_too,
)

__all__ = ["Host", "host_for", "is_taken_for_data_loader", "sampler_for"]


def host_for(loader: Any, present: Host) -> Host:
    callers = Callers(loader)
    if present.owner is None:
        present = Host(loader)
    if not callers:
        return present
    if loop := callers.find("lightning._EvaluationLoop", "lightning._PredictionLoop"):
        divide_as(loop.trainer.strategy, loader)
        return present
    if loop := callers.find("lightning._FitLoop"):
        return present if present.owner is loop else FitHost(loader, loop)
    if trainer := callers.find("transformers.Trainer"):
        return present if present.owner is trainer else TrainerHost(loader, trainer)
    accelerator = callers.find("accelerate.Accelerator")
    if accelerator and callers.has_function("prepare_data_loader"):
        is_known = isinstance(present, AccelerateHost) and present.accelerator is accelerator
        return present if is_known else AccelerateHost(loader, accelerator)
    if fabric := callers.find("lightning.Fabric"):
        if callers.has_function("setup_dataloaders"):
            divide_for_training(fabric.strategy, loader)
            load_loaders_too(fabric.strategy)
        return FabricHost(loader, fabric)
    return present


def is_taken_for_data_loader() -> bool:
    """Whether the `isinstance` under way is one by which Accelerate or Fabric admits a loader."""
    return Callers().nearest_module in ("accelerate.accelerator", "lightning.fabric")


def sampler_for(loader: Any) -> Any:
    callers = Callers(loader)
    if callers.has_function("skip_first_batches"):
        raise FeedlineError(
            "skip_first_batches would read the epoch again, and load_state has already moved a "
            "feedline loader to where it stopped: loop over the loader itself"
        )
    if callers.nearest_module != "lightning.fabric":
        raise AttributeError("a feedline loader has no sampler: its pipeline sets the order")
    return DistributedSampler((), 1, 0)  # type: ignore[arg-type]  # So Fabric adds none.
