"""One way to read, set and renew the random generators of Python, NumPy and PyTorch."""

import os
import random
import sys
from typing import Any

import numpy as np


def global_generators() -> list[Any]:
    torch = sys.modules.get("torch")
    own = [random.random.__self__, np.random.rand.__self__]  # type: ignore[attr-defined]
    return own if torch is None else [*own, torch.default_generator]


def state_of(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return generator.getstate()
    if isinstance(generator, np.random.BitGenerator):
        return generator.state
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    return generator.get_state()


def set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, random.Random):
        generator.setstate(state)
    elif isinstance(generator, np.random.BitGenerator):
        generator.state = state
    else:
        generator.set_state(state)


def reseed(generator: Any, seed: int | None = None) -> None:
    """By default with fresh entropy."""
    seed = int.from_bytes(os.urandom(8), "little") if seed is None else seed
    if isinstance(generator, np.random.BitGenerator):
        generator.state = type(generator)(seed).state
    elif isinstance(generator, np.random.RandomState):
        reseed(generator._bit_generator, seed)
    elif isinstance(generator, random.Random):
        generator.seed(seed)
    else:
        generator.manual_seed(seed)
