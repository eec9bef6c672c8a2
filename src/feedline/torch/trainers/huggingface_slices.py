"""The Trainer's steps on slices of unequal size, as an epoch's last batch may give the ranks.

Its models cannot run on an empty one, but the rank must take part in the step's collectives. So
they run on a stand-in row, whose results count for nothing.
"""

import sys
from collections.abc import Callable, Mapping
from typing import Any

import torch

from feedline.torch.trainers.accelerate import Progress


def _has_rows(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.ndim > 0


def row_count(batch: Any) -> int | None:
    values = batch.values() if isinstance(batch, Mapping) else ()
    return next(map(len, filter(_has_rows, values)), None)


def _stand_in(batch: Mapping[str, Any]) -> dict[str, Any]:
    """Zero is a valid token, position and class. A row that is all masked could give NaN."""
    return {
        key: value.new_full((1, *value.shape[1:]), "mask" in key) if _has_rows(value) else value
        for key, value in batch.items()
    }


def compute_loss(
    compute: Callable[..., Any], model: Any, inputs: Any, *args: Any, **kwargs: Any
) -> Any:
    if row_count(inputs) != 0:
        return compute(model, inputs, *args, **kwargs)
    return compute(model, _stand_in(inputs), *args, **kwargs) * 0


def prediction_step(
    trainer: Any, predict: Callable[..., Any], model: Any, inputs: Any, *args: Any, **kwargs: Any
) -> Any:
    if not isinstance(trainer.accelerator.gradient_state.active_dataloader, Progress):
        return predict(model, inputs, *args, **kwargs)
    is_empty, settings = row_count(inputs) == 0, trainer.args
    # Each rank's loss is weighted by its rows later, so it has to be the mean of just those.
    averages = settings.average_tokens_across_devices
    settings.average_tokens_across_devices = False
    try:
        loss, *outputs = predict(model, _stand_in(inputs) if is_empty else inputs, *args, **kwargs)
    finally:
        settings.average_tokens_across_devices = averages
    if is_empty:
        outputs = sys.modules["accelerate.utils"].recursively_apply(lambda x: x[:0], outputs)
    return loss, *outputs
