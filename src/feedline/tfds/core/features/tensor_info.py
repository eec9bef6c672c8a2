"""`TensorInfo`, and its conversion to and from feedline's."""

import dataclasses
from typing import Any

import numpy as np

from feedline import features
from feedline.features.tensor_info import feature_shape, stored_dtype_name
from feedline.tf.core.dtypes import as_dtype
from feedline.tf.core.shapes import as_sizes
from feedline.tf.core.specs import outer_specs
from feedline.values import nest


class TensorInfo:
    """The shape, as a tuple, and the `tf.DType` of one array of a feature."""

    def __init__(
        self, shape: Any, dtype: Any, *, sequence_rank: int | None = None, optional: bool = False
    ) -> None:
        self.shape = feature_shape(as_sizes(shape))
        self.dtype = self.tf_dtype = as_dtype(dtype)
        self.np_dtype = self.numpy_dtype = self.dtype.as_numpy_dtype
        self.sequence_rank, self.optional = sequence_rank or 0, optional

    @classmethod
    def from_tensor_spec(cls, tensor_spec: Any) -> "TensorInfo":
        return cls(tensor_spec.shape, tensor_spec.dtype)

    def to_tensor_spec(self) -> Any:
        return outer_specs(inner_infos(self).to_tensor_spec())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorInfo) and vars(self) == vars(other)

    __hash__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        return f"TensorInfo(shape={self.shape}, dtype={self.dtype.name})"


def inner_infos(infos: Any) -> Any:
    def convert(info: TensorInfo) -> features.TensorInfo:
        settings: Any = {"sequence_rank": info.sequence_rank, "optional": info.optional}
        return features.TensorInfo(info.shape, info.dtype.in_specs, **settings)

    return nest.map_structure(convert, infos)


def outer_infos(infos: Any) -> Any:
    def convert(info: features.TensorInfo) -> TensorInfo:
        return TensorInfo(**{**dataclasses.asdict(info), "dtype": stored_dtype_name(info.dtype)})

    return nest.map_structure(convert, infos)


def or_default(value: Any, info: features.TensorInfo) -> Any:
    """A tensor cannot be missing, so TFDS gives an optional one the least value of its type."""
    if value is not None:
        return value
    dtype = as_dtype(info.dtype)
    least = b"" if info.dtype is bytes else False if dtype.is_bool else dtype.min
    return np.full([size or 0 for size in info.shape], least, object).astype(dtype.storage)[()]
