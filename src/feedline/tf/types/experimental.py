"""`tf.types.experimental`."""

import numpy as np

from feedline.tf.core.tensor import Tensor
from feedline.tf.missing import refusing

__all__ = ["TensorLike"]
__getattr__ = refusing("tf.types.experimental")

TensorLike = Tensor | int | float | str | bytes | complex | tuple | list | np.ndarray | np.generic  # type: ignore[type-arg]
