"""Finds the trainer that is calling a loader.

Trainers tell a loader nothing: not their ranks, nor how far they have read ahead, nor that they
keep only rank 0's state. The call stack is the one way from the loader back to them.
"""

import sys
from types import FrameType
from typing import Any

_LIBRARIES = {
    "accelerate": "accelerate",
    "lightning": "lightning",
    "lightning_fabric": "lightning",
    "pytorch_lightning": "lightning",
    "transformers": "transformers",
}


def _short_name(module: str, name: str) -> str:
    """Such as "lightning.Fabric", whichever of Lightning's packages it is from."""
    return f"{_LIBRARIES.get(module.partition('.')[0])}.{name}"


def _is_one_of(value: Any, names: tuple[str, ...]) -> bool:
    return any(_short_name(kind.__module__, kind.__name__) in names for kind in type(value).__mro__)


class Callers:
    """The trainers' frames above this one, nearest first, up to the first of the user's own.

    So a loader that a training step or a callback loops over is not taken for the trainer's.
    """

    def __init__(self, loader: object = None) -> None:
        self._frames: list[FrameType] = []
        frame: FrameType | None = sys._getframe(1)
        while frame is not None:
            package = str(frame.f_globals.get("__name__")).partition(".")[0]
            if package in _LIBRARIES:
                self._frames.append(frame)
            elif package not in ("feedline", "torch") and not _is_method_of(loader, frame):
                break
            frame = frame.f_back

    def __bool__(self) -> bool:
        return bool(self._frames)

    @property
    def nearest_module(self) -> str | None:
        module = self._frames[0].f_globals["__name__"] if self._frames else None
        return module and _short_name(module, module.rpartition(".")[2])

    def find(self, *classes: str) -> Any:
        """The nearest caller that is an instance of one of these, or None."""
        owners = (frame.f_locals.get("self") for frame in self._frames)
        return next((owner for owner in owners if _is_one_of(owner, classes)), None)

    def argument(self, name: str) -> Any:
        """The nearest caller's, or None."""
        return self._frames[0].f_locals.get(name) if self._frames else None

    def has_function(self, name: str) -> bool:
        return any(frame.f_code.co_name == name for frame in self._frames)


def _is_method_of(loader: object, frame: FrameType) -> bool:
    """A subclass's method may lie between. Other frames' variables are best left untouched."""
    name = frame.f_code.co_name
    return hasattr(type(loader), name) and frame.f_locals.get("self", frame) is loader
