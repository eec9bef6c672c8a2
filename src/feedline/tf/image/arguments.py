"""What the image ops have in common."""

from collections.abc import Callable, Sequence
from typing import Any

from feedline.tf.core import dtypes
from feedline.tf.core.blocks import BatchRule, Kernel, stacked
from feedline.tf.core.conversion import as_integers, convert_to_tensor
from feedline.tf.core.op import Op, known_sizes
from feedline.tf.core.tensor import Tensor
from feedline.tf.core.value import Value
from feedline.tf.math.casting import cast
from feedline.tf.random.streams import with_shape


def by_images(varying: int | None = 1, rank: int = 3, function: Kernel | None = None) -> BatchRule:
    """As `stacked`, but rows of too low a rank must not pass for one image together."""

    def rule(kernel: Kernel, count: int, inputs: Sequence[Any], attributes: Any) -> Any:
        def checked(images: Any, *others: Any, **settings: Any) -> Any:
            is_image = images.ndim > rank
            return (function or kernel)(images, *others, **settings) if is_image else None

        return stacked(checked, varying)(kernel, count, inputs, attributes)

    return rule


def image_op(name: str, function: Callable[..., Any], rank: int = 3, **rules: Any) -> Op:
    """The op for a function of `feedline.image` that takes images, and then plain numbers."""

    def kernel(images: Any, *numbers: Any, **settings: Any) -> Any:
        return function(images, *[each.tolist() for each in numbers], **settings)

    return Op(name, kernel, **{"batch": by_images(rank=rank), **rules})


def as_images(image: Any, ranks: Sequence[int] | None = (3, 4)) -> Tensor:
    """With None, any rank from 3 on will do."""
    tensor = convert_to_tensor(image)
    if (rank := tensor.shape.rank) is not None and (rank < 3 or rank not in (ranks or [rank])):
        wanted = " or ".join(map(str, ranks)) if ranks else "at least 3"
        raise ValueError(f"images must have {wanted} dimensions, not the shape {tensor.shape}")
    return tensor


def of_known_rank(image: Any, rank: int = 3) -> Tensor:
    """As in TensorFlow, a tensor of unknown rank, as from `decode_image`, has to be one image."""
    from feedline.tf.arrays import ensure_shape

    tensor = as_images(image, (3, 4) if rank == 3 else (rank,))
    return ensure_shape(tensor, [None] * rank) if tensor.shape.rank is None else tensor


def integer(value: Any, role: str) -> Tensor:
    return with_shape(as_integers(value, role), [], role)


def real(value: Any, role: str, dtype: Any = dtypes.float32) -> Tensor:
    return with_shape(cast(convert_to_tensor(value, dtype_hint=dtype), dtype), [], role)


def sized_by_last_two(image: Value, *numbers: Value, **_: Any) -> Any:
    """The shape rule of an op whose last inputs are the new height and width."""
    return with_size(image, known_sizes(numbers[-2]) + known_sizes(numbers[-1]))


def with_size(image: Value, size: Sequence[int | None]) -> Any:
    if any(side is not None and side <= 0 for side in size):
        raise ValueError(f"a height and width must be positive, not {list(size)}")
    return *image.dims[:-3], *size, image.dims[-1]
