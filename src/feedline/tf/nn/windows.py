"""The geometry of a window that slides over the spatial axes, which come before the channels."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline.tf.core.api import unsupported
from feedline.tf.core.conversion import static
from feedline.values.arrays import Array


def spatial(value: Any, rank: int, role: str) -> tuple[int, ...]:
    """One number for each spatial axis, from one for all, for those, or for every axis."""
    numbers = np.ravel(1 if value is None else static(value, role)).tolist()
    if len(numbers) == rank + 2 and numbers[0] == numbers[-1] == 1:
        numbers = numbers[1:-1]
    if len(numbers) not in (1, rank) or min(numbers) < 1:
        raise ValueError(f"{role} must be positive, and 1 for batch and channels, not {value}")
    return tuple(numbers * (rank // len(numbers)))


class Sliding(NamedTuple):
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    padding: tuple[tuple[int, int], ...] | None
    """None is "SAME"."""

    def _along(self, axis: int, size: int, window: int) -> tuple[int, tuple[int, int]]:
        """How many places the window takes, and the padding before and after."""
        stride, reach = self.strides[axis], (window - 1) * self.dilations[axis] + 1
        if self.padding is None:
            count = -(-size // stride)
            total = max((count - 1) * stride + reach - size, 0)
            return count, (total // 2, total - total // 2)
        count = (size + sum(self.padding[axis]) - reach) // stride + 1
        if count < 0:
            raise ValueError(f"a window of {reach} does not fit in a size of {size}")
        return count, self.padding[axis]

    def counts(self, shape: Sequence[Any], window: Sequence[Any]) -> list[Any]:
        """The spatial sizes of the result, for an input of this shape."""
        sizes = shape[-len(self.strides) - 1 : -1]
        return [
            None
            if size is None or (width is None and self.padding)
            else self._along(n, size, width or 1)[0]
            for n, (size, width) in enumerate(zip(sizes, window, strict=True))
        ]

    def taps(self, x: Any, window: Sequence[int], fill: Any) -> Iterator[Array]:
        """For each place in the window, in order, the values that it meets."""
        sizes = x.shape[-len(window) - 1 : -1]
        counts, pads = zip(*map(self._along, itertools.count(), sizes, window), strict=True)
        if any(map(any, pads)):
            x = np.pad(
                x, [*[(0, 0)] * (x.ndim - len(pads) - 1), *pads, (0, 0)], constant_values=fill
            )
        slices = [
            [slice(n * gap, n * gap + count * stride, stride) for n in range(width)]
            for width, count, stride, gap in zip(
                window, counts, self.strides, self.dilations, strict=True
            )
        ]
        return (x[(..., *place, slice(None))] for place in itertools.product(*slices))


def sliding(
    name: str, rank: int, strides: Any, padding: Any, data_format: Any, dilations: Any = None
) -> Sliding:
    unsupported(f"nn.{name}", data_format=not (data_format or "C").endswith("C"))
    pairs: Any
    if isinstance(padding, str):
        if padding.upper() not in ("SAME", "VALID"):
            raise ValueError(f'padding must be "SAME", "VALID" or pairs, not {padding!r}')
        pairs = None if padding.upper() == "SAME" else ((0, 0),) * rank
    else:
        first, *pairs, last = map(tuple, static(padding, "padding"))
        if len(pairs) != rank or any(first + last) or np.min(pairs) < 0:
            raise ValueError(
                f"padding must be 0 for batch and channels, and not negative: {padding}"
            )
        pairs = tuple(pairs)
    return Sliding(spatial(strides, rank, "strides"), spatial(dilations, rank, "dilations"), pairs)
