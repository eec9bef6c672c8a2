"""Streams of random numbers, and the ops that fill a shape from one.

A stream is a tensor: a key from `new_key`, the two numbers of a stateless op's seed, or a
generator's counter and key. Kernels call that count of numbers its `width`.
"""

import enum
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline._native.random import philox
from feedline.tf.arrays.shaping import reshape
from feedline.tf.core import dtypes
from feedline.tf.core.api import unsupported
from feedline.tf.core.blocks import LARGE_ROW_BYTES, Kernel, Shared, as_stacked
from feedline.tf.core.conversion import DTypeError, as_integers, convert_to_tensor, static
from feedline.tf.core.dtypes import DType
from feedline.tf.core.op import Op, known_sizes
from feedline.tf.core.tensor import Tensor
from feedline.values.arrays import Array
from feedline.values.columns import RaggedColumn

RESERVED_BLOCKS = 256
"""TensorFlow sets so many blocks of a stream aside for each value that may need several tries."""


class Algorithm(enum.Enum):
    PHILOX = 1
    THREEFRY = 2
    AUTO_SELECT = 3


def algorithm_number(alg: Any) -> int:
    """Refuses ThreeFry, which TensorFlow too has only under XLA."""
    if isinstance(alg := static(alg, "alg"), str):
        spelt = alg.strip().upper().replace("-", "").replace("_", "")
        alg = next((each for each in Algorithm if each.name.replace("_", "") == spelt), alg)
    found = Algorithm.AUTO_SELECT if alg is None else Algorithm(alg)
    unsupported("random", alg=found is Algorithm.THREEFRY)
    return found.value


def with_shape(value: Tensor, shape: Sequence[int], role: str) -> Tensor:
    if not value.shape.is_compatible_with(shape):
        raise ValueError(f"{role} must have the shape {list(shape)}, not {value.shape}")
    return value if value.shape.is_fully_defined() else reshape(value, shape)


def seeded(seed: Any, alg: Any = None) -> Tensor:
    """The stream of a stateless op."""
    algorithm_number(alg)
    tensor = convert_to_tensor(seed)
    if tensor.dtype not in (dtypes.int32, dtypes.int64):
        raise DTypeError(f"seed must be int32 or int64, not {tensor.dtype.name}")
    return with_shape(tensor, [2], "seed")


def width_of(stream: Tensor) -> int:
    return stream.shape.num_elements()  # type: ignore[return-value]


def drawn(
    streams: Array, width: int, shape: Any, dtype: Any, is_normal: bool = False, skips: Any = None
) -> Array:
    """An array of which each stream has filled an equal part: with bits, if it has integers."""
    if streams.itemsize != 8 or not streams.flags.carray:
        streams = streams.astype(np.int64, "C")
    out = np.empty(shape, dtype)
    philox(streams, width, skips, is_normal, out)
    return out


def branches(streams: Array, width: int, count: int) -> tuple[Array, Array]:
    """Each stream `count` times over, and the number of each copy."""
    rows = streams.reshape(-1, width).astype(np.int64)
    return rows.repeat(count, 0), np.tile(np.arange(count), len(rows))


def _for_all_rows(kernel: Kernel, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
    """The rows become the first axis of the shape. Shorter rows get the start of the longest."""
    arrays: list[Any] = [as_stacked(each, count) for each in inputs]
    if any(each is None for each in arrays) or arrays[1].ndim != 2:
        return None
    streams, shapes, *parameters = arrays
    is_even = type(inputs[1]) is Shared or (shapes == shapes[0]).all()
    sizes = (shapes[0] if is_even else shapes.max(0)).tolist()
    rank = len(sizes) + 1
    if 4 * math.prod(sizes) >= LARGE_ROW_BYTES or any(each.ndim > rank for each in parameters):
        return None
    if not is_even and (
        shapes.min() < 0
        or (shapes[:, 1:] != sizes[1:]).any()
        or any(each.ndim > 1 for each in parameters)
    ):
        return None
    aligned = [each[(slice(None), *[None] * (rank - each.ndim))] for each in parameters]
    whole = kernel(streams, np.array([count, *sizes]), *aligned, **attributes)
    if is_even:
        return whole
    starts = np.arange(count) * sizes[0]
    return RaggedColumn(whole.reshape(count * sizes[0], *sizes[1:]), starts, starts + shapes[:, 0])


class Sampler:
    """An op whose kernel takes streams, a shape, parameters that broadcast to it, `width` and
    `dtype`. With several streams, each has one place along the first axis."""

    def __init__(self, name: str, kernel: Kernel) -> None:
        self._op = Op(
            name,
            kernel,
            shape=lambda stream, shape, *_, **__: known_sizes(shape),
            dtype=lambda *_, dtype, **__: dtypes.as_dtype(dtype),
            batch=_for_all_rows,
        )

    def __call__(self, stream: Tensor, shape: Any, *parameters: Tensor, dtype: DType) -> Any:
        shape = as_integers(shape, "shape")
        if shape.shape.rank not in (1, None):
            raise ValueError(f"shape must be a list of sizes, not a tensor of shape {shape.shape}")
        width, storage = width_of(stream), dtype.storage
        return self._op(stream, shape, *parameters, width=width, dtype=storage)
