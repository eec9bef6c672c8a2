"""The shape and dtype of one array of a feature, decoded or as stored."""

import dataclasses
import math
from typing import Any

import numpy as np

from feedline.values import nest
from feedline.values.arrays import Array, DType, as_dtype, cast, dtype_name, storage_dtype
from feedline.values.nest import Nest
from feedline.values.spec_types import fits
from feedline.values.specs import ArraySpec, RaggedTensorSpec, TensorSpec, as_shape

Sizes = tuple[int | None, ...]

# Within NumPy's limits, with room for wide dtypes and for batches.
_MOST_DIMENSIONS = 32
_MOST_VALUES = 2**48


@dataclasses.dataclass
class TensorInfo:
    """The shape and dtype of a feature's values.

    The first `sequence_rank` dimensions come from enclosing sequences and datasets.
    """

    shape: Sizes
    dtype: DType
    sequence_rank: int = dataclasses.field(default=0, kw_only=True)
    optional: bool = dataclasses.field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        self.shape = feature_shape(self.shape)
        self.dtype = feature_dtype(self.dtype)

    @property
    def np_dtype(self) -> np.dtype[Any]:
        """The dtype of the arrays, which for strings is `object`."""
        return storage_dtype(self.dtype)

    def to_tensor_spec(self) -> ArraySpec:
        """The matching spec. A sequence inside a sequence is ragged, even at a fixed length."""
        rank = self.sequence_rank
        if rank < 2:
            return TensorSpec(self.shape, self.dtype)
        shape = (self.shape[0], *[None] * (rank - 1), *self.shape[rank:])
        return RaggedTensorSpec(shape, self.dtype, rank - 1)


def in_sequences(infos: Nest, lengths: Sizes) -> Nest:
    """The infos of a feature that lies in sequences of these lengths, the outermost first."""
    if not lengths:
        return infos

    def lengthened(info: TensorInfo) -> TensorInfo:
        rank = info.sequence_rank + len(lengths)
        return TensorInfo((*lengths, *info.shape), info.dtype, sequence_rank=rank)

    return nest.map_structure(lengthened, infos)


def specs_of(infos: Nest) -> Nest:
    return nest.map_structure(TensorInfo.to_tensor_spec, infos)


def no_items(infos: Nest) -> Nest:
    """An empty sequence of such values. Its unknown sizes are 0."""

    def empty(info: TensorInfo) -> Array:
        return np.empty((0, *[size or 0 for size in info.shape]), info.np_dtype)

    return nest.map_structure(empty, infos)


def feature_shape(shape: Any) -> Sizes:
    sizes = as_shape(shape)
    if sizes is None:
        raise ValueError("a feature needs a known rank: use None for each size that may vary")
    if len(sizes) > _MOST_DIMENSIONS or math.prod(filter(None, sizes)) > _MOST_VALUES:
        raise ValueError(f"no array can have the shape {sizes!r:.200}")
    return sizes


def feature_dtype(dtype: Any) -> DType:
    """An `np.dtype` of numbers, or `bytes`."""
    if isinstance(dtype, str) and dtype == "bfloat16":
        try:
            import ml_dtypes
        except ImportError:
            raise ImportError("bfloat16 needs ml_dtypes: pip install ml_dtypes") from None
        dtype = ml_dtypes.bfloat16
    found = as_dtype(dtype)
    if found is bytes or found is object:
        return bytes
    if found.kind not in "biufc" and found.name != "bfloat16":
        raise TypeError(f"a feature holds numbers or strings, not {found}")
    return found.newbyteorder("=") if found.byteorder == ">" else found


def stored_dtype_name(dtype: DType) -> str:
    return "string" if dtype is bytes else dtype_name(dtype)


def refuse_masked(value: Any) -> None:
    """NumPy's conversions drop a mask, and what lay under it would pass for real values."""
    if type(value) is not np.ndarray and isinstance(value, np.ndarray) and np.ma.is_masked(value):
        raise ValueError("the array has masked values: say what to store with its filled method")


def checked_array(value: Any, shape: Sizes, dtype: DType) -> Array:
    """`value` as an array of this type. Floats may be rounded; any other change is refused."""
    if value is None:
        raise ValueError("the value is None, and only an optional feature may be missing")
    refuse_masked(value)
    if dtype is bytes and isinstance(value, bytearray | memoryview):
        value = bytes(value)
    is_ready = type(value) is np.ndarray and dtype is not bytes and value.dtype == dtype
    array: Array = value if is_ready else cast(value, dtype)
    if array.shape == (0,) and len(shape) > 1:
        array = array.reshape(0, *[size or 0 for size in shape[1:]])
    if not fits(array.shape, shape):
        raise ValueError(f"expected shape {shape}, but the value has shape {array.shape}")
    return array
