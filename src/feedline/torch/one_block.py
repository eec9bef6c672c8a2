"""Dicts of tensors that leave a `DataLoader`'s worker in one piece.

PyTorch passes a descriptor for each tensor, which for 40 small columns takes far longer than making
them did.
"""

from itertools import accumulate
from typing import Any

import numpy as np
import torch

from feedline.values.nest import Nest

_MOST_BYTES = 1 << 20
"""A larger tensor is worth a descriptor of its own."""
_PIPED_BYTES = 512 << 10
"""A smaller block is sooner through the pipe than shared memory is made and handed over."""
_ALIGNMENT = 64


class _OneBlock(dict[Any, Any]):
    """It arrives as a plain dict."""

    def __copy__(self) -> "_OneBlock":
        return _OneBlock(self)

    def __reduce__(self) -> tuple[Any, ...]:
        small = {key: array for key, leaf in self.items() if (array := _small(leaf)) is not None}
        sizes = [array.nbytes + -array.nbytes % _ALIGNMENT for array in small.values()]
        *starts, size = accumulate(sizes, initial=0)
        block = np.zeros(size, np.uint8)
        places = {}
        for (key, array), start in zip(small.items(), starts, strict=True):
            places[key] = array.shape, array.dtype.str, start
            _view(block, *places[key])[...] = array
        rest = {key: None if key in small else leaf for key, leaf in self.items()}
        return _unpacked, (block if size < _PIPED_BYTES else torch.from_numpy(block), places, rest)


def _small(leaf: Any) -> Any:
    if type(leaf) is not torch.Tensor or leaf.is_nested or leaf.layout != torch.strided:
        return None
    try:
        return leaf.numpy() if 0 < leaf.nbytes <= _MOST_BYTES else None
    except (TypeError, RuntimeError):  # NumPy lacks its type, or it needs a gradient.
        return None


def _view(block: Any, shape: tuple[int, ...], dtype: str, start: int) -> Any:
    return np.ndarray(shape, dtype, block, start)


def _unpacked(block: Any, places: dict[Any, Any], rest: dict[Any, Any]) -> dict[Any, Any]:
    # A copy frees the shared memory, and its descriptor, however long the batch is kept.
    block = block.numpy().copy() if isinstance(block, torch.Tensor) else block
    return rest | {key: torch.from_numpy(_view(block, *place)) for key, place in places.items()}


def in_blocks(element: Nest) -> Nest:
    if type(element) is dict:
        return _OneBlock({key: in_blocks(part) for key, part in element.items()})
    return tuple(map(in_blocks, element)) if type(element) is tuple else element
