"""The loop that a loader runs in."""

import weakref
from collections.abc import Callable
from typing import Any

from feedline.dataset.loader import Loop


class Host:
    """The user's own loop. A subclass fits the loader to a trainer, its `owner`."""

    def __init__(self, loader: Any, owner: Any = None) -> None:
        # A dropped loader should free its buffers at once, and a kept one should keep no model.
        self._loader = weakref.ref(loader)
        self._owner = weakref.ref(self if owner is None else owner)

    @property
    def loader(self) -> Any:
        return self._loader()

    @property
    def owner(self) -> Any:
        """None once the trainer is gone."""
        return self._owner()

    def loop(self) -> Loop:
        return Loop(self.loader._epoch_to_loop())

    def is_evaluating(self) -> bool:
        """Whether the trainer is now evaluating on the loader that it also trains on."""
        return False

    def own_epoch(self, epoch: int) -> int:
        """The loader's number for an epoch that the trainer names."""
        return epoch

    def state(self) -> dict[str, str]:
        state: dict[str, str] = self.loader._state_at(self.loader._current().position)
        return state

    def after_load(self) -> None:
        pass


def wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Sends calls of one object's method to `wrapper(method, ...)`, where it offers no hook."""
    method = getattr(owner, name)
    setattr(owner, name, lambda *args, **kwargs: wrapper(method, *args, **kwargs))
