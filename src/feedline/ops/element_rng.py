"""The generator that `random_map` hands to its function."""

import sys
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from feedline._native import shuffle as kernels

_spares = threading.local()


class ElementRng(np.random.Generator):
    """A NumPy generator for one element, which also tells its `epoch` and `position`."""

    def __init__(self, key: int, epoch: int, position: int) -> None:
        super().__init__(bits := np.random.PCG64(key))
        self.epoch, self.position = epoch, position
        self._bits: Any = bits
        self._key: int | None = None
        """Set once the bits have been given the state of another key than their own."""

    def _renew(self, key: int, epoch: int, position: int) -> None:
        """Setting the state takes a tenth as long as making a generator."""
        state, increment = kernels.generator_state(key)
        numbers = {
            "state": int.from_bytes(state, "little"),
            "inc": int.from_bytes(increment, "little"),
        }
        self._bits.state = {
            "bit_generator": "PCG64",
            "state": numbers,
            "has_uint32": 0,
            "uinteger": 0,
        }
        self._key, self.epoch, self.position = key, epoch, position

    @property
    def bit_generator(self) -> Any:
        """The caller may keep it or spawn from it, so it is one with this element's own seed."""
        if self._key is not None:
            state = self._bits.state
            ElementRng.__init__(self, self._key, self.epoch, self.position)
            self._bits.state = state
        bits, self._bits = self._bits, None
        return bits or super().bit_generator

    def spawn(self, n_children: int) -> list[np.random.Generator]:
        return list(map(np.random.Generator, self.bit_generator.spawn(n_children)))


def with_rng(function: Callable[[Any, Any], Any], element: Any, key: tuple[int, int, int]) -> Any:
    """Calls the function with a generator that is used again unless the function kept it."""
    rng, _spares.rng = getattr(_spares, "rng", None), None
    if rng is None:
        rng = ElementRng(*key)
    else:
        rng._renew(*key)
    references = sys.getrefcount(rng)
    result = function(element, rng)
    if sys.getrefcount(rng) == references and rng._bits is not None:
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
