"""Arrays that list only the entries they have."""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from feedline.values.arrays import Array, DType, cast, dtype_of, filled, integers, to_array


class SparseTensor:
    """`values[i]` stands at `indices[i]` of an array of shape `dense_shape`.

    Three arrays are trusted as they are. Anything else is converted and checked.
    """

    __slots__ = ("dense_shape", "indices", "values")

    def __init__(self, indices: Any, values: Any, dense_shape: Any) -> None:
        self.indices: Array = indices
        self.values: Array = values
        self.dense_shape: Array = dense_shape
        trusted = type(indices) is type(values) is type(dense_shape) is np.ndarray
        if not trusted or values.dtype.kind in "SUT":
            self.indices = integers(indices, "indices", np.int64)
            self.values = to_array(values)
            self.dense_shape = integers(dense_shape, "dense_shape", np.int64)
            if self.indices.shape == (0,):
                self.indices = self.indices.reshape(0, self.dense_shape.size)
            self.validate()

    def check_parts(self) -> None:
        """Raises ValueError unless the shapes of the three arrays agree."""
        indices, values, shape = self.indices, self.values, self.dense_shape
        if values.ndim != 1 or shape.ndim != 1 or indices.shape != (len(values), len(shape)):
            raise ValueError(
                "indices, values and dense_shape need shapes (n, rank), (n,) and (rank,), "
                f"not {indices.shape}, {values.shape} and {shape.shape}"
            )

    def validate(self) -> None:
        """Raises ValueError unless the three arrays agree and every index is in bounds."""
        self.check_parts()
        indices, shape = self.indices, self.dense_shape
        if min(self.shape, default=0) < 0:
            raise ValueError(f"dense_shape {shape.tolist()} has a negative size")
        outside = (indices < 0) | (indices >= shape)
        if np.count_nonzero(outside):  # On small arrays `any` takes several times as long.
            index = indices[outside.any(axis=1)][0].tolist()
            raise ValueError(f"index {index} is outside shape {self.shape}")

    @classmethod
    def from_dense(cls, tensor: Any) -> "SparseTensor":
        """The entries of an array that are not zero or the empty string."""
        array = to_array(tensor)
        present = array != filled((), array.dtype)
        return cls(np.argwhere(present), array[present], np.array(array.shape, np.int64))

    @property
    def shape(self) -> tuple[int, ...]:
        """`dense_shape` as a tuple."""
        return tuple(self.dense_shape.tolist())

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return len(self.dense_shape)

    @property
    def dtype(self) -> DType:
        """The NumPy dtype of the values."""
        return self.values.dtype

    def with_values(self, new_values: Any) -> "SparseTensor":
        """The same entries with other values."""
        values = to_array(new_values)
        if values.shape != self.values.shape:
            raise ValueError(f"values of shape {self.values.shape} are needed, not {values.shape}")
        return SparseTensor(self.indices, values, self.dense_shape)

    def places(self) -> Array:
        """Where each entry stands in the flattened dense array."""
        self.check_parts()
        if self.ndim and len(self.values):
            with suppress(ValueError):
                places: Array = np.ravel_multi_index(tuple(self.indices.T), self.shape)
                return places
        self.validate()
        if math.prod(self.shape) >= 2**63 or (self.ndim and len(self.values)):
            raise ValueError(f"shape {self.shape} has too many places to number")
        return np.zeros(len(self.values), np.int64)

    def to_dense(self, default_value: Any = None) -> Array:
        """A dense array, with `default_value` (zero or the empty string) where nothing stands."""
        places = self.places()
        if default_value is not None:
            default_value = cast(default_value, dtype_of(self.values))
        dense = filled(self.shape, self.dtype, default_value)
        if np.count_nonzero(places[1:] <= places[:-1]) and len(np.unique(places)) < len(places):
            raise ValueError("an index is repeated, so a dense array would lose a value")
        dense.reshape(-1)[places] = self.values
        return dense

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseTensor, (self.indices, self.values, self.dense_shape)

    def __repr__(self) -> str:
        return (
            f"SparseTensor(indices={self.indices!r}, values={self.values!r}, "
            f"dense_shape={list(self.shape)})"
        )
