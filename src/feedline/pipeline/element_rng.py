"""The generator that `random_map` hands to its function."""

from typing import Any

import numpy as np


class ElementRng(np.random.Generator):
    """A NumPy generator for one element, which also tells its `epoch` and `position`."""

    def __init__(self, key: int, epoch: int, position: int) -> None:
        super().__init__(np.random.PCG64(key))
        self.epoch = epoch
        self.position = position


class ProbingRng(ElementRng):
    """For type inference: single draws often lie at the ends, so that rare branches are taken."""

    def random(self, *args: Any, **options: Any) -> Any:
        draw = super().random(*args, **options)
        return (draw, 1e-6, 1 - 1e-6)[self.integers(3)] if type(draw) is float else draw

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        draw = super().uniform(low, high, size)
        return float(low + (high - low) * self.random()) if type(draw) is float else draw
