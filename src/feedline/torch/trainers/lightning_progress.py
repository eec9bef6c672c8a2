"""Reads and repairs the counters of Lightning's fit loop.

After a restore, Lightning guesses from them where the checkpoint was taken. It is wrong for one
from an epoch's last batch or end, or from a stop at `max_steps`: it counts an epoch twice, cuts the
next one short, or leaves counters by which it misreads the next checkpoint.
"""

from collections.abc import Callable
from functools import partial
from typing import Any


def batches_taken(fit: Any) -> int:
    return int(fit.epoch_loop.batch_progress.total.ready)


def batches_untrained(fit: Any) -> int:
    """Of those that the loaders have handed over."""
    current = fit.epoch_loop.batch_progress.current
    return len(getattr(fit._data_fetcher, "batches", ())) + int(current.ready - current.processed)


def repair(fit: Any) -> int | None:
    """Gives the number of the next epoch, or None if the checkpoint's epoch goes on."""
    epochs, batches = fit.epoch_progress, fit.epoch_loop.batch_progress
    if batches.current.ready > batches.current.processed:  # That batch comes again.
        batches.is_last_batch = False
        for count in batches.current, batches.total:
            count.ready = count.started = count.processed
    started = int(epochs.current.started)
    is_validating = (
        epochs.current.processed < started and batches.total.completed == batches.total.processed
    )
    if not started or (batches.is_last_batch and not is_validating):
        # Not yet, or a loader that is due to be rebuilt would pass for that of the next epoch.
        _before_next_call(fit, "reset", _end_epoch)
        return started
    _count_epochs(fit, is_inside=True)
    return None


def _end_epoch(fit: Any) -> None:
    batches = fit.epoch_loop.batch_progress
    if batches.total.completed < batches.total.processed:
        batches.increment_completed()
        fit.epoch_loop._batches_that_stepped += 1
    _count_epochs(fit, is_inside=False)


def _count_epochs(fit: Any, is_inside: bool) -> None:
    for count in fit.epoch_progress.current, fit.epoch_progress.total:
        count.ready = count.started
        count.processed = count.completed = count.started - is_inside
    fit._restarting = fit.epoch_loop.restarting = is_inside


def set_up_again_after_restore(fit: Any) -> None:
    """`estimated_stepping_batches` starts the loaders before their states have been read."""
    _before_next_call(fit, "load_state_dict", _forget_loaders)


def _forget_loaders(fit: Any) -> None:
    fit._combined_loader = None


def _before_next_call(fit: Any, name: str, action: Callable[[Any], None]) -> None:
    setattr(fit, name, partial(_act_then_call, fit, name, action))


def _act_then_call(fit: Any, name: str, action: Callable[[Any], None], *arguments: Any) -> Any:
    delattr(fit, name)
    action(fit)
    return getattr(fit, name)(*arguments)
