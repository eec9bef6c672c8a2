"""The generator that `random_map` hands to its function."""

import sys
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from feedline._native import shuffle as kernels

_spares = threading.local()
_NO_SPARE_BITS = {"bit_generator": "PCG64", "has_uint32": 0, "uinteger": 0}


class _Seeds(np.random.bit_generator.ISpawnableSeedSequence):
    """An element's `SeedSequence`. Making one is slow, so that waits until it is asked for."""

    def __init__(self, key: int) -> None:
        self.key = key
        self.made: Any = None

    def sequence(self) -> Any:
        self.made = self.made or np.random.SeedSequence(self.key)
        return self.made

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        return self.sequence().generate_state(n_words, dtype)

    def spawn(self, n_children: int) -> Any:
        return self.sequence().spawn(n_children)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.sequence(), name)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.sequence().__reduce_ex__(protocol)


class ElementRng(np.random.Generator):
    """A NumPy generator for one element, which also tells its `epoch` and `position`."""

    def __init__(self, key: int, epoch: int, position: int) -> None:
        self._seeds = _Seeds(key)
        self._bits: Any = np.random.PCG64(self._seeds)
        super().__init__(self._bits)
        self.epoch, self.position, self._seeds.made = epoch, position, None

    def _renew(self, key: int, epoch: int, position: int) -> None:
        """Setting the state takes a tenth as long as making a generator."""
        state, step = kernels.generator_state(key)
        numbers = {"state": int.from_bytes(state, "little"), "inc": int.from_bytes(step, "little")}
        self._bits.state = {**_NO_SPARE_BITS, "state": numbers}
        self._seeds.key, self._seeds.made, self.epoch, self.position = key, None, epoch, position

    def _references(self) -> tuple[int, ...]:
        return sys.getrefcount(self), sys.getrefcount(self._bits), sys.getrefcount(self._seeds)

    def spawn(self, n_children: int) -> list[np.random.Generator]:
        return [np.random.default_rng(each) for each in self._seeds.spawn(n_children)]


def with_rng(function: Callable[[Any, Any], Any], element: Any, key: tuple[int, int, int]) -> Any:
    """Calls the function with a generator that is used again unless it kept any part of that."""
    rng, _spares.rng = getattr(_spares, "rng", None), None
    if rng is None:
        rng = ElementRng(*key)
    else:
        rng._renew(*key)
    references = rng._references()
    result = function(element, rng)
    if rng._references() == references:
        _spares.rng = rng
    return result


class ProbingRng(ElementRng):
    """For type inference: single draws often lie at the ends, so that rare branches are taken."""

    def random(self, *args: Any, **options: Any) -> Any:
        draw = super().random(*args, **options)
        return (draw, 1e-6, 1 - 1e-6)[self.integers(3)] if type(draw) is float else draw

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        draw = super().uniform(low, high, size)
        return float(low + (high - low) * self.random()) if type(draw) is float else draw
