"""Arrays that list only the entries they have."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class SparseTensor:
    """`values[i]` stands at `indices[i]` of an array of shape `dense_shape`."""

    __slots__ = ("dense_shape", "indices", "values")

    def __init__(
        self, indices: NDArray[np.int64], values: NDArray[Any], dense_shape: NDArray[np.int64]
    ) -> None:
        self.indices = indices
        self.values = values
        self.dense_shape = dense_shape
