"""A loader in Lightning's `Trainer`, or with Fabric."""

from collections import deque
from typing import Any

import torch.distributed as dist

from feedline.dataset.division import leaves_ranks_open, require_division
from feedline.dataset.loader import Epoch, Loop, Position, merged
from feedline.errors import CheckpointError
from feedline.machine.ranks import Ranks, torch_ranks
from feedline.torch.trainers import lightning_progress as progress
from feedline.torch.trainers.callers import Callers
from feedline.torch.trainers.host import Host, wrap

_ORIGIN = "Lightning's strategy"
_MOST_UNTRAINED = 2
"""The batch that Lightning has read ahead, and the one whose step has not finished."""


def divide_as(strategy: Any, loader: Any) -> Ranks:
    """The pipeline may have been built before Lightning started its ranks."""
    shares = getattr(strategy, "distributed_sampler_kwargs", None)
    ranks = (shares["rank"], shares["num_replicas"]) if shares else (0, 1)
    if shares:
        loader._divide(ranks, _ORIGIN)
    elif leaves_ranks_open(loader.dataset._stage):  # Given ranks are those of the user's own group.
        loader._divide(ranks, _ORIGIN, is_alone=True)
    return ranks


def divide_for_training(strategy: Any, loader: Any) -> None:
    ranks = divide_as(strategy, loader)
    if not loader._has_mesh:
        require_division(loader._stage, ranks, _ORIGIN)


def _of_all_ranks(state: dict[str, str]) -> dict[str, str]:
    """Lightning asks every rank for its state, and keeps only rank 0's."""
    if not (dist.is_available() and dist.is_initialized()):
        return state
    states: list[Any] = [None] * torch_ranks()[1]
    dist.all_gather_object(states, state)
    return merged(states)


def load_loaders_too(strategy: Any) -> None:
    """A sharded strategy puts the saved dict in a loader's place, and never loads it."""

    def load(original: Any, path: Any, state: Any = None, **options: Any) -> Any:
        entries = dict(state) if isinstance(state, dict) else {}
        remainder = original(path, state, **options)
        for key, loader in entries.items():
            if hasattr(loader, "_hosted") and state[key] is not loader:
                loader.load_state_dict(state[key])
                state[key] = loader
        return remainder

    if "load_checkpoint" not in vars(strategy):
        wrap(strategy, "load_checkpoint", load)


class FabricHost(Host):
    def state(self) -> dict[str, str]:
        state = super().state()
        is_saved_by_fabric = Callers(self.loader).find("lightning.Fabric") is not None
        return _of_all_ranks(state) if is_saved_by_fabric else state


class _Loop(Loop):
    def __init__(self, epoch: Epoch, positions: deque[Position]) -> None:
        super().__init__(epoch)
        self._positions = positions

    def __next__(self) -> Any:
        batch = super().__next__()
        self._positions.append(self.epoch.position)
        return batch


class FitHost(Host):
    """Its owner is the Trainer's fit loop."""

    def __init__(self, loader: Any, owner: Any) -> None:
        super().__init__(loader, owner)
        divide_for_training(owner.trainer.strategy, loader)
        self._positions: deque[Position] = deque(maxlen=1 + _MOST_UNTRAINED)
        self._start: tuple[Position, int] | None = None
        """Where the latest loop began, and how many batches Lightning had taken by then."""
        self._was_loaded = False

    def after_load(self) -> None:
        self._was_loaded, self._start = True, None
        self._positions.clear()

    def is_evaluating(self) -> bool:
        is_fitting = self.owner.trainer.state.fn == "fit"
        return is_fitting and Callers(self.loader).find("lightning._EvaluationLoop") is not None

    def loop(self) -> Loop:
        callers, loader = Callers(self.loader), self.loader
        if callers.has_function("_check_dataloader_iterable"):
            return iter(())  # type: ignore[return-value]  # It is dropped unread.
        if callers.find("lightning._DataFetcher") is None or self.is_evaluating():
            return super().loop()
        is_setup, is_cycle = callers.has_function("setup_data"), callers.has_function("__next__")
        if is_setup and not callers.has_function("run"):
            progress.set_up_again_after_restore(self.owner)
        if is_setup and self.owner.is_resuming:
            try:
                self._resume()
            except Exception:
                self.owner._data_fetcher = None  # Its teardown would fail, and hide this error.
                raise
        elif self._start is not None:
            self._follow_latest_loop(*self._start)
        elif loader._latest is None:  # It may be made anew for each epoch.
            loader.set_epoch(self.owner.trainer.current_epoch)
        epoch = loader._epoch_to_loop()
        self._start = epoch.position, progress.batches_taken(self.owner)
        if not is_cycle:
            self._positions.clear()
            self._positions.append(epoch.position)
        return _Loop(epoch, self._positions)

    def _follow_latest_loop(self, start: Position, taken: int) -> None:
        """Lightning may start a loop, read ahead, and drop it before it trains on any batch."""
        is_untrained = taken == progress.batches_taken(self.owner)
        if is_untrained and not self.loader._latest.has_ended and not start.step:
            self.loader._restore(start.epoch, start.state())
        elif not self.loader._latest.is_unclaimed:
            self.loader._begin_epoch()

    def _resume(self) -> None:
        fit, loader = self.owner, self.loader
        next_epoch = progress.repair(fit)
        is_rebuilt = next_epoch is not None and fit.trainer.reload_dataloaders_every_n_epochs
        if not self._was_loaded and not is_rebuilt:
            # Lightning loads nothing if it takes the checkpoint for one between epochs.
            stateful = [x for x in fit._combined_loader.flattened if hasattr(x, "load_state_dict")]
            if states := fit._combined_loader_states_to_load:
                loader.load_state_dict(states[stateful.index(loader)])
        if next_epoch is None and not self._was_loaded:
            raise CheckpointError(
                "the checkpoint is from inside an epoch, and holds no state of this feedline "
                "loader. To start its data anew, load only the model's weights"
            )
        if next_epoch is not None and not self._was_loaded:
            loader.set_epoch(next_epoch)
        elif next_epoch is not None and loader._current().position.step:
            loader._begin_epoch()
        self._was_loaded = False

    def state(self) -> dict[str, str]:
        """The position after the last batch that was trained on."""
        is_saved_by_lightning = Callers(self.loader).find("lightning._FitLoop") is self.owner
        if not (self._positions and (is_saved_by_lightning or self.owner.trainer.state.stage)):
            state = super().state()
        else:
            untrained = min(progress.batches_untrained(self.owner), len(self._positions) - 1)
            state = self.loader._state_at(self._positions[-1 - untrained])
        return _of_all_ranks(state) if is_saved_by_lightning else state
