"""Elements as tensors that share their memory."""

import functools
import importlib
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
import torch

from feedline.values import nest
from feedline.values.arrays import Array
from feedline.values.nest import Nest
from feedline.values.ragged import RaggedTensor
from feedline.values.sparse import SparseTensor

Move = Callable[[torch.Tensor], torch.Tensor]

_USUAL = frozenset(map(np.dtype, ["?", "u1", "i4", "i8", "f2", "f4", "f8"]))
_WIDER = {} if hasattr(torch, "uint16") else {"uint16": "int32", "uint32": "int64"}
"""For the types that PyTorch lacks before 2.3."""


class Ragged(NamedTuple):
    """An outer ragged dimension. PyTorch's nested tensors have room for only one."""

    values: Any
    row_splits: torch.Tensor


def to_tensors(element: Nest, move: Move = lambda tensor: tensor) -> Nest:
    """Converts the numeric leaves, passing each dense tensor through `move`."""
    return nest.map_structure(lambda leaf: _convert(leaf, move), element)


def jagged(values: torch.Tensor, offsets: torch.Tensor, host_offsets: Array) -> torch.Tensor:
    """Unless told the lengths, PyTorch fetches them from the device, or pads to their sum."""
    lengths = np.diff(host_offsets) if len(host_offsets) > 1 else np.zeros(1)
    least, most = int(lengths.min()), int(lengths.max())
    if torch.__version__ >= "2.5":
        return torch.nested.nested_tensor_from_jagged(
            values, offsets, min_seqlen=least, max_seqlen=most
        )
    older: Any = importlib.import_module("torch.nested._internal.nested_tensor")
    if torch.__version__ >= "2.3":
        return cast(torch.Tensor, older.nested_view_from_values_offsets(values, offsets))
    return cast(torch.Tensor, older.ViewNestedFromBuffer.apply(values, offsets, most, least))


def _convert(leaf: Any, move: Move) -> Any:
    if (
        type(leaf) is np.ndarray
        and leaf.dtype in _USUAL
        and leaf.strides == (leaf.itemsize,)
        and leaf.flags.aligned
    ):
        return move(torch.from_numpy(leaf))
    if isinstance(leaf, torch.Tensor):
        return move(leaf)
    is_array = isinstance(leaf, np.ndarray | np.generic | RaggedTensor | SparseTensor)
    if not is_array or _torch_dtype(leaf.dtype) is None:
        return leaf
    if isinstance(leaf, RaggedTensor):
        values, splits = _convert(leaf.values, move), move(_dense(leaf.row_splits))
        if isinstance(leaf.values, RaggedTensor):
            return Ragged(values, splits)
        return jagged(values, splits, leaf.row_splits)
    if isinstance(leaf, SparseTensor):
        leaf.validate()  # PyTorch's own check would wait for the device.
        indices, values = move(_dense(leaf.indices)).T, move(_dense(leaf.values))
        return torch.sparse_coo_tensor(
            indices, values, leaf.shape, device=values.device, check_invariants=False
        )
    return move(_dense(leaf))


@functools.cache
def _torch_dtype(dtype: np.dtype[Any]) -> torch.dtype | None:
    """NumPy, ml_dtypes and PyTorch agree on the names of the types that they have in common."""
    found = vars(torch).get(_WIDER.get(dtype.name, dtype.name))
    return found if isinstance(found, torch.dtype) else None


def _dense(value: Any) -> torch.Tensor:
    array = np.asarray(value)
    if _WIDER and array.dtype.name in _WIDER:
        array = array.astype(_WIDER[array.dtype.name])
    has_bad_strides = any(stride < 0 or stride % array.itemsize for stride in array.strides)
    if has_bad_strides or not (array.dtype.isnative and array.flags.aligned):
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    if array.dtype.type.__module__ == "numpy":
        return torch.from_numpy(array)
    dtype: Any = _torch_dtype(array.dtype)
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(dtype)
