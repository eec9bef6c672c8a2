"""Moving squares of pixels into the channels, and back."""

from typing import Any

from feedline.tf import arrays
from feedline.tf.core.api import api, unsupported
from feedline.tf.core.conversion import convert_to_tensor


def _sizes(name: str, x: Any, block_size: int, data_format: str) -> list[Any]:
    unsupported(f"nn.{name}", data_format=data_format != "NHWC")
    if block_size < 2:
        raise ValueError(f"block_size must be at least 2, not {block_size}")
    known = x.shape.with_rank(4)
    return [arrays.shape(x)[n] if size is None else size for n, size in enumerate(known)]


def _swapped(x: Any, split: list[Any], shape: list[Any]) -> Any:
    return arrays.reshape(arrays.transpose(arrays.reshape(x, split), [0, 1, 3, 2, 4, 5]), shape)


@api
def space_to_depth(input: Any, block_size: int, data_format: str = "NHWC") -> Any:
    x, side = convert_to_tensor(input), block_size
    count, height, width, depth = _sizes("space_to_depth", x, side, data_format)
    height, width = height // side, width // side
    return _swapped(
        x, [count, height, side, width, side, depth], [count, height, width, depth * side**2]
    )


@api
def depth_to_space(input: Any, block_size: int, data_format: str = "NHWC") -> Any:
    x, side = convert_to_tensor(input), block_size
    count, height, width, depth = _sizes("depth_to_space", x, side, data_format)
    depth //= side**2
    return _swapped(
        x, [count, height, width, side, side, depth], [count, height * side, width * side, depth]
    )
