"""The generator that `random_map` hands to its function."""

import numpy as np


class ElementRng(np.random.Generator):
    """A NumPy generator for one element, which also tells its `epoch` and `position`."""

    def __init__(self, key: int, epoch: int, position: int) -> None:
        super().__init__(np.random.PCG64(key))
        self.epoch = epoch
        self.position = position
