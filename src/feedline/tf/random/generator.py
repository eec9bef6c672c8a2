"""`tf.random.Generator`."""

import math
import os
from typing import Any

import numpy as np

from feedline.backports import Self
from feedline.engine import randomness
from feedline.tf.core.conversion import convert_to_tensor, static
from feedline.tf.core.dtypes import float32, int32, int64, uint64
from feedline.tf.core.graph import current_graph
from feedline.tf.core.keys import new_key
from feedline.tf.core.tensor import Tensor
from feedline.tf.random import basic, rejection
from feedline.tf.random.streams import RESERVED_BLOCKS, Algorithm, algorithm_number

_STATE_SIZE = 3


def _numbers(values: Any, role: str) -> list[int]:
    flat = np.array(static(values, role), object).ravel()
    return [int(each) & randomness.MASK for each in flat]


def _as_state(numbers: list[int]) -> Tensor:
    return convert_to_tensor(np.array(numbers, np.uint64).view(np.int64))


def create_rng_state(seed: Any, alg: Any) -> Tensor:
    algorithm_number(alg)
    if isinstance(seed, int):
        seed = [seed >> 64 * place for place in range(_STATE_SIZE)]
    return _as_state(([0] * _STATE_SIZE + _numbers(seed, "seed")[:_STATE_SIZE])[-_STATE_SIZE:])


class Generator:
    """It gives TensorFlow's numbers, except in a traced function.

    There it draws from the element's key and its own state, so that a dataset resumes exactly, and
    its state moves on once, when the function is traced.
    """

    def __init__(self, copy_from: Any = None, state: Any = None, alg: Any = None) -> None:
        self.algorithm: int = algorithm_number(alg if copy_from is None else copy_from.algorithm)
        self.reset(state if copy_from is None else copy_from.state)

    @classmethod
    def from_state(cls, state: Any, alg: Any) -> Self:
        return cls(state=state, alg=alg)

    @classmethod
    def from_seed(cls, seed: Any, alg: Any = None) -> Self:
        return cls(state=create_rng_state(seed, alg), alg=alg or Algorithm.PHILOX)

    @classmethod
    def from_non_deterministic_state(cls, alg: Any = None) -> Self:
        generator = cls.from_seed(int.from_bytes(os.urandom(8 * _STATE_SIZE), "little"), alg)
        generator._is_seeded = False
        return generator

    @classmethod
    def from_key_counter(cls, key: Any, counter: Any, alg: Any) -> Self:
        return cls(state=_numbers(counter, "counter") + _numbers(key, "key"), alg=alg)

    def reset(self, state: Any) -> None:
        if len(numbers := _numbers(state, "state")) != _STATE_SIZE:
            raise ValueError(f"a state is {_STATE_SIZE} integers, not {len(numbers)}")
        self._state, self._is_seeded = numbers, True

    def reset_from_seed(self, seed: Any) -> None:
        self.reset(create_rng_state(seed, self.algorithm))

    def reset_from_key_counter(self, key: Any, counter: Any) -> None:
        self.reset(_numbers(counter, "counter") + _numbers(key, "key"))

    @property
    def state(self) -> Tensor:
        return _as_state(self._state)

    @property
    def key(self) -> Tensor:
        return convert_to_tensor(self.state.numpy()[-1])

    def skip(self, delta: Any) -> Tensor:
        """Moves on by so many values, and returns the state from before."""
        before, (low, high, key) = self.state, self._state
        counter = (high << 64 | low) + RESERVED_BLOCKS * int(static(delta, "delta"))
        self._state = _numbers([counter, counter >> 64, key], "state")
        return before

    def _stream(self, shape: Any) -> Tensor:
        if current_graph() is None:
            return self.skip(math.prod(_numbers(shape, "shape")))
        low, high, key = self._state
        self.skip(1)
        # A state that differs in every run would keep a checkpoint from giving the same numbers.
        return new_key(
            randomness.fold(randomness.fold(key, high), low) if self._is_seeded else None
        )

    def uniform(
        self,
        shape: Any,
        minval: Any = 0,
        maxval: Any = None,
        dtype: Any = float32,
        name: Any = None,
    ) -> Any:
        return basic.uniform(self._stream(shape), shape, minval, maxval, dtype)

    def uniform_full_int(self, shape: Any, dtype: Any = uint64, name: Any = None) -> Any:
        return self.uniform(shape, None, None, dtype)

    def normal(
        self, shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = float32, name: Any = None
    ) -> Any:
        return basic.normal(self._stream(shape), shape, mean, stddev, dtype)

    def truncated_normal(
        self, shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = float32, name: Any = None
    ) -> Any:
        return basic.normal(self._stream(shape), shape, mean, stddev, dtype, is_truncated=True)

    def binomial(
        self, shape: Any, counts: Any, probs: Any, dtype: Any = int32, name: Any = None
    ) -> Any:
        return rejection.binomial(self._stream(shape), shape, counts, probs, dtype)

    def make_seeds(self, count: Any = 1) -> Any:
        keys = self.uniform_full_int([count], int64)
        return convert_to_tensor([keys, keys * 0])

    def split(self, count: int = 1) -> list["Generator"]:
        keys = _numbers(self.uniform_full_int([count], int64), "the state of a new generator")
        children = [Generator(state=[0, 0, key], alg=self.algorithm) for key in keys]
        for child in children:
            child._is_seeded = self._is_seeded
        return children


_global: Generator | None = None


def get_global_generator() -> Generator:
    global _global
    _global = _global or Generator.from_non_deterministic_state()
    return _global


def set_global_generator(generator: Generator) -> None:
    global _global
    _global = generator
