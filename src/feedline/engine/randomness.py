"""Seeds, and the random numbers that are hashed from them."""

import itertools
import os
import zlib
from collections.abc import Iterable, Iterator
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from feedline._native import shuffle
from feedline.engine import arguments
from feedline.engine.epochs import Count, Division
from feedline.values.placeholders import probing

MASK = 2**64 - 1
fold = shuffle.fold

next_serial = itertools.count().__next__
"""Numbers seeds and iterators in the order in which they were made."""

_global_draws: tuple[Iterator[int], Iterator[int]] | None = None
"""Seeds for the stages that a program builds, and for those that a pipeline's functions build.
How many of the latter there are depends on timing and restores, so they must not move the first."""

_RUNNING_MODULES = {
    f"{__package__}.{name}" for name in ("driver", "fetching", "own_thread", "pool")
}


def set_seed(seed: SupportsIndex | None) -> None:
    """Makes the stages that are built from now on without a seed draw theirs from this one.

    `None` returns to fresh entropy.
    """
    global _global_draws
    if seed is None:
        _global_draws = None
        return
    keys = itertools.repeat(arguments.integer("seed", seed) & MASK)
    _global_draws = map(fold, keys, itertools.count()), map(fold, keys, itertools.count(2**62))


class Seed:
    """One stage's randomness: its seed, given or drawn, and its count of epochs.

    Every dataset built on the stage shares this object, so they agree on a fixed shuffle, and a
    restore, which changes it, carries over to later epochs.
    """

    __slots__ = ("by_share", "counts", "given", "kind", "reshuffles", "salt", "serial", "value")

    def __init__(
        self,
        kind: str,
        seed: SupportsIndex | None,
        upstream: Iterable["Seed"] = (),
        reshuffles: bool = True,
    ) -> None:
        self.kind = kind
        self.given = None if seed is None else arguments.integer("seed", seed)
        self.value = _draw_seed() if self.given is None else self.given & MASK
        # Only like stages upstream count, so that equally seeded branches of a zip stay aligned.
        self.salt = fold(zlib.crc32(kind.encode()), sum(other.kind == kind for other in upstream))
        self.reshuffles = reshuffles
        self.counts: dict[Division, Count] = {}
        self.by_share = True
        self.serial = next_serial()

    def __setstate__(self, state: tuple[None, dict[str, Any]]) -> None:
        """A checkpoint of version 1 has `next_epoch`, which its state holds too."""
        self.counts, self.by_share = {}, True
        for name in state[1].keys() - {"next_epoch"}:
            setattr(self, name, state[1][name])
        self.serial = next_serial()


def _draw_seed() -> int:
    if _global_draws is None or probing():
        return int.from_bytes(os.urandom(8), "big")
    return next(_global_draws[is_inside_pipeline()])


def is_inside_pipeline() -> bool:
    """Looks at the callers, since a flag would have to be set for every element."""
    import traceback

    callers = traceback.walk_stack(None)
    return any(frame.f_globals.get("__name__") in _RUNNING_MODULES for frame, _ in callers)


def draws(key: int, position: int, count: int) -> NDArray[np.uint64]:
    numbers = np.empty(count, np.uint64)
    shuffle.fill_draws(key, position, numbers)
    return numbers


def unit_interval(draw: Any) -> Any:
    """Scales one draw, or an array of them, to [0, 1)."""
    return (draw >> 11) * 2.0**-53
